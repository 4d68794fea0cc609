"""The daemon under load: throughput, fairness, the cost of auth, and idle sessions."""

import contextlib
import json
import resource
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import inputs
from client import SESSION, STATELESS, Session, Sse, Stateless, expect
from home import HERE, Home, megabytes
from inputs import READ, REGEX, SMALL
from measure import figure, percentile_99, target_table, tool_job, under, verdict
from options import amount, wanted

PROTOCOLS = {f"{SESSION} session": Session, f"stateless {STATELESS}": Stateless}


def wrk(home, port, clients):
    """A function that gives the reads a second and their median time, as `clients` in rotation."""
    params = {"name": READ[0], "arguments": READ[1]}
    message = {"id": 100_000_000, "jsonrpc": "2.0", "method": "tools/call", "params": params}
    file = home.path / "requests"
    file.write_bytes(b"".join(client.raw(message) + b"\0" for client in clients))
    script = ["-s", HERE / "reads.lua", f"http://127.0.0.1:{port}", "--", file, json.dumps(SMALL)]

    def measure(connections, seconds):
        output = home.run("wrk", "-t1", f"-c{connections}", f"-d{seconds}s", *script)
        failed, rate, median = map(float, output.splitlines()[-1].split())
        expect(rate and not failed, output[-450:])
        return rate, median

    return measure


def throughput(work):
    home = Home(work).warm()
    tokens = home.tokens(64)
    for name, kind in PROTOCOLS.items():
        with home.daemon() as (port, pid), contextlib.ExitStack() as stack:
            clients = [stack.enter_context(kind(port, token)).initialize() for token in tokens]
            measure = wrk(home, port, clients)
            rate = statistics.median(measure(64, amount(3, 1))[0] for _ in range(amount(3, 1)))
            title = f"64 clients reading 4 KB, {name}"
            yield title, figure(rate, " a second"), "at least 5,000", verdict(rate >= 5000)
            yield "… and the most memory held", figure(megabytes(pid, "VmHWM"), " MB"), "", ""


def fairness(work):
    tree = inputs.tree()
    config = f'allowed_dirs = ["{work}", "{tree}"]\n[plugins.unruly]\ntimeout = "2s"\n'
    home = Home(work, config)
    home.install("unruly", "unruly")
    token, *others = home.warm().tokens(4)
    loads = [
        ("searchFiles", {"pattern": REGEX, "path": str(tree)}, False, "unsafe impl"),
        ("act", {"what": "spin"}, True, "time limit"),
        ("executeShell", {"command": "yes", "timeout": 2}, True, "y\ny\n"),
    ]
    done = threading.Event()

    def keep_busy(token, load):
        *call, words = load
        with Stateless(port, token) as client:
            while not done.is_set():
                expect(words in (text := client.call(*call)), text)

    with home.daemon() as (port, _), ThreadPoolExecutor() as pool:
        busy = [pool.submit(keep_busy, *pair) for pair in zip(others, loads, strict=True)]
        try:
            for name, kind in PROTOCOLS.items():
                with kind(port, token) as client:
                    slowest = percentile_99(tool_job(client.initialize(), *READ, SMALL.__eq__))
                title = f"99th percentile of a read beside a search, a spin and a flood, {name}"
                yield under(title, slowest, 20, " ms")
        finally:
            done.set()
        for future in busy:
            future.result()


def auth(work):
    guarded, bare = Home(work).warm(), Home(work, MCP_REQUIRE_AUTH="0")
    tokens = guarded.tokens(10_000)
    log = bare.path / "state/combined-mcp/audit.jsonl"
    log.parent.mkdir(mode=0o700, parents=True)
    log.symlink_to("/dev/null")
    with guarded.daemon() as (port, _), bare.daemon() as (bare_port, _):
        measures = [
            wrk(guarded, port, (Stateless(port, token) for token in tokens)),
            wrk(bare, bare_port, (Stateless(bare_port) for _ in tokens)),
        ]
        rounds = [[measure(1, 1)[1] for measure in measures] for _ in range(amount(10, 2))]
    on, off = map(statistics.median, zip(*rounds[1:], strict=True))
    yield "A read with neither auth nor audit", figure(off, " ms"), "", ""
    yield "A read with both, and 10,000 tokens", figure(on, " ms"), "", ""
    yield under("Cost of auth and audit", 100 * (on / off - 1), 10, "%")


def sessions(work):
    home = Home(work).warm()
    tokens, held = home.tokens(amount(1000, 100)), []
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with home.daemon() as (port, pid):
        # Only after the daemon has started, which must cope with the usual limit by itself.
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        for _ in range(amount(6, 3)):
            with contextlib.ExitStack() as stack:
                for token in tokens:
                    client = stack.enter_context(Sse(port, token)).initialize()
                    tool_job(client, *READ, SMALL.__eq__)()
                held.append(megabytes(pid))
            time.sleep(0.5)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    yield under(f"{len(tokens):,} open SSE sessions", max(held), 150, " MB")
    rounds, is_stable = ", ".join(map(figure, held)), held[-1] < 1.1 * held[1]
    yield (
        "… round by round",
        f"{rounds} MB",
        "the last within 10% of the second",
        verdict(is_stable),
    )


def run():
    work = inputs.workspace()
    groups = throughput, fairness, auth, sessions
    rows = [row for make in groups if wanted(make.__name__) for row in make(work)]
    target_table("Over HTTP", rows)
