"""The commands or statements of a call whose tool's rules parse it."""

import re
from collections.abc import Sequence

from msgspec import Struct

ALLOWED_COMMAND = re.compile(r"""[^\s*;&|<>'"$=]+(?: +[^\s*;&|<>'"$]+)*(?: \*)?""")
"""How a policy or a grant names a command: by plain words, of which only the last may be `*`."""

UNREAD = "(not understood)"
"""The kind of a part that could not be parsed."""


class Part(Struct, frozen=True, omit_defaults=True):
    kind: str
    """What is run, such as `git push` or `delete`."""
    text: str = ""
    """Empty where one part stands for a whole call."""
    reads: bool = False
    asks: bool = False
    """It is a reason why the call goes to a person."""
    why: str | None = None
    allowed_by: str | None = None
    """The entry of a grant that would let it run, such as `npm test *`."""

    @property
    def key(self) -> str:
        """What objections go by. One to `git branch -D` says nothing against listing branches."""
        return f"{self.kind} (reading)" if self.reads else self.kind


def decided(parts: Sequence[Part]) -> list[Part]:
    """The parts that a person's decision is about."""
    return [part for part in parts if part.asks] or list(parts)


def keys_of(parts: Sequence[Part]) -> list[str]:
    return list(dict.fromkeys(part.key for part in decided(parts)))


def entries_of(parts: Sequence[Part]) -> tuple[str, ...]:
    """What a grant has to name for such a call to run by itself, as far as one can."""
    return tuple(dict.fromkeys(part.allowed_by for part in parts if part.asks and part.allowed_by))
