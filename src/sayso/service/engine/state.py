"""The records that every command may consult: the controls, and what is known of a run."""

from msgspec import Struct

from sayso.core.action import Kind
from sayso.core.controls import Grant, Pause

RESTORED = "The store was restored from a backup, and this may have been done since. Check first."
KEY_RESET = "The store's key was reset, so it cannot tell whether this has been done. Check first."


class Controls(Struct, frozen=True, omit_defaults=True):
    """All that every call must consult, in one record, so that one guard covers it."""

    salt: str = ""
    """Keeps the digests of calls from being the same in two stores."""
    latest_policy: int = 0
    """The number of the newest version, whoever it is for."""
    policies_digest: str = ""
    """Stands for the content of every version, since a restored store uses their numbers again."""
    operator_policy: int | None = None
    agent_policies: dict[str, int] = {}
    """For each agent, the version of the process that started last, or an admin's after that."""
    newest_files: dict[str, int] = {}
    """For each agent, the highest version that a process was started with."""
    assigned_policies: dict[str, int] = {}
    """For each agent, an admin's version. It replaces every file with a lower number."""
    pauses: tuple[Pause, ...] = ()
    grants: tuple[Grant, ...] = ()

    def pause_on(self, agent: str, tool: str, tenant: str | None) -> Pause | None:
        for pause in self.pauses:
            if pause.covers(agent, tool, tenant):
                return pause
        return None


class PlanProgress(Struct, frozen=True, omit_defaults=True):
    id: str
    next_step: int = 0
    last_action: str | None = None


class Crowd(Struct, frozen=True, omit_defaults=True):
    """The count of a run that is near its limit of open actions."""

    most: int
    """No more than this many are open. They are counted again when it reaches the limit."""
    latest: str | None = None
    """The newest action. It makes each proposal change the record, so two cannot share a place."""
    refusal: str | None = None
    """The blocked action that the owner was told of."""
    turn: str | None = None
    """A digest of the last turn in which a call was refused."""


class RunState(Struct, frozen=True, omit_defaults=True):
    """What later calls must know about a run. Most runs have none."""

    rejections: dict[str, int] = {}
    objections: dict[str, set[Kind]] = {}
    """Tools that a person rejected, edited or struck here: in a call, in a plan, or both."""
    kind_rejections: dict[str, dict[str, int]] = {}
    kind_objections: dict[str, dict[str, set[Kind]]] = {}
    """The same for tools whose rules parse their calls: by tool, and then by kind."""
    grants: tuple[Grant, ...] = ()
    plan: PlanProgress | None = None
    secret_names: dict[str, tuple[str, ...]] = {}
    """The secret arguments of the tools that it has called, to mask in its conversation."""
    latest_secret: str | None = None
    """The last action, of it or of a sub-run, that left fingerprints of its secrets."""
    keyed_messages: bool = False
    """A secret was masked in a stored message, so its messages are named by keyed digests."""
    key_lost_until: float = 0
    """Its earlier calls with secrets are no longer recognised, so such calls ask until then."""
    restored_until: float = 0
    """It may have gone on after a backup that was restored, so its calls ask until then."""
    crowd: Crowd | None = None
