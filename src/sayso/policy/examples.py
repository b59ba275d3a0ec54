"""Put the example calls of a policy to the evaluator. Nothing is run or stored.

They are judged by their file alone, at a fixed time and with no history. Otherwise a file that was
fine yesterday could keep a process from starting today.
"""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import Struct, json
from msgspec.structs import replace

from sayso.core import arguments
from sayso.core.action import RunInfo
from sayso.core.arguments import BadArguments
from sayso.core.risk import Tier
from sayso.core.status import Code
from sayso.core.text import one_line
from sayso.core.tools import ToolSpec
from sayso.policy.call_parts import sources
from sayso.policy.conditions import arguments_named
from sayso.policy.evaluate import Facts, evaluate
from sayso.policy.lines import Path
from sayso.policy.model import Example, Examples, Policy
from sayso.policy.rulebook import Rulebook, ToolPolicy
from sayso.policy.shapes import Mistake

_DENY = "deny"
_MONDAY_NOON = datetime(2001, 1, 1, 12, tzinfo=UTC)
_FOLDERS = {"cwd": "/project", "home": "/home/user"}


class Case(Struct, frozen=True):
    place: Path
    tool: str
    table: Examples
    wanted: str
    call: Example


def cases(policy: Policy) -> Iterator[Case]:
    for tool, rule in policy.tools.items():
        top, given = ("tools", tool, "examples"), rule.examples or ()
        tables: dict[Path, Examples] = (
            {top: given}
            if isinstance(given, Examples)
            else {(*top, number): table for number, table in enumerate(given)}
        )
        for path, table in tables.items():
            for wanted in (*(tier.value for tier in Tier), _DENY):
                for index, call in enumerate(getattr(table, wanted)):
                    yield Case((*path, wanted, index), tool, table, wanted, call)


def failures(policy: Policy) -> Iterator[Mistake]:
    rules = Rulebook(policy)
    for case in cases(policy):
        try:
            fault = _fault(case, rules)
        except BadArguments as error:
            fault = f"cannot be tried: {error}."
        if fault:
            call = one_line(json.encode(case.call).decode(), 120)
            yield case.place, f"The example {call} of {case.tool} {fault}"


def _fault(case: Case, rules: Rulebook) -> str | None:
    table, policy = case.table, rules.for_tool(ToolSpec(name=case.tool))
    call = {_only_argument(policy): case.call} if isinstance(case.call, str) else case.call
    metadata = arguments.parse(_FOLDERS | table.run.metadata)
    requester = table.run.on_behalf_of or ("example" if policy.confirms else None)
    verdict = evaluate(
        Facts(
            rules=rules,
            policy=replace(policy, budgets={}, judge=None),
            agent="example",
            run=RunInfo(table.run.id, requester, metadata=metadata, tenant=table.run.tenant),
            tool=case.tool,
            arguments=arguments.parse(call),
            now=(table.now or _MONDAY_NOON).timestamp(),
            signals=arguments.parse(table.signals),
        )
    )
    got = _DENY if verdict.refusal is Code.DENIED else verdict.tier
    if got != case.wanted:
        why = verdict.cause or " ".join(one.text for one in (verdict.reason, *verdict.warnings))
        return f"gets `{got}`, not `{case.wanted}`. {why}"
    if got not in (_DENY, Tier.AUTO) and table.queue not in (None, verdict.queue):
        return f"waits in the queue '{verdict.queue}', not in '{table.queue}'."
    return None


def _only_argument(policy: ToolPolicy) -> str:
    names = sorted({name for condition in policy.conditions for name in arguments_named(condition)})
    parsed = {name for source in sources(policy.conditions) for name in source.field[1:2]}
    names = [name for name in names if name in parsed] or names
    if len(names) != 1:
        read = f"several arguments ({', '.join(names)})" if names else "no argument"
        raise BadArguments(f"its conditions read {read}, so write {{ NAME = VALUE }}")
    return names[0]
