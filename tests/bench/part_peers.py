"""The same jobs for us, the peers and the bare programs, over stdio."""

import contextlib
import itertools
import os
import shlex
import sys
import time
from functools import partial

import inputs
import peers
from client import Stdio
from home import Home, family_megabytes, megabytes
from inputs import REGEX, SMALL, WHOLE, lines
from measure import figure, in_turns, table, timed, tool_job, verdict
from options import wanted
from peers import COMMANDER, FETCH, FILES, GIT, MEMORY, PEERS, RUST, US

CLIENT, RIPGREP, BARE_BASH, BARE_GIT = "client alone", "ripgrep", "bare bash", "bare git"
BARE_REPLACE = "bare synced replace"
BEST = "the best peer"


def has(*parts):
    return lambda text: all(part in text for part in parts)


class Jobs:
    """Each public method gives one row's jobs, by contender."""

    def __init__(self, stack):
        self.stack, self.work, self.tree = stack, inputs.workspace(), inputs.tree()
        self.url, config = stack.enter_context(
            inputs.web({"/page": ([inputs.PAGE.read_bytes()], True)})
        )
        self.values = inputs.notes(10_000)
        self.launchers = peers.launchers(self.work, self.tree, config, self.values)
        self.clients = {}
        self.bare = Home(self.work).bare

    def client(self, name):
        if name not in self.clients:
            self.clients[name] = self.stack.enter_context(Stdio(*self.launchers[name]))
            self.clients[name].initialize()
        return self.clients[name]

    def job(self, name, tool, arguments, is_right):
        """`arguments` may be a function. The server starts in the round that is not counted."""
        make = arguments if callable(arguments) else lambda: arguments
        return lambda: tool_job(self.client(name), tool, make(), is_right)()

    def start(self):
        def job(name):
            with contextlib.ExitStack() as stack:

                def list_tools():
                    return stack.enter_context(Stdio(*self.launchers[name])).initialize().tools()

                return timed(list_tools, bool)()

        return {name: partial(job, name) for name in (US, RUST, FILES)}

    def read(self, text):
        file = self.work / f"read-{len(text)}.txt"
        file.write_text(text)
        path = {"path": str(file)}
        echo = self.stack.enter_context(peers.echo(self.work, text))
        whole = WHOLE if len(text) > 48_000 else {}
        return {
            US: self.job(US, "readFile", path | whole, text.__eq__),
            RUST: self.job(RUST, "read_text_file", path, text.__eq__),
            FILES: self.job(FILES, "read_text_file", path, text.__eq__),
            COMMANDER: self.job(COMMANDER, "read_file", path | {"length": 10**6}, has(text[:-1])),
            CLIENT: tool_job(echo, "readFile", path, text.__eq__),
        }

    def change(self, name, tool, text, arguments):
        """A job that changes the word in front of `text` each time, and checks the file."""
        file = self.work / f"{tool}-{name}.txt"
        words = itertools.pairwise(f"word{number:07}" for number in itertools.count())
        file.write_text(f"word{0:07}{text}")

        def job():
            old, new = next(words)
            given = arguments(str(file), old, new)
            return self.job(name, tool, given, lambda _: file.read_text() == new + text)()

        return job

    def bare_replace(self, text):
        """What the disk alone takes to replace a file so that it survives a power cut."""
        folder, data = os.open(self.work, os.O_DIRECTORY), text.encode()
        self.stack.callback(os.close, folder)
        file, draft = self.work / f"bare-{len(data)}.txt", self.work / "bare-draft.txt"
        file.touch()

        def replace():
            new = os.open(draft, os.O_WRONLY | os.O_CREAT)
            os.write(new, data)
            os.fsync(new)
            os.rename(draft, file)
            os.fsync(folder)
            os.close(new)

        def job():
            # While it is open, the old file is not freed on the clock.
            with file.open():
                return timed(replace, lambda _: file.read_text() == text)()

        return job

    def write(self):
        text = SMALL[11:]

        def arguments(path, _, new):
            return {"path": path, "content": new + text}

        def commander(*given):
            return arguments(*given) | {"mode": "rewrite"}

        return {
            US: self.change(US, "writeFile", text, arguments),
            RUST: self.change(RUST, "write_file", text, arguments),
            FILES: self.change(FILES, "write_file", text, arguments),
            COMMANDER: self.change(COMMANDER, "write_file", text, commander),
            BARE_REPLACE: self.bare_replace(SMALL),
        }

    def edit(self):
        def ours(path, old, new):
            return {"path": path, "oldString": old, "newString": new}

        def official(path, old, new):
            return {"path": path, "edits": [{"oldText": old, "newText": new}]}

        def commander(path, old, new):
            return {"file_path": path, "old_string": old, "new_string": new}

        text = "\n" + lines(1600)
        return {
            US: self.change(US, "editFile", text, ours),
            RUST: self.change(RUST, "edit_file", text, official),
            FILES: self.change(FILES, "edit_file", text, official),
            COMMANDER: self.change(COMMANDER, "edit_block", text, commander),
            BARE_REPLACE: self.bare_replace(text),
        }

    def list(self):
        folder = self.work / "entries"
        folder.mkdir()
        for number in range(500):
            (folder / f"entry-{number}.txt").touch()
        tools = {US: "listDirectory"} | dict.fromkeys([RUST, FILES, COMMANDER], "list_directory")
        return {
            name: self.job(name, tool, {"path": str(folder)}, lambda t: t.count("entry-") == 500)
            for name, tool in tools.items()
        }

    def walk(self, tool, pattern, flags, commander_kind, others):
        """Our result must equal ripgrep's. Peers differ in form, and need only name its files."""
        path = {"path": str(self.tree)}
        command = "rg", "--hidden", "--no-require-git", "--no-ignore-parent", *flags, self.tree
        ripgrep = self.bare(*command)

        def results(text):
            found = text.replace(f"{self.tree}/", "").splitlines()
            return sorted(line for line in found if not line.startswith("["))

        expected = results(ripgrep())
        names_files = has(*{line.split(":")[0] for line in expected})
        search = path | {"pattern": pattern, "searchType": commander_kind}
        ours = path | {"pattern": pattern, "limit": 100_000} | WHOLE
        return {
            US: self.job(US, tool, ours, lambda text: results(text) == expected),
            **{name: self.job(name, tool, path | more, names_files) for name, tool, more in others},
            COMMANDER: timed(
                lambda: peers.commander_search(self.client(COMMANDER), search), names_files
            ),
            RIPGREP: timed(ripgrep, lambda text: results(text) == expected),
        }

    def glob(self):
        others = [
            (RUST, "search_files", {"pattern": "*.toml"}),
            (FILES, "search_files", {"pattern": "**/*.toml"}),
        ]
        # A type, unlike --glob, does not override the ignore files.
        flags = ["--files", "--type-add", "wanted:*.toml", "--type", "wanted"]
        return self.walk("findFiles", "*.toml", flags, "files", others)

    def search(self):
        others = [
            (RUST, "search_files_content", {"pattern": "*", "query": REGEX, "is_regex": True})
        ]
        return self.walk("searchFiles", REGEX, ["--line-number", REGEX], "content", others)

    def shell(self):
        # The output differs from the command, which a reply might merely repeat.
        command = {"command": f"cd {shlex.quote(str(self.tree))} && echo hel''lo"}
        theirs = command | {"timeout_ms": 5000, "shell": "/bin/bash"}
        bare = self.bare("/bin/bash", "-c", command["command"])
        return {
            US: self.job(US, "executeShell", command, has("hello\n", "exit code: 0")),
            COMMANDER: self.job(COMMANDER, "start_process", theirs, has("hello")),
            BARE_BASH: timed(bare, has("hello\n")),
        }

    def git(self, verb, is_right, ours, theirs, flags):
        if not (folder := self.work / "repository").exists():
            inputs.repository(folder)
        path = str(folder)
        return {
            US: self.job(US, f"git{verb.title()}", {"path": path} | ours, is_right),
            GIT: self.job(GIT, f"git_{verb}", {"repo_path": path} | theirs, is_right),
            BARE_GIT: timed(self.bare("git", "-C", path, verb, *flags), is_right),
        }

    def status(self):
        return self.git("status", has("main", "README.md", "untracked.txt"), {}, {}, [])

    def log(self):
        is_right = has(*(f"Add part {step}" for step in range(40, 50)))
        return self.git("log", is_right, {"limit": 10}, {"max_count": 10}, ["-10"])

    def fetch(self):
        url = {"url": f"{self.url}/page"}

        def is_right(text):
            return has("Ownership Rules", "Return Values and Scope")(text) and "<p>" not in text

        return {
            US: self.job(US, "fetchUrl", url, is_right),
            FETCH: self.job(FETCH, "fetch", url | {"max_length": 999_999}, is_right),
        }

    def set(self):
        keys = (f"new-{number}" for number in itertools.count())

        def theirs():
            return {"entities": [peers.entity(next(keys), "A note.")]}

        def ours():
            return {"key": next(keys), "value": "A note."}

        return {
            US: self.job(US, "storeValue", ours, has("Stored new-")),
            MEMORY: self.job(MEMORY, "create_entities", theirs, has("new-")),
        }

    def get(self):
        key = "key-5000"
        return {
            US: self.job(US, "getValue", {"key": key}, self.values[key].__eq__),
            MEMORY: self.job(MEMORY, "open_nodes", {"names": [key]}, has(self.values[key])),
        }


def faster(times, rival=BEST):
    words = f"{times}× faster than" if times > 1 else "no slower than"
    return f"{words} {rival}", rival, 1 / times


def within(times, rival=BEST):
    return f"within {times}× of {rival}", rival, times


ROWS = [
    ("Warm start to tool list", Jobs.start, [within(2)]),
    ("Read 4 KB", partial(Jobs.read, text=SMALL), [faster(2)]),
    ("Read 1 MB", partial(Jobs.read, text=lines(16_384)), [faster(2)]),
    ("Write 4 KB (only ours is synced)", Jobs.write, [faster(1, FILES)]),
    ("Edit a 100 KB file (only ours is synced, and has a history)", Jobs.edit, [faster(1.3)]),
    ("List 500 entries", Jobs.list, [faster(2)]),
    ("Glob", Jobs.glob, [faster(2), within(1.2, RIPGREP)]),
    ("Regex search", Jobs.search, [within(1.1, RIPGREP)]),
    ("`echo` in bash, in the tree", Jobs.shell, [faster(2), within(1.5, BARE_BASH)]),
    ("git status", Jobs.status, [faster(1), within(1.5, BARE_GIT)]),
    ("git log", Jobs.log, [faster(2)]),
    ("Fetch a 56 KB page", Jobs.fetch, [faster(30)]),
    ("Memory set, 10,000 keys", Jobs.set, [faster(20)]),
    ("Memory get, 10,000 keys", Jobs.get, [faster(40)]),
]


def row(title, medians, targets):
    working = [name for name in PEERS if medians.get(name)]
    best = min(working, key=medians.get, default=None)
    floor = medians.get(CLIENT, 0)
    # Noise can put a median below the floor.
    net = {name: max(taken - floor, 1e-3) for name, taken in medians.items() if taken}
    net[BEST] = net.get(best)
    results = []
    for _, rival, most in targets:
        if not net.get(rival):
            results.append("no peer")
            continue
        ratio = net[US] / net[rival]
        results.append(verdict(ratio <= most) + ("" if rival == BEST else f" ({ratio:.2f}×)"))
    others = (f"{name} {figure(ms)}" for name, ms in medians.items() if name not in (US, best))
    return [
        title,
        figure(medians[US]),
        f"{best} {figure(medians[best])}" if best else "none",
        figure(net[BEST] / net[US], "×") + (" net" if floor else "") if best else "",
        ", ".join(others),
        "; ".join(words for words, *_ in targets),
        "; ".join(results),
    ]


def memory_row(name, pid):
    total = family_megabytes(pid)
    target = ["under 60", verdict(total < 60)] if name == US else ["", ""]
    return [name, figure(megabytes(pid)), figure(total), *target]


def run():
    with contextlib.ExitStack() as stack:
        jobs, rows = Jobs(stack), []
        for title, make, targets in ROWS:
            if wanted(title):
                print(f"{title}...", file=sys.stderr)
                rows.append(row(title, in_turns(make(jobs), PEERS), targets))
        columns = ["Job", US, "Best peer", "Speed-up", "Others", "Target", "Result"]
        table("Beside the peers, over stdio (median ms)", columns, rows)
        print(f"\nThe tree has {inputs.describe(jobs.tree)}.")
        print('"Net" leaves out the time of the client alone.')
        # We give freed memory back once calls have stopped for a moment.
        time.sleep(0.5)
        alive = {name: one.process for name, one in jobs.clients.items()}
        table(
            "Resident memory after that work (MB)",
            ["Server", "RSS", "PSS with its children", "Target", "Result"],
            [memory_row(name, one.pid) for name, one in alive.items() if one.poll() is None],
        )
