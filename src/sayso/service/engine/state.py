"""The records that every command may consult: the controls, and what is known of a run."""

from msgspec import Struct

from sayso.core.action import Kind
from sayso.core.controls import Grant, Pause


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
