"""What the judge, a second model, thinks of a call."""

from msgspec import Struct


class Opinion(Struct, frozen=True, omit_defaults=True, kw_only=True):
    model: str
    """The model that was asked."""
    wrong: float | None = None
    """The chance that the call goes through and is wrong. A failed opinion has none."""
    fails: float | None = None
    """The chance that the call would fail anyway."""
    why: str = ""
    """The model's one sentence."""
    error: str | None = None
    """Why there is no opinion."""
    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def objects(self) -> bool:
        return self.wrong is not None and self.wrong >= 0.5
