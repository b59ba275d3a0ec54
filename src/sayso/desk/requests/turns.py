"""What a tool loop asks when it picks a conversation up again."""

from sayso.core.action import Action
from sayso.desk.protocol import AGENTS, Request


class ListTurn(Request[list[Action]], frozen=True):
    """The actions that one model turn made or joined, in order, less its successful reads."""

    route = "GET /runs/turn"
    roles = AGENTS
    run_id: str
    turn: str
    """As its actions have it."""


class ListUndelivered(Request[list[Action]], frozen=True):
    """The actions of a run whose end its agent has not been given, oldest first."""

    route = "GET /runs/undelivered"
    roles = AGENTS
    run_id: str
