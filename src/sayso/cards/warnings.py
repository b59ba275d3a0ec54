"""What a card warns of."""

from collections.abc import Iterator

from msgspec import json

from sayso.cards.card import Card, CardWarning, Source, WarningCode
from sayso.cards.status_words import standing, unclaimed
from sayso.core.action import Action, Arguments, Kind
from sayso.core.controls import Pause
from sayso.core.durations import spoken
from sayso.core.plans import steps_of
from sayso.core.reasons import ReasonCode
from sayso.core.secrets import MASK
from sayso.core.sentence import headline
from sayso.core.status import NEEDS_PERSON, OPEN
from sayso.core.text import one_line
from sayso.core.tools import Runner, ToolSpec


def warnings_of(card: Card, pauses: list[Pause], plan: str | None) -> Iterator[CardWarning]:
    """`plan` is the id of the run's approved plan, if the reader may see it."""
    action, waits = card.action, card.action.status in NEEDS_PERSON
    if not (action.purged or action.intact):
        text = "Its arguments were altered in the store, so it cannot be approved."
        yield CardWarning(WarningCode.ALTERED, text, "bad")
    yield from _masked(card)
    if unknown := [one.identifier for one in card.look_ups if one.source is Source.NOWHERE]:
        named = one_line(", ".join(dict.fromkeys(unknown)))
        text = f"No user or tool gave the agent {named} in this conversation."
        yield CardWarning(WarningCode.UNKNOWN_IDENTIFIER, text)
    if waits and action.rule_code in (ReasonCode.PREVIEW_CHANGED, ReasonCode.APPROVAL_LOST):
        yield CardWarning(WarningCode.SENT_BACK, action.rule)
    elif action.preview and action.preview.error:
        yield CardWarning(WarningCode.NO_PREVIEW, f"Its preview failed. {action.preview.error}")
    elif action.edited_since_preview:
        text = "The preview is of the call before it was edited. It is made anew before it runs."
        yield CardWarning(WarningCode.PREVIEW_BEFORE_EDIT, text)
    if action.off_plan:
        text = "It is not the next step of the approved plan."
        yield CardWarning(WarningCode.OFF_PLAN, text, action=plan)
    if waits:
        yield from _repeats(card)
    if card.limit_reached:
        text = "The rejection limit is reached, so the agent may not use this tool in this run."
        yield CardWarning(WarningCode.REJECTION_LIMIT, text)
    if pauses and action.status in OPEN:
        people = " and ".join(dict.fromkeys(pause.by for pause in pauses))
        text = f"{people} paused this tool. An approved call is held until every pause ends."
        yield CardWarning(WarningCode.PAUSED, text, "bad")
    if waits and card.may_decide and not card.may_approve:
        text = "This run acts on your behalf, so someone else has to approve it."
        yield CardWarning(WarningCode.OWN_REQUEST, text)
    if unclaimed(action, card.now) and not pauses:
        yield CardWarning(WarningCode.NOT_PICKED_UP, _what_would_run_it(action, card.now))
    for note in action.notes:
        yield CardWarning(WarningCode.NOTE, note)


def _masked(card: Card) -> Iterator[CardWarning]:
    """The model chooses what is passed as a secret, so it can use the mask to hide any words."""
    action = card.action
    names = _masked_names(action.arguments, card.tool)
    if action.kind is Kind.PLAN:
        names = [
            f"{name} of step {number}"
            for number, step in enumerate(steps_of(action), 1)
            for name in _masked_names(step.arguments, card.step_tools[step.name])
        ]
    if names:
        text = f"{MASK} hides part of an argument that is no secret: {one_line(', '.join(names))}."
        yield CardWarning(WarningCode.MASKED_ARGUMENT, text, "bad")
    texts = {
        "the conversation": [message.text for message in card.conversation],
        "the agent's reasoning": [action.reasoning or ""],
        "the preview": [json.encode(action.preview).decode()],
    }
    if places := [place for place, parts in texts.items() if any(MASK in part for part in parts)]:
        text = f"{MASK} hides words in {' and '.join(places)}. They may change the meaning."
        yield CardWarning(WarningCode.MASKED_TEXT, text)


def _masked_names(arguments: Arguments, tool: ToolSpec) -> list[str]:
    return [
        name
        for name, value in arguments.items()
        if name not in tool.secret and MASK.encode() in json.encode(value)
    ]


def _repeats(card: Card) -> Iterator[CardWarning]:
    for other in card.rejections:
        which = "the same call" if other in card.twins else "a call of this tool"
        reason = f" “{one_line(other.reason, 400)}”" if other.reason else ""
        text = f"{other.decided_by} rejected {which} earlier: {headline(other)}{reason}"
        yield CardWarning(WarningCode.EARLIER_REJECTION, text, action=other.id)
    for twin in card.twins:
        if twin not in card.rejections:
            edited = f", which was edited to: {headline(twin)}" if twin.edited else "."
            word = standing(twin, card.now).word.lower()
            text = f"This run has an identical call ({word}){edited}"
            yield CardWarning(WarningCode.IDENTICAL_CALL, text, action=twin.id)


def _what_would_run_it(action: Action, now: float) -> str:
    lapses = f" The approval lapses in {spoken(action.deadline - now)}." if action.deadline else ""
    if action.runner is Runner.WORKER:
        worker = f"a worker of {action.agent} (sayso work)"
        return f"It needs {worker}, or an earlier call has to end first.{lapses}"
    return f"It runs when {action.agent} comes back for it.{lapses}"
