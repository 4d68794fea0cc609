"""What the network rules add to installs, connections and downloads. nginx serves on loopback."""

import base64
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from client import expect, stop
from home import Home, scratch
from measure import figure, in_turns, table, verdict
from options import amount, wanted
from part_sandbox import PROJECTS, in_sandbox, prepared

WHEELS = Path(os.environ["NETWORK_WHEELS"])
TOKEN = "a-token-for-the-benchmark"
# One port for each way of being allowed, since a port with a credential is never reached directly.
PLAIN, BY_ADDRESS, BY_NAME, WITH_SECRET, WITH_LOGIN = 8080, 8441, 8442, 8443, 8444
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
  access_log off; log_not_found off; sendfile on; autoindex on; root site;
  client_body_temp_path .;
  fastcgi_temp_path .; proxy_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  ssl_certificate site.pem; ssl_certificate_key site.key;
  server { listen 8080; listen 8081;
           listen 8441 ssl; listen 8442 ssl; listen 8443 ssl; listen 8444 ssl; }
}
"""
CONFIG = f"""[shell]
hosts = ["*", "127.0.0.1:{PLAIN}", "127.0.0.1:{BY_ADDRESS}",
         "a.localhost:8081", "a.localhost:{BY_NAME}"]
secrets.TOKEN = {{ from_env = "TOKEN", hosts = ["a.localhost:{WITH_SECRET}"] }}
"""
CONNECTIONS = 2000
# Prints the milliseconds that a connection takes, with one small request if it has a host.
CONNECT = f"""
import socket, sys, time
own = socket.create_server(("127.0.0.1", 0), backlog=9)
port, host, start = int(sys.argv[1]), sys.argv[2], time.perf_counter()
for _ in range({CONNECTIONS}):
    with socket.socket() as client:
        client.connect(("127.0.0.1", port) if port else own.getsockname())
        if not port:
            own.accept()[0].close()
            continue
        client.sendall(f"GET /small HTTP/1.0\\r\\nHost: {{host}}\\r\\n\\r\\n".encode())
        assert b" 200 " in client.recv(999)
print((time.perf_counter() - start) * 1000 / {CONNECTIONS})
"""


def fill_site(site, work):
    (site / "small").write_text("small")
    with (site / "large").open("wb") as large:
        large.truncate(amount(1000, 10) * 10**6)
    for wheel in WHEELS.glob("*.whl"):
        folder = site / "simple" / wheel.name.split("-")[0].lower().replace("_", "-")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, folder)
    shutil.copytree(PROJECTS / "npm/app", work / "app", ignore=lambda *_: ["node_modules"])
    for package in json.loads((work / "app/package-lock.json").read_text())["packages"].values():
        if "resolved" not in package:
            continue
        name = base64.b64decode(package["integrity"].removeprefix("sha512-")).hex()
        cached = PROJECTS / "npm/cache/_cacache/content-v2/sha512" / name[:2] / name[2:4] / name[4:]
        served = site / package["resolved"].split("/", 3)[3]
        served.parent.mkdir(parents=True, exist_ok=True)
        if cached.exists():
            shutil.copy(cached, served)


@contextlib.contextmanager
def nginx(root):
    new = ["openssl", "req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt", "group:P-256"]
    names = "subjectAltName=DNS:a.localhost,IP:127.0.0.1"
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    for name, options in ("ca", []), ("site", [*signed, "-addext", names]):
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*new, *files, *options], cwd=root, check=True, capture_output=True)
    (root / "nginx.conf").write_text(NGINX)
    command = ["/usr/sbin/nginx", "-p", root, "-c", "nginx.conf"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    try:
        with socket.socket() as probe:
            while probe.connect_ex(("127.0.0.1", WITH_LOGIN)):
                expect(process.poll() is None, "nginx has stopped")
                time.sleep(0.05)
        yield
    finally:
        stop(process)


def run():
    root, work = scratch("served"), scratch("work")
    (root / "site").mkdir()
    fill_site(root / "site", work)
    (work / "connect.py").write_text(CONNECT)
    trusted = dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT"], root / "ca.pem")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    home = Home(work, CONFIG, PATH=path, TOKEN=TOKEN, **trusted)
    (home.path / ".npmrc").write_text(f"//127.0.0.1:{WITH_LOGIN}/:_authToken={TOKEN}")
    with nginx(root), home.stdio() as client:
        client.initialize()
        runners = {
            "Outside": lambda command: home.run("bash", "-c", command),
            "Inside": lambda command: in_sandbox(client, command),
        }
        for name, part in {"installs": installs, "connections": connections, "bulk": bulk}.items():
            if wanted(name):
                part(home, runners)


def installs(home, runners):
    npm = "cd app && npm ci --cache .cache --no-audit --no-fund --ignore-scripts --registry"
    quietly = "--quiet --no-cache-dir --disable-pip-version-check"
    pip = f"python3 -m pip install {quietly} --target site flask rich --index-url"
    rows = []
    for name, url in {
        "": f"http://127.0.0.1:{PLAIN}",
        ", with a login over TLS": f"https://127.0.0.1:{WITH_LOGIN}",
    }.items():
        for tool, command in ("npm ci", f"{npm} {url}"), ("pip install", f"{pip} {url}/simple"):
            before = "rm -rf site app/node_modules app/.cache"
            jobs = {at: prepared(home, before, runner, command) for at, runner in runners.items()}
            outside, inside = in_turns(jobs, rounds=3).values()
            result = [
                figure(inside / outside, "×"),
                "at most 1.15×",
                verdict(inside <= 1.15 * outside),
            ]
            rows.append([f"`{tool}`{name}", figure(outside, " ms"), *result])
    table(
        "Installing from a local registry", ["Job", "Outside", "Inside", "Target", "Result"], rows
    )


def printed(runners, command):
    """The median of the number that a command prints, outside and inside."""
    jobs = {at: lambda run=run: float(run(command).split()[0]) for at, run in runners.items()}
    return in_turns(jobs, rounds=3).values()


def connections(_, runners):
    rows = []
    for name, arguments in {
        "To a named address": f"{PLAIN} 127.0.0.1",
        "To the command's own server": "0 -",
        "To a name, through the relay": "8081 a.localhost",
    }.items():
        outside, inside = printed(runners, f"python3 connect.py {arguments}")
        result = [
            figure(inside - outside, " ms"),
            "at most 0.3 ms",
            verdict(inside - outside <= 0.3),
        ]
        rows.append([name, figure(outside, " ms"), *result])
    table("A connection", ["Kind", "Outside", "Added", "Target", "Result"], rows)


def bulk(_, runners):
    rows = []
    for name, url in {
        "From a named address": f"http://127.0.0.1:{PLAIN}",
        "From a named address, over TLS": f"https://127.0.0.1:{BY_ADDRESS}",
        "From a name, over TLS": f"https://a.localhost:{BY_NAME}",
        "With a secret, over TLS": f"https://a.localhost:{WITH_SECRET}",
    }.items():
        curl = "curl -fsS -o /dev/null -w '%{speed_download} ' -H \"X-Key: $TOKEN\""
        outside, inside = (speed / 1e6 for speed in printed(runners, f"{curl} {url}/large"))
        least, target = (200, "200 MB/s") if "secret" in name else (0.9 * outside, "90%")
        speeds = [figure(speed, " MB/s") for speed in (outside, inside)]
        rows.append([name, *speeds, f"at least {target}", verdict(inside >= least)])
    table("Downloading 1 GB", ["Kind", "Outside", "Inside", "Target", "Result"], rows)
