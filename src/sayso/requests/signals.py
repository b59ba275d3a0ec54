"""A call's signals, and spot checks of calls that ran without a person."""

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
    """Samples change nothing: a person will decide the call, or has approved it in a plan."""
    REPLAY = "replay"
    """It repeats an action or would be refused, so no signal matters."""


class Foresee(Request[Outlook], frozen=True):
    """Whether costly signals are worth gathering for a call. Nothing is stored."""

    route = "POST /outlooks"
    roles = AGENTS
    for_tenants = True
    call: Call


class SignalCard(Struct, frozen=True):
    score: float | None
    """As of the proposal or the opinion: the chance that a person edits or rejects the call."""
    facts: list[Fact]
    """Those that warn come first."""
    spot_check: bool
    """It ran without a person, and waits for a spot check."""


class GetSignals(Request[SignalCard], frozen=True):
    """An action's signals in plain words."""

    route = "GET /actions/{id}/signals"
    roles = PEOPLE
    for_tenants = True
    id: str


class ListSpotChecks(Request[list[Action]], frozen=True):
    """Calls that ran without a person and were drawn for a spot check, newest first."""

    route = "GET /spot-checks"
    roles = PEOPLE
    for_tenants = True
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class SpotCheck(Request[Action], frozen=True):
    """Say whether a call that was drawn for a spot check was right. Its status stays."""

    route = "POST /actions/{id}/spot-check"
    roles = DECIDERS
    for_tenants = True
    id: str
    ok: bool
    reason: str | None = None
