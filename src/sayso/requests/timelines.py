"""A run as a person reads it afterwards."""

from typing import Annotated

from msgspec import Meta, Struct

from sayso.core.action import Action
from sayso.core.conversation import ChatMessage
from sayso.requests.protocol import PEOPLE, Request


class Step(Struct, frozen=True):
    said: list[ChatMessage]
    """What the user and the agent said since the run's previous step. Long texts are cut."""
    action: Action


class Timeline(Struct, frozen=True):
    steps: list[Step]
    """Oldest first."""
    earlier: str | None
    """The cursor of the steps before these."""


class GetTimeline(Request[Timeline], frozen=True):
    """The latest actions of a run and of its sub-runs, each with what led up to it."""

    route = "GET /runs/timeline"
    roles = PEOPLE
    for_tenants = True
    agent: str
    run_id: str
    limit: Annotated[int, Meta(ge=1, le=1000)] = 200
    cursor: str | None = None
    tenant: str | None = None
