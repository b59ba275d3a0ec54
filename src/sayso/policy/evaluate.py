"""The one evaluator: from the facts about a call to its verdict. It reads and writes nothing.

A proposal, an edit, a claim, a plan's step, an assessment and a backtest all ask it. It starts from
the tool's tier, applies what may relax that, and then what may tighten it, so tightening always has
the last word. A condition that gives no answer takes the stricter branch.
"""

from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import count
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from sayso.core.action import Arguments, Basis, Kind, Reservation, RunInfo
from sayso.core.controls import Pause
from sayso.core.durations import seconds, spoken
from sayso.core.errors import ConditionError, PolicyError, Unexamined
from sayso.core.opinion import Opinion
from sayso.core.parts import UNREAD, Part
from sayso.core.reasons import Findings, Reason, ReasonCode
from sayso.core.risk import Tier
from sayso.core.sentence import spoken_value
from sayso.core.sightings import Sightings
from sayso.core.status import Code
from sayso.policy.model import Budget
from sayso.policy.rulebook import Rulebook, ToolPolicy

if TYPE_CHECKING:
    from sayso.policy.call_parts import Piece, Pieces
    from sayso.policy.functions import Scope

_PIECES_JUDGED = 100
_ENTRIES_TRIED = 8
_KINDS_NAMED = 5
_WITHIN_RULE, _OUTSIDE_RULE = "(runs by itself)", "(needs approval)"
Approvers = dict[str, set[str]]
"""People who have said yes, each with the queues in which they may approve this call today."""


class Allowance(Struct, frozen=True):
    """What may let a call run by itself: a rule, or a person's yes in advance."""

    basis: Basis
    reason: Reason
    by: str | None = None
    approvers: Approvers | None = None
    """None for a rule, and in a backtest, which takes people's rights as they were."""
    condition: str | None = None
    commands: tuple[str, ...] = ()
    """A grant that has any covers only these."""


class Facts(Struct, kw_only=True):
    rules: Rulebook
    policy: ToolPolicy
    agent: str
    run: RunInfo
    tool: str
    arguments: Arguments
    """They include their secrets, and a `Decimal` is a number here and not text."""
    now: float
    masked: Arguments | None = None
    """The arguments as they are shown, if any holds a secret."""
    kind: Kind = Kind.CALL
    findings: Findings = Findings()
    sightings: Sightings | None = None
    """Where paths lead, if the machine that has the files can say."""
    may_ask: bool = False
    """A path that `sightings` lacks raises `Unexamined`, and is not judged by its text."""
    hidden_in: Collection[str] = ()
    """Ordinary arguments that contain a secret's value, and so cannot be shown whole."""
    signals: dict[str, Any] = {}
    signal_doubts: tuple[str, ...] = ()
    low_risk: bool = False
    """The call is outside the share that `review_riskiest` asks about."""
    opinion: Opinion | None = None
    hoped_for: dict[str, Any] | None = None
    """Set while the judge has yet to be asked: the signals that its best opinion would give.

    The verdict is then the best that the call can get, and a `basis` means that it has to wait.
    """
    doubts: tuple[Reason, ...] = ()
    """From other calls of the run: an identical one, or one that this call follows."""
    failure: Reason | None = None
    """An identical call has failed, and may have taken effect. Only for a tool that is parsed."""
    objections: Collection[Kind] = ()
    """Where in this run a person has rejected, edited or struck this tool."""
    rejections: int = 0
    kind_objections: Mapping[str, Collection[Kind]] = {}
    kind_rejections: Mapping[str, int] = {}
    """The same for each kind of call, where the tool's rules parse it."""
    open_actions: int = 0
    """Of a new call's run. Far from the limit, it need not be counted."""
    needs_parts: bool = False
    """The verdict is to list them even if the call runs by itself."""
    pieces: "Pieces | None" = None
    """The evaluator keeps the parsed call here, from when it first needs it."""
    pause: Pause | None = None
    shares: dict[str, Reservation] = {}
    """The call's share of each budget, except of one that needs an argument which it lacks."""
    grants: tuple[Allowance, ...] = ()
    plan_step: Allowance | None = None
    """Set if the call is the next step of an approved plan."""
    approvers: Approvers | None = None
    """Set once people have approved this very call."""
    confirmed: bool = False
    """The person that the run acts for has said yes to this very call."""
    moved_to: str | None = None
    """The queue that a person moved it to, which decides it beside the rules' own."""


class Verdict(Struct):
    tier: Tier
    reason: Reason
    queues: tuple[str, ...]
    """The queue in which it waits, and then each queue whose routing condition failed."""
    warnings: list[Reason] = []
    basis: Basis | None = None
    """What lets the call run without a person, if anything does."""
    by: str | None = None
    approved: bool = False
    """The facts' approvers are enough for its queues."""
    unconfirmed: bool = False
    """It needs the requester's yes, and lacks it. Nothing that staff do stands in for that."""
    spares_staff: bool = False
    """The requester's yes is all that it needs."""
    refusal: Code | None = None
    """Set if the call may not run now, whoever approves. `cause` says why."""
    cause: str = ""
    parts: tuple[Part, ...] = ()
    """Of a parsed call that does not run by itself."""

    @property
    def queue(self) -> str:
        return self.queues[0]

    @property
    def asks_requester(self) -> bool:
        """Staff come first, so that the requester confirms what will run."""
        return self.unconfirmed and (self.spares_staff or self.approved)

    def tighten(self, tier: Tier, reason: Reason) -> None:
        """A reason that changes nothing is kept as a warning."""
        rises = (self.tier, tier) == (Tier.APPROVE, Tier.HUMAN_ONLY)
        if self.tier is Tier.AUTO or self.spares_staff or rises:
            self.spares_staff = False
            self.tier, self.basis, self.reason, self.by = tier, None, reason, None
        else:
            self.warnings.append(reason)


_NOT_CALLS = {
    Kind.QUESTION: (Tier.HUMAN_ONLY, "The agent has a question."),
    Kind.PLAN: (Tier.APPROVE, "The agent asks for approval of a plan."),
}


def evaluate(facts: Facts) -> Verdict:
    policy = facts.policy
    tier, why = _NOT_CALLS.get(facts.kind) or (policy.tier, policy.reason)
    verdict = Verdict(tier, Reason(ReasonCode.TIER, why), (policy.queue,))
    unanswered: list[Reason] = []
    facts.pieces = None
    if facts.open_actions >= facts.rules.open_limit:
        verdict.refusal = Code.OPEN_LIMIT
        verdict.cause = (
            f"This run has reached its limit of {facts.rules.open_limit:,} open actions."
        )
        return verdict
    if facts.kind is Kind.CALL and (cause := _denial(facts, unanswered)):
        verdict.refusal, verdict.cause = Code.DENIED, cause
        return verdict
    if facts.kind is Kind.CALL and not facts.findings.refusal:
        is_routed = _route(facts, verdict)
        # A call that was put to people rests on their approval, even if the rules relax later.
        if facts.approvers is None and (allowed := _allowance(facts, verdict)):
            verdict.tier, verdict.basis = Tier.AUTO, allowed.basis
            verdict.reason, verdict.by = allowed.reason, allowed.by
        elif policy.confirms and facts.approvers is None:
            is_staffs = policy.keeps_staff or is_routed or facts.moved_to
            verdict.spares_staff = not (is_staffs or Kind.PLAN in facts.objections)
        for reason in unanswered:
            verdict.tighten(Tier.APPROVE, reason)
        if policy.judge and facts.hoped_for is None and facts.approvers is None:
            _hear_judge(facts.opinion, verdict)
        for tier, reason in _restrictions(facts, verdict):
            verdict.tighten(tier, reason)
        if policy.confirms and verdict.tier is Tier.APPROVE:
            verdict.unconfirmed = not facts.confirmed
    else:
        verdict.warnings += facts.doubts
    if facts.moved_to:
        verdict.queues = (facts.moved_to, *verdict.queues)
    verdict.approved = facts.approvers is not None and _enough(facts, verdict, facts.approvers)
    if refused := _refusal(facts, verdict):
        verdict.refusal, verdict.cause, verdict.basis, verdict.by = *refused, None, None
    if policy.parses and facts.kind is Kind.CALL and facts.approvers is None:
        is_moot = facts.findings.refusal or facts.rejections >= facts.rules.rejection_limit
        if not is_moot and (verdict.basis is None or facts.needs_parts):
            masked = facts.masked and replace(
                facts, arguments=facts.masked, pieces=None, may_ask=False
            )
            verdict.parts = tuple(_parts(masked or facts))
            _name_kinds(facts, verdict)
        if facts.pieces and (unseen := facts.pieces.scope.unseen):
            raise Unexamined("The rules need to know where some paths lead.", unseen)
    return verdict


def against(opinion: Opinion | None) -> Reason | None:
    """Why an opinion lets no call run by itself. It has none of the model's own words."""
    if opinion is None:
        return Reason(ReasonCode.JUDGE_FAILED, "The judge has not read it.")
    if opinion.wrong is None:
        return Reason(ReasonCode.JUDGE_FAILED, f"The judge gave no opinion. {opinion.error}")
    return Reason(ReasonCode.JUDGE_OBJECTS, "The judge objects to it.") if opinion.objects else None


def _hear_judge(opinion: Opinion | None, verdict: Verdict) -> None:
    # The card shows the opinion itself, so it adds no warning to a call that needs a person anyway.
    if (verdict.tier is Tier.AUTO or verdict.spares_staff) and (reason := against(opinion)):
        verdict.tighten(Tier.APPROVE, reason)


def _holds(
    condition: str, facts: Facts, scope: "Scope | None" = None, *, relaxing: bool = False
) -> bool:
    from sayso.policy import conditions, functions  # A process with no condition loads neither.

    run, signals = facts.run, facts.signals
    if relaxing and "signals" in condition:
        # An older release may have stored a rule that would be refused today.
        conditions.check_relaxing(condition)
        signals = facts.hoped_for or signals
        # The model writes its own confidence, so that can never spare a person.
        signals = {name: value for name, value in signals.items() if name != "confidence"}
    variables = {
        "args": facts.arguments,
        "tool": facts.tool,
        "agent": facts.agent,
        "run": {
            "id": run.id,
            "on_behalf_of": run.on_behalf_of,
            "tenant": run.tenant,
            "metadata": run.metadata,
        },
        "signals": signals,
        "now": facts.now,
    }
    scope = scope or functions.Scope(facts.policy, run, facts.sightings, may_ask=facts.may_ask)
    return conditions.holds(condition, variables, scope)


def _denial(facts: Facts, unanswered: list[Reason]) -> str | None:
    """Why nobody may run or approve the call. Conditions that fail are added to `unanswered`."""
    if facts.policy.hidden:
        return "This tool is not available. Use the tools that you were given."
    if facts.findings.refusal:
        return facts.findings.cause if facts.findings.refusal is Code.DENIED else None
    if facts.policy.confirms and not facts.run.on_behalf_of:
        return (
            "Its approver is the requester, and this run has no `on_behalf_of`, so there is nobody "
            "to confirm it."
        )
    for denial in facts.policy.deny_if:
        try:
            if _holds(denial.condition, facts):
                return denial.reason or f"A rule refuses calls for which `{denial.condition}`."
        except ConditionError as error:
            text = f"It may be a call that `deny_if` refuses: the rule {error}."
            unanswered.append(Reason(ReasonCode.CONDITION_FAILED, text))
    return None


def _route(facts: Facts, verdict: Verdict) -> bool:
    """Whether a route applies. If its condition fails, the call stays put but needs that queue."""
    for route in facts.policy.route:
        try:
            if _holds(route.condition, facts):
                verdict.queues = (route.queue, *verdict.queues[1:])
                return True
        except ConditionError as error:
            verdict.queues += (route.queue,)
            text = f"The routing rule {error}. An approver has to review '{route.queue}' too."
            verdict.warnings.append(Reason(ReasonCode.CONDITION_FAILED, text))
    return len(verdict.queues) > 1


def _enough(facts: Facts, verdict: Verdict, approvers: Approvers | None) -> bool:
    queues = verdict.queues
    return approvers is None or len(entitled(approvers, queues)) >= facts.rules.approvals(queues)


def entitled(approvers: Approvers, queues: tuple[str, ...]) -> list[str]:
    """Those whose yes counts for a call that belongs to all these queues."""
    return [name for name, theirs in approvers.items() if theirs.issuperset(queues)]


def _permits(condition: str, facts: Facts, verdict: Verdict) -> bool:
    try:
        return _holds(condition, facts, relaxing=True)
    except (ConditionError, PolicyError) as error:
        text = f"The rule {str(error).removesuffix('.')}."
        verdict.warnings.append(Reason(ReasonCode.CONDITION_FAILED, text))
        return False


def _allowance(facts: Facts, verdict: Verdict) -> Allowance | None:
    """The first thing that lets the call run without a person."""
    policy = facts.policy
    if policy.tier is Tier.HUMAN_ONLY:
        return None
    step = None if policy.confirms else facts.plan_step
    # An objection to one step of a plan leaves the plan's other steps approved.
    if step and Kind.CALL not in facts.objections and _enough(facts, verdict, step.approvers):
        return step
    if policy.tier is Tier.AUTO:
        return Allowance(Basis.AUTO, verdict.reason)
    if facts.objections:
        return None
    # What does not look at the commands cannot tell a rejected one in a new form from another.
    is_trusted = not facts.kind_objections
    if facts.findings.auto and policy.code_may_relax and is_trusted:
        return Allowance(Basis.CONDITION, Reason(ReasonCode.AUTO_IF, "The tool's `auto_if` holds."))
    if policy.auto_if and _permits(policy.auto_if, facts, verdict):
        text = f"It runs by itself when `{policy.auto_if}`."
        return Allowance(Basis.CONDITION, Reason(ReasonCode.AUTO_IF, text))
    if policy.confirms:
        return None  # Neither staff's yes in advance nor a score speaks for the requester.
    narrow = []
    for grant in facts.grants:
        counts = (grant.commands or is_trusted) and _enough(facts, verdict, grant.approvers)
        if counts and (not grant.condition or _permits(grant.condition, facts, verdict)):
            if not grant.commands:
                return grant
            narrow.append(grant)
    if narrow and policy.parses and (granted := _granted(facts, narrow)):
        return granted
    if facts.low_risk and policy.review_riskiest is not None and is_trusted:
        text = f"It is not among the riskiest {policy.review_riskiest:.0%} of this tool's calls."
        return Allowance(Basis.LOW_RISK, Reason(ReasonCode.LOW_RISK, text))
    return None


def _pieces(facts: Facts) -> "Pieces":
    if facts.pieces is None:
        from sayso.policy import call_parts, functions

        scope = functions.Scope(facts.policy, facts.run, facts.sightings, may_ask=facts.may_ask)
        facts.pieces = call_parts.Pieces(facts.policy, facts.arguments, scope)
    return facts.pieces


def _alone(condition: str, facts: Facts, piece: "Piece | None", *, relaxing: bool = False) -> bool:
    """Whether a condition holds for one piece of the call. A failure takes the stricter branch."""
    from sayso.policy.call_parts import Alone

    try:
        return _holds(condition, facts, piece and Alone(_pieces(facts), piece), relaxing=relaxing)
    except (ConditionError, PolicyError):
        return not relaxing


def _passes(facts: Facts, piece: "Piece | None") -> bool:
    rule = facts.policy.auto_if
    return rule is not None and _alone(rule, facts, piece, relaxing=True)


def _granted(facts: Facts, grants: list[Allowance]) -> Allowance | None:
    """The first grant that is needed, if each piece has one or would run by itself."""
    pieces, first = _pieces(facts), None
    for piece in pieces.all[:_PIECES_JUDGED]:
        grant = next((one for one in grants if pieces.allows(one.commands, piece)), None)
        if grant is None and (piece.is_opaque or not _passes(facts, piece)):
            return None
        first = first or grant
    return None if pieces.all[_PIECES_JUDGED:] else first


def _whole(facts: Facts) -> Part | None:
    """A call with no commands is of one of two kinds, if its `auto_if` goes by where paths lead."""
    from sayso.policy.call_parts import confines

    if not (facts.policy.auto_if and confines(facts.policy.auto_if)):
        return None
    return Part(_WITHIN_RULE if _passes(facts, None) else _OUTSIDE_RULE, asks=True)


def _objected(facts: Facts) -> list[str]:
    """The kinds that a person has objected to in this run, and that the call may be of."""
    keys = facts.kind_objections
    if facts.policy.parses and (pieces := _pieces(facts).all):
        return list(dict.fromkeys(key for piece in pieces for key in piece.may_be(keys)))
    whole = _whole(facts) if facts.policy.parses else None
    return [key for key in keys if whole is None or key == whole.key]


def _parts(facts: Facts) -> Iterator[Part]:
    policy, pieces = facts.policy, _pieces(facts)
    if not pieces.all and (whole := _whole(facts)):
        yield whole
    tightening = (*policy.human_only_if, *(denial.condition for denial in policy.deny_if))
    grants = [grant.commands for grant in facts.grants if grant.commands]
    tried = count()
    for number, piece in enumerate(pieces.all):
        part, entry = piece.part, None
        if piece.is_opaque or number >= _PIECES_JUDGED:
            asks = not part.reads
        elif any(_alone(condition, facts, piece) for condition in tightening):
            asks, part = True, replace(part, why="a rule singles it out")
        elif piece.may_be(facts.kind_objections):
            asks, part = True, replace(part, why="a reviewer objected to such a call in this run")
        elif policy.tier is not Tier.APPROVE or any(pieces.allows(one, piece) for one in grants):
            asks = False
        elif asks := not (_passes(facts, piece) if policy.auto_if else part.reads):
            # Trying an entry takes another reading of the whole line.
            entry = pieces.entry(piece) if next(tried) < _ENTRIES_TRIED else None
            part = replace(part, why=pieces.doubt(piece))
        yield replace(part, asks=asks, why=part.why if asks else None, allowed_by=entry)


def _name_kinds(facts: Facts, verdict: Verdict) -> None:
    """Most of such a tool's calls run by themselves, so its tier does not say why this one asks."""
    kinds = [*dict.fromkeys(f"`{part.kind}`" for part in verdict.parts if part.asks and part.text)]
    by_tier = verdict.tier is Tier.APPROVE and verdict.reason.code is ReasonCode.TIER
    if kinds and by_tier and facts.policy.auto_if and not facts.objections:
        named = ", ".join(kinds[:_KINDS_NAMED]) + (", …" if kinds[_KINDS_NAMED:] else "")
        text = f"No rule lets these commands run by themselves, as they are written: {named}."
        if causes := [part.why for part in verdict.parts if part.kind == UNREAD and part.why]:
            text = f"No rule lets this call run by itself, because {causes[0].rstrip('.')}."
        verdict.reason = Reason(ReasonCode.TIER, text)


def _restrictions(facts: Facts, verdict: Verdict) -> Iterator[tuple[Tier, Reason]]:
    """All that speaks against running the call unseen, each with the tier that it asks for."""
    findings, basis = facts.findings, verdict.basis
    for note in findings.notes:
        verdict.warnings.append(Reason(ReasonCode.CONDITION_FAILED, note))
    if Kind.PLAN in facts.objections and basis is Basis.AUTO and not facts.policy.read_only:
        text = "A reviewer objected to this tool's step in a plan."
        yield Tier.APPROVE, Reason(ReasonCode.STRUCK_FROM_PLAN, text)
    for key in _objected(facts) if facts.kind_objections and basis else ():
        # An objection to one step of a plan leaves the plan's other steps approved.
        if verdict.basis and (basis is not Basis.PLAN or Kind.CALL in facts.kind_objections[key]):
            text = f"A reviewer objected to a call of the kind `{key}` earlier in this run."
            yield Tier.APPROVE, Reason(ReasonCode.OBJECTED_KIND, text)
    if findings.human_only:
        yield Tier.HUMAN_ONLY, Reason(ReasonCode.HUMAN_ONLY_IF, findings.human_only)
    for condition in facts.policy.human_only_if:
        try:
            if _holds(condition, facts):
                text = f"Only a person may do this when `{condition}`."
                yield Tier.HUMAN_ONLY, Reason(ReasonCode.HUMAN_ONLY_IF, text)
        except ConditionError as error:
            text = f"Only a person may do this, because the rule {error}."
            yield Tier.HUMAN_ONLY, Reason(ReasonCode.CONDITION_FAILED, text)
    for name, budget in facts.policy.budgets.items():
        if excess := _excess(name, budget, facts.shares.get(name)):
            yield Tier(budget.overflow), Reason(ReasonCode.OVER_BUDGET, excess)
    for doubt in facts.doubts:
        # A look-up counts on no earlier call.
        if not (doubt.code is ReasonCode.EARLIER_CALL and basis and _only_reads(facts)):
            yield Tier.APPROVE, doubt
    if facts.failure and not (
        verdict.basis and (_pieces(facts).are_commands or _only_reads(facts))
    ):
        # A command that may run by itself answers by failing, as a test does, and may run again.
        yield Tier.APPROVE, facts.failure
    for text in findings.doubts:
        yield Tier.APPROVE, Reason(ReasonCode.CHECK_FAILED, text)
    # A person who approved this very step has been asked already.
    for text in () if basis is Basis.PLAN else facts.signal_doubts:
        yield Tier.APPROVE, Reason(ReasonCode.SIGNAL, text)


def _only_reads(facts: Facts) -> bool:
    pieces = _pieces(facts).all if facts.policy.parses else []
    return bool(pieces) and all(piece.part.reads for piece in pieces)


def _excess(name: str, budget: Budget, share: Reservation | None) -> str | None:
    if share is None:
        needs = [f"a number in `{budget.sum}`" if budget.sum else ""]
        needs += [f"`{budget.per}`" if budget.per and budget.per.startswith("args.") else ""]
        return (
            f"The budget '{name}' needs {' and '.join(filter(None, needs))}, which this call lacks."
        )
    total = Fraction(share.total)
    if total <= Fraction(str(budget.limit)):
        return None
    per = f" per {budget.per.removeprefix('args.')}" if budget.per else ""
    within = f" in {spoken(seconds(budget.window))}" if budget.window else ""
    shown = spoken_value(Decimal(total.numerator) / total.denominator)
    return (
        f"It would take the budget '{name}' to {shown}, "
        f"past its limit of {spoken_value(budget.limit)}{per}{within}."
    )


def _refusal(facts: Facts, verdict: Verdict) -> tuple[Code, str] | None:
    if facts.rejections >= facts.rules.rejection_limit and facts.approvers is None:
        return (
            Code.REJECTION_LIMIT,
            f"The tool was rejected {facts.rejections} time(s) in this run.",
        )
    limit, rejected = facts.rules.rejection_limit, facts.kind_rejections
    if facts.policy.parses and any(times >= limit for times in rejected.values()):
        parts = [piece.part for piece in _pieces(facts).all] or filter(None, [_whole(facts)])
        for key in (part.key for part in parts if rejected.get(part.key, 0) >= limit):
            cause = f"Calls of the kind `{key}` were rejected {rejected[key]} time(s) in this run."
            return Code.REJECTION_LIMIT, cause
    if facts.findings.refusal:
        return facts.findings.refusal, facts.findings.cause or "It was refused."
    is_read = verdict.tier is not Tier.AUTO or verdict.basis is Basis.PLAN or facts.policy.judge
    if facts.hidden_in and is_read:
        return Code.INVALID_ARGUMENTS, (
            f"the value of a secret also occurs in {', '.join(facts.hidden_in)}, where a reviewer "
            "could not see what would be sent. Give a secret in its own argument only."
        )
    if pause := facts.pause:
        reason = f": {pause.reason.rstrip('.')}" if pause.reason else ""
        return Code.PAUSED, f"It is paused by {pause.by}{reason}."
    return None
