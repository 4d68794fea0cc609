"""Scratch home folders, the programs started in them, and what those hold."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from client import Stdio, encode, expect, stop, text_of

SERVER = os.environ["COMBINED_MCP"]
FIXTURES = Path(os.environ["FIXTURES"])
HERE = Path(__file__).parent


def scratch(name):
    return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=os.environ["SCRATCH"]))


class Home:
    """Programs start in `work`, which is thus the default grant."""

    def __init__(self, work, config="", is_cold=False, **env):
        self.work, self.path = work, scratch("home")
        cache = self.path if is_cold else Path(os.environ["SCRATCH"])
        self.env = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            # Without it, bash looks the user up at every start.
            "SHELL": "/bin/bash",
            "HOME": self.path,
            "XDG_CONFIG_HOME": self.path / "config",
            "XDG_STATE_HOME": self.path / "state",
            "XDG_CACHE_HOME": cache / "cache",
            "DESKTOP_COMMANDER_DISABLE_TELEMETRY": "1",
        } | env
        self.plugins = self.path / "config/combined-mcp/plugins"
        self.plugins.mkdir(mode=0o700, parents=True)
        if config:
            file = self.plugins.with_name("config.toml")
            file.touch(0o600)
            file.write_text(config)

    def start(self, command, **options):
        with open(self.path / "stderr", "ab") as log:
            return subprocess.Popen(
                command, cwd=self.work, env=self.env, stdout=subprocess.PIPE, stderr=log, **options
            )

    def run(self, *command, input=None, status=0):
        done = subprocess.run(
            command, cwd=self.work, env=self.env, input=input, capture_output=True, check=False
        )
        expect(done.returncode == status, (command, done.stderr, done.stdout))
        return done.stdout.decode(errors="replace")

    def bare(self, program, *arguments, codes=(0,)):
        """A function that runs a program for its output. `subprocess` would add to its time."""
        path, env = shutil.which(program), {key: str(value) for key, value in self.env.items()}

        def run():
            output, sink = os.pipe()
            actions = [(os.POSIX_SPAWN_DUP2, sink, 1)]
            pid = os.posix_spawn(path, [program, *arguments], env, file_actions=actions)
            os.close(sink)
            with open(output, "rb", buffering=0) as pipe:
                text = pipe.read().decode(errors="replace")
            expect(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) in codes, (program, text))
            return text

        return run

    def warm(self):
        """Fills the compile cache, which is a cost of the first start only."""
        self.run(SERVER, "tools")
        # Listing compiles the installed plugins, but not the built-in ones.
        for plugin in "fs", "git", "web", "memory":
            self.run(SERVER, "plugin", "inspect", plugin)
        return self

    def stdio(self):
        return Stdio(self, [SERVER, "--stdio"])

    def call(self, tool, arguments, is_error=False):
        command = SERVER, "call", "--json", tool, "-"
        output = self.run(*command, input=encode(arguments), status=int(is_error))
        return text_of(json.loads(output), is_error)

    @contextlib.contextmanager
    def daemon(self):
        process = self.start([SERVER, "--port", "0"])
        try:
            banner = process.stdout.readline().decode()
            expect(port := re.search(r"127\.0\.0\.1:(\d+)", banner), banner)
            yield int(port[1]), process.pid
        finally:
            stop(process)

    def tokens(self, count):
        return self.run(SERVER, "token", "create", "--name", "bench", "--count", str(count)).split()

    def remember(self, values):
        file = self.path / "values.json"
        file.write_text(json.dumps(values))
        self.run(SERVER, "memory", "import", file)

    def install(self, fixture, name, mark=""):
        """`mark` goes in a custom section, so that the server compiles this copy anew."""
        section = b"\x05bench" + mark.encode()
        draft = self.path / "draft"
        draft.touch(0o600)
        code = (FIXTURES / f"{fixture}.wasm").read_bytes()
        draft.write_bytes(code + bytes([0, len(section)]) + section)
        draft.rename(self.plugins / f"{name}.wasm")


def family(pid):
    """The process and its descendants."""
    found = [pid]
    for parent in found:
        for task in Path(f"/proc/{parent}/task").glob("*"):
            with contextlib.suppress(OSError):
                found += map(int, (task / "children").read_text().split())
    return found


def megabytes(pid, field="VmRSS", file="status"):
    found = re.search(
        rf"^{field}:\s*(\d+) kB", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE
    )
    return int(found[1]) * 1024 / 1e6


def family_megabytes(pid):
    """PSS, since RSS would count the pages that the helpers share with the server many times."""
    total = 0
    for member in family(pid):
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            total += megabytes(member, "Pss", "smaps_rollup")
    return total
