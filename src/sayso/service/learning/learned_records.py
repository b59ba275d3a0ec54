"""The records that hold what has been learned from decisions, and their keys."""

from msgspec import Struct, field

from sayso.core.action import Action, Arguments, Basis
from sayso.core.conversation import ChatMessage
from sayso.core.ids import key_of
from sayso.core.tools import ToolSpec
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.service.learning import argument_values, precedents
from sayso.service.learning.drift import DriftDetector
from sayso.service.learning.experience import Experience
from sayso.service.learning.risk_model import ToolModel, scope_of
from sayso.service.learning.signal_words import Structure


class Cursor(Struct, omit_defaults=True):
    position: int = 0
    """Every event of the log up to here has been counted, in the commits that moved it."""
    last_decisions: dict[str, float] = {}


class ToolHistory(Struct, omit_defaults=True):
    agent: str
    tool: str
    spec_key: str = ""
    experience: Experience = field(default_factory=Experience)
    watch: DriftDetector = field(default_factory=DriftDetector)
    spot_checks: list[str] = []
    """The latest calls that were drawn for a spot check."""
    tenant: str | None = None

    @property
    def scope(self) -> str:
        return scope_of(self.agent, self.tenant)


def day_prefix(number: int) -> str:
    return records.LEARNED_DAY.prefix(f"{max(number, 0):07d}")


def resource_key(ctx: CommandContext, scope: str, resource: tuple[str, str]) -> str:
    """`order_id` and `items.order_ids` name one kind of thing."""
    kind = resource[0].rpartition(".")[2].removesuffix("s")
    return records.LEARNED_RESOURCE.named(ctx.controls.salt, scope, kind, resource[1])


def forget_resources(ctx: CommandContext, action: Action) -> None:
    if action.basis is Basis.PERSON:
        spec = ctx.spec(action.spec_key)
        arguments = argument_values.with_numbers(spec, action.arguments)
        for resource in precedents.resources(arguments, argument_values.choices_in(spec.schema)):
            ctx.delete(resource_key(ctx, scope_of(action.agent, action.run.tenant), resource))


def draw(*names: str) -> float:
    """A number from 0 to 1 that the names decide. Without all of them it cannot be foreseen."""
    return int(key_of(*names)[:8], 16) / 16**8


def history(ctx: CommandContext, agent: str, tenant: str | None, tool: str) -> ToolHistory:
    stored = ctx.get(records.LEARNED_TOOL.named(scope_of(agent, tenant), tool), ToolHistory)
    return stored or ToolHistory(agent, tool, tenant=tenant)


def structure(
    ctx: CommandContext,
    known: ToolHistory,
    tool: ToolModel,
    spec: ToolSpec,
    arguments: Arguments,
    conversation: list[ChatMessage],
) -> Structure:
    fixed = argument_values.choices_in(spec.schema)
    named = precedents.resources(arguments, fixed)
    return Structure(
        approved_before=known.experience.patterns.get(precedents.pattern(arguments, fixed), 0),
        outside=precedents.outside(tool.ranges, arguments),
        resources=named,
        untouched=[r for r in named if not ctx.doc(resource_key(ctx, known.scope, r))],
        unmentioned=precedents.unmentioned(arguments, named, conversation)
        if conversation
        else None,
    )
