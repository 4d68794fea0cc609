"""Runs the named parts against one cluster. `postgres` installs what they need."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import postgres_hosts
import postgres_login
import postgres_store
from cluster import Cluster
from harness import finish, guard

PARTS = {
    "suite": postgres_store.suite,
    "tls": postgres_login.tls,
    "password": postgres_login.password,
    "moving": postgres_store.moving,
    "outages": postgres_store.outages,
    "hosts": postgres_hosts.part,
}

with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
    as_owner = []
    if os.geteuid() == 0:
        shutil.chown(folder, "postgres")
        as_owner = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
    with Cluster(Path(folder), as_owner) as cluster:
        for name in sys.argv[1:] or PARTS:
            with guard(name):
                PARTS[name](cluster)
finish()
