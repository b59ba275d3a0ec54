"""Suspended runs: what is stored, and what the handler gets."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import json

from sayso.agent.flows import Flow, invoke
from sayso.agent.transcript import Transcript
from sayso.agent.waiting import outcome_of
from sayso.core.errors import UsageError
from sayso.core.ids import new_token
from sayso.core.outcome import Outcome
from sayso.core.results import STORED_LIMIT
from sayso.core.text import one_line
from sayso.requests.runs import Release, Wake

if TYPE_CHECKING:
    from sayso.agent.gate import Gate
    from sayso.agent.run import Run

ResumeHandler = Callable[["Run", Any, list[Outcome]], Any]


def storable_state(state: Any, transcript: Transcript) -> Any:
    """Unlike a result, a checkpoint is never cut or approximated: the run has to go on from it."""
    from pydantic_core import to_json

    try:
        encoded = to_json(state)
        if len(encoded) > STORED_LIMIT:
            raise ValueError("it is larger than the limit of 8 MiB")
        plain = json.decode(encoded)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"The checkpoint cannot be stored, so nothing was queued: {one_line(str(error))}"
        ) from None
    return transcript.scrubber.checkpoint(plain) if transcript.scrubber else plain


def wake(gate: "Gate", run_id: str, handler: ResumeHandler) -> Flow[bool]:
    """Call the handler under a lease. If it raises or its process dies, it is called again."""
    holder, leases = new_token(), gate.leases
    wakeup = gate.service.ask(Wake(run_id, holder, leases.length))
    if wakeup is None:
        return False
    leases.hold(leases.runs, run_id, holder)
    failed = True
    try:
        outcomes = [outcome_of(action, gate.tool_for(action)) for action in wakeup.actions]
        with gate.run_of(wakeup) as run:
            yield from invoke(partial(handler, run, wakeup.state, outcomes))
        failed = False
    finally:
        leases.runs.pop(run_id, None)
        gate.service.ask(Release(run_id, holder, failed))
    return True
