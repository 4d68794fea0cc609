"""One raw JSON-RPC client for every server, over each transport."""

import contextlib
import http.client
import itertools
import json
import socket
import subprocess

SESSION, STATELESS = "2025-11-25", "2026-07-28"
IDENTITY = {"name": "bench", "version": "1"}
PATIENCE = 120


class WrongReply(Exception):
    pass


def expect(is_right, reply):
    if not is_right:
        raise WrongReply(repr(reply)[:500])


def encode(message):
    return json.dumps(message, separators=(",", ":")).encode()


def events(lines):
    return (line[5:].strip() for line in lines if line.startswith(b"data:") and line[5:].strip())


def text_of(result, is_error=False):
    expect(result.get("isError", False) == is_error, result)
    return "\n".join(block.get("text", "") for block in result["content"])


class Client:
    """A transport adds `send`, `receive` and `close`."""

    last_id = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def initialize(self):
        hello = {"protocolVersion": SESSION, "capabilities": {}, "clientInfo": IDENTITY}
        result = self.request("initialize", hello)
        expect("serverInfo" in result, result)
        self.notify("notifications/initialized", {})
        return self

    def notify(self, method, params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def begin(self, method, params):
        self.last_id += 1
        # The echo server relies on the id coming first.
        self.send({"id": self.last_id, "jsonrpc": "2.0", "method": method, "params": params})

    def request(self, method, params):
        self.begin(method, params)
        while True:
            message = json.loads(self.receive())
            if message.get("id") == self.last_id and "method" not in message:
                expect("result" in message, message)
                return message["result"]

    def tools(self):
        page = self.request("tools/list", {})
        tools = page["tools"]
        while page.get("nextCursor"):
            page = self.request("tools/list", {"cursor": page["nextCursor"]})
            tools += page["tools"]
        expect(tools, page)
        return [tool["name"] for tool in tools]

    def call(self, tool, arguments, is_error=False):
        return text_of(self.request("tools/call", {"name": tool, "arguments": arguments}), is_error)


class Stdio(Client):
    def __init__(self, home, command):
        self.process = home.start(command, stdin=subprocess.PIPE, bufsize=1 << 16)

    def send(self, message):
        self.process.stdin.write(encode(message) + b"\n")
        self.process.stdin.flush()

    def receive(self):
        line = self.process.stdout.readline()
        expect(line, "the server closed its output")
        return line

    def close(self):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        stop(self.process)


def stop(process):
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    process.stdout.close()


class Http(Client):
    path = "/mcp"

    def __init__(self, port, token=None):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        self.headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def frame(self, message):
        return self.headers, encode(message)

    def raw(self, message):
        """The whole request, for wrk to send."""
        headers, body = self.frame(message)
        host = f"{self.connection.host}:{self.connection.port}"
        headers = headers | {"Host": host, "Content-Length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST {self.path} HTTP/1.1\r\n{head}\r\n".encode() + body

    def send(self, message):
        headers, body = self.frame(message)
        self.connection.request("POST", self.path, body, headers)
        self.replies = None

    def response(self):
        response = self.connection.getresponse()
        body = response.read()
        expect(response.status in (200, 202), (response.status, body))
        return response, body

    def close(self):
        self.connection.close()


class Session(Http):
    """Streamable HTTP with a session."""

    def notify(self, method, params):
        super().notify(method, params)
        self.response()

    def receive(self):
        if self.replies is None:
            response, body = self.response()
            if session := response.getheader("Mcp-Session-Id"):
                self.headers |= {"Mcp-Session-Id": session, "MCP-Protocol-Version": SESSION}
            is_stream = "event-stream" in response.getheader("Content-Type")
            self.replies = events(body.split(b"\n")) if is_stream else iter([body])
        reply = next(self.replies, None)
        expect(reply, "the response ended without a reply")
        return reply

    def close(self):
        super().close()
        if "Mcp-Session-Id" in self.headers:
            self.connection.request("DELETE", self.path, headers=self.headers)
            self.response()
            super().close()


class Stateless(Session):
    """Streamable HTTP in which each request stands alone."""

    def initialize(self):
        return self

    def frame(self, message):
        params = message["params"]
        meta = {"protocolVersion": STATELESS, "clientInfo": IDENTITY, "clientCapabilities": {}}
        meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
        headers = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": message["method"]}
        if "name" in params:
            headers["Mcp-Name"] = params["name"]
        return self.headers | headers, encode(message | {"params": params | {"_meta": meta}})


class Sse(Http):
    def __init__(self, port, token=None):
        super().__init__(port, token)
        self.stream = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        self.stream.request("GET", "/sse", headers=self.headers)
        response = self.stream.getresponse()
        expect(response.status == 200, response.status)
        self.events = events(lines_of(response))
        self.path = "/" + self.receive().decode()

    def send(self, message):
        super().send(message)
        self.response()

    def receive(self):
        event = next(self.events, None)
        expect(event, "the stream ended")
        return event

    def close(self):
        super().close()
        self.stream.sock.shutdown(socket.SHUT_RDWR)
        self.stream.close()


def lines_of(response):
    """A chunked response's own `readline` is slow enough to hide the server's time."""
    pieces = []
    for block in itertools.takewhile(bool, map(response.read1, itertools.repeat(1 << 20))):
        *ends, rest = block.split(b"\n")
        for end in ends:
            yield b"".join([*pieces, end])
            pieces = []
        pieces.append(rest)
