"""One face for the four official clients, so that every scenario is written once.

Each runs in a driver process, which takes its options as a JSON argument. It writes the negotiated
revision as a line of JSON, then answers each line `[operation, arguments...]` with another.
"""

import json
import subprocess
from pathlib import Path

from harness import BINARY, CACHE, HERE, LIFETIME

DRIVERS = {
    "node-1": ["node", HERE / "driver.cjs"],
    "node-2": ["node", HERE / "driver.cjs"],
    "python-1": [CACHE / "mcp-1/bin/python", HERE / "driver.py"],
    "python-2": [CACHE / "mcp-2/bin/python", HERE / "driver.py"],
}


class Client:
    """Starts `command` and talks over stdio, unless there is a `url`.

    Other options: `token`, `oauth` (issuer, id and secret), `browser` (to sign a user in) and
    `listen` (for changes to the tools).
    """

    def __init__(self, scratch, name, env=None, command=(BINARY, "--stdio"), **options):
        options |= {"modern": name.endswith("2"), "command": [str(word) for word in command]}
        self.log = scratch.new_log()
        self.process = subprocess.Popen(
            [*LIFETIME, *DRIVERS[name], json.dumps(options)],
            cwd=scratch.project,
            env=scratch.env | {"NODE_PATH": str(CACHE / "mcp-node/node_modules")} | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )
        self.revision = self.read()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            self.process.communicate(timeout=30)
        finally:
            self.process.terminate()
        assert failure or self.process.returncode == 0, f"closing failed:\n{self.errors()}"

    def errors(self):
        return Path(self.log.name).read_text(errors="replace")[-5000:]

    def read(self):
        line = self.process.stdout.readline()
        assert line, f"the client stopped:\n{self.errors()}"
        return json.loads(line)

    def send(self, *request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self.read()

    def tools(self):
        return self.send("tools")

    def call(self, tool, fails=False, answer="decline", **arguments):
        """Returns the reply's text. Any elicitation gets `answer`, and is kept in `asked`."""
        reply = self.send("call", tool, arguments, answer)
        self.asked = reply["asked"]
        text = "\n".join(block["text"] for block in reply["result"]["content"])
        assert reply["result"].get("isError", False) == fails, f"{tool} {arguments}:\n{text}"
        return text

    def await_tool(self, name):
        """Lists again only when told of a change, so a missing notification fails."""
        self.send("changed")
        while name not in self.tools():
            self.send("changed")
