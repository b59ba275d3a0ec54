"""What the agent gets back from a call."""

from typing import Any

from msgspec import Struct

from sayso.core.action import Action, Arguments
from sayso.core.confirmation import Confirmation, confirmation_of, question_of
from sayso.core.errors import SaysoError
from sayso.core.model_messages import last_words, message_for
from sayso.core.status import Code, Status


class Outcome(Struct, frozen=True):
    """An action as it stood when the call returned."""

    action: Action
    result: Any = None
    """The tool's value, a staged value, or what a person recorded."""
    exception: BaseException | None = None
    """What the tool raised, if it ran in this call."""

    @property
    def id(self) -> str:
        return self.action.id

    @property
    def status(self) -> Status:
        return self.action.status

    @property
    def code(self) -> Code:
        return self.action.code

    @property
    def arguments(self) -> Arguments:
        """As they ran or will run: with a reviewer's edits, and with secrets masked."""
        return self.action.arguments

    @property
    def settled(self) -> bool:
        """False while the action waits for a person or for its tool."""
        return self.action.settled

    @property
    def retryable(self) -> bool:
        """It failed, and calling again tries it once more under the same approval."""
        return self.action.retryable

    @property
    def message(self) -> str:
        """What to tell the model."""
        return message_for(self.action)

    @property
    def stop(self) -> bool:
        """The run should end, and show `user_message`."""
        return last_words(self.action) is not None

    @property
    def user_message(self) -> str | None:
        """What to tell the customer: why the run stops, a question, or the holding message."""
        return last_words(self.action) or self.question or self.holding_message

    @property
    def question(self) -> str | None:
        """What to ask the customer, while the call waits for their confirmation."""
        return question_of(self.action) if self.action.awaits_requester else None

    @property
    def card(self) -> Confirmation | None:
        """What to show the customer, once the call has been put to them."""
        return confirmation_of(self.action)

    @property
    def holding_message(self) -> str | None:
        waits = self.action.status in (Status.PENDING, Status.HANDED_OFF)
        return self.action.holding_message if waits else None

    def __repr__(self) -> str:
        return f"<Outcome {self.id} {self.action.tool} {self.status} {self.code}>"


class NotExecuted(SaysoError):
    """A gated function was called directly and has no value to return."""

    code = "NOT_EXECUTED"

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return self.outcome.message
