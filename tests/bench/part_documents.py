"""Reading long documents, beside markitdown and Desktop Commander. LibreOffice makes the files."""

import os
import random
import subprocess
import time
from pathlib import Path

import inputs
from client import Stdio, expect
from home import Home
from measure import figure, in_turns, table, target_table, timed, tool_job, under, verdict
from options import amount, wanted
from peers import COMMANDER, US

WHOLE = {"maxBytes": 10_000_000}
LAST_WORD = "Zygote"
WORDS = (
    "the a pond net newt survey water bank spring count of in and was with each measured".split()
)
MARKITDOWN = "markitdown"
LEAST_GAIN = {MARKITDOWN: 20, COMMANDER: 5}
# It stays running, as its server would, so that importing it is not counted.
MARKITDOWN_LOOP = """
import sys
from markitdown import MarkItDown
converter = MarkItDown()
for line in sys.stdin:
    print(repr(converter.convert(line.strip()).text_content[-500:]), flush=True)
"""


def write_pages(path, count):
    """Each page has a heading, 450 words with some in bold, a list and a table."""
    choose = random.Random(1).choices

    def page(number):
        paragraphs = "".join(
            f"<p>{' '.join(choose(WORDS, k=80))} <b>{' '.join(choose(WORDS, k=10))}</b>.</p>"
            for _ in range(5)
        )
        rows = "".join(f"<tr><td>Site {row}<td>{row * number}" for row in range(3))
        return (
            f"<h2 style='page-break-before: always'>Part {number}</h2>{paragraphs}"
            f"<ul><li>First<li>Second</ul><table>{rows}</table>"
        )

    pages = "".join(page(number + 1) for number in range(count))
    path.write_text(f"<html><body style='font-size: 10pt'>{pages}<p>{LAST_WORD}</p></body></html>")


def write_rows(path, count):
    chance = random.Random(1)
    rows = (
        f"{n},Order {n},{chance.choice(WORDS)},2024-{n % 12 + 1:02}-{n % 28 + 1:02},"
        f"{chance.randrange(10**6) / 100},{chance.randrange(100)},{n % 100}%,=E{n}*F{n}"
        for n in range(1, count)
    )
    path.write_text("\n".join([*rows, LAST_WORD]))


def make_files(work):
    write_pages(work / "long.html", amount(100, 5))
    write_pages(work / "book.html", amount(1000, 10))
    write_rows(work / "long.csv", amount(50_000, 500))
    as_text = "--infilter=HTML (StarWriter)"
    for options in [
        [as_text, "--convert-to", "pdf", "long.html", "book.html"],
        [as_text, "--convert-to", "docx", "long.html"],
        ["--infilter=CSV:44,34,76,1,,1033,false,true", "--convert-to", "xlsx", "long.csv"],
    ]:
        Home(work).run("soffice", "--headless", *options)


def has_end(text):
    return LAST_WORD in text


def markitdown_job(process, path):
    def convert():
        process.stdin.write(f"{path}\n".encode())
        process.stdin.flush()
        return process.stdout.readline().decode()

    return timed(convert, has_end)


def compared_rows(work, ours):
    files = {"100-page PDF": "pdf", "100-page DOCX": "docx", "50,000-row XLSX": "xlsx"}
    commander = [Path(os.environ["PEERS_NPM"], "node_modules/.bin", COMMANDER), "--no-onboarding"]
    python = [Path(os.environ["MARKITDOWN"], "bin/python"), "-c", MARKITDOWN_LOOP]
    with (
        Stdio(Home(work), commander) as peer,
        Home(work).start(python, stdin=subprocess.PIPE) as markitdown,
    ):
        peer.initialize()
        for name in filter(wanted, files):
            path = str(work / f"long.{files[name]}")
            # Given a length, it shows the XML of a DOCX instead of its text.
            theirs = {"path": path} if "DOCX" in name else {"path": path, "length": 10**6}
            jobs = {
                US: tool_job(ours, "readDocument", {"path": path} | WHOLE, has_end),
                MARKITDOWN: markitdown_job(markitdown, path),
                COMMANDER: tool_job(peer, "read_file", theirs, has_end),
            }
            times = in_turns(jobs, may_fail=[COMMANDER], rounds=3)
            row = [name, figure(times[US])]
            for other, least in LEAST_GAIN.items():
                gain = times[other] and times[other] / times[US]
                outcome = f" ({figure(gain, '×')}, {verdict(gain >= least)})" if gain else ""
                row.append(figure(times[other]) + outcome)
            yield row


def page_rows(ours):
    number = amount(700, 7)
    page = {"path": "book.pdf", "pages": str(number)}
    for name, image, most in [("as text", False, 100), ("as a picture", True, 500)]:
        if wanted(name := f"One page of a 1,000-page PDF, {name}"):
            arguments = page | {"image": image}
            job = tool_job(ours, "readDocument", arguments, lambda text: f"Page {number} " in text)
            yield under(name, in_turns({US: job})[US], most, " ms")


def first_rows(work):
    for kind in ["pdf", "docx"]:
        if wanted(name := f"First `readDocument` ever, of a {kind.upper()}"):
            with Home(work, is_cold=True).stdio() as client:
                client.initialize()
                start = time.perf_counter()
                text = client.call("readDocument", {"path": f"long.{kind}"} | WHOLE)
                expect(has_end(text), text)
                yield under(name, time.perf_counter() - start, 10, " s")


def run():
    work = inputs.workspace()
    make_files(work)
    with Home(work).stdio() as ours:
        ours.initialize()
        rows = list(compared_rows(work, ours))
        table("Reading a whole document (medians, ms)", ["File", US, *LEAST_GAIN], rows)
        target_table("Documents", [*page_rows(ours), *first_rows(work)])
