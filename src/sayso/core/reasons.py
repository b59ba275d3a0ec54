"""Why a call gets its tier. Programs go by the codes, and people read the texts."""

from enum import StrEnum

from msgspec import Struct

from sayso.core.status import Code


class ReasonCode(StrEnum):
    TIER = "tier"  # the tool's tier, from its code or a policy
    REFUSED = "refused"
    # These let a call run by itself.
    AUTO_IF = "auto_if"
    GRANT = "grant"
    PLAN_STEP = "plan_step"
    LOW_RISK = "low_risk"
    # These ask for a person.
    HUMAN_ONLY_IF = "human_only_if"
    CONDITION_FAILED = "condition_failed"
    OVER_BUDGET = "over_budget"
    CHECK_FAILED = "check_failed"
    SIGNAL = "signal"
    JUDGE_OBJECTS = "judge_objects"
    JUDGE_FAILED = "judge_failed"
    REPEATED_CALL = "repeated_call"
    EARLIER_CALL = "earlier_call"
    OBJECTED_KIND = "objected_kind"
    STRUCK_FROM_PLAN = "struck_from_plan"
    APPROVAL_LOST = "approval_lost"
    PREVIEW_CHANGED = "preview_changed"


class Reason(Struct, frozen=True):
    code: ReasonCode
    text: str


class Findings(Struct, frozen=True, omit_defaults=True):
    """What the agent's own code found: its validation, its `check` and its Python conditions."""

    refusal: Code | None = None
    """Set if the call cannot run at all, with its `cause`."""
    cause: str | None = None
    auto: bool = False
    """The tool's `auto_if` function holds."""
    human_only: str | None = None
    """Why only a person may do this, if the tool's `human_only_if` function says so or fails."""
    doubts: tuple[str, ...] = ()
    """Each sends a call that would have run by itself to a person."""
    notes: tuple[str, ...] = ()
    """For the reviewer. They change nothing."""
    misfit: str | None = None
    """Why the schema refuses the arguments, for a tool that checks them itself."""
    unchecked: tuple[str, ...] = ()
    """What of such a tool's schema could not be checked."""


NOTHING_FOUND = Findings()
