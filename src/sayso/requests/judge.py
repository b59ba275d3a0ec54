"""Ask the judge about a stored action."""

from typing import Any

from msgspec import Struct

from sayso.core.opinion import Opinion
from sayso.requests.protocol import DECIDERS, PEOPLE, Request


class Prompt(Struct, frozen=True):
    url: str
    body: dict[str, Any]
    """The key goes in a header, and is not shown."""


class GetPrompt(Request[Prompt], frozen=True):
    """The request that the judge would be sent about an action. Nothing is sent."""

    route = "GET /actions/{id}/prompt"
    roles = PEOPLE
    id: str


class AskJudge(Request[Opinion], frozen=True):
    """A fresh opinion of an action, under today's policy. Nothing is stored."""

    route = "POST /actions/{id}/opinion"
    roles = DECIDERS
    slow = True
    id: str
