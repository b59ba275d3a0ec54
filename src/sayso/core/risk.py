"""Tiers, and the matrix that derives one from a tool's risk."""

from enum import StrEnum
from typing import Literal, get_args

from msgspec import Struct

from sayso.core.errors import UsageError
from sayso.core.text import not_one_of

Level = Literal["low", "medium", "high", "critical"]
BlastRadius = Literal["local", "user", "org", "external"]


class Tier(StrEnum):
    AUTO = "auto"
    APPROVE = "approve"
    HUMAN_ONLY = "human_only"


class Risk(Struct, frozen=True):
    """How much harm a tool can do. What is left out is taken at its worst."""

    level: Level
    reversible: bool = False
    blast_radius: BlastRadius = "external"

    def __post_init__(self) -> None:
        if self.level not in get_args(Level):
            raise UsageError(not_one_of("risk level", self.level, get_args(Level)))
        if self.blast_radius not in get_args(BlastRadius):
            raise UsageError(not_one_of("blast radius", self.blast_radius, get_args(BlastRadius)))
        if type(self.reversible) is not bool:
            raise UsageError(f"reversible must be True or False, not {self.reversible!r}")

    @property
    def low_impact(self) -> bool:
        return self.level == "low" and self.blast_radius in ("local", "user")

    @property
    def tier(self) -> Tier:
        if self.level == "critical":
            return Tier.HUMAN_ONLY
        return Tier.AUTO if self.low_impact and self.reversible else Tier.APPROVE

    @property
    def holds_turn(self) -> bool:
        """Whether the agent waits for the decision (sync) or keeps talking (async)."""
        return not self.low_impact and not self.reversible

    def __str__(self) -> str:
        undo = "reversible" if self.reversible else "irreversible"
        return f"{self.level} risk, {undo}, {self.blast_radius} blast radius"
