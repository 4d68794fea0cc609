"""One pass through all the built-in tools, on inputs of a given size."""

import json
import re
import shutil
from collections import namedtuple

import inputs
from inputs import WHOLE
from measure import timed

Size = namedtuple("Size", "lines files")


def page(size):
    paragraphs = (
        f"<p>Line <b>{n}</b> of a <a href='/{n}'>page</a>.</p>" for n in range(size.lines)
    )
    return f"<html><body><main>{''.join(paragraphs)}<p>The end</p></main></body></html>".encode()


class Pass:
    """`times` gets each tool's time. Setting up and checking are off the clock."""

    def __init__(self, client, work, size):
        self.client, self.size, self.times = client, size, {}
        self.root, self.text = work / "pass", inputs.lines(size.lines)
        self.folder = self.root / "folder"
        shutil.rmtree(self.root, ignore_errors=True)
        self.folder.mkdir(parents=True)
        for number in range(size.files):
            (self.folder / f"entry-{number}.txt").write_text(f"needle {number}\n{inputs.SMALL}")

    def step(self, tool, is_right, is_error=False, **arguments):
        """`is_right` is a function, or words that the reply must hold."""
        replies = []

        def check(text):
            replies.append(text)
            return is_right in text if isinstance(is_right, str) else is_right(text)

        self.times[tool] = timed(lambda: self.client.call(tool, arguments, is_error), check)()
        return replies[0]

    def each_file(self, words):
        return lambda text: text.count(words) == self.size.files

    def files(self):
        step, text, folder, every = self.step, self.text, str(self.folder), self.each_file("entry-")
        file, copy, moved = self.root / "file.txt", self.root / "copy", self.root / "moved"
        step("writeFile", lambda _: file.read_text() == text, path=str(file), content=text)
        step("readFile", text.__eq__, path=str(file), **WHOLE)
        edit = {"path": str(file), "oldString": "compute", "newString": "work", "replaceAll": True}
        step("editFile", lambda _: file.read_text() == text.replace("compute", "work"), **edit)
        file.unlink()
        cells = [{"cell_type": "code", "source": line} for line in text.splitlines()]
        (notebook := self.root / "cells.ipynb").write_text(json.dumps({"cells": cells}))
        step("readDocument", f"## Cell {len(cells)} ", path=str(notebook), **WHOLE)
        step("listDirectory", every, path=folder, details=True, **WHOLE)
        step("searchFiles", every, path=folder, pattern=r"needle \d+", limit=100_000, **WHOLE)
        step("findFiles", every, path=folder, pattern="*.txt", limit=100_000, **WHOLE)

        def is_full(target):
            return lambda _: every(" ".join(file.name for file in target.iterdir()))

        step("copyFile", is_full(copy), to=str(copy), **{"from": folder})
        step("moveFile", is_full(moved), to=str(moved), **{"from": str(copy)})
        step("deleteFile", lambda _: not moved.exists(), path=str(moved), recursive=True)
        latest = step("listChanges", "deleteFile: ", limit=1)
        step("undo", is_full(moved), step=int(latest.split()[0]))
        shutil.rmtree(moved)
        deep = self.root.joinpath(*"d" * (1 + self.size.files // 50))
        step("createDirectory", lambda _: deep.is_dir(), path=str(deep))

    def git(self):
        git, every = inputs.new_repository(self.folder), self.each_file("entry-")

        def step(tool, is_right, **arguments):
            self.step(tool, is_right, path=str(self.folder), **arguments, **WHOLE)

        # One commit and one branch for each file.
        commit = "commit refs/heads/{}\ncommitter B <b@example.com> 1 +0000\ndata 7\nhistory\n"
        names = (name for n in range(self.size.files) for name in ("main", f"topic-{n}"))
        git("fast-import", "--quiet", input="".join(map(commit.format, names)).encode())
        step("gitLog", self.each_file("history"), limit=self.size.files)
        step("gitBranch", self.each_file("topic-"))
        step("gitStatus", every)
        step("gitStage", every, files=["."])
        step("gitDiff", self.each_file("+needle"), staged=True)
        step("gitCommit", lambda _: not git("status", "--short"), message="Add the entries")
        step("gitShow", self.each_file("+needle"))

    def shell(self, keeps_processes):
        step, last = self.step, f"\n{self.size.lines}\n"
        count = f"seq 0 {self.size.lines}"
        step("executeShell", f"{last}exit code: 0", command=count, **WHOLE)
        started = step("startProcess", last, command=f"{count}; cat", waitFor=last)
        process = {"id": re.match(r"id: (\S+)", started)[1]}
        if not keeps_processes:
            step("processStatus", "No processes")
            step("readProcessOutput", process["id"], is_error=True, **process)
            step("writeProcessInput", process["id"], is_error=True, input="", **process)
            step("stopProcess", process["id"], is_error=True, **process)
            return
        step("processStatus", "running", **process)
        step("readProcessOutput", last, cursor="0", **process, **WHOLE)
        step(
            "writeProcessInput", "The end", input=self.text + "The end\n", waitFor="end", **process
        )
        step("stopProcess", "SIGTERM", **process)

    def web(self, url):
        def is_whole(text):
            return text.count("Line") == self.size.lines and "The end" in text and "<p>" not in text

        self.step("fetchUrl", is_whole, url=url, **WHOLE)

    def memory(self):
        self.step("storeValue", "Stored", key="large", value=self.text)
        self.step("getValue", self.text.__eq__, key="large", **WHOLE)
        self.step("searchValues", "large", query="compute")
        self.step("deleteValue", "Deleted", key="large")
