"""The official clients and a real OAuth issuer, with the config that the docs give."""

import base64
import json
import re
import urllib.parse
import urllib.request

from client import DRIVERS, Client
from connections import each_client, expect_401, start_nginx, with_token, work
from harness import CACHE, HERE, Scratch, check, expect, free_port, from_docs

DOCS_URL = "https://example.com/box"


def start_issuer(scratch):
    modules = f"NODE_PATH={CACHE}/oidc-provider/node_modules"
    banner = re.compile(r"Issuer: (\S+)\n")
    return scratch.start("env", modules, "node", HERE / "issuer.cjs", ready=banner.search)[1]


def docs_config(issuer, public_url):
    config = from_docs("deployment.md", "OAuth", "toml")
    assert DOCS_URL in config, config
    return config.replace(DOCS_URL, public_url).replace("https://login.example.com", issuer)


def sign_in_and_step_up(scratch, label, base, **options):
    """At first the user allows only git. Reading a file then needs a second consent."""
    for name in DRIVERS:
        for path in ["/mcp", "/sse"]:
            with (
                check(f"{name} signs in {label} on {path}"),
                Client(scratch, name, url=base + path, browser=True, **options) as client,
            ):
                expect("README.md", client.call("gitStatus"))
                assert "readFile" not in client.tools()
                # Over SSE, the Node clients do not act on a 403.
                if path == "/mcp" or name.startswith("python"):
                    expect("^# combined-mcp", client.call("readFile", path="README.md"))
                    tools = set(client.tools())
                    assert {"readFile", "gitStatus"} <= tools, tools


def jwt(issuer, resource, scope):
    form = {"grant_type": "client_credentials", "resource": resource, "scope": scope}
    login = {"Authorization": "Basic " + base64.b64encode(b"agent:secret").decode()}
    request = urllib.request.Request(
        f"{issuer}/token", urllib.parse.urlencode(form).encode(), login
    )
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)["access_token"]


def with_client_credentials(scratch, issuer, base):
    each_client(scratch, with_token("JWT", base, jwt(issuer, base, "fs")), steps=[work])
    ways = {f"client credentials on {path}": {"url": base + path} for path in ["/mcp", "/sse"]}
    login = {"issuer": issuer, "id": "agent", "secret": "secret"}
    each_client(scratch, ways, steps=[work], oauth=login)
    with check("a JWT for another resource is refused"):
        token = jwt(issuer, f"{base}/other", "fs")
        expect_401(base, {"Authorization": f"Bearer {token}"})


def part():
    with Scratch() as scratch:
        scratch.copy_repository()
        scratch.run("git", "init")
        issuer = start_issuer(scratch)

        port = free_port()
        public = f"https://127.0.0.1:{port}/box"
        scratch.configure(docs_config(issuer, public))
        locations = from_docs("deployment.md", "Behind a reverse proxy", "nginx")
        locations = locations.replace("http://127.0.0.1:8000", scratch.daemon())
        sign_in_and_step_up(
            scratch, "through nginx", public, env=start_nginx(scratch, port, locations)
        )

        # The config names the daemon's URL, so the port must be known before it starts.
        port = free_port()
        scratch.configure(docs_config(issuer, f"http://127.0.0.1:{port}"))
        base = scratch.daemon(port)
        sign_in_and_step_up(scratch, "directly", base)
        with_client_credentials(scratch, issuer, base)
