"""What the sandbox adds to real work, in both tiers."""

import contextlib
import os
import shutil
from pathlib import Path

import inputs
from client import expect
from home import Home, scratch
from measure import figure, in_turns, table, timed, verdict
from options import wanted

# The value of MCP_NAMESPACES, and the config.
TIERS = {
    "With namespaces": ("1", ""),
    "Without": ("0", ""),
    "With them, and no history": ("1", "history.enabled = false"),
}
PROJECTS = Path(os.environ["SANDBOX_PROJECTS"])
TOOLCHAIN = inputs.DOCS.parents[3]
NPM_CI = "npm ci --offline --cache ../cache --no-audit --no-fund --ignore-scripts"
# The name, what is run off the clock before it, the command, and the most that it may cost.
JOBS = [
    ("Build and test a crate", "rm -rf crate/target", "cd crate && cargo test --offline", 1.05),
    ("`npm ci`", "rm -rf npm/app/node_modules", f"cd npm/app && {NPM_CI}", 1.1),
    ("`cp -r` of 27,000 files", "rm -rf copy", "cp -r tree copy", 2.5),
]


def run():
    work = scratch("work")
    shutil.copytree(PROJECTS, work, symlinks=True, dirs_exist_ok=True)
    shutil.copytree(inputs.tree(), work / "tree")
    path = f"{TOOLCHAIN}/bin:{os.environ['PATH']}"
    outside, rows = Home(work, PATH=path), []
    with contextlib.ExitStack() as stack:
        homes = {
            tier: Home(work, config, PATH=path, MCP_NAMESPACES=on)
            for tier, (on, config) in TIERS.items()
        }
        clients = {
            tier: stack.enter_context(home.stdio()).initialize() for tier, home in homes.items()
        }
        runners = {"Outside": lambda command: outside.run("bash", "-c", command)} | {
            tier: lambda command, client=client: in_sandbox(client, command)
            for tier, client in clients.items()
        }
        for name, before, command, most in (job for job in JOBS if wanted(job[0])):
            jobs = {
                place: prepared(outside, before, runner, command)
                for place, runner in runners.items()
            }
            times = in_turns(jobs, rounds=5)
            ratios = [times[tier] / times["Outside"] for tier in TIERS]
            result = [f"at most {most}×", verdict(max(ratios) <= most)]
            costs = [figure(ratio, "×") for ratio in ratios]
            rows.append([name, figure(times["Outside"], " ms"), *costs, *result])
    table("The sandbox's cost", ["Job", "Outside", *TIERS, "Target", "Result"], rows)


def in_sandbox(client, command):
    reply = client.call("executeShell", {"command": command, "timeout": 300})
    expect("exit code: 0" in reply, reply)
    return reply


def prepared(outside, before, runner, command):
    # A failure raises, so there is nothing more to check.
    job = timed(lambda: runner(command), lambda _: True)

    def run_job():
        # Otherwise one job's writes would go to the disk during the next.
        outside.run("bash", "-c", f"{before}; sync")
        return job()

    return run_job
