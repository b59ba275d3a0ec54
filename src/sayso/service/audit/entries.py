"""Audit events with the call that each is about, so that a row can be read by itself."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from msgspec import UNSET

from sayso.core.action import Action, Arguments
from sayso.core.dates import iso
from sayso.core.events import LoggedEvent
from sayso.core.ids import action_number
from sayso.requests.audit import Entry
from sayso.store import lists
from sayso.store.base import Store

_IMPERSONAL = frozenset({"code", "tier", "version", "policy", "from", "to", "step", "until"})
"""The details that cannot quote an argument, as a reason, a rule or an error can."""
_QUOTING = frozenset({"reason", "condition", "commands"})
"""Those that can, in a change to the deployment such as a pause or a grant."""


def entries(store: Store, events: list[LoggedEvent], *, with_arguments: bool) -> Iterator[Entry]:
    actions = lists.by_id(store, {id for logged in events if (id := logged.event.action)})

    @cache
    def versions(id: str) -> dict[str | None, Arguments]:
        return {
            logged.event.call_digest: logged.details["arguments"]
            for logged in store.chain(action_number(id))
            if logged.details and "arguments" in logged.details
        }

    def arguments(logged: LoggedEvent, action: Action) -> Arguments | None:
        if action.purged or not with_arguments:
            return None
        digest = logged.event.call_digest
        return action.arguments if digest == action.digest else versions(action.id).get(digest)

    for logged in events:
        event, details = logged.event, logged.details
        if details and not with_arguments:
            kept = {n: v for n, v in details.items() if n in _IMPERSONAL or not event.action}
            details = _unquoted(kept)
        known = logged.position, event, logged.hash, details, iso(event.at)
        if action := actions.get(event.action or ""):
            call = action.agent, action.run.id, action.tool, arguments(logged, action)
            yield Entry(*known, *call, action.run.tenant or UNSET)
        else:
            yield Entry(*known)


def _unquoted(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {name: _unquoted(part) for name, part in value.items() if name not in _QUOTING}
