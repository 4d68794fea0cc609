"""The official clients over every transport, directly and through nginx."""

import shutil
import ssl
import urllib.error
import urllib.request
import uuid

from client import DRIVERS, Client
from harness import FIXTURES, Scratch, check, expect, free_port

ASK = '[plugins.fs]\nask = ["deleteFile"]\n'
SOURCE = "host/src/main.rs"


def work(scratch, client):
    """Lists, searches, reads and edits the tree, and compares each reply with the disk."""
    assert {"readFile", "editFile", "searchFiles", "findFiles"} <= set(client.tools())
    file = scratch.project / SOURCE
    before = file.read_text()
    expect("Cargo.toml", client.call("listDirectory"))
    expect(SOURCE, client.call("findFiles", pattern="host/**/*.rs"))
    number = before[: before.index("fn main(")].count("\n") + 1
    expect(rf"{SOURCE}:{number}:.*fn main\(", client.call("searchFiles", pattern=r"fn main\("))
    assert client.call("readFile", path=SOURCE) == before

    edited = f"/* naïve ✓ {uuid.uuid4()} */ fn main("
    client.call("editFile", path=SOURCE, oldString="fn main(", newString=edited)
    assert file.read_text() == before.replace("fn main(", edited)
    assert client.call("readFile", path=SOURCE) == file.read_text()
    file.write_text(before)
    client.call("readFile", path=str(scratch.config), fails=True)


def confirm(scratch, client):
    doomed = scratch.project / "doomed.txt"
    doomed.touch()
    for answer in ["decline", "accept"]:
        client.call("deleteFile", path=doomed.name, answer=answer, fails=answer == "decline")
        assert len(client.asked) == 1 and doomed.name in client.asked[0], client.asked
        assert doomed.exists() == (answer == "decline")


def hear_of_plugin(scratch, client):
    """The name is new each time, since the daemon may still hold the last client's plugin."""
    name = f"p{uuid.uuid4().hex[:8]}"
    scratch.configure(f'{scratch.config.read_text()}[plugins.{name}]\nprefix = "{name}_"\n')
    assert f"{name}_countWords" not in client.tools()
    shutil.copy(FIXTURES / "word_count.wasm", scratch.plugins / f"{name}.wasm")
    try:
        client.await_tool(f"{name}_countWords")
    finally:
        (scratch.plugins / f"{name}.wasm").unlink()


def each_client(scratch, ways, steps=(work, confirm, hear_of_plugin), **shared):
    for name in DRIVERS:
        for way, options in ways.items():
            with (
                check(f"{name} {way}"),
                Client(scratch, name, listen=True, **options, **shared) as client,
            ):
                expected = "2026-07-28" if name.endswith("2") else "2025-11-25"
                assert client.revision == expected, client.revision
                for step in steps:
                    step(scratch, client)


def with_token(label, base, token):
    return {
        f"{label} HTTP": {"url": f"{base}/mcp", "token": token},
        f"{label} SSE": {"url": f"{base}/sse", "token": token},
        f"{label} SSE ?token=": {"url": f"{base}/sse?token={token}"},
    }


def expect_401(base, headers=(), context=None):
    for path, body in [("/mcp", b"{}"), ("/sse", None)]:
        request = urllib.request.Request(base + path, body, dict(headers))
        try:
            urllib.request.urlopen(request, timeout=30, context=context).close()
        except urllib.error.HTTPError as refusal:
            assert refusal.code == 401, refusal
            expect("^Bearer ", refusal.headers["WWW-Authenticate"])
        else:
            raise AssertionError(f"{path} let a stranger in")


def clients():
    with Scratch() as scratch:
        scratch.copy_repository()
        scratch.configure(ASK)
        base = scratch.daemon()
        ways = {"stdio": {}, "HTTP": {"url": f"{base}/mcp"}, "SSE": {"url": f"{base}/sse"}}
        each_client(scratch, ways)
        token = scratch.token()
        with check("the first token shuts out clients that have none"):
            expect_401(base)
        each_client(scratch, with_token("token", base, token), steps=[work])


NGINX = """
    ssl_certificate certificate.pem;
    ssl_certificate_key key.pem;
    server {
        listen 127.0.0.1:%d ssl;
        %s
    }
"""
LOCATION = """
location /team/tools/ {
    proxy_pass %s;
    proxy_http_version 1.1;
    proxy_set_header Host $http_host;
    proxy_set_header X-Forwarded-For $remote_addr;
}
"""


def start_nginx(scratch, port, locations):
    """Serves HTTPS, and returns the variables that make a client trust it."""
    certificate = scratch.root / "certificate.pem"
    scratch.run(
        *["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=interop"],
        *["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate],
        *["-keyout", scratch.root / "key.pem"],
    )
    scratch.nginx(NGINX % (port, locations), port)
    return dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], str(certificate))


def proxy():
    # With a slash after its upstream, nginx takes the prefix off; without, it leaves it on.
    for label, slash in [("nginx", "/"), ("nginx, prefix kept,", "")]:
        with Scratch() as scratch:
            scratch.copy_repository()
            port = free_port()
            public = f"https://127.0.0.1:{port}/team/tools"
            scratch.configure(f'{ASK}[server]\npublic_url = "{public}"\n')
            trust = start_nginx(scratch, port, LOCATION % (scratch.daemon() + slash))

            with check(f"{label} refuses a stranger before there is any token"):
                context = ssl.create_default_context(cafile=trust["SSL_CERT_FILE"])
                expect_401(public, context=context)
            each_client(scratch, with_token(label, public, scratch.token()), env=trust)
