"""What the model reads of an outcome. What a tool returned keeps its own type."""

import sys
from typing import Any

from msgspec.structs import replace

from sayso.adapters.loop.formats import Block, Content, Format
from sayso.adapters.loop.late_results import notice_text, result_text
from sayso.agent.run import Run
from sayso.agent.waiting import RAN
from sayso.core.outcome import Outcome
from sayso.core.results import storable, was_cut
from sayso.core.status import Status
from sayso.core.text import TEXT_LIMIT, clip


def result(run: Run, api: Format, outcome: Outcome, *, promised: bool) -> Content:
    outcome, blocks = _split(run, api, outcome)
    return Content(result_text(outcome, promised=promised), blocks)


def notice(run: Run, api: Format, outcome: Outcome) -> Content:
    outcome, blocks = _split(run, api, outcome)
    return Content(notice_text(outcome), blocks)


def _split(run: Run, api: Format, outcome: Outcome) -> tuple[Outcome, list[Block]]:
    """The outcome to put into words, and the content blocks that were taken out of it."""
    action, blocks = outcome.action, list[Block]()
    if action.code in RAN:
        returned = _returned(run, outcome)
        blocks = _blocks(returned, api)
        if blocks or returned is not action.result:
            action = replace(action, result="" if blocks else returned)
    elif action.status is Status.STAGED and action.preview:
        blocks = _blocks(action.preview.result, api)
        if blocks:
            action = replace(action, preview=replace(action.preview, result=""))
    return Outcome(action), blocks


def _returned(run: Run, outcome: Outcome) -> Any:
    """The stored result, so that every process tells the same, unless it was too large to store."""
    stored = outcome.action.result
    if not was_cut(stored):
        return stored
    if not isinstance(outcome.result, str) or outcome.result != stored:
        return storable(outcome.result, run.transcript.scrubber, limit=sys.maxsize)
    # It may be the first part of a file in base64, and no model has room for all of that.
    return clip(stored, TEXT_LIMIT)


def _blocks(value: Any, api: Format) -> list[Block]:
    """Empty unless it is a list of nothing but this API's blocks. Any other list is data."""
    if not isinstance(value, list):
        return []
    if not all(api.is_block(item) and item.keys() <= api.block_fields for item in value):
        return []
    # An SDK's objects are stored with a null for each field that was not set.
    return [{key: part for key, part in item.items() if part is not None} for item in value]
