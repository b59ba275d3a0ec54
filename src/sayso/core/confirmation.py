"""What the person that a run acts for is shown. It is built from a few fields, and hides the rest.

Rules, notes, scores, reasoning, previews and staff's names are written for reviewers, and stay out.
"""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from sayso.core.action import Action, Basis
from sayso.core.secrets import MASK
from sayso.core.sentence import spoken_value
from sayso.core.status import FINAL, Status
from sayso.core.text import label, visible

State = Literal["waiting", "confirmed", "done", "declined", "expired", "not_done", "unknown"]


class Detail(Struct, frozen=True):
    label: str
    text: str


class Confirmation(Struct, frozen=True):
    """The customer's card. Its texts are plain, so escape them as your medium needs."""

    id: str
    revision: int
    """Send it with the answer, which is then refused if the call has changed."""
    status: Status
    state: State
    """Where it stands for the customer. Only `waiting` takes an answer."""
    summary: str
    """What the call does, in one sentence."""
    question: str
    details: list[Detail]
    """Every argument that is not a secret."""
    expires_at: float | None
    """When the wait for the answer ends."""


class ConfirmationLink(Struct, frozen=True):
    url: str
    """Whoever has it can read the card and answer, so send it only to the customer."""
    expires_at: float


def question_of(action: Action) -> str:
    return f"Please confirm: {visible(action.summary)}"


def confirmation_of(action: Action) -> Confirmation | None:
    """None unless the call has been put to the requester."""
    if action.purged or not (action.approver or action.confirmed):
        return None
    return Confirmation(
        action.id,
        action.revision,
        action.status,
        _state(action),
        visible(action.summary),
        question_of(action),
        [*_details((), action.arguments)] if action.arguments else [],
        action.deadline if action.awaits_requester else None,
    )


def _state(action: Action) -> State:
    if action.awaits_requester:
        return "waiting"
    if action.status is Status.SUCCEEDED:
        return "done"
    if action.status is Status.UNKNOWN or action.may_have_run:
        return "unknown"
    if action.status is Status.REJECTED and action.basis is Basis.REQUESTER:
        return "declined"
    if action.went_unanswered:
        return "expired"
    return "not_done" if action.status in FINAL and not action.retryable else "confirmed"


def _details(path: tuple[str, ...], value: Any) -> Iterator[Detail]:
    """Nothing is shortened, because the yes covers all of it."""
    if value and isinstance(value, dict):
        for name, inner in value.items():
            yield from _details((*path, label(name) if name.isidentifier() else name), inner)
    elif value and isinstance(value, list):
        for number, inner in enumerate(value, 1):
            yield from _details((*path[:-1], f"{path[-1]} {number}"), inner)
    elif value != MASK:
        plain = None if value in ("", [], {}) else value
        text = plain if isinstance(plain, str) else spoken_value(plain, 9999)
        yield Detail(visible(", ".join(path)), visible(text))
