#!/usr/bin/env python3
"""Which of the words that pdftotext finds in real PDFs does readDocument find too?

Usage: COMBINED_MCP=BINARY tests/documents/compare.py FILE.pdf...
Case, ligatures and hyphenation are set aside. It fails below 99.5% in all.
"""

import json
import os
import re
import subprocess
import sys
import unicodedata
from collections import Counter
from pathlib import Path

TARGET, WORTH_A_LOOK = 0.995, 0.95
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
WORD = re.compile(r"[\u2e80-\u9fff]|[^\W_\u2e80-\u9fff]+")


def words(text):
    text = unicodedata.normalize("NFKC", text).casefold()
    return Counter(WORD.findall(re.sub(r"(?<=[^\W\d])[-\u00ad\u2010]\s*(?=[^\W\d])", "", text)))


def read_document(path):
    arguments = json.dumps({"path": str(path), "maxBytes": 10_000_000})
    command = [os.environ["COMBINED_MCP"], "--allow", path.parent, "call", "readDocument"]
    done = subprocess.run([*command, arguments], capture_output=True, text=True, check=False)
    return re.sub(r"(?m)^## Page \d+ of \d+$", "", done.stdout)


def main(paths):
    wanted_in_all = missed_in_all = 0
    for path in paths:
        reference = subprocess.run(["pdftotext", path, "-"], capture_output=True, check=False)
        wanted = words(reference.stdout.decode(errors="replace"))
        missed = wanted - words(read_document(path))
        wanted_in_all += wanted.total()
        missed_in_all += missed.total()
        share = 1 - missed.total() / max(wanted.total(), 1)
        examples = [word for word, _ in missed.most_common(12)] if share < WORTH_A_LOOK else []
        print(f"{share:7.2%} of {wanted.total():7} {path}", *examples)
    share = 1 - missed_in_all / wanted_in_all
    print(f"{share:7.2%} of {wanted_in_all} words in {len(paths)} files")
    return share >= TARGET


if __name__ == "__main__":
    sys.exit(not main([Path(name).resolve() for name in sys.argv[1:]]) if sys.argv[1:] else __doc__)
