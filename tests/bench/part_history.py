"""What the history costs, beside a server without one and beside a shadow git repository."""

import contextlib
import itertools
import os
import time

import inputs
from client import expect
from home import Home, scratch
from measure import figure, in_turns, target_table, timed, tool_job, under, verdict
from options import amount, wanted

# Large enough for a step that deletes the whole of the larger tree.
ON, OFF = '[history]\nsize = "16GiB"', "[history]\nenabled = false"
UNDONE_FILES = 1000
# A tree is deleted this many times on each side, and the fastest counts.
DELETIONS = 3


def run():
    for name, copies in ("small", 1), ("large", amount(10, 1)):
        if wanted(name):
            measure(copies)


def measure(copies):
    work = scratch("work")
    on, off = Home(work, ON).warm(), Home(work, OFF)
    fill = f"mkdir tree; for n in $(seq {copies}); do cp -r {inputs.tree()} tree/$n; done; sync"
    on.run("bash", "-ec", fill)
    (work / "small.txt").write_text(inputs.SMALL)
    title = f"History, on {inputs.describe(work / 'tree')}"
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(home.stdio()).initialize() for home in (on, off)]
        rows = reads(on, *clients)
        rows += writes(on, *clients)
        rows += undoing(work, clients[0])
        rows += deleting(on, clients[0])
    target_table(title, rows)
    on.run("rm", "-rf", work, on.path)


def added(make_job, with_history, without):
    """By how much the history lengthens a job, and the job's time without it."""
    times = in_turns({"on": make_job(with_history), "off": make_job(without)}, rounds=16)
    return times["on"] - times["off"], times["off"]


def has_succeeded(reply):
    return reply.endswith("exit code: 0")


def reads(home, *clients):
    rows, command = [], {"command": "cat small.txt"}
    for name, make_job in [
        ("`readFile`", lambda client: tool_job(client, *inputs.READ, inputs.SMALL.__eq__)),
        ("`cat`", lambda client: tool_job(client, "executeShell", command, has_succeeded)),
    ]:
        more, alone = added(make_job, *clients)
        # Two servers that do the same differ by this much.
        is_met = more < 0.05 * alone
        cost = f"{more:+.3f} ms on {figure(alone, ' ms')}"
        rows.append((name, cost, "no slower", verdict(is_met)))
    is_empty = not (home.path / "state/combined-mcp/history").exists()
    return [
        *rows,
        ("Stored by them", "nothing" if is_empty else "some", "nothing", verdict(is_empty)),
    ]


def writes(home, with_history, without):
    versions = (f"{number:07}{inputs.SMALL[7:]}" for number in itertools.count())

    def write_file(client):
        def write():
            return client.call("writeFile", {"path": "small.txt", "content": next(versions)})

        return timed(write, lambda reply: "does not cover" not in reply)

    def redirect(client):
        command = {"command": "echo $RANDOM$RANDOM > other.txt"}
        return tool_job(client, "executeShell", command, has_succeeded)

    more, alone = added(write_file, with_history, without)
    rows = [under(f"Added to a `writeFile` of {figure(alone, ' ms')}", more, 0.05, " ms")]
    more_for_command, command_alone = added(redirect, with_history, without)
    name = f"Added to an `echo >` of {figure(command_alone, ' ms')}"
    rows.append(under(name, more_for_command, 0.05, " ms"))

    shadow = shadow_step(home, versions)
    factor = shadow / (alone + more)
    name = f"The whole `writeFile`, beside a shadow git's {figure(shadow, ' ms')}"
    return [*rows, (name, figure(factor, "× as fast"), "20× or more", verdict(factor >= 20))]


def shadow_step(home, versions):
    """A snapshot as opencode takes one, after one file has changed."""
    folder = scratch("shadow")
    git = f"git --git-dir={folder} --work-tree=. -c core.looseCompression=0"
    snapshot = home.bare("sh", "-c", f"cd {home.work} && {git} add -A && {git} write-tree")
    home.run("git", "init", "--quiet", "--bare", folder)
    snapshot()
    os.sync()
    job = timed(snapshot, lambda tree: len(tree.strip()) == 40)

    def step():
        (home.work / "small.txt").write_text(next(versions))
        return job()

    median = in_turns({"shadow": step}, rounds=5)["shadow"]
    home.run("rm", "-rf", folder)
    return median


def undoing(work, client):
    files = list(itertools.islice(filter(os.path.isfile, (work / "tree").rglob("*")), UNDONE_FILES))
    contents, rows = [file.read_bytes() for file in files], []
    undo = tool_job(client, "undo", {}, lambda _: contents == [file.read_bytes() for file in files])
    for verb, program in ("deleted", "rm"), ("emptied", "truncate -s 0"):
        command = {"command": f"xargs -0 {program}", "stdin": "\0".join(map(str, files))}
        reply = client.call("executeShell", command)
        expect(has_succeeded(reply), reply)
        rows.append(under(f"Undoing {len(files):,} {verb} files", undo(), 1000, " ms"))
    return rows


def deleting(home, client):
    command = {"command": "rm -rf tree", "timeout": 600}
    inside = tool_job(client, "executeShell", command, has_succeeded)
    outside = timed(lambda: home.run("rm", "-rf", "copy"), lambda _: True)
    count = sum(len(names) for _, _, names in os.walk(home.work / "tree"))
    undo = tool_job(client, "undo", {}, lambda reply: "NOT" not in reply and "Not" not in reply)
    times = []
    for _ in range(amount(DELETIONS, 1) if count < 100_000 else 1):
        home.run("bash", "-ec", "cp -r tree copy; sync")
        alone = outside()
        os.sync()
        recorded = inside()
        # The server hashes what it has kept, which the next round must not run beside.
        client.call("listChanges", {"limit": 1})
        times.append((alone, recorded, undo()))
        expect(count == sum(len(names) for _, _, names in os.walk(home.work / "tree")), count)
        time.sleep(1)
    alone, recorded, undone = map(min, zip(*times, strict=True))
    name = f"`rm -rf` of the tree, beside {figure(alone, ' ms')} outside"
    return [
        (name, figure(recorded / alone, "×"), "at most 2×", verdict(recorded <= 2 * alone)),
        ("Undoing that", figure(undone, " ms"), "", ""),
    ]
