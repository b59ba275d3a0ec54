"""Mend a server's replies before the SDK reads them, since it refuses a whole one for one flaw."""

import contextlib
import json
import logging
import re
from functools import cache
from typing import Any

from mcp import types
from mcp.client import MCPMessage, SendNext
from mcp.types.methods import validate_server_result
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from sayso.core.results import as_text
from sayso.core.schema_types import properties, required_in

log = logging.getLogger("sayso")
_EMPTY_LIST = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
_UNREADABLE = {"type": "object", "$ref": "#/unreadable"}
_BARE_TOOL = {"name": "bare", "inputSchema": {"type": "object"}}
_RESULT_FIELDS = {field.alias or name for name, field in types.CallToolResult.model_fields.items()}
_BARE_RESULT = {"resultType": "complete", "content": []}
# The SDK's parser gives up at 200 levels, and the request would then wait for ever.
_DEPTH_LIMIT = 180
_TOO_DEEP = f'"(left out: nested deeper than {_DEPTH_LIMIT} levels)"'
_TEXT_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]')


async def mend_replies(message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
    reply, version = await send(message), message.context.protocol_version
    if message.method == "tools/list" and isinstance(listed := reply.get("tools"), list):
        named = [t for t in listed if isinstance(t, dict) and isinstance(t.get("name"), str)]
        if len(named) < len(listed):
            log.warning("%d tool(s) without a name are left out.", len(listed) - len(named))
        return reply | {"tools": [mended(tool, version) for tool in named]}
    if message.method == "tools/call" and reply.get("resultType") in (None, "complete"):
        return mended_result(reply, version)
    return reply


def mended_result(result: dict[str, Any], version: str) -> dict[str, Any]:
    """The tool has run, so what this revision does not allow becomes text and is not lost."""

    def allows(fields: dict[str, Any]) -> bool:
        return _is_valid("tools/call", version, _BARE_RESULT | fields)

    fields = {name: value for name, value in result.items() if value is not None}
    # Only since 2026-07-28 is null a structured result. Before, it stands for none.
    if "structuredContent" in result and version in MODERN_PROTOCOL_VERSIONS:
        fields["structuredContent"] = result["structuredContent"]
    if _is_valid("tools/call", version, fields):
        return fields
    content = fields.pop("content", [])
    blocks = [
        block if allows({"content": [block]}) else _text(block)
        for block in (content if isinstance(content, list) else [content])
    ]
    odd = {
        name: value
        for name, value in fields.items()
        if name not in _RESULT_FIELDS or not allows({name: value})
    }
    kept = {name: value for name, value in fields.items() if name not in odd}
    blocks += [_text(odd)] if odd else []
    failed = bool(odd.get("isError"))
    return _BARE_RESULT | {"isError": failed} | kept | {"content": blocks}


def _text(value: Any) -> dict[str, str]:
    return {"type": "text", "text": as_text(value)}


def mended(tool: dict[str, Any], version: str) -> dict[str, Any]:
    """The tool without the fields that this revision of the protocol does not allow."""
    tool = tool | {"inputSchema": _input_schema(tool.get("inputSchema"))}
    if _is_allowed(tool, version):
        return tool
    kept = {k: v for k, v in tool.items() if _is_allowed(_BARE_TOOL | {k: v}, version)}
    return {"inputSchema": _UNREADABLE} | kept


def _is_allowed(tool: dict[str, Any], version: str) -> bool:
    return _is_valid("tools/list", version, _EMPTY_LIST | {"tools": [tool]})


def _is_valid(method: str, version: str, reply: dict[str, Any]) -> bool:
    try:
        validate_server_result(method, version, reply)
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
def parse_leniently() -> None:
    """Read replies that are very deep, or whose text JavaScript has cut inside an emoji.

    The SDK has no hook before it parses one. `proof.py` checks that this takes effect.
    """
    adapter = types.jsonrpc_message_adapter
    parse = adapter.validate_json

    def lenient(data: Any, /, **options: Any) -> Any:
        try:
            return parse(data, **options)
        except ValueError:
            with contextlib.suppress(ValueError):
                text = _shallow(data if isinstance(data, str) else data.decode())
                text = json.dumps(json.loads(text), ensure_ascii=False)
                whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
                # A request holds a call's arguments, which are never altered.
                message = parse(whole, **options)
                if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
                    return message
            raise

    adapter.validate_json = lenient  # type: ignore[method-assign]


def _shallow(text: str) -> str:
    """The JSON text with a remark in place of each part that is too deep."""
    kept, start, depth = [], 0, 0
    for token in _TEXT_OR_BRACKET.finditer(text):
        if token[0] in ("[", "{"):
            depth += 1
            if depth == _DEPTH_LIMIT + 1:
                kept += [text[start : token.start()], _TOO_DEEP]
        elif token[0] in ("]", "}"):
            depth -= 1
            if depth == _DEPTH_LIMIT:
                start = token.end()
    return "".join([*kept, text[start:]])
