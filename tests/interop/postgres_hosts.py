"""Two hosts behind nginx, which sends each request to the next in turn."""

import json
import re
import secrets
import shutil
import urllib.error
import urllib.request

from client import Client
from harness import BINARY, FIXTURES, check, expect, free_port
from postgres_user import STORE, User

CONFIG = """
[server]
public_url = "http://127.0.0.1:%d"
state_key = { from_env = "MCP_STATE_KEY" }

[plugins.memory]
ask = ["deleteValue"]

[projects."%s"]
name = "app"
"""

NGINX = """
    upstream hosts { %s }
    server {
        listen 127.0.0.1:%d;
        location / {
            proxy_pass http://hosts;
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $remote_addr;
        }
    }
"""


def start(hosts, keys):
    """Gives the options of a client of both."""
    port, token, upstream = free_port(), hosts[0].token(), ""
    shutil.copy(hosts[0].config.with_name("tokens.json"), hosts[1].config.parent)
    for host, key in zip(hosts, keys, strict=True):
        host.env["MCP_STATE_KEY"] = key
        shutil.copy(FIXTURES / "unruly.wasm", host.plugins)
        host.configure(CONFIG % (port, host.project) + STORE)
        upstream += f"server {host.daemon().removeprefix('http://')};"
    hosts[0].nginx(NGINX % (upstream, port), port)
    return {"url": f"http://127.0.0.1:{port}/mcp", "token": token}


def share_memory(client):
    text = "".join(f"line {number}\n" for number in range(2000))
    client.call("storeValue", key="long", value=text)
    pages, more = [], {}
    while True:
        page = client.call("getValue", key="long", maxBytes=4000, **more)
        cut = re.search(r'\n\[Cut at .* cursor: "(.*)"\]$', page)
        pages.append(page[: cut.start()] if cut else page)
        if not cut:
            break
        more = {"cursor": cut[1]}
    assert len(pages) > 4 and "".join(pages) == text

    client.call("deleteValue", key="long", answer="decline", fails=True)
    expect("Deleted", client.call("deleteValue", key="long", answer="accept"))
    assert len(client.asked) == 1
    for _ in range(2):
        client.call("getValue", key="long", fails=True)


def refuse_what_stays(client):
    """Each host has a first process, a first step, and a first cut reply."""
    started = [client.call("startProcess", command=f"echo {name}; sleep 60") for name in "AB"]
    process = expect(r"id: (\S+)", started[0])[1]
    assert client.call("readProcessOutput", id=process, waitFor="A").startswith("A\n")
    expect("not a process of this host", client.call("stopProcess", id=process, fails=True))

    for _ in range(2):
        client.call("writeFile", path="file", content="kept")
    for tool, arguments in [("undo", {}), ("undo", {"step": 1}), ("listChanges", {"step": 1})]:
        expect("Each host has its own history", client.call(tool, fails=True, **arguments))

    flood = {"what": "arguments", "a": "x" * 5000, "maxBytes": 1000}
    cursor = expect(r'cursor: "(.*)"', client.call("act", **flood))[1]
    expect("another host", client.call("act", cursor=cursor, fails=True, **flood))


def post(url, token, message, session=None):
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    headers |= {"Mcp-Session-Id": session} if session else {}
    body = json.dumps({"jsonrpc": "2.0", "id": 1} | message).encode()
    try:
        return urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=30)
    except urllib.error.HTTPError as refusal:
        return refusal


def part(cluster):
    with User(cluster) as one, User(cluster, database=one.database) as other:
        options = start([one, other], [secrets.token_hex(32)] * 2)
        for name in "node-2", "python-2":
            with check(f"{name} shares memory, cursors and confirmations between two hosts"):
                with Client(one, name, **options) as client:
                    share_memory(client)
                for host in one, other:
                    expect("getValue", host.run(BINARY, "audit"))

        with check("what stays on one host is refused"), Client(one, "node-2", **options) as client:
            refuse_what_stays(client)
            assert all((host.project / "file").exists() for host in (one, other))

        with check("another host's session is refused"):
            identity = {"name": "interop", "version": "1"}
            hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": identity}
            with post(**options, message={"method": "initialize", "params": hello}) as opened:
                session = opened.headers["Mcp-Session-Id"]
            with post(**options, message={"method": "ping"}, session=session) as refusal:
                assert refusal.status == 404
                expect("no such session on this host", refusal.read().decode())

    with (
        check("hosts with different keys say so"),
        User(cluster) as one,
        User(cluster, database=one.database) as other,
    ):
        options = start([one, other], [secrets.token_hex(32) for _ in range(2)])
        try:
            with Client(one, "node-2", **options) as client:
                client.call("deleteValue", key="k", answer="accept")
        except AssertionError as refusal:
            expect("another server.state_key", str(refusal))
        else:
            raise AssertionError("a host took another key's state")
