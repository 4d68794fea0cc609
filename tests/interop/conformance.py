"""Every scenario that a revision of MCP scores must run, and pass."""

import re
import shutil
import subprocess

from harness import CACHE, FIXTURES, Scratch, check, finish

SUITE = CACHE / "conformance/node_modules/.bin/conformance"
SCORED = {"2025-11-25": 30, "2026-07-28": 37}

with Scratch() as scratch:
    shutil.copy(FIXTURES / "conformance.wasm", scratch.plugins)
    url = scratch.daemon() + "/mcp"
    for revision, count in SCORED.items():
        command = [SUITE, "server", "--url", url, "--requirements", revision]
        done = subprocess.run(
            command, cwd=scratch.project, capture_output=True, text=True, timeout=600, check=False
        )
        # The suite also runs extensions and pending scenarios, and names them after its summary.
        summary, _, rest = done.stdout.partition("=== SUMMARY ===")[2].partition("Not scored for")
        unscored = re.findall(r"[✓✗] (\S+) \(", rest)
        results = re.findall(r"[✓✗] (\S+): (\d+) passed, (\d+) failed", summary)
        scored = [result for result in results if result[0] not in unscored]
        assert len(scored) == count, (
            f"{len(scored)} scored, not {count}:\n{done.stdout}{done.stderr}"
        )
        all_passed = True
        for name, passed, failed in scored:
            with check(f"{revision} {name}"):
                if int(failed) or not int(passed):
                    all_passed = False
                    command = [SUITE, "server", "--url", url, "--spec-version", revision]
                    # Alone, a scenario prints each of its checks.
                    raise AssertionError(scratch.run(*command, "--scenario", name))
        assert done.returncode == 0 or not all_passed, done.stdout + done.stderr
finish()
