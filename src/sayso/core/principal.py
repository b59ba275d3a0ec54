"""Who is asking."""

from enum import StrEnum

from msgspec import Struct


class Role(StrEnum):
    ADMIN = "admin"
    REVIEWER = "reviewer"
    AUDITOR = "auditor"
    AGENT = "agent"
    APP = "app"  # a backend that passes on its customers' answers


class Principal(Struct, frozen=True, omit_defaults=True):
    name: str
    role: Role
    queues: tuple[str, ...] | None = None
    """The queues that a reviewer's account is limited to. None leaves it to the policy."""
    direct: bool = False
    """Whoever has the database itself may administer it. Queues still say who decides."""
    tenant: str | None = None
    """The one tenant that a reviewer, an agent or an app is confined to."""
    token: str | None = None
    """The id of an app's token. The links that it makes end with it."""

    def reaches(self, tenant: str | None) -> bool:
        """Whether something of this tenant, or with None of no tenant, can be their business."""
        return self.tenant is None or self.tenant == tenant

    @property
    def administers(self) -> bool:
        return self.role is Role.ADMIN or (self.direct and self.role is Role.REVIEWER)


SYSTEM = Principal("sayso", Role.ADMIN)
