"""`/metrics` under Prometheus's own linter, and scraped by Prometheus as the docs say."""

import json
import time
import urllib.parse
import urllib.request

from client import Client
from connections import expect_401
from harness import BINARY, CACHE, Scratch, check, free_port, from_docs

PROGRAMS = CACHE / "prometheus/usr/bin"


def get(url, headers=()):
    request = urllib.request.Request(url, headers=dict(headers))
    with urllib.request.urlopen(request, timeout=30) as response:
        return response.read().decode()


def first_value(prometheus, query):
    url = f"{prometheus}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
    deadline = time.monotonic() + 60
    while not (found := json.loads(get(url))["data"]["result"]):
        assert time.monotonic() < deadline, get(f"{prometheus}/api/v1/targets")
        time.sleep(0.2)
    return found[0]["value"][1]


def part():
    with Scratch() as scratch:
        base = scratch.daemon()
        command = from_docs("deployment.md", "Metrics", "sh").replace("combined-mcp ", '"$0" ', 1)
        scratch.run("sh", "-c", command, BINARY)
        token = (scratch.project / "combined-mcp.token").read_text().strip()

        def lint():
            metrics = get(f"{base}/metrics", {"Authorization": f"Bearer {token}"})
            scratch.run(PROGRAMS / "promtool", "check", "metrics", input=metrics)

        with check("promtool passes a new daemon's metrics"):
            lint()
        with (
            check("promtool passes them after calls of every outcome"),
            Client(scratch, "node-2", url=f"{base}/mcp", token=scratch.token()) as client,
        ):
            client.call("writeFile", path="note.txt", content="text")
            client.call("readFile", path="missing", fails=True)
            client.call("readFile", path=str(scratch.config), fails=True)
            expect_401(base)
            lint()

        with check("Prometheus scrapes them with the docs' config"):
            config = from_docs("deployment.md", "Metrics", "yaml")
            config = config.replace("127.0.0.1:8000", base.removeprefix("http://"))
            (scratch.project / "prometheus.yml").write_text(
                config + "global: {scrape_interval: 1s}"
            )
            address = f"127.0.0.1:{free_port()}"
            scratch.start(
                PROGRAMS / "prometheus",
                "--config.file=prometheus.yml",
                f"--web.listen-address={address}",
                f"--storage.tsdb.path={scratch.root / 'series'}",
                ready=lambda output: "Server is ready" in output,
            )
            query = 'combined_mcp_denials_total{tool="readFile"}'
            assert first_value(f"http://{address}", query) == "1"
