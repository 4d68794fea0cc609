"""A throwaway PostgreSQL cluster on loopback, for the interop script and the benchmark."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))
# A cluster that outlives a killed run stops by itself.
LIFETIME = ["timeout", "--signal=QUIT", "900"]


class Cluster:
    """`as_owner` starts a command as the owner of `folder`, who must not be root."""

    def __init__(self, folder, as_owner, **settings):
        self.folder, self.data, self.as_owner = folder, folder / "data", as_owner
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        place = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        self.settings = place | settings
        # A locale that orders and folds letters otherwise than by their bytes, as most do.
        locale = ["--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en"]
        initdb = [PROGRAMS / "initdb", "--no-sync", "--auth=trust", "--username=postgres", *locale]
        subprocess.run([*as_owner, *initdb, self.data], cwd="/", check=True, stdout=subprocess.PIPE)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self, **settings):
        options = [f"--{name}={value}" for name, value in (self.settings | settings).items()]
        command = [*LIFETIME, *self.as_owner, PROGRAMS / "postgres", "-D", self.data, *options]
        log = self.folder / "log"
        with log.open("a") as output:
            self.process = subprocess.Popen(command, cwd="/", stdout=output, stderr=output)
        ready = [PROGRAMS / "pg_isready", "-q", "-d", self.url()]
        while subprocess.run(ready, check=False).returncode:
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.05)
        self.pid = int((self.data / "postmaster.pid").read_text().split()[0])

    def stop(self):
        """As a crash would: the next start recovers from the log."""
        if self.process.poll() is None:
            os.kill(self.pid, signal.SIGQUIT)
            self.process.wait(30)

    @contextlib.contextmanager
    def frozen(self):
        os.kill(self.pid, signal.SIGSTOP)
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        try:
            for child in children:
                os.kill(int(child), signal.SIGSTOP)
            yield
        finally:
            for pid in [*map(int, children), self.pid]:
                os.kill(pid, signal.SIGCONT)

    def url(self, database="postgres", login="postgres", query="sslmode=disable", host="127.0.0.1"):
        return f"postgres://{login}@{host}:{self.port}/{database}?{query}"

    def sql(self, statement, database="postgres"):
        command = [PROGRAMS / "psql", "-XAtq", "-c", statement, self.url(database)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
