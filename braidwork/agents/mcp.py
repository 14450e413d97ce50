"""Tools from a server that speaks the Model Context Protocol. Its SDK is imported on use."""

from __future__ import annotations

import base64
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from braidwork.agents.tool_calls import tool_name
from braidwork.core.context import Context
from braidwork.core.errors import ToolError, UserError, describe
from braidwork.core.images import Image
from braidwork.core.tool import Tool
from braidwork.core.worker import as_text

if TYPE_CHECKING:
    import mcp
    from mcp import types


@asynccontextmanager
async def mcp_tools(
    command: str | Path,
    *args: str | Path,
    env: Mapping[str, str] | None = None,
    cwd: str | Path | None = None,
    prefix: str = "",
    timeout: float = 600,
) -> AsyncIterator[list[Tool]]:
    """Start a server and give its tools. The server ends with the block.

    Of our environment it sees only a few variables, such as PATH and HOME, so no model key: pass
    what it needs in `env`. `timeout` is for each of its answers, in seconds.
    """
    import mcp

    command = str(command)
    server = mcp.StdioServerParameters(
        command=command, args=list(map(str, args)), env=dict(env or {}), cwd=cwd
    )
    transport = mcp.stdio_client(server, sys.__stderr__ or sys.stderr)
    stack, closed = AsyncExitStack(), anyio.Event()
    try:
        try:
            client = mcp.Client(transport, read_timeout_seconds=timeout)
            listed = await _list(await stack.enter_async_context(client))
        except Exception as error:
            raise UserError(
                f"The MCP server {command} did not start: {describe(error).rstrip('.')}.",
                hint="Give the program and each argument apart, and read what it printed.",
            ) from error
        yield [_adapt(client, tool, prefix, closed) for tool in listed]
    finally:
        closed.set()
        await stack.aclose()  # shown the block's error, its task groups would wrap it


async def _list(client: mcp.Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _adapt(client: mcp.Client, listed: types.Tool, prefix: str, closed: anyio.Event) -> Tool:
    import mcp

    async def call(arguments: dict[str, Any], ctx: Context) -> object:
        try:
            result = await client.call_tool(listed.name, arguments)
        except (mcp.MCPError, mcp.ConnectionClosedError, RuntimeError) as error:
            # The SDK raises RuntimeError after the block, and for output that misses its schema.
            if not (closed.is_set() or isinstance(error, mcp.ConnectionClosedError)):
                raise ToolError(str(error)) from error
            raise UserError(
                f"The MCP server behind {listed.name} has ended.",
                hint="Read what it printed, and use its tools only inside `async with mcp_tools`.",
            ) from error
        blocks = list(map(_content, result.content))
        text = "\n".join(map(str, blocks)) or as_text(result.structured_content or "")
        if result.is_error:
            raise ToolError(text)
        return blocks if Image in map(type, blocks) else text

    reads_only = bool(listed.annotations and listed.annotations.read_only_hint)
    name = tool_name(prefix + listed.name)
    return Tool(name, listed.description or "", listed.input_schema, call, writes=not reads_only)


def _content(block: types.ContentBlock) -> str | Image:
    from mcp import types

    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case (
            types.ImageContent(data=data)
            | types.EmbeddedResource(resource=types.BlobResourceContents(blob=data))
        ):
            try:
                return Image(base64.b64decode(data))
            except ValueError as error:
                return f"[{block.type} left out: {error}]"
        case types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
    return f"[{block.type} left out: only text and images are passed on]"
