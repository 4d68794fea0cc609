"""The memory in either store: several hosts that write at once, and a million keys."""

import contextlib
import json
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import inputs
from client import Stateless, expect
from cluster import Cluster
from home import HERE, SERVER, Home, scratch
from measure import figure, in_turns, table, target_table, tool_job, verdict
from options import amount, wanted

HOSTS, CLIENTS = 4, 64
KEYS = amount(1_000_000, 30_000)
WORDS = """build cache deploy error feature gateway host index job kernel lint merge network owner
proxy query release schema token upgrade""".split()
# PostgreSQL does not run as root, which this script is, or passes for.
AS_OWNER = ["unshare", "--map-user=1", "--map-group=1"]


def on_postgres(work, url):
    return Home(work, f'[store]\nurl = "{url}"\n')


def write_requests(home, port, tokens):
    arguments = {"key": "new-NUMBERHERE", "value": "The value of note NUMBERHERE."}
    params = {"name": "storeValue", "arguments": arguments}
    message = {"id": 1, "jsonrpc": "2.0", "method": "tools/call", "params": params}
    file = home.path / "requests"
    file.write_bytes(b"".join(Stateless(port, token).raw(message) + b"\0" for token in tokens))
    return file


def load(home, port, requests, seconds, run):
    """The keys that one host acknowledged to its share of the clients."""
    options = ["-t1", f"-c{CLIENTS // HOSTS}", f"-d{seconds}s", "-s", HERE / "stores.lua"]
    output = home.run("wrk", *options, f"http://127.0.0.1:{port}", "--", requests, str(run))
    *_, keys, wrong = output.splitlines()
    expect(wrong == "0", f"{wrong} stores failed")
    return keys.split()


def hosts(work, cluster):
    """The clients of the host that is killed go on with another."""
    cluster.sql("CREATE DATABASE hosts")
    homes = [on_postgres(work, cluster.url("hosts")).warm() for _ in range(HOSTS)]
    half = amount(8, 1)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(HOSTS) as pool:
        targets, pids = [], []
        for home in homes:
            tokens = home.tokens(CLIENTS // HOSTS)
            port, pid = stack.enter_context(home.daemon())
            targets.append((home, port, write_requests(home, port, tokens)))
            pids.append(pid)
        started = time.monotonic()
        runs = [pool.submit(load, *targets[run], 2 * half, run) for run in range(1, HOSTS)]
        runs.append(pool.submit(load, *targets[0], half, 0))
        time.sleep(half - 0.1)
        os.kill(pids[0], signal.SIGKILL)
        acknowledged = load(*targets[1], half, HOSTS)
        acknowledged += [key for run in runs for key in run.result()]
        rate = len(acknowledged) / (time.monotonic() - started)
    stored = json.loads(homes[1].run(SERVER, "memory", "export"))
    lost = [key for key in acknowledged if stored.get(key) != f"The value of note {key[4:]}."]
    expect(not lost, lost)
    title = f"{CLIENTS} clients storing through {HOSTS} hosts, one of them killed midway"
    yield title, figure(rate, " a second"), "at least 2,000", verdict(rate >= 2000)
    yield f"… lost, of {len(acknowledged):,} acknowledged", len(lost), "none", verdict(not lost)


def value(number):
    first, second = WORDS[number % 20], WORDS[number // 20 % 20]
    return f"Note on {first} and {second}, topic{number % 1009}x, ticket {number}."


def jobs(client):
    """Each draws a new key or word for every call."""

    def job(tool, make):
        def run():
            arguments, words = make(random.randrange(KEYS // 10, KEYS))
            return tool_job(client, tool, arguments, lambda text: words in text)()

        return run

    def search(query, words, prefix=lambda _: ""):
        return job("searchValues", lambda n: ({"query": query(n), "prefix": prefix(n)}, words(n)))

    def topic(number):
        return f"topic{number % 1009}x"

    def word(number):
        return WORDS[number % 20]

    return {
        "Get": job("getValue", lambda n: ({"key": f"key-{n}"}, value(n))),
        "List the keys with a prefix": search(lambda _: "", "key-{}".format, "key-{}".format),
        "Search for a word of one key": search(str, value),
        "… of one key in 1,000": search(topic, topic),
        "… of one key in 10": search(word, word),
        "… of every key": search(lambda _: "note", lambda _: "Note"),
        "… of every key, under a prefix": search(lambda _: "note", value, "key-{}".format),
        "… for the start of a common word": search(lambda n: word(n)[:3], lambda n: word(n)[:3]),
        "… for a start that every key has": search(lambda _: "top", lambda _: "top"),
        "… for common words and a rare one": search(lambda n: f"note {word(n)} {n}", value),
        "… for a question": search(lambda n: f"which note has ticket {n}?", value),
        "… for what no key has": search(lambda n: f"absent{n}", lambda _: "No matches."),
    }


def keys(work, cluster):
    cluster.sql("CREATE DATABASE keys")
    homes = {"SQLite": Home(work), "PostgreSQL": on_postgres(work, cluster.url("keys"))}
    values = {f"key-{number}": value(number) for number in range(KEYS)}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda home: home.remember(values), homes.values()))
    # The database would do both by itself in the next minutes, beside the timings.
    cluster.sql("VACUUM", "keys")
    cluster.sql("CHECKPOINT")
    medians = []
    for home, folder in zip(
        homes.values(), [homes["SQLite"].path, cluster.data / "base"], strict=True
    ):
        # A store in use is in the page cache, which some virtual machines empty early.
        home.run("find", folder, "-type", "f", "-exec", "cksum", "{}", "+")
        with home.warm().stdio() as client:
            medians.append(in_turns(jobs(client.initialize()), rounds=4))
    for name in medians[0]:
        most, times = 1 if name == "Get" else 50, [median[name] for median in medians]
        yield name, *map(figure, times), f"under {most}", verdict(max(times) < most)


def run():
    work = inputs.workspace()
    with Cluster(scratch("postgres"), AS_OWNER) as cluster:
        if wanted("hosts"):
            target_table("Several hosts on PostgreSQL", list(hosts(work, cluster)))
        if wanted("keys"):
            columns = ["Call", "SQLite", "PostgreSQL", "Target", "Result"]
            table(f"{KEYS:,} keys (median ms)", columns, list(keys(work, cluster)))
