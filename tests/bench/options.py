"""The command line. As a program, it prints the chosen parts, so `run` installs only for those."""

import argparse
import re

PARTS = [
    "peers",
    "search",
    "start",
    "http",
    "bounds",
    "sandbox",
    "network",
    "history",
    "scale",
    "store",
    "servers",
    "documents",
    "soak",
]

parser = argparse.ArgumentParser(prog="tests/bench/run")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
parser.add_argument(
    "--only",
    metavar="REGEX",
    default="",
    help="only what matches. peers, sandbox, documents: a row's name. start: first, plugins. http: "
    "throughput, fairness, auth, sessions. bounds: waits, searches, unread, requests. "
    "search: crates, npm, python, cost, growth. "
    "network: installs, connections, bulk. history: small, large. "
    "scale: tools (or one transport), growth, keys, body. store: hosts, keys. servers: calls, idle",
)
parser.add_argument("--quick", action="store_true", help="few samples: shows only that it works")
OPTIONS = parser.parse_args()
CHOSEN = OPTIONS.parts or PARTS
if unknown := set(CHOSEN) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")


def wanted(*names):
    return any(re.search(OPTIONS.only, name, re.IGNORECASE) for name in names)


def amount(full, quick):
    return quick if OPTIONS.quick else full


if __name__ == "__main__":
    print(*CHOSEN)
