"""Hosts, secrets and remotes, with real clients and real servers, in both tiers."""

import base64
import os
import re
import shutil
import socket
from contextlib import contextmanager

from client import Client
from harness import Scratch, check, expect, finish, guard, write_files
from small_network import ELSEWHERE, PASSWORD, PRIVATE, PUBLIC, RESOLVER, SmallNetwork

BASIC = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
SOURCES = {
    "get.mjs": """
const headers = {authorization: `Bearer ${process.env.TOKEN}`};
const reply = await fetch(process.argv[2], {headers});
console.log(await reply.text());
""",
    "Get.java": """
import java.net.URI;
import java.net.http.*;
public class Get {
    public static void main(String[] words) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(words[0]))
            .header("Authorization", "Bearer " + System.getenv("TOKEN")).build();
        var reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        System.out.print(reply.body());
    }
}
""",
    "get.py": """
import os, sys, urllib.request
headers = {"Authorization": f"Bearer {os.environ.get('TOKEN')}"}
print(urllib.request.urlopen(urllib.request.Request(sys.argv[1], headers=headers)).read().decode())
""",
    "lookup.c": """
#include <netdb.h>
int main(int count, char **words) {
    struct addrinfo *found;
    return getaddrinfo(words[1], 0, 0, &found);
}
""",
    "crate/Cargo.toml": """
[package]
name = "user"
edition = "2021"
[dependencies]
own = { version = "1", registry = "own" }
""",
    "crate/src/lib.rs": "",
}
CLIENTS = {
    "curl": 'curl -fsS --compressed -H "Authorization: Bearer $TOKEN"',
    "Node": "node get.mjs",
    "Python": "python3 get.py",
    "Java": "java -cp . Get",
}
# glibc over UDP and over TCP, musl, and c-ares.
LOOKUPS = [
    "getent hosts",
    "RES_OPTIONS=use-vc getent hosts",
    "./lookup",
    """node -e 'require("dns").promises.resolve4(process.argv[1])'""",
]
REGISTRY_SETTINGS = {
    ".config/pip/pip.conf": "[global]\ndisable-pip-version-check = true\nretries = 0\n"
    f"index-url = https://me:{PASSWORD}@packages.corp.example/python/simple",
    ".npmrc": "registry=https://packages.corp.example/npm/\nfetch-retries=0\naudit=false\n"
    f"//packages.corp.example/npm/:_authToken={PASSWORD}",
    ".cargo/config.toml": 'registries.own.index = "sparse+https://packages.corp.example/cargo/index/"',
    ".cargo/credentials.toml": f'registries.own.token = "{PASSWORD}"',
}


class Agent:
    def __init__(self, client):
        self.client = client

    def run(self, command, fails=False):
        reply = self.client.call("executeShell", fails, command=command, timeout=120)
        assert PASSWORD not in reply and BASIC not in reply, reply
        assert fails or "Denied" not in reply, reply
        return reply

    def is_told(self, command, grant):
        reply = self.run(command, fails=True)
        lines = re.findall(r"^combined-mcp allow --project \S+ (.*)", reply, re.MULTILINE)
        assert lines == [f"shell {grant}"], reply
        return reply


@contextmanager
def agent_with(scratch, config="", **env):
    scratch.configure(f"[shell]\n{config}")
    with Client(scratch, "node-1", env) as client:
        yield Agent(client)


def default(scratch, network):
    with agent_with(scratch) as agent:
        for name, client in CLIENTS.items():
            # Java has its own roots, which lack this network's.
            scheme = "http" if name == "Java" else "https"
            with check(f"{name} reaches public hosts and a private registry, but not the LAN"):
                expect("served", agent.run(f"{client} {scheme}://unlisted.example"))
                expect("served", agent.run(f"{CLIENTS['curl']} https://registry.npmjs.org"))
                agent.is_told(f"{client} http://wiki.corp.example", f"hosts {PRIVATE}:80")
        with check("a private host is not reached by sharing a registry's address"):
            network.take("requests.log")
            agent.is_told("curl https://wiki.corp.example", "hosts wiki.corp.example:443")
            expect("Denied", agent.run(f"curl -k https://{PRIVATE}", fails=True))
            expect("Denied", agent.client.call("fetchUrl", True, url="http://wiki.corp.example"))
            assert network.take("requests.log") == ""


def listed(scratch, network):
    hosts = 'hosts = ["listed.example", "*.wild.example", "registries"]'
    with agent_with(scratch, hosts) as agent:
        for name, client in CLIENTS.items():
            scheme = "http" if name == "Java" else "https"
            with check(f"{name} reaches only the listed hosts"):
                for host in "listed.example", "public.wild.example":
                    expect(f"served {host}", agent.run(f"{client} {scheme}://{host}"))
                agent.is_told(f"{client} {scheme}://unlisted.example", "hosts unlisted.example")
        with check("no lookup of another name leaves, by any resolver"):
            network.take("queries.log")
            for lookup in LOOKUPS:
                agent.run(f"{lookup} listed.example")
                agent.is_told(f"{lookup} leak.unlisted.example", "hosts leak.unlisted.example")
            assert "leak" not in network.take("queries.log")
        with check("nor does an address, a private name, another name there, or a datagram"):
            network.take("requests.log")
            agent.is_told(f"curl {ELSEWHERE}", f"hosts {ELSEWHERE}:80")
            agent.is_told(f"curl -f {PUBLIC}", f"hosts {PUBLIC}:80")
            agent.is_told("curl private.wild.example", "hosts private.wild.example")
            for scheme, port in ("http", 80), ("https", 443):
                aim = f"--resolve unlisted.example:{port}:{PUBLIC} {scheme}://unlisted.example"
                agent.is_told(f"curl -f {aim}", f"hosts unlisted.example:{port}")
            assert network.take("requests.log") == ""
            for address, port in (ELSEWHERE, 53), (PUBLIC, 443), (RESOLVER, 5353):
                with socket.socket(type=socket.SOCK_DGRAM) as receiver:
                    receiver.bind((address, port))
                    agent.run(f"echo leak > /dev/udp/{address}/{port}", fails=True)
            expect("served", agent.run("curl -sS https://registry.npmjs.org"))


def secrets(scratch, network):
    secret = 'secrets.TOKEN = { from_env = "REAL", hosts = ["api.example"] }'
    for hosts in "", 'hosts = ["listed.example"]':
        with agent_with(scratch, f"{hosts}\n{secret}", REAL=PASSWORD) as agent:
            for name, client in CLIENTS.items():
                with check(
                    f"{name} sends a secret to its host alone, with {hosts or 'the default'}"
                ):
                    network.take("requests.log")
                    expect(r"Bearer \*+$", agent.run(f"{client} https://api.example"))
                    expect("Bearer stand_in", agent.run(f"{client} https://listed.example"))
                    expect("only over TLS", agent.run(f"{client} http://api.example; false", True))
                    sent = network.take("requests.log").splitlines()
                    assert [PASSWORD in line for line in sent] == [True, False], sent
            with check("git sends a secret inside Basic auth"):
                agent.run("git ls-remote https://me:$TOKEN@api.example/git/other.git")


def registries(scratch, network):
    write_files(scratch.home, REGISTRY_SETTINGS)
    with agent_with(scratch, 'hosts = ["registries"]') as agent:
        with check("pip installs from a private index"):
            install = "python3 -m pip install --no-cache-dir --target site own"
            expect("from the private index", agent.run(f"{install} && python3 site/own.py"))
        with check("npm installs from a private registry"):
            install = "npm init -y && npm install --cache $TMPDIR/$$ @own/a"
            expect("from private npm", agent.run(f"{install} && node node_modules/@own/a"))
        with check("Cargo fetches from a private registry"):
            expect(
                "Downloaded own", agent.run("cd crate && rm -rf ~/.cargo/registry && cargo fetch")
            )
        with check("nothing can publish as the user"):
            network.take("requests.log")
            token = "--//packages.corp.example/npm/:_authToken='${UNSET}'"
            publish = f"npm publish ./node_modules/@own/a --force {token}"
            expect("only for downloads", agent.run(publish, fails=True))
            sent = expect("^PUT .*", network.take("requests.log"))[0]
            assert PASSWORD not in sent
            agent.run("env; grep -rhs '' ~/.npmrc ~/.config ~/.cargo/*.toml; true")
    for name in REGISTRY_SETTINGS:
        (scratch.home / name).unlink()
    for name in "site", "node_modules":
        shutil.rmtree(scratch.project / name, ignore_errors=True)


def proxies(scratch, network):
    config = (
        'hosts = ["listed.example"]\nsecrets.TOKEN = { from_env = "REAL", hosts = ["api.example"] }'
    )
    http = f"http://me:{PASSWORD}@proxy.corp.example:3128"
    for name, proxy in {"HTTP": http, "SOCKS": "socks5h://localhost:1080"}.items():
        with (
            agent_with(
                scratch, config, REAL=PASSWORD, http_proxy=proxy, https_proxy=proxy
            ) as agent,
            check(f"the user's {name} proxy works, and the hosts still bind"),
        ):
            curl = CLIENTS["curl"]
            network.take("requests.log")
            for scheme, port in ("http", 80), ("https", 443):
                expect("served", agent.run(f"env; {curl} {scheme}://listed.example"))
                agent.is_told(
                    f"{curl} {scheme}://unlisted.example", f"hosts unlisted.example:{port}"
                )
            expect(r"Bearer \*+$", agent.run(f"{curl} https://api.example"))
            assert len(network.take("requests.log").splitlines()) == 3
            if proxy == http:
                used = network.take("proxy.log")
                assert all(host in used for host in ("listed.example:443", "api.example:443")), used
    with (
        agent_with(scratch, http_proxy=http) as agent,
        check("the proxy is no way to a private host"),
    ):
        agent.is_told("curl -f wiki.corp.example", "hosts wiki.corp.example:80")


def remotes(scratch, network):
    git, here = scratch.root / "git", scratch.root / "clone"
    for url in f"git.corp.example:{git}/app.git", "https://git.corp.example/git/app.git":
        for folder in git / "app.git", here, scratch.project / ".git":
            shutil.rmtree(folder, ignore_errors=True)
        scratch.run(
            "sh",
            "-ec",
            f"git init -q --bare {git}/app.git; git init -q; git remote add origin {url}",
        )
        kind, other = url.partition(":")[0], url.replace("app.git", "other.git")
        with agent_with(scratch) as agent, check(f"git pushes and pulls over {kind}"):
            agent.run("head -c 3M /dev/urandom > large && git add large && git commit -qm first")
            scratch.paste(agent.is_told("git push -u origin main", f"remotes {url}"))
            agent.run("git push -u origin main")
            theirs = (
                f"git clone -q {git}/app.git {here}; cd {here}; git commit --allow-empty -qm theirs"
            )
            scratch.run("sh", "-ec", f"{theirs}; git push -q")
            expect("^theirs", agent.run("git fetch && git pull && git log -1 --format=%s"))
            agent.run(
                f"git commit --allow-empty -qm mine && git push && git clone -q {url} $TMPDIR/$$"
            )
            agent.is_told(f"git ls-remote {other}", f"remotes {other}")
            agent.run(
                f"echo url={url} | git credential fill; env; cat {scratch.home}/.ssh/id",
                True,
            )

            agent.run("git push origin main:side && git reset -q --hard HEAD~2")
            agent.is_told("git push origin :side", f"force_remotes {url}")
            agent.run("head -c 3M /dev/urandom > large && git commit -qam rewritten")
            refused = agent.is_told("git push --force", f"force_remotes {url}")
            assert scratch.run("git", "-C", git / "app.git", "log", "-1", "--format=%s") == "mine\n"
            scratch.paste(refused)
            agent.run("git push --force origin main :side")


def prepare(scratch):
    """The user trusts this network's authority, and has a login and a key for git."""
    inherited = re.compile(r"PROXY|CERT|CA_?BUNDLE|CAINFO|^(PIP|NPM|CARGO)_", re.IGNORECASE)
    scratch.env = {name: value for name, value in scratch.env.items() if not inherited.search(name)}
    for name in "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO":
        scratch.env[name] = str(scratch.root / "ca.pem")
    settings = f"""[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main
        [credential]\nhelper = store\n[core]\nsshCommand = ssh -F {scratch.home}/.ssh/config"""
    login = f"https://me:{PASSWORD}@git.corp.example\n"
    write_files(scratch.home, {".gitconfig": settings, ".git-credentials": login})
    write_files(scratch.project, SOURCES)
    scratch.run("git", "init", "-q", "--bare", scratch.root / "git/other.git")
    scratch.run("javac", "Get.java")
    scratch.run("musl-gcc", "-static", "-o", "lookup", "lookup.c")


os.environ["PATH"] += ":/usr/sbin:/sbin"
with Scratch() as scratch:
    prepare(scratch)
    network = SmallNetwork(scratch)
    for namespaces in "1", "0":
        print(f"With MCP_NAMESPACES={namespaces}:", flush=True)
        scratch.env["MCP_NAMESPACES"] = namespaces
        for part in default, listed, secrets, registries, proxies, remotes:
            with guard(part.__name__):
                part(scratch, network)
finish()
