"""A scratch user whose store is a new database."""

import json
import subprocess
import uuid

from harness import BINARY, CACHE, Scratch

STORE = '[store]\nurl = { from_env = "MCP_STORE_URL" }\n'


class User(Scratch):
    def __init__(self, cluster, owner="postgres", database=None):
        super().__init__()
        self.database = database or f"db_{uuid.uuid4().hex}"
        if not database:
            cluster.sql(f"CREATE DATABASE {self.database} OWNER {owner}")
        self.env["MCP_STORE_URL"] = cluster.url(self.database)
        # Compiling the plugins anew for each user would take most of the time.
        (CACHE / "compiled").mkdir(mode=0o700, exist_ok=True)
        (self.home / ".cache/combined-mcp").mkdir(mode=0o700, parents=True)
        (self.home / ".cache/combined-mcp/compiled").symlink_to(CACHE / "compiled")
        self.configure(STORE)

    def call(self, tool, **arguments):
        return self.run(BINARY, "call", tool, json.dumps(arguments))

    def attempt(self, *arguments):
        """Whether a command succeeded, and all that it printed."""
        done = subprocess.run(
            [BINARY, *arguments],
            cwd=self.project,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
            check=False,
        )
        return done.returncode == 0, done.stdout

    def failure(self, *arguments):
        succeeded, output = self.attempt(*arguments)
        assert not succeeded, output
        return output
