"""Runs the chosen parts. Start it through `run`, which installs the peers and isolates them."""

import importlib
import os
import platform
import re
import signal
import socket
import sys
from pathlib import Path

from options import CHOSEN, OPTIONS

MOST_PART_SECONDS = 900

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("the network must have only loopback: use tests/bench/run")
# Unwinding is what stops the servers.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
signal.signal(signal.SIGALRM, lambda *_: sys.exit("a server has stopped answering"))

model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
processor = model[1] if model else platform.machine()
print(f"{len(os.sched_getaffinity(0))} cores of {processor}, Linux {platform.release()}.")
if OPTIONS.quick:
    print("A quick run: these figures are not measurements.")
for part in CHOSEN:
    signal.alarm(MOST_PART_SECONDS)
    importlib.import_module(f"part_{part}").run()
