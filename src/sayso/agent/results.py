"""Run a tool's function to its real end, and keep its result in a form that can be rebuilt."""

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from itertools import chain, islice, starmap
from types import GeneratorType
from typing import Any, NamedTuple

from sayso.agent.flows import Flow
from sayso.core.results import TypedResult, storable
from sayso.core.secrets import MASK, Scrubber

_LAZY = frozenset({GeneratorType, map, filter, zip, enumerate, chain, islice, starmap})
_PLAIN = frozenset({str, int, float, bool, type(None)})


class Returned(NamedTuple):
    value: Any
    """What the caller gets. An iterator can still be read, and a future is done."""
    contents: Any
    """The same value, or the items of an iterator, or the result of a future."""


def run_to_end(function: Callable[[], Any], *, is_async: bool) -> Flow[Returned]:
    """A lazy result does its work when it is read, and that work is part of the call."""
    if is_async:
        return (yield from _read((yield _awaited(function))))
    yield None
    value = function()
    if inspect.isawaitable(value):
        value = yield _awaited(lambda: value)
    return (yield from _read(value))


def _read(value: Any) -> Flow[Returned]:
    if type(value) in _PLAIN:
        return Returned(value, value)
    if isinstance(value, Returned):
        return value
    if type(value) in _LAZY:
        items = list(value)
        return Returned(iter(items), items)
    if isinstance(value, Future):
        inner = yield from run_to_end(value.result, is_async=False)
        return Returned(value, inner.contents) if inner.value is value.result() else inner
    if _is_stream(value):
        return (yield _drained(value))  # type: ignore[no-any-return]
    return Returned(value, value)


async def _awaited(function: Callable[[], Any]) -> Any:
    """All of it is awaited on one loop, to which its parts may be bound."""
    import asyncio

    first = value = await function()
    # Some objects, such as an ORM's rows, give themselves when they are awaited.
    while inspect.isawaitable(value) and (inner := await value) is not value:
        value = inner
    if _is_stream(value):
        return await _drained(value)
    if asyncio.isfuture(first) and not (type(value) in _LAZY or isinstance(value, Future)):
        return Returned(first, value)
    return value


def _is_stream(value: Any) -> bool:
    return isinstance(value, AsyncIterable) and not isinstance(value, Iterable)


async def _drained(stream: AsyncIterable[Any]) -> Returned:
    items = [item async for item in stream]

    async def again() -> AsyncIterator[Any]:
        for item in items:
            yield item

    return Returned(again(), items)


def stored(contents: Any, scrubber: Scrubber) -> TypedResult:
    """The result as JSON, with the types that another process needs in order to rebuild it."""
    if isinstance(contents, TypedResult):
        return TypedResult(storable(contents.value, scrubber), contents.types)
    plain = storable(contents, scrubber)
    # The tool has run, so nothing here may fail its call, not even an array that refuses `!=`.
    with suppress(Exception):
        if type(contents) not in _PLAIN and plain != contents:
            from sayso.agent.typed_results import TOO_LARGE, typed

            value, types = typed(contents)
            exact = storable(value, scrubber)
            # What JSON cannot hold was described in words. Base64 would hide a secret from masking.
            is_better = isinstance(plain, str) and MASK not in plain
            if types not in (None, TOO_LARGE) and (exact == plain or is_better):
                return TypedResult(exact, types)
    return TypedResult(plain, None)
