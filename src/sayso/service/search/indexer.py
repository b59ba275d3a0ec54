"""Bring the index up to the end of the audit log.

Every change that a search can see has an event. Whoever reads the index calls `catch_up` first, so
the background only saves them the wait.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress

from msgspec import DecodeError, Struct, json

from sayso.core.action import Action
from sayso.core.ids import action_id, action_number
from sayso.service.actions.transcripts import Reader
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.service.learning import endings
from sayso.service.learning.endings import Counted
from sayso.service.search import entries
from sayso.service.search.entries import ACTIONS, ENDINGS, EVENTS
from sayso.store import lists, text_index
from sayso.store.base import Store
from sayso.store.rows import DEPLOYMENT

_EVENTS_PER_STEP = 1000
_ACTIONS_PER_READ = 200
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


def drop_stale_terms(engine: Engine, *, certain: bool = False) -> None:
    """Rewrite the index, if its files may hold a masked word's hash, which is soon guessed."""
    key = records.STALE_TERMS.key()
    mark = engine.store.doc(key)

    def settle(ctx: CommandContext) -> None:
        if ctx.doc(key) == mark:
            ctx.delete(key)
            ctx.changes.erases = True

    if mark or certain:
        catch_up(engine)
        text_index.compact(engine.store)
        engine.commit(settle)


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
    ids = {action_id(row[1]) for row in rows if row[1] != DEPLOYMENT}
    masked = store.records(records.MASKED_RUN.prefix())
    for key, _ in masked:
        run = key.removeprefix(records.MASKED_RUN.prefix())
        ids.update(action.id for action in lists.every(store, lists.Filter(run_key=run)))
    terms, times = {}, {EVENTS: event_times, ACTIONS: [], ENDINGS: []}
    conversations = Reader(store)
    for action, counted in _actions(store, sorted(ids)):
        number = action_number(action.id)
        terms[number] = entries.terms(action, conversations, counted)
        times[ACTIONS].append((number, action.created_at))
        times[ENDINGS] += ((number, one.at) for one in counted)
    reached = rows[-1][0] if len(rows) == _EVENTS_PER_STEP else end
    text_index.advance(store, (position, reached), terms, times, masked)


def _actions(store: Store, ids: list[str]) -> Iterator[tuple[Action, list[Counted]]]:
    for start in range(0, len(ids), _ACTIONS_PER_READ):
        some = ids[start : start + _ACTIONS_PER_READ]
        actions, chains = lists.by_id(store, some), lists.chains(store, some)
        # In the order of their runs, so that a conversation is not read again for each.
        for action in sorted(actions.values(), key=lambda action: action.run_key):
            yield action, list(endings.counted(action, chains[action.id]))
