"""What an agent declares about a tool: all that the service knows of it."""

from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, json, structs

from sayso.core.ids import digest
from sayso.core.risk import Risk, Tier
from sayso.core.schema_types import has_decimals, with_decimals

Approver = Literal["requester", "staff"]
Omissions = Literal["all", "nested", "none"]


class Runner(StrEnum):
    WORKER = "worker"  # any process of the same agent
    CALLER = "caller"  # only the calling framework, whose tools need their live context
    HOST = "host"  # a host such as a coding agent, which reports back


class Denial(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One entry of a `deny_if`."""

    condition: str = field(name="if")
    reason: str | None = None
    """What the model is told. By default it is told the condition."""


def denials(given: str | tuple[Denial, ...] | None) -> tuple[Denial, ...]:
    return (Denial(given),) if isinstance(given, str) else given or ()


class ToolSpec(Struct, frozen=True, omit_defaults=True, kw_only=True, dict=True):
    name: str
    description: str = ""
    schema: dict[str, Any] = {}
    tier: Tier | None = None
    risk: Risk | None = None
    read_only: bool = False
    idempotent: bool = False
    summary: str | None = None
    auto_if: str | None = None
    human_only_if: str | None = None
    deny_if: tuple[Denial, ...] = ()
    hidden: bool = False
    approver: Approver | None = None
    queue: str | None = None
    timeout: Annotated[float, Meta(gt=0, le=3e9)] | None = None
    on_timeout: str | None = None
    secret: tuple[str, ...] = ()
    shadow: bool = False
    judge: bool | Literal["always"] = True
    """False spares its calls the judge. With "always", calling it read-only does not."""
    runner: Runner = Runner.WORKER
    origin: str | None = None
    """Tells one MCP server's tool from another's of the same name."""
    server: str | None = None
    """That server's name, for people."""
    omissions: Omissions = "all"
    """Where the tool can tell a default that was left out from one that was sent."""

    def from_a_token(self) -> "ToolSpec":
        """As a server takes it: only a policy can spare an agent with a token the judge."""
        judge: bool | Literal["always"] = "always" if self.read_only else True
        return self if self.judge == judge else structs.replace(self, judge=judge)

    def with_decimals(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments with each `Decimal`, which is stored as text, as a `Decimal` again."""
        return with_decimals(arguments, self.schema) if self._has_decimals else arguments

    @cached_property
    def _has_decimals(self) -> bool:
        return has_decimals(json.encode(self.schema))

    @cached_property
    def key(self) -> str:
        return digest(json.encode(self))[:24]

    @cached_property
    def schema_key(self) -> str:
        """It changes whenever the meaning of stored arguments may have changed."""
        meaning = [self.origin, self.schema] if self.origin else self.schema
        return digest(json.encode(meaning, order="sorted"))[:16]
