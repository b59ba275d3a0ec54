"""What the JSON API and its client agree on: each request's route and reply, and the errors."""

import re
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, get_args, get_origin

from msgspec import Struct

from sayso.core import api, errors
from sayso.core.errors import SaysoError, Throttled, TooLarge, Unauthenticated, UsageError
from sayso.requests.protocol import Request

API, TIME_HEADER = api.API, api.TIME_HEADER
BODY_LIMIT = 32 * 2**20
"""Room for the largest conversation, checkpoint and arguments in one proposal."""
CALLER_HEADER = "sayso-caller"
"""Optional: `agent NAME` or `person NAME`, percent-encoded. The token must be theirs."""
COMPACT = "return=minimal"
"""A `Prefer` header that leaves out of a reply the fields that have their default."""
HEARTBEAT = 15.0
"""The longest silence on an event stream."""


def too_large(limit: int) -> TooLarge:
    return TooLarge(f"The request is larger than the limit of {limit // 1024:,} KiB.")


class Change(Struct, frozen=True, omit_defaults=True):
    """The data of an event. With no id, anything may have changed."""

    id: str | None = None
    status: str | None = None


class Problem(Struct, frozen=True, omit_defaults=True):
    """Why a request was refused."""

    code: str
    message: str
    paths: tuple[str, ...] = ()
    """With UNEXAMINED: the paths and patterns that the call's `sightings` lack."""


_STATUSES: dict[type[SaysoError], int] = {
    UsageError: 400,
    errors.PolicyError: 400,
    errors.EditRefused: 400,
    errors.MissingExtra: 400,
    Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Unexamined: 409,
    TooLarge: 413,
    Throttled: 429,
    errors.RateLimited: 429,
    errors.StoreError: 503,
    errors.StoreUnavailable: 503,
    errors.MissingKey: 503,
}


def status_of(error: SaysoError) -> int:
    return next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), 400)


def problem_of(error: SaysoError) -> Problem:
    paths = error.paths if isinstance(error, errors.Unexamined) else ()
    return Problem(error.code, str(error), paths)


def error_from(problem: Problem) -> SaysoError:
    if problem.paths:
        return errors.Unexamined(problem.message, problem.paths)
    kind = next((kind for kind in _STATUSES if kind.code == problem.code), SaysoError)
    return kind(problem.message)


class Operation(NamedTuple):
    kind: type[Request[Any]]
    method: str
    path: str
    in_path: tuple[str, ...]
    reply: Any


@cache
def operation(kind: type[Request[Any]]) -> Operation:
    method, path = kind.route.split()
    bases = (base for parent in kind.__mro__ for base in vars(parent).get("__orig_bases__", ()))
    (reply,) = next(get_args(base) for base in bases if get_origin(base) is Request)
    return Operation(kind, method, path, tuple(re.findall(r"{(\w+)}", path)), reply)


def operations() -> list[Operation]:
    """One for each request in `sayso.requests`. Fixed paths come before those with a field."""
    from pkgutil import iter_modules

    from sayso import requests

    found = []
    for listed in iter_modules(requests.__path__, f"{requests.__name__}."):
        for value in vars(import_module(listed.name)).values():
            is_request = isinstance(value, type) and issubclass(value, Request)
            if is_request and value.__module__ == listed.name and hasattr(value, "route"):
                found.append(operation(value))
    return sorted(found, key=lambda one: len(one.in_path))
