"""Mend a server's replies before the SDK reads them, since it refuses a whole list for one flaw."""

import contextlib
import json
import logging
from functools import cache
from typing import Any

from mcp import types
from mcp.client import MCPMessage, SendNext
from mcp.types.methods import validate_server_result

from sayso.core.schema_types import properties, required_in

log = logging.getLogger("sayso")
_EMPTY_LIST = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
_UNREADABLE = {"type": "object", "$ref": "#/unreadable"}
_BARE_TOOL = {"name": "bare", "inputSchema": {"type": "object"}}


async def mend_replies(message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
    reply = await send(message)
    if message.method == "tools/list" and isinstance(listed := reply.get("tools"), list):
        named = [t for t in listed if isinstance(t, dict) and isinstance(t.get("name"), str)]
        if len(named) < len(listed):
            log.warning("%d tool(s) without a name are left out.", len(listed) - len(named))
        version = message.context.protocol_version
        return reply | {"tools": [mended(tool, version) for tool in named]}
    if message.method == "tools/call" and "structuredContent" in reply:
        return {"content": [], **reply}
    return reply


def mended(tool: dict[str, Any], version: str) -> dict[str, Any]:
    """The tool without the fields that this revision of the protocol does not allow."""
    tool = tool | {"inputSchema": _input_schema(tool.get("inputSchema"))}
    if _is_allowed(tool, version):
        return tool
    kept = {k: v for k, v in tool.items() if _is_allowed(_BARE_TOOL | {k: v}, version)}
    return {"inputSchema": _UNREADABLE} | kept


def _is_allowed(tool: dict[str, Any], version: str) -> bool:
    try:
        validate_server_result("tools/list", version, _EMPTY_LIST | {"tools": [tool]})
    except ValueError:
        return False
    return True


def _input_schema(given: Any) -> dict[str, Any]:
    """The same schema in the outline that every client accepts. Arguments are always an object."""
    schema = (given if isinstance(given, dict) else {}) | {"type": "object"}
    if "required" in schema:
        schema["required"] = required_in(schema)
    if "properties" in schema:
        # What is no schema stays in sight one level down, so that the gate knows it is unchecked.
        schema["properties"] = {
            name: part if isinstance(part, dict) else {"allOf": [part]}
            for name, part in properties(schema).items()
        }
    if not isinstance(schema.get("$schema", ""), str):
        del schema["$schema"]
    return schema


@cache
def read_halved_characters() -> None:
    """JavaScript can cut a text inside an emoji. The SDK has no hook before it parses a reply."""
    adapter = types.jsonrpc_message_adapter
    parse = adapter.validate_json

    def lenient(data: Any, /, **options: Any) -> Any:
        try:
            return parse(data, **options)
        except ValueError:
            with contextlib.suppress(ValueError, RecursionError):
                text = json.dumps(json.loads(data), ensure_ascii=False)
                whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
                # A request holds a call's arguments, which are never altered.
                if isinstance(message := parse(whole, **options), types.JSONRPCResponse):
                    return message
            raise

    adapter.validate_json = lenient  # type: ignore[method-assign]
