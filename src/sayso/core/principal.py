"""Who is asking."""

from enum import StrEnum

from msgspec import Struct


class Role(StrEnum):
    ADMIN = "admin"
    REVIEWER = "reviewer"
    AUDITOR = "auditor"
    AGENT = "agent"


class Principal(Struct, frozen=True, omit_defaults=True):
    name: str
    role: Role
    queues: tuple[str, ...] | None = None
    """The queues that a reviewer's account is limited to. None leaves it to the policy."""
    direct: bool = False
    """Holds the database itself, so may administer it. Queues still say who decides."""


SYSTEM = Principal("sayso", Role.ADMIN)
