"""What a call will do, as the application sees it: `preview=`, and shadow mode's `shadow=`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from sayso.agent.flows import Flow, invoke
from sayso.agent.hooks import Hook
from sayso.agent.shown_data import in_order, shown_data
from sayso.agent.signature import BaseContext
from sayso.core.action import SHOWN_PARTS, Preview
from sayso.core.arguments import canonical
from sayso.core.ids import digest
from sayso.core.results import storable_preview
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
    facts: Any = None
    """Anything else that the reviewer should know."""
    builds_on: str | None = None
    """The id of the run's earlier staged call whose result this was staged on."""


class Previewer:
    """Wraps `preview=`: a function of the tool's arguments.

    It may have a `fingerprint`, which takes the same arguments, and returns JSON that changes when
    the live target does. That is then compared before the call runs, in place of what was shown.
    """

    option = "preview"

    def __init__(self, function: Callable[..., Any], known: Collection[str]) -> None:
        self._function = Hook(self.option, function, known)
        fingerprint = getattr(function, "fingerprint", None)
        self._fingerprint = fingerprint and Hook("fingerprint", fingerprint, known)
        self._discard = getattr(function, "discard", None)
        self.hooks: list[Hook] = [hook for hook in (self._function, self._fingerprint) if hook]

    def look(self, values: dict[str, Any], context: BaseContext, hide: Scrubber) -> Flow[Preview]:
        target = yield from self._target(values, context)
        found = yield from invoke(partial(self._function, values, context))
        parts = found if isinstance(found, Staged) else self._parts(found)
        preview = Preview(
            result=parts.result,
            facts=shown_data(parts.facts),
            diff=None if parts.diff is None else str(parts.diff),
            before=shown_data(parts.before),
            after=shown_data(parts.after),
            target=target if parts.target is None else _digest(parts.target),
            handle=parts.handle,
            builds_on=None if parts.builds_on is None else str(parts.builds_on),
        )
        return storable_preview(preview, hide)

    def _parts(self, found: Any) -> Staged:
        names_parts = isinstance(found, dict) and found.keys() <= set(SHOWN_PARTS)
        return Staged(**found) if names_parts else Staged(facts=found)

    def _target(self, values: dict[str, Any], context: BaseContext) -> Flow[str | None]:
        if not self._fingerprint:
            return None
        return _digest((yield from invoke(partial(self._fingerprint, values, context))))


class Stager(Previewer):
    """Wraps `shadow=`, which makes its preview by running against a staging target.

    It may also have `discard(context, handle)`, which cleans up and may be called more than once.
    """

    option = "shadow"

    def _parts(self, found: Any) -> Staged:
        return Staged(found)

    def look_again(
        self, values: dict[str, Any], shown: Preview, context: BaseContext, hide: Scrubber
    ) -> Flow[Preview]:
        """What to compare at promotion. With no fingerprint, that takes staging the call anew."""
        if self._fingerprint and shown.target:
            return Preview(target=(yield from self._target(values, context)))
        yield from self.discard(context, shown)
        fresh = yield from self.look(values, context, hide)
        yield from self.discard(context, fresh)
        return fresh

    def discard(self, context: BaseContext, preview: Preview | None) -> Flow[None]:
        if self._discard:
            yield from invoke(partial(self._discard, context, preview and preview.handle))


def _digest(fingerprint: Any) -> str:
    from pydantic_core import to_jsonable_python

    dumped = to_jsonable_python(fingerprint, bytes_mode="hex")
    return digest(canonical(in_order(dumped, fingerprint)))
