"""A real MCP server on stdio, for test_mcp.py."""

import io
import os

import anyio
import PIL.Image
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("tests", log_level="CRITICAL")


@server.tool(name="math.add", annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def about() -> dict:
    return {"pid": os.getpid(), "env": dict(os.environ)}


@server.tool()
def photo() -> Image:
    PIL.Image.new("RGB", (3, 2)).save(data := io.BytesIO(), "png")
    return Image(data=data.getvalue(), format="png")


@server.tool()
def picture() -> Image:
    return Image(data=b"not much of one", format="png")


@server.tool()
def fail() -> None:
    raise ToolError("No such row.")


@server.tool()
async def hang() -> None:
    await anyio.sleep_forever()


@server.tool()
def misshapen() -> int:
    """Its result is changed after the server's own check."""
    return 1


call_tool = server.call_tool


async def call_and_spoil(name, *args, **kwargs):
    result = await call_tool(name, *args, **kwargs)
    if name == "misshapen":
        result.structured_content = {"result": "one"}
    return result


server.call_tool = call_and_spoil


@server.tool()
def crash() -> None:
    os._exit(1)


if __name__ == "__main__":
    server.run()
