"""The OpenAPI description, made from the requests' own types and docstrings."""

import ast
import inspect
import re
import sys
from functools import cache
from importlib.metadata import version
from itertools import pairwise
from typing import Any

from msgspec import Struct, json
from starlette.requests import Request
from starlette.responses import Response

from sayso.requests import wire
from sayso.requests.calls import Propose
from sayso.server.api import long_poll
from sayso.server.api.bodies import Guidance
from sayso.server.api.fields import MODEL_FIELDS, OWN_FIELDS
from sayso.server.api.permits import Permit
from sayso.server.site import site_of

Schema = dict[str, Any]
_REF = "#/components/schemas/"
_INPUT = "Input"
"""Ends the name of a type as requests have it. In a reply the same type may gain fields."""
_MODEL_MESSAGES = [
    *(
        {
            "description": "A message of Chat Completions, Responses, Anthropic or the AI SDK.",
            "type": "object",
            "required": ["role", name],
            "properties": {"role": {}, name: {}} | dict.fromkeys(sorted(OWN_FIELDS), False),
            "additionalProperties": True,
        }
        for name in sorted(MODEL_FIELDS)
    ),
    {
        "description": "Another item of Responses, such as a `function_call`.",
        "type": "object",
        "required": ["type"],
        "properties": {"type": {}, "role": False},
        "additionalProperties": True,
    },
    {"description": "What the user said.", "type": "string"},
]
_REFUSALS = {
    "400": "The input is wrong, or has a field or a query parameter that is not described here.",
    "401": "The token is missing, unknown, expired or revoked.",
    "403": "The token's holder may not do this.",
    "404": "There is no such thing, or the caller may not see it.",
    "409": "It is no longer as the caller saw it.",
    "413": "The body is larger than 32 MiB, or has too many values.",
    "429": "The token has sent too much. Send the same request after `Retry-After` seconds.",
    "503": "The store cannot be used. After `STORE_UNAVAILABLE`, send the same request again.",
}


def describe(request: Request) -> Response:
    servers = [{"url": site_of(request).prefix or "/"}]
    return Response(json.encode(document() | {"servers": servers}), media_type="application/json")


@cache
def document() -> Schema:
    operations = [*wire.operations(), long_poll.WAIT, long_poll.EVENTS]
    (guidance, permit, problem, *replies), components = _components(
        [Guidance, Permit, wire.Problem, *(one.reply for one in operations)]
    )
    requests, inputs = _components([one.kind for one in operations], _INPUT)
    for schema in inputs.values():
        if "properties" in schema:
            schema["additionalProperties"] = False
    messages = inputs["Excerpt" + _INPUT]["properties"]["messages"]
    messages["items"] = {"anyOf": [messages["items"], *_MODEL_MESSAGES]}
    components |= inputs
    action = components["Action"]
    action["properties"] |= components.pop(_name(guidance))["properties"]
    action["required"] = list(action["properties"])
    added, claimed = components[_name(permit)], components["Claimed"]
    claimed["properties"] |= added["properties"]
    claimed["required"] = list(claimed["properties"])

    paths: dict[str, Schema] = {}
    for one, asked, reply in zip(operations, requests, replies, strict=True):
        request = components.pop(_name(asked))
        if one.kind is Propose:
            reply = {"anyOf": [{"allOf": [{"$ref": _REF + "Action"}, permit]}, {"type": "null"}]}
        paths.setdefault(wire.API + one.path, {})[one.method.lower()] = _operation(
            one, request, reply
        )
    for schema in inputs.values():
        _word_defaults(schema)
    content = {"application/json": {"schema": problem}}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "sayso",
            "version": version("sayso"),
            "description": "Times are seconds since the epoch. Any request may be sent again "
            "after a lost reply; where one has a `request_id`, send the same one.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {
                status: {"description": text, "content": content}
                for status, text in _REFUSALS.items()
            },
        },
    }


def _components(types: list[Any], suffix: str = "") -> tuple[tuple[Schema, ...], Schema]:
    schemas, components = json.schema_components(types, ref_template=_REF + "{name}" + suffix)
    _open_objects([*schemas, *components.values()])
    _add_docstrings(components)
    return schemas, {name + suffix: schema for name, schema in components.items()}


def _open_objects(schemas: list[Schema]) -> None:
    """Say that a free object takes any field. Generators read silence as "it has none"."""
    for schema in schemas:
        if schema.get("type") == "object" and "properties" not in schema:
            schema.setdefault("additionalProperties", True)
        inner = [schema.get("items"), schema.get("additionalProperties")]
        inner += [*schema.get("anyOf", ()), *schema.get("prefixItems", ())]
        inner += schema.get("properties", {}).values()
        _open_objects([one for one in inner if isinstance(one, dict)])


def _word_defaults(schema: Schema) -> None:
    """Generators take a field with a `default` to be always there, and would demand it."""
    for field in schema.get("properties", {}).values():
        if (default := field.pop("default", None)) not in (None, [], {}, (), ""):
            words = f"The default is `{json.encode(default).decode()}`."
            field["description"] = f"{field.get('description', '')} {words}".lstrip()


def _name(reference: Schema) -> str:
    return str(reference["$ref"]).rpartition("/")[2]


def _operation(one: wire.Operation, request: Schema, reply: Schema) -> Schema:
    text = inspect.getdoc(one.kind) or ""
    fields, required = request["properties"], request["required"]
    outside = list(fields) if one.method == "GET" else one.in_path
    media = "text/event-stream" if one is long_poll.EVENTS else "application/json"
    described = {
        "operationId": re.sub(r"\B(?=[A-Z])", "_", one.kind.__name__).lower(),
        "tags": [one.kind.__module__.rpartition(".")[2]],
        "summary": text.partition("\n")[0],
        "description": f"{text}\n\nRoles: {', '.join(sorted(one.kind.roles))}.",
        "parameters": [
            {
                "name": name,
                "in": "path" if name in one.in_path else "query",
                "required": name in required,
                "schema": fields.pop(name),
            }
            for name in outside
        ],
        "responses": {
            "200": {"description": "Done.", "content": {media: {"schema": reply}}},
            **{status: {"$ref": f"#/components/responses/{status}"} for status in _REFUSALS},
        },
    }
    if fields:
        request["required"] = [name for name in required if name in fields]
        content = {"application/json": {"schema": request}}
        described["requestBody"] = {"required": bool(request["required"]), "content": content}
    return described


def _add_docstrings(components: dict[str, Schema]) -> None:
    """msgspec takes a class's docstring, but Python keeps a field's only in the source."""
    unseen = Struct.__subclasses__()
    while unseen:
        kind = unseen.pop()
        unseen += kind.__subclasses__()
        schema = components.get(f"{kind.__module__}.{kind.__name__}") or components.get(
            kind.__name__, {}
        )
        fields = schema.get("properties", {})
        if tuple(fields) == kind.__struct_encode_fields__:
            for parent in kind.__mro__:
                for name, text in _docstrings(parent.__module__).get(parent.__name__, {}).items():
                    fields.get(name, {}).setdefault("description", text)


@cache
def _docstrings(module: str) -> dict[str, dict[str, str]]:
    """The docstrings of a module's fields, by the name of the class and then of the field."""
    if not module.startswith("sayso."):
        return {}
    found: dict[str, dict[str, str]] = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.ClassDef):
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found.setdefault(node.name, {})[name] = text
    return found
