"""What a command writes, as rows, and what must still be true for it to be written."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from sayso.core.action import Action, Arguments
from sayso.core.errors import StoreError, StoreUnavailable
from sayso.core.ids import action_id
from sayso.core.status import NEEDS_PERSON, Code

T = TypeVar("T")
Key = str | int
"""A record's key, or an action's number."""
DEPLOYMENT = 0
"""Stands where an action's number would, in events that belong to no action."""
NULL = math.nan
"""Stands for NULL in a row. SQLite reads it so, and binds it far faster than None."""
SEPARATOR = "\x1f"
"""Joins the parts of a facet. No name or JSON holds it, and the next character is a space."""
LARGE = 16 * 1024
"""A longer row is not cached, and longer arguments are stored apart."""
encode = json.Encoder().encode
_decode_action = json.Decoder(Action).decode
_decode_arguments = json.Decoder(tuple[Arguments, Arguments | None]).decode
_decoder: Callable[[Any], json.Decoder[Any]] = cache(json.Decoder)


class Changes(Struct):
    guards: dict[Key, str | None] = {}
    """The JSON that the command read, or None where it found nothing.

    Comparing content, and not a version, also notices a row that was changed by hand.
    """
    actions: list[tuple[Any, ...]] = []
    """Whole rows, each beginning with its number and ending with its JSON."""
    events: list[tuple[int, int, str, str]] = []
    records: dict[str, str | None] = {}
    """None deletes."""
    texts: dict[str, str] = {}
    """Written only if absent."""
    rewrites: dict[str, str | None] = {}
    """Texts to replace, or with None to delete."""
    purges: list[int] = []
    """Actions whose events lose their details."""
    blanks: list[int] = []
    """The numbers of the deployment's events that lose theirs."""
    synced: bool = True
    erases: bool = False
    """It removes something private, of which no old copy should stay in a journal."""


def row(number: int, action: Action, doc: str) -> tuple[Any, ...]:
    """An action's JSON, after the columns that lists and timers search.

    `urgency` and `safety` are the inbox's two orders. Both ascend, and skip what needs no staff.
    """
    status, agent, urgency, safety = str(action.status), action.agent, NULL, NULL
    if status in NEEDS_PERSON and not action.awaits_requester:
        urgency, safety = action.deadline or 0.0, 1.0 - (action.score or 0.0)
    tool = "" if action.code is Code.UNKNOWN_TOOL else action.tool
    facet = SEPARATOR.join((status, action.queue, agent, tool))
    run, tenant = action.run_key, action.run.tenant or NULL
    return number, agent, run, status, facet, action.due_at or NULL, urgency, safety, tenant, doc


def parsed(doc: str) -> Action:
    """An action from its row's JSON, which may be followed by its large arguments."""
    own, _, apart = doc.partition(SEPARATOR)
    if not apart:
        return _decode_action(own)
    arguments, proposed = _decode_arguments(apart)
    return replace(_decode_action(own), arguments=arguments, proposed=proposed)


def decoded(number: int, doc: str) -> Action:
    try:
        return parsed(doc)
    except DecodeError as error:
        raise StoreError(
            f"The stored action {action_id(number)} is damaged ({error}). "
            "Run `sayso audit verify`, and restore a backup."
        ) from None


def decoded_record(key: str, doc: str, kind: type[T]) -> T:
    try:
        record: T = _decoder(kind).decode(doc)
    except DecodeError as error:
        raise StoreError(f"The record {key} is damaged ({error}). Restore a backup.") from None
    return record


@contextmanager
def skipping_damage() -> Iterator[None]:
    """Log a damaged row and go on, so that it does not stop the work on all the others."""
    try:
        yield
    except StoreUnavailable:
        raise
    except StoreError as error:
        logging.getLogger("sayso").error("%s", error)
