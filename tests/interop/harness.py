"""What the parts share: a scratch user, the daemon, and the tally of checks."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import traceback
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
CACHE = Path(os.environ["CACHE"])
FIXTURES = Path(os.environ["FIXTURES"]).resolve()
BINARY = Path(os.environ["COMBINED_MCP"]).resolve()
# A server that outlives a killed test run stops by itself.
LIFETIME = ["timeout", "900"]

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    %s
}
"""

tally = {"passed": 0, "failed": 0}


@contextmanager
def guard(name):
    """Shows and counts a failure in the block, and lets the run go on."""
    try:
        yield
    except Exception:  # noqa: BLE001
        tally["failed"] += 1
        print(f"FAILED {name}\n{traceback.format_exc()}", flush=True)


@contextmanager
def check(name):
    started = time.monotonic()
    with guard(name):
        yield
        tally["passed"] += 1
        print(f"ok     {name} ({time.monotonic() - started:.1f} s)", flush=True)


def finish():
    print(f"{tally['passed']} passed, {tally['failed']} failed")
    raise SystemExit(bool(tally["failed"]) or not tally["passed"])


def run(*command, timeout=600, **options):
    """Returns stdout. A failure carries all that the command printed."""
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, check=False, **options
    )
    assert done.returncode == 0, (
        f"{command[:2]}: exit {done.returncode}\n{done.stdout}{done.stderr}"
    )
    return done.stdout


def expect(pattern, text):
    found = re.search(pattern, text, re.MULTILINE)
    assert found, f"no {pattern!r} in:\n{text}"
    return found


def from_docs(page, heading, language):
    """The first block of that language after that heading."""
    text = (REPOSITORY / "docs" / page).read_text().split(f"# {heading}\n", 1)[1]
    return expect(rf"(?s)```{language}\n(.*?)```", text)[1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Scratch(ExitStack):
    """A new user's home and project folder. What is started in it is stopped with it."""

    def __init__(self):
        super().__init__()
        # The server refuses a config or plugin that others may write.
        os.umask(0o022)
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="interop-")))
        self.home, self.project = self.root / "home", self.root / "project"
        self.config = self.home / ".config/combined-mcp/config.toml"
        self.plugins = self.config.parent / "plugins"
        self.plugins.mkdir(parents=True)
        self.project.mkdir()
        personal = re.compile(r"(MCP|XDG|SSH)_|GIT_(?!SSL)|(PORT|USE_STDIO|GNUPGHOME|CARGO_HOME)$")
        self.env = {name: value for name, value in os.environ.items() if not personal.match(name)}
        self.env["HOME"] = str(self.home)
        # Version managers look for their toolchains in the home folder.
        for name, folder in {"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"}.items():
            if (Path.home() / folder).exists():
                self.env.setdefault(name, str(Path.home() / folder))

    def run(self, *command, **options):
        return run(*command, **{"cwd": self.project, "env": self.env} | options)

    def configure(self, text):
        self.config.with_suffix(".new").write_text(text)
        self.config.with_suffix(".new").replace(self.config)

    def paste(self, denial):
        """Runs the `allow` lines that a denial prints."""
        lines = re.findall(r"^\s*combined-mcp (allow .*)", denial, re.MULTILINE)
        assert lines, f"no line to paste in:\n{denial}"
        for line in lines:
            self.run("sh", "-c", f'"$0" {line}', BINARY)

    def copy_repository(self):
        for name in run("git", "ls-files", "-z", cwd=REPOSITORY).split("\0")[:-1]:
            if (REPOSITORY / name).is_file():
                (self.project / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(REPOSITORY / name, self.project / name)

    def new_log(self):
        return self.enter_context((self.root / f"{uuid.uuid4()}.log").open("a"))

    def start(self, *command, ready):
        """Starts a server, and returns what `ready` first makes of its output."""
        log = self.new_log()
        process = subprocess.Popen(
            [*LIFETIME, *command],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        self.callback(process.wait, 30)
        self.callback(process.terminate)
        deadline = time.monotonic() + 120
        while not (result := ready(output := Path(log.name).read_text())):
            assert process.poll() is None and time.monotonic() < deadline, f"{command}:\n{output}"
            time.sleep(0.05)
        return result

    def daemon(self, port=0):
        """Returns the daemon's base URL."""
        banner = re.compile(r"Listening: (http://127\.0\.0\.1:\d+)/mcp")
        return self.start(BINARY, "--port", str(port), ready=banner.search)[1]

    def nginx(self, settings, port):
        """`settings` go in the `http` block, and make it listen on `port`."""
        (self.root / "nginx.conf").write_text(NGINX % settings)
        command = ["/usr/sbin/nginx", "-e", "stderr", "-p", self.root, "-c", "nginx.conf"]
        self.start(*command, ready=lambda _: listens(port))

    def token(self):
        return self.run(BINARY, "token", "create", "--name", "interop").strip()
