"""Searching, globbing and git status in real trees, again and again, beside ripgrep and git."""

import contextlib
import itertools
import os
import random
import re
import shutil
import statistics
import sys
import time
from pathlib import Path

import inputs
from client import Stdio
from home import SERVER, Home, family_megabytes, scratch
from inputs import WHOLE
from measure import figure, in_turns, table, target_table, tool_job, under, verdict
from options import amount, wanted
from peers import GIT, US

RIPGREP = "ripgrep"
NAME = re.compile(rb"\b[A-Za-z_]{8,40}\b")
# Each holds a name in the way that an agent would.
REGEXES = [r"\b{}\b", r"{}\s*\(", r"(fn|def|function|class)\s+{}", r"\w+[.:]+{}", "(?i){}"]
SHORT_WORD, NO_LITERAL = "FIX", r"[A-Z]{9}\d{3}\b"


def draw_names(tree, count):
    """Each is one of the distinct names of a random file."""
    chance, names = random.Random(1), []
    files = sorted(file for file in tree.rglob("*") if file.is_file() and ".git" not in file.parts)
    while len(names) < count:
        if found := sorted(set(NAME.findall(chance.choice(files).read_bytes()))):
            names.append(chance.choice(found).decode())
    return names


def places(text):
    """The files of a result, with their line numbers if it has them."""
    return {tuple(line.split(":", 2)[:2]) for line in text.split("\n") if line}


class Searcher:
    """Makes the same calls of our server and of ripgrep."""

    def __init__(self, stack, tree):
        self.tree, self.home = tree, Home(tree).warm()
        self.client = stack.enter_context(self.home.stdio()).initialize()

    def ripgrep(self, *flags):
        same_files = "--hidden", "--glob=!.git", "--no-require-git", "--no-ignore-parent"
        # Its exit code is 1 when nothing matches.
        return self.home.bare("rg", *same_files, "--no-ignore-dot", *flags, self.tree, codes=(0, 1))

    def pair(self, tool, arguments, flags, client=None):
        """The time of each. Unless ours stops at its limit, it gives all that ripgrep does."""
        ripgrep, start = self.ripgrep(*flags), time.perf_counter()
        found = ripgrep()
        theirs = (time.perf_counter() - start) * 1000
        expected = places(found.replace(f"{self.tree}/", ""))

        def is_right(text):
            return "[There are more" in text or places(text) >= expected

        return tool_job(client or self.client, tool, arguments | WHOLE, is_right)(), theirs

    def search(self, pattern, client=None):
        flags = ["--line-number", "--regexp", pattern]
        return self.pair("searchFiles", {"pattern": pattern}, flags, client)

    def glob(self, pattern):
        # A type, unlike --glob, does not override the ignore files.
        flags = ["--files", "--type-add", f"wanted:{pattern}", "--type", "wanted"]
        return self.pair("findFiles", {"pattern": pattern, "limit": 100_000}, flags)

    def first_search(self, pattern):
        with self.home.stdio() as client:
            client.initialize().call("readFile", {"path": "."}, is_error=True)
            return self.search(pattern, client)

    def after_save(self, pattern):
        self.client.call("writeFile", {"path": "saved.txt", "content": f"{pattern}\n"})
        return self.search(pattern)

    def after_new_folder(self, pattern):
        (self.tree / "made").mkdir()
        (self.tree / "made").rmdir()
        return self.search(pattern)

    def wait_until_idle(self):
        while processor_seconds(self.client.process.pid, 1.2) > 0:
            pass


def processor_seconds(pid, period):
    def used():
        fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before = used()
    time.sleep(period)
    return used() - before


def speed_row(title, pairs, rival, least):
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    target = [f"{least}×", verdict(theirs / ours >= least)] if least else ["", ""]
    return [title, figure(ours), f"{rival} {figure(theirs)}", figure(theirs / ours, "×"), *target]


def search_rows(searcher):
    names, few = draw_names(searcher.tree, amount(100, 5)), amount(11, 2)
    regexes = map(str.format, itertools.cycle(REGEXES), names)
    rows = [
        ("The first search", searcher.first_search, names[:few], 1),
        ("A name of 8 letters or more", searcher.search, names, 10),
        ("… inside a regex", searcher.search, regexes, 10),
        ("… just after a file was saved", searcher.after_save, names[: 2 * few], None),
        ("… just after a folder was made", searcher.after_new_folder, names[: 2 * few], None),
        ("A short word", searcher.search, [SHORT_WORD] * few, 1),
        ("A regex with no literal", searcher.search, [NO_LITERAL] * few, 1),
        ("Glob", searcher.glob, ["*.toml", "*test*.*s", "README*"] * few, 5),
    ]
    for title, job, patterns, least in rows:
        print(f"{title}...", file=sys.stderr)
        yield speed_row(title, [job(pattern) for pattern in patterns], RIPGREP, least)


def status_rows(stack, searcher):
    """Each status follows an edit, so no earlier answer would do."""
    tree = searcher.tree
    file = next(tree.rglob("README.md"))
    official = stack.enter_context(
        Stdio(Home(tree), [Path(os.environ["PEERS_PYTHON"], "bin", GIT)])
    ).initialize()
    (tree / "untracked.txt").write_text("new\n")

    def after_edit(client, tool, key):
        def is_right(text):
            return "README.md" in text and "untracked.txt" in text

        def job():
            with file.open("a") as output:
                output.write("one more line\n")
            return tool_job(client, tool, {key: str(tree)}, is_right)()

        return job

    ours = after_edit(searcher.client, "gitStatus", "path")
    medians = in_turns({US: ours, GIT: after_edit(official, "git_status", "repo_path")})
    yield speed_row("`gitStatus`, just after an edit", [(medians[US], medians[GIT])], GIT, 3)


def copy_as_repository(source):
    tree = scratch("tree") / "copy"
    shutil.copytree(source, tree, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    git = inputs.new_repository(tree)
    git("-c", "core.compression=0", "add", "--all")
    git("commit", "--quiet", "--message", "All")
    os.sync()
    return tree


def build_seconds(folder):
    """Writes 100,000 files into folders that exist already, so each causes events."""
    files = [folder / str(number % 100) / f"{number}.o" for number in range(amount(100_000, 1000))]
    start = time.perf_counter()
    for file in files:
        file.write_bytes(b"x")
    elapsed = time.perf_counter() - start
    for file in files:
        file.unlink()
    return elapsed


def cost_rows():
    # In memory, since a disk would hide the cost of the events.
    folders = [Path(f"/dev/shm/{scratch(name).name}") for name in ("watched", "unwatched")]
    try:
        for folder, number in itertools.product(folders, range(100)):
            (folder / str(number)).mkdir(parents=True)
        with Stdio(Home(inputs.workspace()), [SERVER, "--stdio", "--allow", folders[0]]) as client:
            client.initialize()
            ratios = []
            for _ in range(amount(5, 1)):
                client.call("searchFiles", {"pattern": "anything"})
                time.sleep(0.2)
                ratios.append(build_seconds(folders[0]) / build_seconds(folders[1]))
            idle = processor_seconds(client.process.pid, amount(10, 1))
    finally:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
    return [
        under("Writing 100,000 files, watched beside not", statistics.median(ratios), 1.1, "×"),
        ("Processor time in 10 idle seconds", figure(idle, " s"), "none", verdict(idle == 0)),
    ]


def growth_rows(tree):
    """Ten copies of the tree, beside one."""
    large = scratch("large")
    for number in range(amount(10, 2)):
        shutil.copytree(tree, large / str(number))
    os.sync()
    names, figures = draw_names(tree, amount(30, 3)), []
    for folder in tree, large:
        with contextlib.ExitStack() as stack:
            searcher = Searcher(stack, folder)
            searcher.client.call("searchFiles", {"pattern": "absent_everywhere"})
            searcher.wait_until_idle()
            calls = [{"pattern": name} for name in names]
            times = [tool_job(searcher.client, "searchFiles", call, bool)() for call in calls]
            searcher.wait_until_idle()
            memory = family_megabytes(searcher.client.process.pid)
            figures.append((statistics.median(times), memory))
    shutil.rmtree(large)
    return [
        under(f"{name} at ten times the size ({figure(ten, unit)})", ten / one, 10, "×")
        for name, unit, one, ten in zip(
            ["A search", "Memory"], [" ms", " MB"], *figures, strict=True
        )
    ]


def run():
    trees = {
        "crates": inputs.tree(),
        "npm": Path(os.environ["PEERS_NPM"], "node_modules"),
        "python": Path(os.environ["MARKITDOWN"], "lib"),
    }
    for name in filter(wanted, trees):
        with contextlib.ExitStack() as stack:
            searcher = Searcher(stack, copy_as_repository(trees[name]))
            rows = [*search_rows(searcher), *status_rows(stack, searcher)]
            title = f"Searching the {name} tree: {inputs.describe(trees[name])} (median ms)"
            table(title, ["Job", US, "Beside it", "Speed-up", "Target", "Result"], rows)
            searcher.wait_until_idle()
            memory = family_megabytes(searcher.client.process.pid)
            print(f"\nAfter that, the server and its children hold {figure(memory, ' MB')}.")
        shutil.rmtree(searcher.tree)
    rows = cost_rows() if wanted("cost") else []
    target_table(
        "The search cache", rows + (growth_rows(inputs.tree()) if wanted("growth") else [])
    )
