"""Whether time and memory grow faster than the job."""

import contextlib
import itertools
import random
import statistics
from functools import partial

import inputs
import peers
from client import Session, Sse, expect
from every_tool import Pass, Size, page
from home import Home, megabytes
from inputs import WHOLE, note
from measure import figure, in_turns, table, target_table, tool_job, under, verdict
from options import amount, wanted

LARGE = amount(Size(lines=10_000, files=150), Size(lines=1000, files=20))
SIZES = [Size(lines=20, files=3), LARGE, Size(10 * LARGE.lines, 10 * LARGE.files)]
TRANSPORTS = {"stdio": None, "Streamable HTTP": Session, "SSE": Sse, "call": None}
# Ten, with room for noise and for sorting.
MOST_GROWTH = 13


@contextlib.contextmanager
def connect(home, transport):
    """Gives a client, and the server's process id if there is one that lasts."""
    if transport == "call":
        yield home, None
    elif transport == "stdio":
        with home.stdio() as client:
            yield client.initialize(), client.process.pid
    else:
        with home.daemon() as (port, pid), TRANSPORTS[transport](port) as client:
            yield client.initialize(), pid


def measure(work, config, url, transport, size):
    """Each tool's median time on a new server, and that server's peak memory."""
    home, runs = Home(work, config).warm(), []
    with connect(home, transport) as (client, pid):
        for _ in range(amount(3, 1)):
            one = Pass(client, work, size)
            one.files()
            one.git()
            one.shell(keeps_processes=bool(pid))
            one.web(f"{url}/{size.lines}")
            one.memory()
            runs.append(one.times)
        if pid:
            expect(set(tools := client.tools()) == set(one.times), tools)
        peak = megabytes(pid, "VmHWM") if pid else None
    medians = {f"`{tool}`": statistics.median(run[tool] for run in runs) for tool in one.times}
    return medians | {"Peak memory (MB)": peak}


def every_tool(work, transports):
    with inputs.web({f"/{size.lines}": ([page(size)], True) for size in SIZES}) as (url, config):
        results = [[measure(work, config, url, way, size) for size in SIZES] for way in transports]
    rows = []
    for name in results[0][0]:
        cells = [[result[name] for result in sizes] for sizes in results]
        growth = max((huge / large for _, large, huge in cells if huge), default=0)
        texts = (" / ".join(map(figure, cell)) if cell[0] else "" for cell in cells)
        rows.append([name, *texts, figure(growth, "×"), verdict(growth <= MOST_GROWTH)])
    columns = ["Tool", *transports, "Worst growth", f"At most {MOST_GROWTH}×"]
    table("Every tool (median ms: small / large / ten times that)", columns, rows)
    print(f"\nLarge is {LARGE.lines:,} lines, or {LARGE.files} files, commits and branches.")
    print("A process ends with its `call`, so there the three tools that need one time a refusal.")


def store_rows(work):
    few, many = 10_000, amount(1_000_000, 50_000)
    gets, sets, fresh = {}, {}, itertools.count()

    def get(client, count):
        number = random.randrange(count)
        return tool_job(client, "getValue", {"key": f"key-{number}"}, note(number).__eq__)()

    def put(client, count):
        key = f"key-{random.randrange(count)}-{next(fresh)}"
        return tool_job(
            client, "storeValue", {"key": key, "value": note(0)}, f"Stored {key}".__eq__
        )()

    with contextlib.ExitStack() as stack:
        for count in few, many:
            home = Home(work).warm()
            home.remember(inputs.notes(count))
            client = stack.enter_context(home.stdio()).initialize()
            gets[count], sets[count] = partial(get, client, count), partial(put, client, count)
        results = {"get": in_turns(gets), "set": in_turns(sets)}
    for name, medians in results.items():
        for count, median in medians.items():
            yield f"Memory {name}, {count:,} keys", figure(median, " ms"), "", ""
        yield under("… the ratio", medians[many] / medians[few], 2, "×")


def growth_rows(work):
    """From 0.6 to 6 MB. The client's own time grows far faster than tenfold, so it is left out."""
    times = []
    for count in LARGE.lines, 10 * LARGE.lines:
        text, home = inputs.lines(count), Home(work).warm()
        (work / "growth.txt").write_text(text)
        home.remember({"large": text})
        with home.stdio() as client, peers.echo(work, text) as echo:
            job = partial(tool_job, client.initialize())
            jobs = {
                "readFile": job("readFile", {"path": "growth.txt"} | WHOLE, text.__eq__),
                "getValue": job("getValue", {"key": "large"} | WHOLE, text.__eq__),
                "searchValues": job("searchValues", {"query": "compute"}, lambda t: "large" in t),
                "client": tool_job(echo, "readFile", {}, text.__eq__),
            }
            times.append(in_turns(jobs))

    def row(name, large, huge, target=None):
        result = [f"at most {target}×", verdict(huge / large <= target)] if target else ["", ""]
        return name, f"{figure(large)} to {figure(huge)} ms: {figure(huge / large, '×')}", *result

    yield row("From 0.6 to 6 MB: the client alone", *(each["client"] for each in times))
    for tool in "readFile", "getValue":
        yield row(f"… `{tool}`", *(each[tool] for each in times))
        yield row("… … net of the client", *(each[tool] - each["client"] for each in times), 11)
    yield row("… `searchValues`", *(each["searchValues"] for each in times), 11)


def body_rows(work):
    block = b"<p>" + b"word " * 199_998 + b"..</p>\n"
    pages = {"/with": ([block] * 500, True), "/without": ([block] * 500, False)}
    with inputs.web(pages | {"/small": ([b"<p>hello</p>"], True)}) as (url, config):
        for path in pages:
            with Home(work, config).warm().stdio() as client:
                small = {"url": f"{url}/small"}
                tool_job(client.initialize(), "fetchUrl", small, lambda text: "hello" in text)()
                before = megabytes(client.process.pid)
                refusal = client.call("fetchUrl", {"url": url + path}, is_error=True)
                expect("fetch_body" in refusal, refusal)
                added = megabytes(client.process.pid, "VmHWM") - before
            yield under(f"Memory added by a 500 MB body {path[1:]} a length", added, 100, " MB")


def run():
    work = inputs.workspace()
    if transports := [name for name in TRANSPORTS if wanted(name, "tools")]:
        every_tool(work, transports)
    groups = {"growth": growth_rows, "keys": store_rows, "body": body_rows}
    rows = [row for name, make in groups.items() if wanted(name) for row in make(work)]
    target_table("Large stores and bodies", rows)
