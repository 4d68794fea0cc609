"""How to start each server that is compared."""

import json
import os
import re
import time
from pathlib import Path

from client import Stdio, encode, expect
from home import HERE, SERVER, Home

US, RUST, COMMANDER = "combined-mcp", "rust-mcp-filesystem", "desktop-commander"
FILES, MEMORY = "server-filesystem", "server-memory"
GIT, FETCH = "mcp-server-git", "mcp-server-fetch"
PEERS = [RUST, FILES, COMMANDER, MEMORY, GIT, FETCH]


def entity(key, value):
    return {"name": key, "entityType": "note", "observations": [value]}


def launchers(work, tree, config, values):
    """{name: (home, command)}, with `values` in both stores."""
    rust = Path(os.environ["PEERS_RUST"], "bin")
    npm = Path(os.environ["PEERS_NPM"], "node_modules/.bin")
    python = Path(os.environ["PEERS_PYTHON"], "bin")
    ours = Home(work, config).warm()
    ours.remember(values)
    graph = work / "graph.jsonl"
    entities = (entity(*pair) | {"type": "entity"} for pair in values.items())
    graph.write_text("\n".join(map(json.dumps, entities)))
    return {
        US: (ours, [SERVER, "--stdio", "--allow", work, "--allow", tree]),
        RUST: (Home(work), [rust / RUST, "--allow-write", work, tree]),
        FILES: (Home(work), [npm / "mcp-server-filesystem", work, tree]),
        COMMANDER: (Home(work), [npm / COMMANDER, "--no-onboarding"]),
        MEMORY: (Home(work, MEMORY_FILE_PATH=graph), [npm / "mcp-server-memory"]),
        GIT: (Home(work), [python / GIT]),
        # It is faster when it finds no Node.
        FETCH: (Home(work, PATH=python), [python / FETCH, "--allow-private-ips"]),
    }


def echo(work, text):
    """A server that costs next to nothing, and answers every call with `text`."""
    home = Home(work)
    home.run("cc", "-O2", "-o", home.path / "echo", HERE / "echo.c")
    reply = {"jsonrpc": "2.0", "result": {"content": [{"type": "text", "text": text}]}}
    (home.path / "reply").write_bytes(b"," + encode(reply)[1:] + b"\n")
    return Stdio(home, [home.path / "echo", home.path / "reply"])


def commander_search(client, arguments):
    """It searches in the background, and has to be asked until it is done."""
    options = {"includeHidden": True, "ignoreCase": False, "contextLines": 0, "maxResults": 0}
    started = client.call("start_search", arguments | options)
    expect(session := re.search(r"session: (\S+)", started), started)
    more = {"sessionId": session[1], "length": 1}
    for _ in range(10_000):
        if "COMPLETED" in client.call("get_more_search_results", more):
            break
        time.sleep(0.003)
    return client.call("get_more_search_results", more | {"length": 100_000})
