"""From HTTP to a request, and from a reply to JSON."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

from msgspec import UNSET, DecodeError, Struct, ValidationError, convert, inspect, json
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from sayso.core.action import Action
from sayso.core.errors import RateLimited, SaysoError, UsageError
from sayso.core.model_messages import message_on_demand
from sayso.core.outcome import Outcome
from sayso.core.text import one_line
from sayso.requests import wire
from sayso.requests.protocol import Request
from sayso.server.api import body_shape
from sayso.server.api.fields import checked, fields_of, options

_DEPTH_LIMIT = 300
"""This is deeper than anything an agent may store, and too shallow to overflow the stack."""
_TOO_DEEP = f"The body is nested deeper than the limit of {_DEPTH_LIMIT} levels."


class Guidance(Struct, frozen=True):
    """What to do with an action. These fields are added to each one in a reply."""

    message: str
    """What to tell the model."""
    stop: bool
    """The run should end, and show `user_message`."""
    user_message: str | None
    """What to tell the customer: why the run stops, or the queue's holding message."""
    settled: bool
    """Waiting longer would gain nothing."""
    claimable: bool
    """It may run: claim it. If it is also `settled`, that is a retry, and up to you."""


def request_from(operation: wire.Operation, http: HttpRequest, body: bytes) -> Request[Any]:
    in_query = operation.method == "GET"
    fields, misplaced = _object(body), _query(operation, http) if http.scope["query_string"] else {}
    if in_query:
        fields, misplaced = misplaced, fields
    for name in checked(misplaced, operation.kind):
        raise UsageError(f"The field '{name}' belongs in the {'query' if in_query else 'body'}.")
    fields = checked(fields, operation.kind)
    for name, value in http.path_params.items():
        if fields.setdefault(name, value) != value:
            raise UsageError(f"The request names one `{name}` in its path and another beside it.")
    try:
        request: Request[Any] = convert(fields, operation.kind, strict=not in_query)
    except ValidationError as error:
        raise UsageError(f"The request is not valid: {one_line(str(error), 300)}") from None
    return request


def _query(operation: wire.Operation, http: HttpRequest) -> dict[str, Any]:
    fields: dict[str, Any] = dict(http.query_params)
    for name, info in fields_of(operation.kind).items():
        values = http.query_params.getlist(name)
        if values and any(isinstance(one, inspect.CollectionType) for one in options(info)):
            fields[name] = values
        elif len(set(values)) > 1:
            raise UsageError(f"The query gives `{name}` more than once, and it takes one value.")
    return fields


def _object(body: bytes) -> dict[str, Any]:
    body_shape.check(body)
    try:
        fields = json.decode(body or b"{}", type=dict[str, Any])
    except RecursionError:
        raise UsageError(_TOO_DEEP) from None
    except (DecodeError, ValueError) as error:
        raise UsageError(f"The body must be a JSON object: {one_line(str(error))}") from None
    if body.count(b"[") + body.count(b"{") > _DEPTH_LIMIT:
        level: list[Any] = [fields]
        for _ in range(_DEPTH_LIMIT):
            inner = (value.values() if type(value) is dict else value for value in level)
            level = [item for items in inner for item in items if type(item) in (dict, list)]
        if level:
            raise UsageError(_TOO_DEEP)
    return fields


def encoded(
    operation: wire.Operation,
    http: HttpRequest,
    reply: Any,
    addition: Callable[[], Struct | None] = lambda: None,
) -> bytes:
    """A reply in full also gets the fields of `addition`."""
    if http.headers.get("prefer") == wire.COMPACT:
        return json.encode(reply)
    spelt, added = _speller(operation.reply)(reply), addition()
    return json.encode(spelt if added is None else spelt | _in_full(added))


def response(content: bytes, status: int = 200, now: float | None = None) -> Response:
    headers = {wire.TIME_HEADER: repr(now or time.time())}
    return Response(content, status, headers, "application/json")


def error_headers(error: SaysoError) -> dict[str, str]:
    if isinstance(error, RateLimited):
        return {"retry-after": str(error.retry_after)}
    return {"www-authenticate": "Bearer"} if wire.status_of(error) == 401 else {}


@cache
def _speller(reply: Any) -> Callable[[Any], Any]:
    return _in_full if _holds_structs(inspect.type_info(reply)) else lambda value: value


def _holds_structs(info: inspect.Type) -> bool:
    inner = [*getattr(info, "types", ()), *getattr(info, "item_types", ())]
    inner += filter(None, (getattr(info, n, None) for n in ("item_type", "value_type", "type")))
    return isinstance(info, inspect.StructType) or any(map(_holds_structs, inner))


@cache
def _layout(kind: type) -> list[tuple[str, str, bool]]:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    return [(field.name, field.encode_name, _holds_structs(field.type)) for field in info.fields]


def _in_full(value: Any) -> Any:
    """Write out every field, so that a client in another language needs to know no defaults."""
    if isinstance(value, dict):
        return {key: _in_full(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_in_full(item) for item in value]
    if not isinstance(value, Struct) or value.__struct_config__.array_like:
        return value
    fields = {
        key: _in_full(getattr(value, name)) if nested else getattr(value, name)
        for name, key, nested in _layout(type(value))
        if getattr(value, name) is not UNSET
    }
    if isinstance(value, Action):
        told = Outcome(value)
        # Only a suspended run is woken for a late result. Any other has to ask for it.
        message = told.message if value.awaited else message_on_demand(value)
        guidance = Guidance(message, told.stop, told.user_message, value.settled, value.claimable)
        fields |= _in_full(guidance)
    return fields
