"""Bring the index up to the end of the audit log.

Every change that a search can see has an event. Whoever reads the index calls `catch_up` first, so
the background only saves them the wait.
"""

import logging
from contextlib import suppress

from msgspec import DecodeError, Struct, json

from sayso.core.ids import action_id, action_number
from sayso.service.actions.transcripts import Reader
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.search import entries
from sayso.store import lists, text_index
from sayso.store.base import Store
from sayso.store.rows import DEPLOYMENT

ACTIONS, EVENTS = "actions", "events"
_EVENTS_PER_STEP = 1000
_WORTH_A_WORD = 100_000
log = logging.getLogger("sayso")


class _Timed(Struct):
    at: float


_decode = json.Decoder(_Timed).decode


def catch_up(engine: Engine) -> int:
    """Returns a position in the log that the index has reached."""
    store, end = engine.store, engine.store.log_end()
    position = text_index.position(store)
    if end - position > _WORTH_A_WORD:
        log.warning("Indexing about %d events for search, which is done once.", end - position)
    while position < end:
        # Threads take turns, or each would do the same step and all but one in vain.
        with store.indexing:
            if (position := text_index.position(store)) < end:
                _step(store, position, end)
    return end


def _step(store: Store, position: int, end: int) -> None:
    rows = store.scan(
        "SELECT position, action, body FROM sayso_events"
        " WHERE position > ? AND position <= ? ORDER BY position LIMIT ?",
        (position, end, _EVENTS_PER_STEP),
    )
    event_times = []
    for at, _, body in rows:
        with suppress(DecodeError):  # `sayso audit verify` names a damaged event.
            event_times.append((at, _decode(body).at))
    actions = lists.by_id(store, {action_id(row[1]) for row in rows if row[1] != DEPLOYMENT})
    masked = store.records(records.MASKED_RUN.prefix())
    for key, _ in masked:
        whole_run = lists.Filter(run_key=key.removeprefix(records.MASKED_RUN.prefix()))
        actions |= {action.id: action for action in lists.every(store, whole_run)}
    conversations = Reader(store)
    # In the order of their runs, so that each conversation is read once.
    found = {action_number(a.id): a for a in sorted(actions.values(), key=lambda a: a.run_key)}
    text_index.advance(
        store,
        (position, rows[-1][0] if len(rows) == _EVENTS_PER_STEP else end),
        {n: entries.terms(a, conversations) for n, a in found.items()},
        {EVENTS: event_times, ACTIONS: [(n, a.created_at) for n, a in found.items()]},
        masked,
    )
