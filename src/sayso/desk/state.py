"""The records that the desk keeps beside actions, and their keys."""

from msgspec import Struct

from sayso.core.action import Kind, RunInfo
from sayso.core.brakes import Grant, Pause
from sayso.core.ids import key_of

CONTROLS = "controls"


class Controls(Struct, frozen=True, omit_defaults=True):
    """All that every call must consult, in one record, so that one guard covers it."""

    salt: str = ""
    latest_policy: int = 0
    operator_policy: int | None = None
    agent_policies: dict[str, int] = {}
    pauses: tuple[Pause, ...] = ()
    grants: tuple[Grant, ...] = ()


class PlanProgress(Struct, frozen=True, omit_defaults=True):
    id: str
    next_step: int = 0
    last_action: str | None = None


class RunState(Struct, frozen=True, omit_defaults=True):
    """What people have said about a run. Most runs have none."""

    rejections: dict[str, int] = {}
    objections: dict[str, set[Kind]] = {}
    """Tools that a person rejected, edited or struck here: in a call, in a plan, or both."""
    grants: tuple[Grant, ...] = ()
    plan: PlanProgress | None = None

    def objected(self, tool: str, kind: Kind) -> bool:
        return kind in self.objections.get(tool, ())


class Attempt(Struct, frozen=True, array_like=True):
    """One call id under which a tool was asked for with given arguments."""

    call_id: str
    turn: str
    action: str


class Checkpoint(Struct, frozen=True, omit_defaults=True):
    run: RunInfo
    waits: tuple[str, ...]
    unsettled: tuple[str, ...]
    holder: str | None = None
    held_until: float = 0
    wakes: int = 0
    """How often a handler was called with this state."""


class OnCallNow(Struct, frozen=True):
    name: str
    until: float


def run_state_key(run_key: str) -> str:
    return f"run/{run_key}"


def attempts_key(run_key: str, fingerprint: str) -> str:
    return f"run/{run_key}/c{fingerprint}"


def turn_key(run_key: str, turn: str) -> str:
    return f"run/{run_key}/t{turn}"


def policy_key(number: int) -> str:
    return f"policy/{number:09d}"


def secret_key(action_id: str) -> str:
    return f"secret/{action_id}"


def on_call_key(schedule: str) -> str:
    return f"on-call/{key_of(schedule)}"


def invitations_key(name: str) -> str:
    """The queues in which a person has been given single actions."""
    return f"invited/{key_of(name)}"


def cleanup_prefix(agent: str) -> str:
    return f"cleanup/{key_of(agent)}/"
