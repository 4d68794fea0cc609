"""Runs the named parts. `run` installs what they need."""

import sys

import connections
import metrics
import plugins
import projects
import servers
import sign_in
from harness import finish, guard

PARTS = {
    "clients": connections.clients,
    "proxy": connections.proxy,
    "oauth": sign_in.part,
    "metrics": metrics.part,
    "plugins": plugins.part,
    "projects": projects.part,
    "servers": servers.part,
}

for name in sys.argv[1:]:
    with guard(name):
        PARTS[name]()
finish()
