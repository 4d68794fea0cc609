"""Many mixed calls, with cancellations, dropped connections and reloads. A leak fails the run."""

import collections
import contextlib
import itertools
import os
import random
import re
import sys
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import inputs
from client import Session, Sse, Stateless, expect
from home import Home, family, megabytes
from inputs import READ, SMALL
from measure import figure, table, verdict
from options import amount

CLIENTS = 32
CALLS, WARM_UP = amount((100_000, 20_000), (3200, 3200))
MOST_SECONDS = 240
# Three for each policy: the shell's, and git's for reading and for writing.
MOST_HELPERS = 9
SLOW_CALLS = [
    ("executeShell", {"command": "sleep 3"}),
    ("act", {"what": "sleep", "a": "3000"}),
    ("act", {"what": "spin"}),
]


class User:
    """One client. It picks what to do next from `MIX`."""

    def __init__(self, number, port, token, url):
        self.kind, self.address = (Session, Stateless, Sse)[number % 3], (port, token)
        self.name, self.url, self.random = f"user-{number}", url, random.Random(number)
        self.counts = collections.Counter()

    def call(self, tool, arguments, words):
        self.counts["calls"] += 1
        expect(words in (text := self.client.call(tool, arguments)), (tool, text))
        return text

    def read(self):
        self.call(*READ, SMALL)

    def find(self):
        self.call("listDirectory", {}, "small.txt")
        self.call("findFiles", {"pattern": "small.*"}, "small.txt")
        self.call("searchFiles", {"pattern": "0000063", "path": "small.txt"}, "0000063 let")

    def write(self):
        path = {"path": f"scratch/{self.name}"}
        self.call("writeFile", path | {"content": "old"}, self.name)
        self.call("editFile", path | {"oldString": "old", "newString": "new"}, "+new")
        self.call("deleteFile", path, "Deleted")

    def remember(self):
        key, value = {"key": self.name}, str(self.random.random())
        self.call("storeValue", key | {"value": value}, "Stored")
        self.call("getValue", key, value)

    def plugin(self):
        self.call("countWords", READ[1], "64 lines")

    def fetch(self):
        self.call("fetchUrl", {"url": f"{self.url}/page"}, "# Title")

    def command(self):
        self.call("executeShell", {"command": "echo hel''lo"}, "hello")
        self.call("gitStatus", {}, "small.txt")

    def process(self):
        started = self.call("startProcess", {"command": "cat"}, "id: ")
        process = {"id": re.match(r"id: (\S+)", started)[1]}
        self.call("writeProcessInput", process | {"input": "ping\n", "waitFor": "ping"}, "ping")
        self.call("stopProcess", process, "SIGTERM")

    def abandon(self, how):
        self.counts.update(["calls", how])
        # A call outlives a dropped connection in a session, so a spin would only eat the CPU.
        outlives = how == "dropped" and self.kind is Session
        tool, arguments = self.random.choice(SLOW_CALLS[:2] if outlives else SLOW_CALLS)
        self.client.begin("tools/call", {"name": tool, "arguments": arguments})
        time.sleep(self.random.uniform(0, 0.02))

    def cancel(self):
        self.abandon("cancelled")
        if self.kind is Session:
            # Its headers show that the call has arrived, so the notice cannot overtake it.
            self.client.connection.getresponse().close()
        # For a stateless call, hanging up is the cancellation.
        self.client.connection.close()
        if self.kind is not Stateless:
            self.client.notify("notifications/cancelled", {"requestId": self.client.last_id})

    def drop(self):
        self.abandon("dropped")
        if self.kind is Sse:
            self.client.close()
            self.client = Sse(*self.address).initialize()
        else:
            self.client.connection.close()

    def work(self, is_done):
        self.client = self.kind(*self.address).initialize()
        while not is_done():
            self.random.choices(list(MIX), MIX.values())[0](self)
        self.client.close()


MIX = {
    User.read: 60,
    User.plugin: 15,
    User.find: 8,
    User.remember: 5,
    User.write: 2,
    User.fetch: 2,
    User.command: 1,
    User.process: 0.5,
    User.cancel: 1,
    User.drop: 1,
}


def total(users, what):
    return sum(user.counts[what] for user in users)


def phase(users, calls, reload):
    """The users share one goal, so that the mix of transports stays the same to the end."""
    stopped, end = threading.Event(), time.monotonic() + MOST_SECONDS
    goal = total(users, "calls") + calls

    def is_done():
        return stopped.is_set() or total(users, "calls") >= goal

    with ThreadPoolExecutor(CLIENTS) as pool:
        try:
            working = [pool.submit(user.work, is_done) for user in users]
            while working:
                reload()
                done, working = wait(working, 2, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                if time.monotonic() > end:
                    stopped.set()
        finally:
            stopped.set()


def holdings(pid):
    # Long enough for abandoned calls to end.
    time.sleep(7)
    return len(os.listdir(f"/proc/{pid}/fd")), len(family(pid)) - 1, megabytes(pid)


def run():
    work, reloads = inputs.workspace(), itertools.count()
    inputs.new_repository(work)
    (work / ".gitignore").write_text("scratch\n")
    with contextlib.ExitStack() as stack:
        url, config = stack.enter_context(inputs.web({"/page": ([b"<h1>Title</h1>"], True)}))
        home = Home(work, f'{config}[plugins.word_count]\nread = ["{work}"]\n')

        def reload():
            home.install("word_count", "word_count", mark=str(next(reloads)))

        reload()
        home.install("unruly", "unruly")
        tokens = home.warm().tokens(CLIENTS)
        port, pid = stack.enter_context(home.daemon())
        users = [User(number, port, token, url) for number, token in enumerate(tokens)]
        phase(users, WARM_UP, reload)
        before = holdings(pid)
        phase(users, CALLS, reload)
        after = holdings(pid)

    # Each idle helper has a few descriptors and two processes, and their number comes and goes.
    limits = before[0] + 4 * MOST_HELPERS, 2 * MOST_HELPERS, before[2] * 1.2 + 10
    measures = list(
        zip(["Descriptors", "Child processes", "RSS (MB)"], before, after, limits, strict=True)
    )
    rows = [[name, *map(figure, rest), verdict(rest[1] <= rest[2])] for name, *rest in measures]
    table("Soak", ["Held", "After the warm-up", "At the end", "At most", "Result"], rows)
    counts = {what: total(users, what) for what in ("calls", "cancelled", "dropped")}
    print(
        f"\nWith the warm-up: {counts['calls']:,} calls from {CLIENTS} clients, "
        f"{counts['cancelled']:,} cancelled, {counts['dropped']:,} dropped, "
        f"and {next(reloads) - 1} plugin reloads."
    )
    if any(held > most for _, _, held, most in measures):
        sys.exit("the soak found a leak")
    if counts["calls"] < WARM_UP + CALLS:
        sys.exit("the soak ran out of time")
