"""The interface between the outbox and a way to reach people."""

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, ClassVar

from msgspec import Meta, Struct

from sayso.core.notices import NoticeType
from sayso.core.secrets import Scrubber
from sayso.core.text import one_line
from sayso.policy.model import Person

if TYPE_CHECKING:
    from sayso.notify.message import Message

TIMEOUT = 15.0
Problems = Iterator[tuple[str, str]]
"""Each problem is the key at fault and a sentence that says what is wrong."""


class DeliveryError(Exception):
    """A message was not accepted. It is tried again, unless it never can be accepted.

    With `shorten`, its contents may be at fault, so its brief form is tried too. `reached` names
    the recipients that did get it, and comes back on the next try as part of `message.reached`.
    """

    def __init__(
        self,
        cause: str,
        *,
        permanent: bool = False,
        retry_after: float = 0,
        shorten: bool = False,
        reached: Iterable[str] = (),
    ) -> None:
        super().__init__(cause)
        self.permanent = permanent
        self.retry_after = retry_after
        self.shorten = shorten
        self.reached = tuple(reached)


class Channel(Struct, kw_only=True, forbid_unknown_fields=True):
    """A subclass's fields are the keys of its `[channels.NAME]` table.

    A field that ends in `_env` names the environment variable that holds a secret.
    """

    for_people: ClassVar[bool] = True
    """People get digests, and no request that is settled already. A machine gets every event."""

    events: tuple[NoticeType, ...] | None = None
    conversation: Annotated[int, Meta(ge=0, le=20)] = 0
    """How many of the conversation's latest messages to include."""
    digest_after: Annotated[int, Meta(ge=1)] = 10
    """Above this many messages a minute, for one queue and type of event, they are combined."""

    def send(self, message: "Message") -> str | None:
        """Deliver or raise. What it returns comes back to `update` as `message.receipt`."""
        raise NotImplementedError(f"{type(self).__name__} has no `send` method")

    def update(self, message: "Message") -> None:
        """A request changed or was settled. With no `receipt`, it may never have arrived."""

    def problems(self) -> Problems:
        """What is wrong with the options, beyond their types."""
        yield from ()

    def secret_problems(self) -> Problems:
        for key, variable in self.variables().items():
            if problem := unset(variable):
                yield key, problem

    def reaches(self, person: Person) -> bool:
        """Whether a message meant for this person goes anywhere."""
        return True

    def wants(self, type: NoticeType) -> bool:
        return (self.events is None or type in self.events) and (
            type.is_news or not self.for_people
        )

    def cause(self, error: Exception) -> str:
        """An error in one line that can be stored and shown."""
        text = (
            str(error) if isinstance(error, DeliveryError) else f"{type(error).__name__}: {error}"
        )
        secrets = Scrubber(secret(variable) for variable in self.variables().values())
        return one_line(secrets.text(text), 300)

    def variables(self) -> dict[str, str]:
        """The environment variable that each `_env` key names."""
        keys = (key for key in self.__struct_fields__ if key.endswith("_env"))
        return {key: variable for key in keys if (variable := getattr(self, key)) is not None}


def secret(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def misnamed(variable: str) -> str | None:
    # The value is left out, since it is most likely the secret itself.
    if variable.isascii() and variable.isidentifier() and not variable.startswith("whsec_"):
        return None
    return "This takes the name of an environment variable, such as OPS_SECRET, not the secret."


def unset(variable: str) -> str | None:
    return None if secret(variable) else f"The environment variable {variable} is not set."
