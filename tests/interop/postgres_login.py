"""Each `sslmode` beside psql, and a password that shows nowhere."""

import itertools
import json
import shutil
import subprocess
import urllib.parse

from client import Client
from harness import BINARY, REPOSITORY, check, expect, run
from postgres_user import STORE, User

# One on PATH may be out of the cluster's owner's reach.
OPENSSL = "/usr/bin/openssl"
MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]
PASSWORD = "hunter2 @:/?#&=%'é"
RULES = """
host all postgres 127.0.0.1/32 trust
hostssl all only_tls 127.0.0.1/32 trust
hostnossl all only_plain 127.0.0.1/32 trust
hostssl all certified 127.0.0.1/32 cert
host all guarded 127.0.0.1/32 scram-sha-256
"""


def certify(cluster, name, subject, *extensions, by=None):
    """Makes NAME.crt and NAME.key. With `by` and no extension, it is of X.509 version 1."""
    file = cluster.folder / name
    request = [OPENSSL, "req", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    request += ["-subj", f"/CN={subject}", "-keyout", f"{file}.key"]
    request += [word for extension in extensions for word in ["-addext", extension]]
    if by:
        issuer = ["-CA", cluster.folder / f"{by}.crt", "-CAkey", cluster.folder / f"{by}.key"]
        sign = [OPENSSL, "x509", "-req", "-copy_extensions", "copy", *issuer]
        run(*cluster.as_owner, *sign, "-out", f"{file}.crt", input=run(*cluster.as_owner, *request))
    else:
        run(*cluster.as_owner, *request, "-x509", "-out", f"{file}.crt")


def restart(cluster, certificate=None):
    (cluster.data / "pg_hba.conf").write_text(RULES)
    file = cluster.folder / str(certificate)
    tls = {"ssl": "on", "ssl_cert_file": f"{file}.crt", "ssl_key_file": f"{file}.key"}
    cluster.stop()
    cluster.start(**tls if certificate else {})


def connects(user, url):
    """Whether the server does, which must be what psql does."""
    user.env["MCP_STORE_URL"] = url
    psql = ["psql", "-Xwc", "", url]
    theirs = subprocess.run(psql, env=user.env, capture_output=True, text=True, check=False)
    succeeded, output = user.attempt("memory", "projects")
    assert succeeded == (theirs.returncode == 0), f"{url}\n{output}\npsql: {theirs.stderr}"
    return succeeded


def tls(cluster):
    for authority in "ours", "theirs":
        certify(cluster, authority, authority)
    certify(cluster, "named", "db", "subjectAltName=DNS:localhost", by="ours")
    certify(cluster, "self", "localhost")
    certify(cluster, "old", "localhost", by="ours")
    certify(cluster, "client", "certified", "extendedKeyUsage=clientAuth", by="ours")
    for role in "only_tls", "only_plain", "certified":
        cluster.sql(f"CREATE ROLE {role} LOGIN SUPERUSER")

    with User(cluster) as user:

        def working(logins, hosts, roots, modes=MODES):
            for login, host, root, mode in itertools.product(logins, hosts, roots, modes):
                query = f"sslmode={mode}"
                query += f"&sslrootcert={cluster.folder}/{root}.crt" if root else ""
                if connects(user, cluster.url(user.database, login, query, host)):
                    yield mode

        with check("each sslmode against a server without TLS"):
            restart(cluster)
            assert list(working(["postgres"], ["localhost"], ["ours"])) == MODES[:3]

        with check("each sslmode, root and name against a server with TLS"):
            restart(cluster, "named")
            hosts, roots = ["localhost", "127.0.0.1"], [None, "ours", "theirs"]
            assert set(working(["only_tls"], hosts, roots)) == set(MODES[1:])
            assert list(working(["only_plain"], ["localhost"], ["ours"])) == MODES[:3]

        with check("the usual root file, and the system's roots"):
            url = cluster.url(user.database, query="sslrootcert=system", host="localhost")
            user.env["MCP_STORE_URL"] = url
            expect("UnknownIssuer", user.failure("memory", "projects"))
            trusted = user.env | {"SSL_CERT_FILE": f"{cluster.folder}/ours.crt"}
            user.run(BINARY, "memory", "projects", env=trusted)
            (user.home / ".postgresql").mkdir()
            shutil.copy(cluster.folder / "ours.crt", user.home / ".postgresql/root.crt")
            assert list(working(["only_tls"], ["localhost"], [None])) == MODES[1:]
            shutil.rmtree(user.home / ".postgresql")

        with check("certificates as PostgreSQL's manual makes them"):
            restart(cluster, "self")
            assert set(working(["only_tls"], hosts, ["self", "ours"], MODES[3:])) == set(MODES[3:])
            restart(cluster, "old")
            assert list(working(["only_tls"], ["localhost"], [None], ["require"]))

        with check("a client's certificate"):
            cluster.settings["ssl_ca_file"] = cluster.folder / "ours.crt"
            restart(cluster, "named")
            key = shutil.copy(cluster.folder / "client.key", user.root)
            query = f"sslcert={cluster.folder}/client.crt&sslkey={key}"
            assert connects(user, cluster.url(user.database, "certified", query))
            assert not connects(user, cluster.url(user.database, "certified", "sslmode=require"))


def password(cluster):
    restart(cluster)
    cluster.sql(f"CREATE ROLE guarded LOGIN PASSWORD $${PASSWORD}$$")
    encoded = urllib.parse.quote(PASSWORD, safe="")
    with User(cluster, owner="guarded") as user:
        user.env["MCP_LOG"] = "debug"
        url = cluster.url(user.database, f"guarded:{encoded}")
        shown = []

        with check("a password is read in each place and form"):
            as_parameter = cluster.url(user.database, "guarded", f"password={encoded}")
            for form in url, as_parameter, cluster.url(user.database, f"guarded:{PASSWORD}"):
                user.env["MCP_STORE_URL"] = form
                user.call("storeValue", key="k", value=1)
            (user.root / "url").write_text(f"\ufeff{url}\r\n")
            for source in json.dumps(url), f'{{ from_file = "{user.root}/url" }}':
                user.configure(f"[store]\nurl = {source}\n")
                assert user.call("getValue", key="k") == "1\n"
                shown.append(user.attempt("check")[1])
                expect(rf"Store: +postgres://127.0.0.1:\d+/{user.database}$", shown[-1])
            user.configure(STORE)

        with check("a refused login is explained"):
            user.env["MCP_STORE_URL"] = cluster.url(user.database, "guarded:hunter2-not")
            for command in ["check"], ["memory", "export"], ["call", "searchValues"]:
                shown.append(user.failure(*command))
                expect("password authentication failed", shown[-1])

        with check("no command or hosted server sees the password"):
            user.env["MCP_STORE_URL"] = url
            look = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>&1 | tr '\\0' ' '; true"
            shutil.copy(REPOSITORY / "tests/fixtures/server.pl", user.project)
            command = ["sh", "-c", f"({look}) >seen; exec perl server.pl"]
            hosted = f'command = {json.dumps(command)}\nwrite = ["{user.project}"]\n'
            for tier in "1", "0":
                user.env["MCP_NAMESPACES"] = tier
                user.configure(f"{STORE}[servers.other]\n{hosted}")
                user.attempt("server", "approve", "other")
                shown.append((user.project / "seen").read_text(errors="replace"))
                (user.project / "seen").unlink()
                user.configure(STORE)
                with Client(user, "node-2") as client:
                    client.call("getValue", key="k")
                    shown.append(client.call("executeShell", command=look, maxBytes=5_000_000))
                    unconfined = {"command": "env", "unconfined": True, "answer": "accept"}
                    shown.append(client.call("executeShell", **unconfined))
                    shown.append(client.errors())
                assert all("PATH=" in text for text in shown[-4:-1])

        with check("the password has shown nowhere"):
            shown.append(user.run(BINARY, "audit", "--json"))
            shown.append(user.run(BINARY, "connect", "claude-code"))
            assert not [text for text in shown if "hunter2" in text]
