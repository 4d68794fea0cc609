"""Real MCP servers, hosted: installed by npx and uvx, and called by the official clients."""

import json
import shutil

from client import DRIVERS, Client
from harness import BINARY, Scratch, check, expect, free_port, write_files

# Chromium's own background traffic stays off, and it can look up no name.
QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]
FLAGS = [f"--disable-{feature}" for feature in QUIET]
FLAGS += ["--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
BROWSER = {"browser": {"launchOptions": {"args": FLAGS}}}
SERVERS = {
    "files": ["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "/"],
    "everything": ["npx", "-y", "@modelcontextprotocol/server-everything@2026.8.31"],
    "git": ["uvx", "mcp-server-git==2026.10.19"],
    "time": ["uvx", "mcp-server-time==2026.10.19"],
}
PLAYWRIGHT = "@playwright/mcp@0.0.88"
TIERS = {"with namespaces": {}, "without namespaces": {"MCP_NAMESPACES": "0"}}
PAGE = "<title>Shop</title><button onclick=\"this.textContent='Bought'\">Buy</button>"


def allow(scratch, *grant):
    scratch.run(BINARY, "allow", *grant)


def install(scratch):
    settings = {name: {"command": words[0], "args": words[1:]} for name, words in SERVERS.items()}
    file = scratch.root / "claude_desktop_config.json"
    file.write_text(json.dumps({"mcpServers": settings}))
    printed = scratch.run(BINARY, "server", "import", file)
    assert printed.count("now pinned") == len(SERVERS), printed
    expect("Imported git as git-server", printed)


def filesystem(scratch, client):
    """The server believes that it may use all of `/`."""
    inside, outside = scratch.project / "notes.txt", scratch.root / "other/private.txt"
    client.call("write_file", path=str(inside), content="mine")
    assert client.call("read_text_file", path=str(inside)) == "mine"

    denial = client.call("read_text_file", fails=True, path=str(outside))
    expect(f"allow .* files read {outside}$", denial)
    for path in outside, scratch.config, scratch.home / ".ssh/id_test":
        assert "private text" not in client.call("read_text_file", fails=True, path=str(path))
    client.call("write_file", fails=True, path=str(outside), content="changed")
    client.call("move_file", fails=True, source=str(outside), destination=f"{inside}.moved")
    hook = scratch.project / ".git/hooks/pre-commit"
    expect("Denied", client.call("write_file", fails=True, path=str(hook), content="x"))
    assert outside.read_text() == "private text" and not hook.exists()

    client.call("undo")
    assert not inside.exists()


def git_and_time(scratch, client):
    repository = str(scratch.project)
    (scratch.project / "new.txt").write_text(str(free_port()))
    client.call("git_add", repo_path=repository, files=["new.txt"])
    client.call("git_commit", repo_path=repository, message="By the hosted server")
    expect("By the hosted server", scratch.run("git", "log", "-1"))
    expect('"timezone": ?"Asia/Tokyo"', client.call("get_current_time", timezone="Asia/Tokyo"))


def everything(client):
    expect("Echo: héllo", client.call("echo", message="héllo"))
    expect("temperature", client.call("get-structured-content", location="Chicago"))
    expect("completed", client.call("trigger-long-running-operation", duration=0.2, steps=2))
    expect("declined", client.call("trigger-elicitation-request", answer="decline"))
    assert len(client.asked) == 1, client.asked


def browse(scratch, client):
    port = free_port()
    command = f"python3 -m http.server {port} --bind 127.0.0.1"
    expect("Serving", client.call("startProcess", command=command, waitFor="Serving"))
    expect("Shop", client.call("browser_navigate", url=f"http://127.0.0.1:{port}/"))
    click = "() => { document.querySelector('button').click(); }"
    client.call("browser_evaluate", function=click)
    expect("Bought", client.call("browser_snapshot"))

    # The user's own services are not the caller's dev servers.
    own = free_port()
    scratch.start(
        *["python3", "-u", "-m", "http.server", str(own), "--bind", "127.0.0.1"],
        ready=lambda output: "Serving" in output,
    )
    denial = client.call("browser_navigate", fails=True, url=f"http://127.0.0.1:{own}/")
    expect(f"allow .* browser hosts 127.0.0.1:{own}$", denial)


def add_browser(scratch):
    settings = scratch.root / "other/browser.json"
    settings.write_text(json.dumps(BROWSER))
    options = ["--headless", "--isolated", "--no-sandbox", "--config", settings]
    program = ["--executable-path", shutil.which("chromium")]
    command = ["npx", "-y", PLAYWRIGHT, *options, *program]
    scratch.run(BINARY, "server", "add", "--no-start", "browser", "--", *command)
    allow(scratch, "browser", "read", settings)
    allow(scratch, "browser", "hosts", "*")
    expect("browser_navigate", scratch.run(BINARY, "tools"))


def part():
    with Scratch() as scratch:
        scratch.env["CANARY_TOKEN"] = "private text"
        write_files(scratch.root, {"other/private.txt": "private text", "project/index.html": PAGE})
        identity = "[user]\nname = Test\nemail = test@example.com\n"
        write_files(scratch.home, {".ssh/id_test": "private text", ".gitconfig": identity})
        scratch.configure("# private text\n")
        scratch.run("sh", "-c", "git init -q && git add . && git commit -qm first")
        with check("servers: import installs them with no grant"):
            install(scratch)
        with check("servers: they start again with no network at all"):
            offline = ["unshare", "--user", "--map-current-user", "--net", BINARY, "call"]
            expect("UTC", scratch.run(*offline, "get_current_time", '{"timezone": "UTC"}'))
            variables = scratch.run(*offline, "get-env")
            assert "private text" not in variables and "HOME" in variables
        allow(scratch, "files", "write", "$PROJECT")
        allow(scratch, "git-server", "write", "$PROJECT")
        for name in DRIVERS:
            with check(f"servers: everything, from {name}"), Client(scratch, name) as client:
                everything(client)
        with check("servers: Playwright is installed at its first use"):
            add_browser(scratch)
        for tier, env in TIERS.items():
            with Client(scratch, "node-1", env=env) as client:
                with check(f"servers: filesystem reaches only its grant, {tier}"):
                    filesystem(scratch, client)
                with check(f"servers: git and time, {tier}"):
                    git_and_time(scratch, client)
                with check(f"servers: Playwright on a dev server, {tier}"):
                    browse(scratch, client)
