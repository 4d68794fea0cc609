"""The first start ever, and what 100 installed plugins cost."""

import contextlib
import statistics
import time
from functools import partial

import inputs
from client import expect
from home import Home
from inputs import READ, SMALL
from measure import figure, in_turns, target_table, timed, tool_job, under, verdict
from options import amount, wanted

BUILT_IN_TOOLS = 31


def first_start(work):
    """The times from the launch to the handshake, the tool list and the first reply."""
    home = Home(work, is_cold=True)
    start = time.perf_counter()
    with home.stdio() as client:
        client.initialize()
        ends = [time.perf_counter()]
        expect(len(tools := client.tools()) == BUILT_IN_TOOLS, tools)
        ends.append(time.perf_counter())
        expect((text := client.call(*READ)) == SMALL, text)
        ends.append(time.perf_counter())
    return [(end - start) * 1000 for end in ends]


def first_rows(work):
    runs = [first_start(work) for _ in range(amount(5, 1))]
    handshake, listed, called = map(statistics.median, zip(*runs, strict=True))
    return [
        under("First start: handshake", handshake, 100, " ms"),
        under("First start: tool list", listed, 500, " ms"),
        ("First start: first `readFile`, which compiles", figure(called, " ms"), "", ""),
    ]


def with_plugins(work, count):
    names = [f"copy{number}" for number in range(count)]
    home = Home(work, "".join(f'[plugins.{name}]\nprefix = "{name}_"\n' for name in names))
    for name in names:
        home.install("word_count", name, mark=name)
    return home.warm()


def warm_start(home, count):
    with contextlib.ExitStack() as stack:
        return timed(
            lambda: stack.enter_context(home.stdio()).initialize().tools(),
            lambda tools: len(tools) == BUILT_IN_TOOLS + count,
        )()


def plugin_rows(work):
    many = amount(100, 5)
    homes = {count: with_plugins(work, count) for count in (0, many)}
    starts = in_turns({count: partial(warm_start, home, count) for count, home in homes.items()})
    with contextlib.ExitStack() as stack:
        clients = {n: stack.enter_context(home.stdio()).initialize() for n, home in homes.items()}
        jobs = {n: tool_job(client, *READ, SMALL.__eq__) for n, client in clients.items()}
        calls = in_turns(jobs, rounds=30)
    return [
        ("Warm start, no plugins", figure(starts[0], " ms"), "", ""),
        under(f"Warm start, {many} plugins", starts[many], 200, " ms"),
        ("Read 4 KB, no plugins", figure(calls[0], " ms"), "", ""),
        (
            f"Read 4 KB, {many} plugins",
            figure(calls[many], " ms"),
            "no slower, within 5% for noise",
            verdict(calls[many] <= 1.05 * calls[0]),
        ),
    ]


def run():
    work = inputs.workspace()
    groups = {"first start": first_rows, "plugins": plugin_rows}
    rows = [row for name, make in groups.items() if wanted(name) for row in make(work)]
    target_table("Starting (medians)", rows)
