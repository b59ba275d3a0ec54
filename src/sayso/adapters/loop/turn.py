"""What a loop gets back for one turn of its model."""

from dataclasses import dataclass
from typing import Any

from sayso.core.outcome import Outcome


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    messages: list[Any]
    """Append these to the history, also when the turn is `done`."""
    done: bool
    """Do not call the model now: it has had its say, or the run is stopped or suspended."""
    text: str
    """For the user: the model's words, then why the run stops or the holding message."""
    outcomes: list[Outcome]
    """Of the calls that were answered, in their order."""
    late: list[Outcome]
    """Of earlier calls, whose results `messages` brings to the model."""
    waiting: list[Outcome]
    """Of the conversation's calls that still wait for a person or for their tool."""
    stop: bool
    """The rejection limit ended the run. `messages` ends with the agent's words about that."""
    cut_off: str | None
    """The API's reason, if it ended the reply early. None of that reply's calls was made."""
    suspended: bool
    """A checkpoint is stored, and a worker will call the gate's `on_resume` handler."""
