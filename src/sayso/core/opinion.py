"""What the judge, a second model, thinks of a call."""

from msgspec import Struct

JUDGED = "judged"
"""The type of the audit event that holds an opinion."""
OBJECTS_FROM = 0.5


class Opinion(Struct, frozen=True, omit_defaults=True, kw_only=True):
    model: str
    """The model that was asked."""
    wrong: float | None = None
    """The chance that the call goes through and is wrong. A failed opinion has none."""
    fails: float | None = None
    """The chance that the call would fail anyway."""
    why: str = ""
    """The model's one sentence, or with an `error`, what it or its server said instead."""
    error: str | None = None
    """Why there is no opinion."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    at: float | None = None
    """When it was stored."""

    @property
    def objects(self) -> bool:
        return self.wrong is not None and self.wrong >= OBJECTS_FROM
