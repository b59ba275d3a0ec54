"""Run a tool's function to its real end, and keep its result in a form that can be rebuilt."""

import inspect
import itertools as it
import marshal
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from concurrent.futures import Future
from types import GeneratorType
from typing import Any, NamedTuple

from msgspec import json

from sayso.agent.flows import Flow
from sayso.agent.signature import Signature
from sayso.core.action import Action
from sayso.core.results import TypedResult, storable
from sayso.core.secrets import Scrubber

_LAZY = frozenset(
    {GeneratorType, type(iter([])), map, filter, zip, enumerate, it.accumulate, it.chain}
    | {it.compress, it.dropwhile, it.filterfalse, it.islice, it.pairwise, it.starmap}
    | {it.takewhile, it.zip_longest}
)
_SMALL = 16 * 1024
_PLAIN = frozenset({str, int, float, bool, type(None)})


class Returned(NamedTuple):
    value: Any
    """What the caller gets. An iterator can still be read, and a future is done."""
    contents: Any
    """The same value, or the items of an iterator, or the result of a future."""
    holder: str | None = None
    """The key in `_HOLDERS` of what makes the value from its contents."""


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
        return Returned(iter(items), items, "iterator")
    if isinstance(value, Future):
        inner = yield from run_to_end(value.result, is_async=False)
        return Returned(_done(inner.value) if inner.holder else value, inner.contents, "future")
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
    """Whether it offers nothing but its items. A file or a connection is the caller's to read."""
    if isinstance(value, Iterable) or not isinstance(value, AsyncIterable):
        return False
    offered = {name for name in dir(type(value)) if not name.startswith("_")}
    return inspect.isasyncgen(value) or offered <= {"aclose"}


async def _drained(stream: AsyncIterable[Any]) -> Returned:
    items = [item async for item in stream]
    return Returned(_streamed(items), items, "stream")


async def _streamed(items: Iterable[Any]) -> AsyncIterator[Any]:
    for item in items:
        yield item


def _done(value: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(value)
    return future


_HOLDERS: dict[str, Callable[[Any], Any]] = {"iterator": iter, "stream": _streamed, "future": _done}


def stored(returned: Returned, scrubber: Scrubber, *, for_caller: bool) -> TypedResult:
    """The result as JSON, with the types that another process needs in order to rebuild it."""
    contents = returned.contents
    if isinstance(contents, TypedResult):
        return TypedResult(storable(contents.value, scrubber), contents.types)
    plain, types = storable(contents, scrubber), None
    # A caller that gets the value itself does not wait for the types of thousands of rows.
    is_spared = for_caller and isinstance(plain, list | dict) and len(json.encode(plain)) > _SMALL
    if not (type(contents) is str or is_spared or _is_same(plain, contents)):
        plain, types = _typed(contents, plain, scrubber)
    # A list that was too large to store has become text, which has no items to give.
    if returned.holder == "future" or (returned.holder and isinstance(plain, list)):
        types = {returned.holder: types}
    return TypedResult(plain, types)


def _typed(contents: Any, plain: Any, scrubber: Scrubber) -> TypedResult:
    from sayso.agent.typed_results import TOO_LARGE, typed

    value, types = typed(contents, hide=scrubber)
    if types not in (None, TOO_LARGE):
        exact = storable(value, scrubber)
        # What JSON cannot hold was described in words, so any exact form is better.
        if exact == plain or isinstance(plain, str):
            return TypedResult(exact, types)
    return TypedResult(plain, None)


def _is_same(plain: Any, contents: Any) -> bool:
    try:
        marshal.dumps(contents)  # the quick way to learn that it holds only built-in types
        return bool(plain == contents)
    except Exception:  # An array passes as bytes, and has no one answer to `==`.
        return False


def restored(action: Action, signature: Signature | None) -> Any:
    """A stored result in the types that it was returned in, or else that the function names."""
    result, types, holder = action.result, action.result_types, None
    if isinstance(types, dict):
        holder, types = next(iter(types.items()), (None, None))
    if types is not None:
        from sayso.agent.typed_results import rebuilt

        result = rebuilt(result, types)
    if holder in _HOLDERS:
        return _HOLDERS[holder](result)
    # Nothing was rebuilt if this process has the class under another name.
    if signature and (types is None or _is_same(action.result, result)):
        return signature.rebuild(result)
    return result
