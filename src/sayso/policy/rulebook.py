"""The rules that hold for one agent: its code, under its own policy, under the operator's."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from msgspec import Struct, structs

from sayso.core.durations import seconds
from sayso.core.reasons import Findings
from sayso.core.risk import Tier
from sayso.core.sentence import fields
from sayso.core.status import Code
from sayso.core.tools import Denial, ToolSpec, denials
from sayso.policy.model import (
    DEFAULT_QUEUE,
    GROUP,
    Budget,
    Judge,
    Person,
    Policy,
    Program,
    Route,
    Settings,
    ToolRule,
)

DECISION_TIMEOUT = 30 * 60
DAY = 24 * 3600
HOLDING_MESSAGE = "We're looking into it and will get back to you shortly."
HOLD_AFTER = 30
_TOOLS_REMEMBERED = 4096
_PARSER = re.compile(r"\b(?:is_routine|commands|sql|in_project|within|editable|is_secret)\s*\(")

S = TypeVar("S", bound=Struct)


class ToolPolicy(Struct, frozen=True):
    """Every rule for one tool, merged."""

    tier: Tier
    reason: str
    read_only: bool
    origin: str | None
    summary: str | None
    guidance: str | None
    auto_if: str | None
    code_may_relax: bool
    """False once a policy sets the tier or `auto_if`, which overrides the code's callable."""
    human_only_if: tuple[str, ...]
    deny_if: tuple[Denial, ...]
    hidden: bool
    conditions: tuple[str, ...]
    """Those of all its rules."""
    queue: str
    route: tuple[Route, ...]
    timeout: float | None
    min_confidence: float
    min_agreement: float
    review_riskiest: float | None
    spot_check: float | None
    judge: Judge | None
    """None if its calls get no opinion."""
    budgets: dict[str, Budget]
    uses_signals: bool
    needs_history: bool
    """Its rules depend on what has been learned from earlier decisions."""
    queues: tuple[str, ...]
    """Every queue that a call might be sent to."""
    ignores_arguments: bool
    """It only reads, runs by itself, and has no rule that looks at its arguments."""
    parses: bool = False
    """A rule parses a command, SQL or a path, so people's objections go by the kind of call."""
    routine_commands: tuple[str, ...] = ()
    programs: tuple[dict[str, Program], ...] = ()
    confirms: bool = False
    """A call that needs approval needs the yes of the person that its run acts for."""
    keeps_staff: bool = False
    """It needs its queue's approval as well, because a stronger rule asks for that."""

    def heeded(self, findings: Findings) -> Findings:
        """What the schema found becomes a refusal or doubts, unless that is left to the tool."""
        if self.ignores_arguments or not (findings.misfit or findings.unchecked):
            return findings
        if findings.misfit:
            return Findings(Code.INVALID_ARGUMENTS, findings.misfit)
        return structs.replace(findings, doubts=(*findings.doubts, *findings.unchecked))


class Rulebook:
    def __init__(
        self, own: Policy | None = None, operator: Policy | None = None, *staff: Policy | None
    ) -> None:
        """`staff` are policies whose queues, people and channels stand in for those of `own`."""
        self.layers = [policy for policy in (own, operator) if policy is not None]
        settings = Settings()
        for policy in self.layers:
            settings = _overlaid(settings, policy.settings)
        self.settings = settings
        self._operator = operator
        staffed = [policy for policy in (*(staff or [own]), operator) if policy is not None]
        self.queues = {k: v for policy in staffed for k, v in policy.queues.items()}
        self.people = {
            name: person if policy is operator else _outside_groups_of(operator, person)
            for policy in staffed
            for name, person in policy.people.items()
        }
        self.listed = {
            name.casefold(): self.people[name] for policy in staffed for name in policy.people
        }
        """The same, by each name in lower case."""
        self.channels = {k: v for policy in staffed for k, v in policy.channels.items()}
        self.budgets = {k: v for policy in self.layers for k, v in policy.budgets.items()}
        self.shared_budgets = frozenset(operator.budgets if operator else ())
        """The operator's, which add up across agents."""
        # The table counts whole, so that one policy's key is never sent to another's URL.
        self.judge = (operator and operator.judge) or (own and own.judge) or None
        self.rejection_limit = settings.rejection_limit or 2
        self.open_limit = settings.open_limit or 200
        self.stale_after = seconds(settings.stale_after or 3600)
        self.timeout = seconds(settings.timeout or DECISION_TIMEOUT)
        self._tools: dict[str, ToolPolicy] = {}

    def approvals(self, queues: Iterable[str]) -> int:
        """How many people have to approve a call that belongs to these queues."""
        needed = 1
        for name in queues:
            if name in self.queues:
                needed = max(needed, self.queues[name].approvals)
        return needed

    def for_tool(self, spec: ToolSpec) -> ToolPolicy:
        policy = self._tools.get(spec.key)
        if policy is None:
            if len(self._tools) > _TOOLS_REMEMBERED:
                self._tools.clear()
            policy = self._tools[spec.key] = self._merge(spec)
        return policy

    def hides(self, tool: str) -> bool | None:
        """None if no policy says, so that the tool's own code does."""
        said = (rule.hidden for _, rule in reversed(_matching(tool, self.layers)))
        return next((hidden for hidden in said if hidden is not None), None)

    def _merge(self, spec: ToolSpec) -> ToolPolicy:
        tier, reason, read_only_by = None, "", None
        merged = ToolRule(
            read_only=spec.read_only,
            summary=spec.summary,
            auto_if=spec.auto_if,
            hidden=spec.hidden,
            queue=spec.queue,
            timeout=spec.timeout,
            min_confidence=self.settings.min_confidence,
            min_agreement=self.settings.min_agreement,
        )
        # Every `human_only_if` and `deny_if` stays in force. Else the stronger rule wins.
        human_only_if, deny_if, code_may_relax = [spec.human_only_if], spec.deny_if, True
        for pattern, rule in _matching(spec.name, self.layers):
            if rule.tier is not None:
                tier, reason = rule.tier, f"The policy sets [tools.{pattern}] to {rule.tier}."
                merged = structs.replace(merged, auto_if=None, review_riskiest=None)
            if rule.approver == "requester":
                merged = structs.replace(merged, auto_if=None, review_riskiest=None)
                code_may_relax = False
            if rule.read_only is not None:
                read_only_by = pattern
            if rule.queue is not None:
                merged = structs.replace(merged, route=None)
            code_may_relax &= rule.tier is None and rule.auto_if is None
            human_only_if.append(rule.human_only_if)
            deny_if = denials(rule.deny_if) + deny_if
            merged = _overlaid(merged, rule)
        if tier is None:
            tier, reason = _declared_tier(spec, bool(merged.read_only), read_only_by)
        confirms, keeps_staff = self._approvers(spec)
        confirms &= tier is not Tier.HUMAN_ONLY
        if confirms and (tier is Tier.AUTO or not keeps_staff):
            tier, reason = Tier.APPROVE, "The person that the run acts for has to confirm it."
        queue, route = merged.queue or DEFAULT_QUEUE, merged.route or ()
        given = [*human_only_if, merged.auto_if, *(choice.condition for choice in route)]
        given += [denial.condition for denial in deny_if]
        conditions = tuple(filter(None, given))
        uses_signals = any("signals" in condition for condition in conditions)
        budgets = {
            name: budget
            for name, budget in self.budgets.items()
            if any(fnmatchcase(spec.name, pattern) for pattern in budget.tools)
        }
        reads_arguments = (
            any(
                "args" in text for text in (*conditions, *(b.per for b in budgets.values())) if text
            )
            or any(budget.sum for budget in budgets.values())
            or any((uses_signals, spec.secret, fields(merged.summary or "")))
        )
        is_judged = spec.judge and not merged.read_only
        if merged.judge is not None or spec.judge == "always":
            # An agent may call any tool read-only, so only a policy's word counts against this.
            is_judged = merged.judge is not False and not (merged.read_only and read_only_by)
        # An agent's own policy must not widen what a rule of the operator's lets through.
        ruling = self.layers[-1:] if _matching(spec.name, self.layers[1:]) else self.layers
        listed = [rule.routine_commands for _, rule in _matching(spec.name, ruling)]
        parsing = [text for text in conditions if _PARSER.search(text)]
        return ToolPolicy(
            # The parts of a call are shown and counted, so they must not come from a secret.
            parses=bool(parsing) and not any(n in text for text in parsing for n in spec.secret),
            routine_commands=next((one for one in reversed(listed) if one is not None), ()),
            programs=tuple(policy.programs for policy in ruling if policy.programs),
            confirms=confirms,
            keeps_staff=keeps_staff,
            tier=tier,
            reason=reason,
            read_only=bool(merged.read_only),
            origin=spec.origin,
            summary=merged.summary,
            guidance=self._guidance(spec.name),
            auto_if=merged.auto_if,
            code_may_relax=code_may_relax,
            human_only_if=tuple(dict.fromkeys(filter(None, human_only_if))),
            deny_if=tuple(dict.fromkeys(deny_if)),
            hidden=bool(merged.hidden),
            conditions=conditions,
            queue=queue,
            queues=(queue, *[choice.queue for choice in route]),
            route=route,
            timeout=seconds(merged.timeout) if merged.timeout else None,
            min_confidence=0.8 if merged.min_confidence is None else merged.min_confidence,
            min_agreement=1.0 if merged.min_agreement is None else merged.min_agreement,
            review_riskiest=merged.review_riskiest,
            spot_check=merged.spot_check,
            judge=self.judge if is_judged else None,
            budgets=budgets,
            uses_signals=uses_signals,
            ignores_arguments=bool(merged.read_only) and tier is Tier.AUTO and not reads_arguments,
            needs_history=uses_signals or merged.review_riskiest is not None,
        )

    def _approvers(self, spec: ToolSpec) -> tuple[bool, bool]:
        """Whether the requester confirms, and whether staff approve too.

        A rule that says nothing of an approver was written with staff in mind, so a weaker
        `approver` adds to it and cannot replace it.
        """
        confirms, keeps_staff = spec.approver == "requester", False
        for policy in self.layers:
            for _, rule in _matching(spec.name, [policy]):
                who = (rule.queue, rule.auto_if, rule.review_riskiest)
                if rule.approver or rule.tier is Tier.AUTO:
                    confirms, keeps_staff = rule.approver == "requester", False
                elif rule.tier or (policy is self._operator and who != (None, None, None)):
                    keeps_staff = True
        return confirms, keeps_staff

    def _guidance(self, tool: str) -> str | None:
        """All of it holds, so none replaces another. The strongest rule's comes first."""
        texts = [
            policy.documents.get(guidance, guidance).strip()
            for policy in self.layers
            for guidance in (
                policy.settings.guidance,
                *(rule.guidance for _, rule in _matching(tool, [policy])),
            )
            if guidance
        ]
        return "\n\n".join(dict.fromkeys(reversed(texts))) or None


def _outside_groups_of(operator: Policy | None, person: Person) -> Person:
    """An agent's own policy must not add a reviewer to one of the operator's queues."""
    queues = operator.queues.values() if operator else ()
    taken = {name.casefold() for queue in queues for name in queue.named}
    groups = tuple(group for group in person.groups if GROUP + group.casefold() not in taken)
    return structs.replace(person, groups=groups)


def _matching(tool: str, layers: list[Policy]) -> list[tuple[str, ToolRule]]:
    """Weakest first: by layer, then globs from short to long, then the exact name."""
    return [
        (pattern, policy.tools[pattern])
        for policy in layers
        for pattern in sorted(policy.tools, key=lambda p: (p == tool, len(p)))
        if pattern == tool or fnmatchcase(tool, pattern)
    ]


def _declared_tier(spec: ToolSpec, read_only: bool, pattern: str | None) -> tuple[Tier, str]:
    """The tier where no policy sets one. `pattern` is the strongest rule that sets `read_only`."""
    if spec.tier is not None:
        return spec.tier, _DECLARED[spec.tier]
    if spec.risk is not None:
        return spec.risk.tier, f"The tool is rated {spec.risk}."
    if pattern is not None:
        marked = f"The policy marks [tools.{pattern}] as {'' if read_only else 'not '}read-only."
        return Tier.AUTO if read_only else Tier.APPROVE, marked
    if read_only:
        return Tier.AUTO, "The tool is read-only."
    return Tier.APPROVE, "The tool is not classified, so it needs approval."


_DECLARED = {
    Tier.AUTO: "The tool is set to run by itself.",
    Tier.APPROVE: "The tool is set to need approval.",
    Tier.HUMAN_ONLY: "The tool is set to be done by a person only.",
}


def _overlaid(base: S, top: S) -> S:
    given: dict[str, Any] = {k: v for k, v in structs.asdict(top).items() if v is not None}
    return structs.replace(base, **given)
