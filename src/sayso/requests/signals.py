"""What is known about one call, and the look that a person takes after it has run."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from sayso.core.action import Action
from sayso.requests.calls import Call
from sayso.requests.protocol import AGENTS, DECIDERS, PEOPLE, Request


class Fact(Struct, frozen=True):
    text: str
    warns: bool = False


class Outlook(StrEnum):
    OPEN = "open"
    """Samples may change what happens to the call."""
    ASKS = "asks"
    """It is for a person, or a person has approved it in a plan, whatever the samples say."""
    REPLAY = "replay"
    """It repeats an action or would be refused, so no signal matters."""


class Foresee(Request[Outlook], frozen=True):
    """Whether costly signals are worth gathering for a call. Nothing is stored."""

    route = "POST /outlooks"
    roles = AGENTS
    call: Call


class SignalCard(Struct, frozen=True):
    score: float | None
    """As of the proposal: the estimated chance that a person edits or rejects the call."""
    facts: list[Fact]
    """Warnings first."""
    spot_check: bool
    """It ran without a person, and waits for a look."""


class GetSignals(Request[SignalCard], frozen=True):
    """An action's signals in plain words."""

    route = "GET /actions/{id}/signals"
    roles = PEOPLE
    id: str


class ListSpotChecks(Request[list[Action]], frozen=True):
    """Calls that ran without a person and were drawn for a look, newest first."""

    route = "GET /spot-checks"
    roles = PEOPLE
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class SpotCheck(Request[Action], frozen=True):
    """Say whether a call that was drawn for a look was right. Its status does not change."""

    route = "POST /actions/{id}/spot-check"
    roles = DECIDERS
    id: str
    ok: bool
    reason: str | None = None
