"""Shadow mode: run a call against a staging copy, so that the reviewer sees a preview."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from sayso.agent.flows import Flow, invoke
from sayso.agent.hooks import Hook
from sayso.agent.signature import BaseContext
from sayso.core.action import Preview
from sayso.core.arguments import canonical
from sayso.core.ids import digest
from sayso.core.results import storable
from sayso.core.secrets import Scrubber


@dataclass(frozen=True, slots=True)
class Staged:
    """What a stager may return. A plain value stands for `Staged(value)`."""

    result: Any = None
    """What the agent goes on with."""
    diff: str | None = None
    """A unified diff, for the reviewer."""
    before: Any = None
    after: Any = None
    """JSON for the reviewer to compare, such as lists of rows."""
    target: Any = None
    """What `fingerprint` must return at promotion. By default, what it returned before staging."""
    handle: Any = None
    """JSON that is passed to `discard`."""


class Stager:
    """Wraps `shadow=`: a function of the tool's arguments, with two optional attributes.

    `fingerprint` takes the same arguments, and returns JSON that changes when the live target does.
    `discard(context, handle)` cleans up once the action has ended. It may be called more than once.
    """

    def __init__(self, stage: Callable[..., Any], known: Collection[str]) -> None:
        self._stage = Hook("shadow", stage, known)
        fingerprint = getattr(stage, "fingerprint", None)
        self._fingerprint = fingerprint and Hook("fingerprint", fingerprint, known)
        self._discard = getattr(stage, "discard", None)

    def stage(self, values: dict[str, Any], context: BaseContext, hide: Scrubber) -> Flow[Preview]:
        target = yield from self.target(values, context)
        staged = yield from invoke(partial(self._stage, values, context))
        if not isinstance(staged, Staged):
            staged = Staged(staged)
        return Preview(
            storable(staged.result, hide),
            None if staged.diff is None else storable(str(staged.diff), hide),
            storable(staged.before, hide),
            storable(staged.after, hide),
            target if staged.target is None else _digest(staged.target),
            storable(staged.handle, hide),
        )

    def target(self, values: dict[str, Any], context: BaseContext) -> Flow[str | None]:
        if not self._fingerprint:
            return None
        return _digest((yield from invoke(partial(self._fingerprint, values, context))))

    def discard(self, context: BaseContext, preview: Preview | None) -> Flow[None]:
        if self._discard:
            yield from invoke(partial(self._discard, context, preview and preview.handle))


def _digest(fingerprint: Any) -> str:
    from pydantic_core import to_jsonable_python

    return digest(canonical(to_jsonable_python(fingerprint, bytes_mode="hex")))
