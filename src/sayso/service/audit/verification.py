"""Check the audit log against itself, and the actions against the log."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec import DecodeError, json

from sayso.core.action import Basis
from sayso.core.events import Event, Seal, details_digest
from sayso.core.ids import action_id, digest
from sayso.core.status import Status
from sayso.core.transitions import Move
from sayso.requests.audit import Verification
from sayso.service.audit import seals
from sayso.service.engine import records
from sayso.store.base import SqlRow, Store
from sayso.store.large_arguments import DOC
from sayso.store.rows import DEPLOYMENT, parsed

PURGED = "purged"
ERASED = "erased"
_ACTIONS_PER_READ = 500
_PROBLEMS_LISTED = 100
_DECISIONS = (Move.APPROVE, Move.REJECT, Move.COMPLETE)


def verify(store: Store, anchor: str | None) -> Verification:
    counts, problems = Counter[str](), list[str]()
    for number, status, doc, rows in _chains(store):
        name = "The deployment's log" if number == DEPLOYMENT else action_id(number)
        counts["events"] += len(rows)
        try:
            problem = _check(counts, number, status, doc, rows)
        except DecodeError:
            problem = "it cannot be read"
        if problem and len(problems) < _PROBLEMS_LISTED:
            problems.append(f"{name}: {problem}.")
    problems = [*problems, *_check_seals(store, anchor)][:_PROBLEMS_LISTED]
    return Verification(counts["events"], counts["actions"], counts["purged"], problems, None)


def _chains(store: Store) -> Iterator[tuple[int, str, str | None, list[SqlRow]]]:
    """Each action with its events, read in one statement so that the two agree in a live store."""
    low = DEPLOYMENT
    while low < 2**63 - 1:
        ids = store.scan(
            "SELECT id FROM sayso_actions WHERE id >= ? ORDER BY id LIMIT 1 OFFSET ?",
            (low, _ACTIONS_PER_READ),
        )
        high = ids[0][0] if ids else 2**63 - 1
        rows = store.scan(
            f"SELECT id, 0, status, {DOC} FROM sayso_actions WHERE id >= ? AND id < ?"
            " UNION ALL SELECT action, number, body, details FROM sayso_events"
            " WHERE action >= ? AND action < ?"
            " UNION ALL SELECT 0, 0, '', doc FROM sayso_state WHERE key = ? ORDER BY 1, 2",
            (low, high, low, high, records.DEPLOYMENT_HEAD.key() if low == DEPLOYMENT else ""),
        )
        chains = defaultdict(list)
        for number, *row in rows:
            chains[number].append(tuple(row))
        for number, chain in chains.items():
            _, status, doc = chain.pop(0) if chain[0][0] == 0 else (0, "", None)
            yield number, status, doc, chain
        low = high


def _check(
    counts: Counter[str], number: int, status: str, doc: str | None, rows: list[SqlRow]
) -> str | None:
    head = ""
    events: list[tuple[Event, Any]] = []
    for expected, (_, body, details) in enumerate(rows, 1):
        event = json.decode(body, type=Event)
        owner = None if number == DEPLOYMENT else action_id(number)
        if (event.number, event.previous, event.action) != (expected, head, owner):
            return f"its chain is broken at event {expected}"
        if details is not None and event.details_digest != details_digest(head, details.encode()):
            return f"the details of event {expected} were changed"
        events.append((event, None if details is None else json.decode(details)))
        head = digest(body.encode())
    if doc is None:
        return "it has events, but its record is gone"
    purged_at = max((event.number for event, _ in events if event.type == PURGED), default=0)
    erased = {n for event, said in events if event.type == ERASED and said for n in said["events"]}
    if any(said is None and e.number > purged_at and e.number not in erased for e, said in events):
        return "details were erased, and not by a purge"
    if number == DEPLOYMENT:
        return None if json.decode(doc) == [len(rows), head] else "its last events were changed"

    action = parsed(doc)
    counts["actions"] += 1
    counts["purged"] += bool(purged_at)
    if not events or (action.event_count, action.event_head) != (len(rows), head):
        return "its last events were changed or removed"
    last = events[-1][0]
    if not status == action.status == last.status:
        return f"its status is {action.status}, but the log says {last.status}"
    deciders = [event.actor for event, _ in events if event.type in _DECISIONS]
    decided = action.basis is Basis.PERSON and action.status is not Status.CANCELLED
    if decided and deciders[-1:] != [action.decided_by]:
        return "the log names someone else as having decided it"
    if purged_at:
        return None
    if not action.intact or action.digest != last.call_digest:
        return "its arguments are not the ones in the log"
    answers = {(e.type, e.call_digest, details.get("acting_for")) for e, details in events}
    if action.confirmed and (Move.ACCEPT, action.confirmed, action.run.on_behalf_of) not in answers:
        return "the log does not show that the requester confirmed it"
    logged = [events[0][1][name] for name in ("agent", "run", "reasoning")]
    if logged != [action.agent, action.run.id, action.reasoning]:
        return "its agent, run or reasoning is not the one in the log"
    results = [details["result_digest"] for _, details in events if "result_digest" in details]
    if results[-1:] != ([] if action.result is None else [action.result_digest]):
        return "its result is not the one in the log"
    return None


def _check_seals(store: Store, anchor: str | None) -> Iterator[str]:
    latest = store.doc(records.LATEST_SEAL.key())
    previous, hashes = None, set()
    for key, doc in store.records(records.SEAL.prefix()):
        try:
            seal = json.decode(doc, type=Seal)
        except DecodeError:
            yield f"The record {key} cannot be read."
            continue
        first = previous.last if previous else 0
        rows = store.event_bodies(first, seal.last, seals.BATCH + 1)
        if seals.seal_hash(previous, rows) != seal.hash:
            yield f"Events {first + 1} to {seal.last} are not as they were sealed."
        previous = seal
        hashes.add(seal.hash)
    if latest and not any(hash in latest for hash in hashes):
        yield "The latest seal is missing."
    if anchor is not None and anchor not in hashes:
        yield "No seal has the anchor's hash: the log was rewritten or cut short."
    if store.gapless:
        count, end = store.scan("SELECT count(*), coalesce(max(position), 0) FROM sayso_events")[0]
        if count != end:
            yield f"{end - count} event(s) were removed from the log."
