"""Suspend, wake and cancel whole runs."""

from typing import Any

from msgspec import Struct

from sayso.core.action import Action, RunInfo
from sayso.requests.calls import DEFAULT_LEASE, Lease
from sayso.requests.protocol import AGENTS, ALWAYS, DECIDERS, Request


class Suspend(Request[None], frozen=True):
    """Store a run's state until the given actions have all settled."""

    route = "POST /runs/suspend"
    roles = AGENTS
    for_tenants = True
    run: RunInfo
    state: Any
    waiting_for: list[str]


class Wakeup(Struct, frozen=True):
    run: RunInfo
    state: Any
    actions: list[Action]


class Wake(Request[Wakeup | None], frozen=True):
    """Take a suspended run that is ready, under a lease. Null if another has it."""

    route = "POST /runs/wake"
    roles = AGENTS
    for_tenants = True
    run_id: str
    holder: str
    lease: Lease = DEFAULT_LEASE
    tenant: str | None = None


class Release(Request[str | None], frozen=True):
    """Give up a run's lease. Its checkpoint ends if all that it waited for was delivered.

    The reply says so if this showed that the run's handler makes no progress.
    """

    route = "POST /runs/release"
    roles = AGENTS
    for_tenants = True
    overdraft = ALWAYS
    run_id: str
    holder: str
    failed: bool = False
    """The handler raised, so the run is woken again after a growing delay."""
    tenant: str | None = None


class CancelRun(Request[list[Action]], frozen=True):
    """Cancel what has not started in a run and its sub-runs, and drop their checkpoints."""

    route = "POST /runs/cancel"
    roles = AGENTS | DECIDERS
    for_tenants = True
    run_id: str
    agent: str | None = None
    reason: str | None = None
    tenant: str | None = None


class ListTurn(Request[list[Action]], frozen=True):
    """The actions that one model turn made or joined, in order, less its successful reads."""

    route = "GET /runs/turn"
    roles = AGENTS
    for_tenants = True
    run_id: str
    turn: str
    """As its actions have it."""
    tenant: str | None = None


class ListUndelivered(Request[list[Action]], frozen=True):
    """The actions of a run whose end its agent has not been given, oldest first."""

    route = "GET /runs/undelivered"
    roles = AGENTS
    for_tenants = True
    run_id: str
    tenant: str | None = None
