"""What an adapter is to tell its framework about a call."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from sayso.adapters.bridge.calls import FrameworkCall
from sayso.adapters.bridge.standings import text_for
from sayso.agent.results import restored
from sayso.agent.waiting import RAN
from sayso.core.action import Action
from sayso.core.errors import OutcomeUnknown, ToolError, ToolPaused
from sayso.core.model_messages import edits_told, message_for
from sayso.core.outcome import Outcome
from sayso.core.status import Code, Status

_MAY_HAVE_RUN = (
    "{tool} failed, but its effect may have happened. Check before you try again; an identical "
    "call may go to a person. Its error: "
)


@dataclass(frozen=True, slots=True)
class Answer:
    """The model gets the tool's `value` with the `note` beside it, or without a value, `text`."""

    text: str
    user_text: str = ""
    """In place of `text` where the user would read it, since `text` quotes the reviewer."""
    failed: bool = False
    has_value: bool = False
    value: Any = None
    """What the framework's tool gave: its result, or the framework's own words for its error."""
    note: str = ""
    """That a reviewer edited the call, or that its effect may have happened despite the error."""
    replayed: bool = False
    """The value comes from the store."""
    read_only: bool = False
    raised: BaseException | None = None
    """What running the tool raised here."""
    notice: dict[str, Any] | None = None
    """The run has to suspend. This goes with the suspension, for the application to read."""

    @property
    def paused(self) -> bool:
        """The tool itself asked its framework to suspend, and may be entered again."""
        return isinstance(self.raised, ToolPaused)

    def raise_if_paused(self) -> None:
        """Raise the framework's own signal to suspend, if the tool raised one."""
        if isinstance(self.raised, ToolPaused) and self.raised.__cause__:
            raise self.raised.__cause__

    @property
    def unhandled(self) -> Exception | None:
        """The tool's exception, if it is one for the framework's retries and error handlers."""
        error = self.raised
        for_the_gate = isinstance(error, ToolError | OutcomeUnknown | ToolPaused)
        return (
            error if isinstance(error, Exception) and not (for_the_gate or self.has_value) else None
        )


def answer_to(call: FrameworkCall, outcome: Outcome, waits_for: str | None = None) -> Answer:
    action = outcome.action
    replayed = action.code in RAN and not (call.returned or action.purged)
    given = call.returned if action.code in RAN or action.status is Status.FAILED else []
    if replayed:
        given = [restored(action, call.entry.tool.signature)]
    notice = {
        "sayso_action": action.id,
        "waits_for": waits_for,
        "summary": action.summary,
        "user_message": outcome.user_message,
    }
    return Answer(
        text="" if given and action.code in RAN else text_for(action),
        user_text=outcome.user_message or _for_the_user(action),
        failed=action.settled and action.status is not Status.SUCCEEDED,
        has_value=bool(given),
        value=given[0] if given else None,
        note=_note(action),
        replayed=replayed,
        read_only=action.read_only,
        raised=outcome.exception,
        notice=notice if waits_for else None,
    )


def _note(action: Action) -> str:
    if action.code is Code.SUCCEEDED_WITH_EDITS:
        return message_for(replace(action, result=""))
    if action.code is Code.TOOL_MAY_HAVE_RUN:
        return edits_told(action) + _MAY_HAVE_RUN.format(tool=action.tool)
    return edits_told(action)


def _for_the_user(action: Action) -> str:
    if action.status is Status.SUCCEEDED:
        return "This has been done."
    if action.awaits_requester:
        return "This waits for your confirmation, and has not been done yet."
    if not action.settled:
        return "This is with a member of the team, and has not been done yet."
    if action.may_have_run or action.status is Status.UNKNOWN:
        return "Something went wrong, and I can't tell whether this went through."
    return "I couldn't go ahead with this, so it has not been done."
