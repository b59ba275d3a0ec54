"""Pauses and grants: what a person has stopped, or allowed in advance."""

from fnmatch import fnmatchcase

from msgspec import Struct

from sayso.core.ids import run_key
from sayso.core.principal import Principal

REASON_LIMIT = 1000


class Pause(Struct, frozen=True, omit_defaults=True):
    by: str
    at: float
    tool: str | None = None
    """A name or a glob. None is every tool."""
    agent: str | None = None
    reason: str | None = None
    warning: str | None = None
    """Why it has nothing to stop. It is worked out for each answer, and not stored."""
    tenant: str | None = None
    """None is every run, whoever's it is."""

    def covers(self, agent: str, tool: str, tenant: str | None) -> bool:
        return (
            self.tenant in (None, tenant)
            and self.agent in (None, agent)
            and (self.tool in (None, tool) or fnmatchcase(tool, self.tool))
        )


class Grant(Struct, frozen=True, omit_defaults=True):
    """A grant names its agent and tool exactly, so it never covers another tool of that name."""

    id: str
    agent: str
    tool: str
    by: Principal
    at: float
    until: float
    run_id: str | None = None
    condition: str | None = None
    reason: str | None = None
    origin: str | None = None
    commands: tuple[str, ...] = ()
    """If it has any, it covers only these, such as "npm test *"."""
    warning: str | None = None
    """Why it lets nothing through. It is worked out for each answer, and not stored."""
    tenant: str | None = None
    """With none, a grant for a time covers every tenant's runs too."""

    @property
    def run_key(self) -> str | None:
        return None if self.run_id is None else run_key(self.agent, self.run_id, self.tenant)
