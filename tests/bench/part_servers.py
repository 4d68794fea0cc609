"""What hosting adds to a server's calls, and what ten servers that nobody calls cost."""

import contextlib
import json
import time
from functools import partial

import inputs
from client import Stdio, expect
from home import HERE, SERVER, Home, family, family_megabytes, scratch
from measure import figure, in_turns, target_table, timed, tool_job, under
from options import wanted

SERVERS = 10
# As many, and as large, as those of the official filesystem server.
TOOLS_EACH = 14
ARGUMENT = {"type": "string", "description": "What this argument is for, in a sentence."}
TOOL = {
    "description": "What this tool does, and when a model should call it. " * 6,
    "inputSchema": {"type": "object", "properties": dict.fromkeys("abc", ARGUMENT)},
    "outputSchema": {"type": "object", "properties": {"content": {"type": "string"}}},
    "annotations": {"title": "A tool", "idempotentHint": True},
}
TOOLS = json.dumps([{"name": f"tool{number}"} | TOOL for number in range(TOOLS_EACH)])
CALL = "s0_tool0", {"a": "some text"}


def build():
    program = scratch("instant") / "instant"
    program.with_name("tools.h").write_text(f"#define TOOLS {json.dumps(TOOLS)}\n")
    Home(program.parent).run("cc", "-O2", "-I.", "-o", program, HERE / "instant.c")
    return program


def hosting(work, program, count, grants=""):
    table = f"command = ['{program}']\n{grants}\n"
    tables = (f"[servers.s{number}]\nprefix = 's{number}_'\n{table}" for number in range(count))
    return Home(work, "".join(tables)).warm()


def call_rows(work, program):
    homes = {
        "no grants": hosting(work, program, 1),
        "a folder to write, so with history": hosting(work, program, 1, "write = ['$PROJECT']"),
    }
    with contextlib.ExitStack() as stack:
        clients = {name: stack.enter_context(home.stdio()) for name, home in homes.items()}
        clients["direct"] = stack.enter_context(Stdio(Home(work), [program]))
        jobs = {
            name: tool_job(client.initialize(), *CALL, "done".__eq__)
            for name, client in clients.items()
        }
        times = in_turns(jobs, rounds=40)
    direct = times.pop("direct")
    added = [under(f"Added by us, {name}", ms - direct, 0.15, " ms") for name, ms in times.items()]
    return [("A direct call", figure(direct, " ms"), "", ""), *added]


def start(home, lists):
    with contextlib.ExitStack() as stack:

        def connect():
            client = stack.enter_context(home.stdio()).initialize()
            return client.request("tools/list", {}) if lists else client

        return timed(connect, bool)()


def resting(home):
    """The processes and megabytes of a server whose client has asked for every list."""
    with home.stdio() as client:
        client.initialize()
        for listing in "tools/list", "prompts/list", "resources/list":
            client.request(listing, {})
        time.sleep(1)
        return len(family(client.process.pid)), family_megabytes(client.process.pid)


def idle_rows(work, program):
    homes = {count: hosting(work, program, count) for count in (0, SERVERS)}
    listed = {count: home.run(SERVER, "tools").count("\n") for count, home in homes.items()}
    expect(listed[SERVERS] - listed[0] == SERVERS * TOOLS_EACH, listed)
    rows = []
    for name, lists in {"the handshake": False, "the tool list": True}.items():
        jobs = {count: partial(start, home, lists) for count, home in homes.items()}
        times = in_turns(jobs, rounds=20)
        rows.append((f"Start to {name}, no servers", figure(times[0], " ms"), "", ""))
        rows.append(under(f"Added by {SERVERS} servers", times[SERVERS] - times[0], 5, " ms"))
    (few, small), (many, large) = resting(homes[0]), resting(homes[SERVERS])
    expect(many == few, "a server was started")
    return [*rows, (f"Memory for {SERVERS} servers' lists", figure(large - small, " MB"), "", "")]


def run():
    work, program = inputs.workspace(), build()
    groups = {"calls": call_rows, "idle": idle_rows}
    rows = [row for name, make in groups.items() if wanted(name) for row in make(work, program)]
    target_table("Hosted servers (medians)", rows)
