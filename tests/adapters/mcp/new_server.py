"""A server on the official SDK with all that has to pass through. Its argument is a socket's fd."""

import socket
import sys
import warnings

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer

warnings.simplefilter("ignore")  # Logging is deprecated.
server = MCPServer("notes", instructions="Keep notes short.")


@server.resource("note://today")
def today() -> str:
    return "Buy milk."


@server.resource("note://day/{day}")
def of_day(day: str) -> str:
    return f"Nothing on {day}."


@server.prompt()
def summarise(day: str) -> str:
    return f"Summarise {day}."


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=["monday"])


@server.tool()
def picture(size: int) -> types.CallToolResult:
    image = types.ImageContent(data="A" * size, mime_type="image/png")
    return types.CallToolResult(content=[image], _meta={"notes/size": size})


@server.tool()
def sizes() -> types.CallToolResult:
    return types.CallToolResult(content=[], structured_content=[1, 2])


@server.tool()
def header(ctx: Context) -> str:
    return ctx.request_context.request.headers["x-key"]


@server.tool()
async def hang(ctx: Context) -> None:
    while True:
        await ctx.report_progress(1)
        await anyio.sleep(0.05)


@server.tool()
async def change(ctx: Context) -> int:
    server.add_tool(today, name="added")
    await ctx.notify_resource_updated("note://today")
    await ctx.notify_prompts_changed()
    await ctx.notify_resources_changed()
    await ctx.notify_tools_changed()
    return 4


NAME = types.ElicitRequest(
    params=types.ElicitRequestFormParams(
        message="Who?", requested_schema={"type": "object", "properties": {}}
    )
)


@server.tool()
async def greet(ctx: Context) -> str | types.InputRequiredResult:
    if not ctx.input_responses:
        await ctx.log("info", "asking")
        return types.InputRequiredResult(input_requests={"who": NAME}, request_state="Hello")
    return f"{ctx.request_state}, {ctx.input_responses['who'].content['name']}."


@server.resource("note://for/{whom}")
def personal(whom: str, ctx: Context) -> str | types.InputRequiredResult:
    if not ctx.input_responses:
        return types.InputRequiredResult(input_requests={"who": NAME})
    return f"For {ctx.input_responses['who'].content['name']}."


@server.tool()
def nothing() -> types.CallToolResult:
    return types.CallToolResult(content=[])


async def with_null(context, call_next):
    """The SDK cannot write a null result by itself."""
    result = await call_next(context)
    if context.method == "tools/list":
        [tool] = (tool for tool in result["tools"] if tool["name"] == "nothing")
        tool["outputSchema"] = {"type": "null"}
    is_nothing = context.method == "tools/call" and context.params["name"] == "nothing"
    return result | {"structuredContent": None} if is_nothing else result


server.middleware.append(with_null)
if sys.argv[1:]:
    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
