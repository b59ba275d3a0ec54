"""The card: an action with what to warn of and what can be done with it.

The service builds it, in `service/actions/cards.py`. The inbox, the terminal and the channels only
lay it out, so they cannot disagree.
"""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from sayso.cards.status_words import Tone
from sayso.core.action import Action
from sayso.core.controls import Pause
from sayso.core.conversation import ChatMessage
from sayso.core.events import LoggedEvent
from sayso.core.tools import ToolSpec


class WarningCode(StrEnum):
    ALTERED = "ALTERED"
    TOOL_CHANGED = "TOOL_CHANGED"
    MASKED_ARGUMENT = "MASKED_ARGUMENT"
    MASKED_TEXT = "MASKED_TEXT"
    UNKNOWN_IDENTIFIER = "UNKNOWN_IDENTIFIER"
    SENT_BACK = "SENT_BACK"
    NO_PREVIEW = "NO_PREVIEW"
    PREVIEW_BEFORE_EDIT = "PREVIEW_BEFORE_EDIT"
    OFF_PLAN = "OFF_PLAN"
    OBJECTED_STEP = "OBJECTED_STEP"
    BUILDS_ON = "BUILDS_ON"
    EARLIER_REJECTION = "EARLIER_REJECTION"
    IDENTICAL_CALL = "IDENTICAL_CALL"
    REJECTION_LIMIT = "REJECTION_LIMIT"
    PAUSED = "PAUSED"
    OWN_REQUEST = "OWN_REQUEST"
    NOT_PICKED_UP = "NOT_PICKED_UP"
    NOTE = "NOTE"


class CardWarning(Struct, frozen=True):
    """Something that a person should know before they decide."""

    code: WarningCode
    text: str
    tone: Tone = "warning"
    action: str | None = None
    """The id of the other action that it is about, if the reader may see that one."""


class Offer(StrEnum):
    """Something that the reader of a card can do with its action."""

    APPROVE = "approve"
    EDIT = "edit"
    PROMOTE_ALL = "promote_all"
    COMPLETE = "complete"
    ANSWER = "answer"
    REJECT = "reject"
    HAPPENED = "happened"
    DID_NOT_HAPPEN = "did_not_happen"
    WAS_RIGHT = "was_right"
    WAS_WRONG = "was_wrong"
    GRANT = "grant"
    REASSIGN = "reassign"
    MOVE = "move"
    EXTEND = "extend"
    CANCEL = "cancel"
    PAUSE = "pause"
    LIFT = "lift"


class Source(StrEnum):
    """Where an identifier comes from. The first three are results of tools."""

    RECORD = "record"
    MENTION = "mention"  # in the record of something else
    TEXT = "text"  # in a line of prose
    USER = "user"
    APPLICATION = "application"  # in the agent's instructions, or in what describes the run
    NOWHERE = "nowhere"


class LookUp(Struct, frozen=True):
    """What the agent knew of one identifier when it made the call."""

    path: tuple[str | int, ...]
    """Where the identifier is in the arguments."""
    identifier: str
    source: Source
    record: dict[str, Any] | None = None
    title: str = ""
    facts: list[tuple[str, str]] = []
    """The record's telling fields, as labels with their values."""
    tool: str = ""
    """The tool that returned the record."""
    message: int | None = None
    """The place of that result in the conversation."""
    action: str | None = None
    """The call that returned it, if the conversation does not hold the result."""
    field: str = ""
    """The name under which the result has the identifier."""


class Card(Struct, frozen=True):
    """All that a person needs in order to decide."""

    action: Action
    tool: ToolSpec
    step_tools: dict[str, ToolSpec]
    """For a plan: the tools of its steps, by name."""
    conversation: list[ChatMessage]
    events: list[LoggedEvent]
    run: list[Action]
    """Up to 100 of the run's latest other actions, oldest first."""
    twins: list[Action]
    """The run's other calls with the same tool and arguments."""
    rejections: list[Action]
    """The run's other rejected calls of this tool, or of this kind if its rules parse it."""
    limit_reached: bool
    """The run has reached the rejection limit for this tool, or for this kind of call."""
    pause: Pause | None
    """The first of the pauses that cover the call."""
    may_decide: bool
    may_approve: bool
    """False also for a reviewer who is barred because the run acts on their behalf."""
    now: float
    guidance: str | None = None
    """The company's rules for this tool."""
    look_ups: list[LookUp] = []
    records: dict[str, dict[str, Any]] = {}
    """For each identifier in the arguments, the record that a tool returned earlier."""
    warnings: list[CardWarning] = []
    offers: list[Offer] = []
