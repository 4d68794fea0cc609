"""Drives either major version of the official Python client; see client.py."""

import asyncio
import json
import os
import subprocess
import sys
import urllib.parse
import urllib.request
from contextlib import AsyncExitStack
from pathlib import Path

import mcp
from mcp import types
from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client

options = json.loads(sys.argv[1])


class Storage:
    tokens = client_info = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client_info

    async def set_client_info(self, client_info):
        self.client_info = client_info


async def browse(url):
    command = [sys.executable, Path(__file__).with_name("browser.py"), url]
    return (await asyncio.to_thread(subprocess.check_output, command, text=True)).strip()


def browser_auth(url):
    name = f"python {os.getpid()}"
    if options["modern"]:
        from mcp.client.oauth import BrowserAuth

        async def open_url(start):
            callback = await browse(start)
            await asyncio.to_thread(lambda: urllib.request.urlopen(callback, timeout=30).close())

        return BrowserAuth(name, open_url=open_url)

    from mcp.client.auth import OAuthClientProvider
    from mcp.shared.auth import OAuthClientMetadata

    answer = {}

    async def redirect(start):
        answer.update(urllib.parse.parse_qsl(urllib.parse.urlsplit(await browse(start)).query))

    async def callback():
        assert "error" not in answer, answer
        return answer["code"], answer["state"]

    metadata = OAuthClientMetadata(
        client_name=name,
        redirect_uris=["http://127.0.0.1/callback"],
        token_endpoint_auth_method="none",
    )
    return OAuthClientProvider(url, metadata, Storage(), redirect, callback)


async def transport(stack):
    if not (url := options.get("url")):
        command, *arguments = options["command"]
        server = mcp.StdioServerParameters(command=command, args=arguments, env=dict(os.environ))
        return stdio_client(server)
    headers = {"Authorization": f"Bearer {options['token']}"} if "token" in options else {}
    auth = browser_auth(url) if options.get("browser") else None
    if oauth := options.get("oauth"):
        auth = ClientCredentialsOAuthProvider(
            url, Storage(), oauth["id"], oauth["secret"], issuer=oauth["issuer"]
        )
    if "/sse" in url:
        return sse_client(url, headers=headers, auth=auth)
    http = await stack.enter_async_context(create_mcp_http_client(headers=headers, auth=auth))
    return streamable_http_client(url, http_client=http)


async def main(stack):
    changed, asked, answer = asyncio.Event(), [], None

    async def on_elicitation(_context, params):
        asked.append(params.message)
        return types.ElicitResult(action=answer, content={} if answer == "accept" else None)

    async def on_message(message):
        if isinstance(getattr(message, "root", message), types.ToolListChangedNotification):
            changed.set()

    handlers = {"elicitation_callback": on_elicitation, "message_handler": on_message}
    if options["modern"]:
        client = await stack.enter_async_context(mcp.Client(await transport(stack), **handlers))
        reply = client.protocol_version
        if options.get("listen") and reply >= "2026-07-28":
            await stack.enter_async_context(client.listen(tools_list_changed=True))
    else:
        streams = await stack.enter_async_context(await transport(stack))
        client = await stack.enter_async_context(mcp.ClientSession(*streams[:2], **handlers))
        reply = (await client.initialize()).protocolVersion

    while True:
        print(json.dumps(reply), flush=True)
        match json.loads(await asyncio.to_thread(sys.stdin.readline) or "null"):
            case ["tools"]:
                listed = await asyncio.wait_for(client.list_tools(), 300)
                reply = [tool.name for tool in listed.tools]
            case ["call", name, arguments, answer]:
                asked.clear()
                result = await asyncio.wait_for(client.call_tool(name, arguments), 300)
                reply = {"result": result.model_dump(mode="json", by_alias=True), "asked": asked}
            case ["changed"]:
                reply = await asyncio.wait_for(changed.wait(), 300)
                changed.clear()
            case None:
                return


async def main_and_close():
    async with AsyncExitStack() as stack:
        await main(stack)


asyncio.run(main_and_close())
