"""Whether a policy and an agent's tools fit one another."""

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from glob import has_magic

from sayso.core import sentence
from sayso.core.durations import seconds, spoken
from sayso.core.risk import Tier
from sayso.core.schema_types import types_at
from sayso.core.text import suggestion
from sayso.core.tools import ToolSpec
from sayso.policy import condition_checks, text_matches
from sayso.policy.checks import conditions_of
from sayso.policy.conditions import compiled
from sayso.policy.lines import Path
from sayso.policy.model import DEFAULT_QUEUE, Budget, Policy
from sayso.policy.rulebook import Rulebook
from sayso.policy.shapes import Mistake


def unknown_tools(
    policy: Policy, specs: Sequence[ToolSpec], known_elsewhere: Callable[[str], bool]
) -> Iterator[Mistake]:
    named: list[tuple[Path, str]] = [(("tools", name), name) for name in policy.tools]
    for name, budget in policy.budgets.items():
        named += [(("budgets", name, "tools", n), tool) for n, tool in enumerate(budget.tools)]
    for path, pattern in named:
        if not _matching(pattern, specs) and not known_elsewhere(pattern):
            hint = suggestion(pattern, (spec.name for spec in specs))
            verb = "matches" if has_magic(pattern) else "is named"
            yield path, f"No tool {verb} '{pattern}', so this rule does nothing.{hint}"


def misfits(policy: Policy, specs: Sequence[ToolSpec]) -> Iterator[Mistake]:
    """Conditions, summaries and budgets that name arguments wrongly."""
    for pattern, rule in policy.tools.items():
        matching = _matching(pattern, specs)
        for spec in matching:
            for path, condition in conditions_of(rule, ("tools", pattern)):
                for fault in condition_checks.mistakes(condition, spec, matching):
                    yield path, fault
            for name in sentence.fields(rule.summary or ""):
                yield from _argument(spec, name, ("tools", pattern, "summary"))
    for name, budget in policy.budgets.items():
        for pattern in budget.tools:
            for spec in _matching(pattern, specs):
                yield from _budget(budget, spec, ("budgets", name))


def matched_texts(policy: Policy, *, mistakes: bool) -> Iterator[Mistake]:
    """Conditions that match a command, path, query or address as text. It needs no tools."""
    for pattern, rule in policy.tools.items():
        for path, condition in conditions_of(rule, ("tools", pattern)):
            yield from ((path, told) for told in _text_matches(condition, mistakes=mistakes))


def _text_matches(condition: str, *, mistakes: bool) -> list[str]:
    return [told for is_mistake, told in text_matches.found_in(condition) if is_mistake is mistakes]


def _matching(pattern: str, specs: Sequence[ToolSpec]) -> list[ToolSpec]:
    return [spec for spec in specs if spec.name == pattern or fnmatchcase(spec.name, pattern)]


def _argument(spec: ToolSpec, name: str, path: Path) -> Iterator[Mistake]:
    if (hint := types_at(spec.schema, name.split(".")).missing) is not None:
        yield path, f"`{path[-1]}` names '{name}', which is not an argument of {spec.name}.{hint}"


def _budget(budget: Budget, spec: ToolSpec, path: Path) -> Iterator[Mistake]:
    if budget.per and budget.per.startswith("args."):
        yield from _argument(spec, budget.per.removeprefix("args."), (*path, "per"))
    if budget.sum:
        name = budget.sum.removeprefix("args.")
        yield from _argument(spec, name, (*path, "sum"))
        types = types_at(spec.schema, name.split(".")).names
        if types and "number" not in types:
            yield (*path, "sum"), f"`sum` names '{name}', which is not a number in {spec.name}."


def code_mistakes(spec: ToolSpec, rules: Rulebook) -> Iterator[str]:
    """Mistakes in the rules that the tool's own code declares."""
    denying = (denial.condition for denial in spec.deny_if)
    for condition in filter(None, (spec.auto_if, spec.human_only_if, *denying)):
        yield from condition_checks.mistakes(condition, spec)
        yield from _text_matches(condition, mistakes=True)
    queue = rules.for_tool(spec).queue
    if queue != DEFAULT_QUEUE and queue not in rules.queues:
        hint = suggestion(queue, rules.queues) or f" Define [queues.{queue}], or pass --policy."
        yield f"No policy defines its queue '{queue}', so any reviewer may decide it.{hint}"


def cautions(spec: ToolSpec, rules: Rulebook) -> Iterator[str]:
    """What works, but is probably not meant."""
    policy = rules.for_tool(spec)
    for condition in filter(None, (spec.auto_if, spec.human_only_if)):
        yield from _text_matches(condition, mistakes=False)
    if policy.routine_commands and "is_routine" not in (policy.auto_if or ""):
        yield "Its `routine_commands` do nothing, since its `auto_if` does not use `is_routine`."
    if policy.auto_if and policy.tier is not Tier.APPROVE:
        yield f"Its `auto_if` does nothing, since its tier is {policy.tier}."
    if spec.shadow and policy.tier is not Tier.APPROVE:
        yield f"Its `shadow` does nothing, since its tier is {policy.tier}."
    if (
        policy.auto_if
        and not policy.judge
        and ("signals", "judge") in compiled(policy.auto_if).fields
    ):
        cause = "the judge does not read its calls" if rules.judge else "no policy has a [judge]"
        yield f"Its `auto_if` reads `signals.judge`, and {cause}."
    queue = rules.queues.get(policy.queue)
    if policy.timeout and queue and queue.escalate:
        after = seconds(queue.escalate[-1].after)
        if after >= policy.timeout:
            yield (
                f"It expires after {spoken(policy.timeout)}, before the queue '{policy.queue}' "
                f"escalates at {spoken(after)}."
            )


def queues_used(spec: ToolSpec, rules: Rulebook) -> set[str]:
    """The queues that the tool's own rules can send a call to."""
    policy = rules.for_tool(spec)
    if policy.tier is Tier.AUTO and not (policy.human_only_if or policy.deny_if or policy.budgets):
        return set()
    return set(policy.queues)
