"""What the servers work on: real files where they matter, and a web server on loopback."""

import contextlib
import http.server
import os
import shutil
import threading
import time
import tomllib
from functools import partial
from pathlib import Path

from home import Home, scratch

DOCS = Path(os.environ["RUST_DOCS"])
PAGE = DOCS / "book/ch04-01-what-is-ownership.html"
TREE_FILES, TREE_BYTES = 27_000, 300e6
REGEX = r"unsafe impl\s+Send for \w+"
WHOLE = {"maxBytes": 10_000_000}


def lines(count, width=64):
    """Distinct lines, with characters that JSON has to escape."""
    line = '{:07} let value = compute("some text", index);'
    return "".join(line.format(number).ljust(width - 1, "/") + "\n" for number in range(count))


SMALL = lines(64)
READ = "readFile", {"path": "small.txt"}


def note(number):
    return f"The value of note {number}."


def notes(count):
    return {f"key-{number}": note(number) for number in range(count)}


def workspace():
    work = scratch("work")
    (work / "small.txt").write_text(SMALL)
    return work


def tree():
    """This workspace's dependencies, topped up with the toolchain's docs. Made once."""
    root = Path(os.environ["CACHE"], "bench-tree")
    if root.exists():
        return root
    draft = scratch("tree")
    lock = tomllib.loads(Path(os.environ["REPOSITORY"], "Cargo.lock").read_text())
    sources = Path(os.environ["CRATE_SOURCES"])
    files = size = 0

    def add(folder, to, is_full):
        nonlocal files, size
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            if is_full(length := file.stat().st_size):
                continue
            copy = to / file.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            files, size = files + 1, size + length

    for name in ("{name}-{version}".format(**package) for package in lock["package"]):
        for crate in list(sources.glob(f"*/{name}"))[:1]:
            add(crate, draft / "crates" / name, lambda length: size + length > 0.8 * TREE_BYTES)

    def is_full(length):
        # Keeps room for the files to come, so that both totals are reached together.
        return files >= TREE_FILES or length > 4 * (TREE_BYTES - size) / (TREE_FILES - files)

    add(DOCS, draft / "docs", is_full)
    return draft.rename(root)


def describe(folder):
    sizes = [file.stat().st_size for file in folder.rglob("*") if file.is_file()]
    return f"{len(sizes):,} files, {sum(sizes) / 1e6:.0f} MB"


def new_repository(folder):
    """Gives a function that runs git there."""
    home = Home(folder)
    home.run("git", "init", "--quiet", "--initial-branch=main")
    for key, value in ("user.name", "Bench"), ("user.email", "bench@example.com"), ("gc.auto", "0"):
        home.run("git", "config", key, value)
    return partial(home.run, "git")


def repository(folder):
    """A real crate, committed in 50 steps, with one file changed and one untracked."""
    shutil.copytree(min(tree().glob("crates/libc-0*")), folder)
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    git = new_repository(folder)
    for step in range(50):
        git("add", "--force", *files[step::50])
        git("commit", "--quiet", "--message", f"Add part {step}")
    (folder / "README.md").write_text("changed\n")
    (folder / "untracked.txt").write_text("new\n")
    # Git rereads a file that is as new as the index, until a later index is written.
    time.sleep(1.1)
    git("status")


@contextlib.contextmanager
def web(pages):
    """Serves {path: (blocks, has_length)} as HTML. Gives the address, and a config to allow it."""

    class Handler(http.server.BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_GET(self):
            if self.path not in pages:
                return self.send_error(404)
            blocks, has_length = pages[self.path]
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            if has_length:
                self.send_header("Content-Length", sum(map(len, blocks)))
            self.end_headers()
            # Hanging up on a large body is the right thing for the client to do.
            with contextlib.suppress(ConnectionError):
                self.wfile.writelines(blocks)

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        try:
            yield f"http://{host}", f'[plugins.web]\nhosts = ["{host}"]\n'
        finally:
            server.shutdown()
