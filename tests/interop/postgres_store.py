"""The memory's own tests on PostgreSQL, moving keys there and back, and outages."""

import contextlib
import itertools
import json
import os
import shutil
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from harness import BINARY, FIXTURES, REPOSITORY, check, expect, run
from postgres_user import STORE, User

SUITE = ["behaviour::memory", "no_acknowledged_value_is_lost"]
META = {
    "protocolVersion": "2026-07-28",
    "clientInfo": {"name": "interop", "version": "1"},
    "clientCapabilities": {},
}


def suite(cluster):
    with check("the memory's tests pass on PostgreSQL"):
        cluster.sql("CREATE DATABASE suite")
        env = os.environ | {"TEST_POSTGRES_URL": cluster.url("suite")}
        run("cargo", "test", "--locked", "--test", "e2e", "--", *SUITE, cwd=REPOSITORY, env=env)
        stores = "SELECT count(*) FROM pg_tables WHERE tablename = 'combined_mcp_entries'"
        assert int(cluster.sql(stores, "suite")) > 30


def moving(cluster):
    everything = BINARY, "memory", "export", "--all"
    with check("every key moves to PostgreSQL and back"), User(cluster) as user:
        other = user.root / "other"
        other.mkdir()
        shutil.copy(FIXTURES / "unruly.wasm", user.plugins)
        common = f'plugins.unruly.store = true\nprojects."{other}".name = "app"\n'
        user.configure(common)
        user.call("storeValue", key="own", value={"数据库": [1.10, None]})
        user.call("storeValue", key="all\0", value="for everyone", shared=True)
        user.call("act", what="set", a="k", b="a plugin's \0 text")
        user.run(BINARY, "call", "storeValue", '{"key": "own", "value": "named"}', cwd=other)
        before = user.run(*everything)
        assert len(json.loads(before)["entries"]) == 4, before

        for config in common + STORE, common:
            user.run(*everything, "all.json")
            for file in (user.home / ".local/state/combined-mcp").glob("store.db*"):
                file.unlink()
            user.configure(config)
            expect("Nothing is stored", user.run(BINARY, "memory", "projects"))
            user.run(BINARY, "memory", "import", "--all", "all.json")
            assert user.run(*everything) == before
            expect("^own: ", user.call("searchValues", query="数据"))
            expect("plugin's", user.call("act", what="get", a="k"))
            expect("^named$", user.run(BINARY, "call", "getValue", '{"key": "own"}', cwd=other))

    with check("hosts that start together set up the tables once"), User(cluster) as user:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: user.call("storeValue", key=f"k{n}", value=n), range(8)))
        assert len(json.loads(user.run(BINARY, "memory", "export"))) == 8
        assert cluster.sql("SELECT * FROM combined_mcp_format", user.database) == "1"

        cluster.sql("INSERT INTO combined_mcp_format VALUES (2)", user.database)
        expect("format 2, from a newer combined-mcp", user.failure("memory", "export"))

    with check("a database in another encoding is refused"):
        options = "ENCODING 'LATIN1' LOCALE 'C' LOCALE_PROVIDER libc TEMPLATE template0"
        cluster.sql(f"CREATE DATABASE latin {options}")
        with User(cluster, database="latin") as user:
            expect("its encoding is LATIN1", user.failure("memory", "export"))


def call(base, tool, **arguments):
    """Whether a stateless call succeeded, its text, and the seconds that it took."""
    meta = {f"io.modelcontextprotocol/{name}": value for name, value in META.items()}
    params = {"name": tool, "arguments": arguments, "_meta": meta}
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": META["protocolVersion"],
        "Mcp-Method": "tools/call",
        "Mcp-Name": tool,
    }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    started = time.monotonic()
    request = urllib.request.Request(f"{base}/mcp", body.encode(), headers)
    with urllib.request.urlopen(request, timeout=60) as response:
        result = json.loads(expect(r"\{.*\}", response.read().decode())[0])["result"]
    return not result.get("isError"), result["content"][0]["text"], time.monotonic() - started


@contextlib.contextmanager
def storing(base):
    """Keeps storing during the block, and then finds every acknowledged key."""
    numbers, acknowledged, done = itertools.count(), [], threading.Event()

    def store():
        while not done.wait(0.005):
            key = f"{time.time()}/{next(numbers)}"
            if call(base, "storeValue", key=key, value=key)[0]:
                acknowledged.append(key)

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(store) for _ in range(4)]
        try:
            time.sleep(0.5)
            yield
        finally:
            done.set()
    assert [writer.result() for writer in writers] and acknowledged
    for key in acknowledged:
        assert call(base, "getValue", key=key)[1] == key


def expect_outage(base, cause):
    """More calls than the server runs at once, so that some are queued."""
    with ThreadPoolExecutor(40) as pool:
        calls = [pool.submit(call, base, "getValue", key="k") for _ in range(20)]
        calls += [pool.submit(call, base, "storeValue", key="k", value="late") for _ in range(20)]
        assert call(base, "listDirectory")[0]
        for succeeded, text, seconds in (one.result() for one in calls):
            assert not succeeded and seconds < 5, (text, seconds)
            expect(rf"the store postgres://127\.0\.0\.1:\d+/db_\w+: .*({cause})", text)


def expect_recovery(base):
    assert call(base, "storeValue", key="k", value="kept")[0]
    time.sleep(0.2)
    assert call(base, "getValue", key="k")[1] == "kept"


def outages(cluster):
    with User(cluster) as user:
        user.configure(f"server.limits.calls = 8\n{STORE}")
        user.call("listDirectory")
        user.call("searchValues")
        with check("a server starts while the database is down"):
            cluster.stop()
            try:
                base = user.daemon()
                expect_outage(base, "refused")
                expect("Problem: the store postgres://.*refused", user.failure("check"))
            finally:
                cluster.start()
            expect_recovery(base)

        with check("a crash of the database loses nothing acknowledged"):
            cluster.sql(f"ALTER DATABASE {user.database} SET synchronous_commit = off")
            cluster.stop()
            cluster.start()
            with storing(base):
                cluster.stop()
                cluster.start()
            expect_recovery(base)

        with check("a frozen database fails calls within 5 s, and none lands late"):
            expect_recovery(base)
            with cluster.frozen():
                expect_outage(base, "did not answer")
            time.sleep(0.5)
            assert call(base, "getValue", key="k")[1] == "kept"
            expect_recovery(base)

        with check("writes that wait for an import hold up no read"), ThreadPoolExecutor(9) as pool:
            hold = "SELECT pg_advisory_xact_lock(combined_mcp_writers()), pg_sleep(4)"
            pool.submit(cluster.sql, hold, user.database)
            while not cluster.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"):
                time.sleep(0.02)
            writes = [pool.submit(call, base, "storeValue", key="k", value=1) for _ in range(4)]
            time.sleep(0.2)
            assert call(base, "getValue", key="k")[1] == "kept"
            assert not any(write.done() for write in writes)
            for write in writes:
                expect("it is busy", write.result()[1])
