"""A call made fit to store: validated, within the limits, and with its secrets set aside."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from sayso.core import arguments, defaults, secrets
from sayso.core.action import Action, Arguments, Kind, Marks, RunInfo, call_digest
from sayso.core.arguments import BadArguments, Misfit, OverLimit
from sayso.core.errors import UsageError
from sayso.core.ids import action_id, checked_name, checked_tenant, new_number, new_token, run_key
from sayso.core.opinion import Opinion
from sayso.core.principal import Principal
from sayso.core.reasons import Findings, Reason, ReasonCode
from sayso.core.results import storable_preview
from sayso.core.risk import Tier
from sayso.core.secrets import NO_SECRETS, Scrubber
from sayso.core.sentence import given_sentence, sentence
from sayso.core.status import Code, Status
from sayso.core.text import TEXT_LIMIT, clip, label
from sayso.core.tools import ToolSpec
from sayso.policy.evaluate import Facts, Verdict
from sayso.requests.calls import Call
from sayso.service.actions import call_facts, credential_masks, deduplication, releases, transcripts
from sayso.service.actions.call_order import NewCall
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.service.engine.state import KEY_RESET, RESTORED
from sayso.service.learning import risk_score
from sayso.service.learning.risk_score import NO_ESTIMATE
from sayso.service.plans import plan_steps, progress
from sayso.service.plans.progress import Match

if TYPE_CHECKING:
    from sayso.service.engine.keyring import Keyring

_REFUSALS = (None, Code.UNKNOWN_TOOL, Code.INVALID_ARGUMENTS, Code.CHECK_FAILED, Code.DENIED)
_UNCHECKED = (
    "The agent's signals did not check this call: its code marks the tool as read-only, "
    "and the policy does not."
)


def checked(caller: Principal, call: Call) -> Call:
    """Check and validate a call, unless the agent's own process has done so."""
    if caller.direct and call.validated:
        return call
    if (tool := releases.trusted(caller, call.tool)) is not call.tool:
        call = replace(call, tool=tool)
    checked_name("run id", call.run.id)
    checked_tenant(call.run.tenant)
    for spec in (call.tool, *call.step_tools):
        checked_name("tool name", spec.name)
        checked_name("queue name", spec.queue or "default")
    if call.findings.refusal not in _REFUSALS:
        raise UsageError(f"{call.findings.refusal} is not a reason to refuse a proposal.")
    try:
        given = arguments.parse(call.arguments)
        if call.kind is Kind.QUESTION:
            _check_question(given)
        if call.validated or call.findings.refusal or call.kind is not Kind.CALL:
            return call
        from sayso.core import schemas

        try:
            findings = replace(call.findings, unchecked=schemas.check(call.tool.schema, given))
        except Misfit as error:
            return replace(call, findings=replace(call.findings, misfit=str(error)))
        shown, marks = defaults.filled(call.tool.schema, given)
        return replace(call, arguments=shown, as_sent=marks, given=given, findings=findings)
    except BadArguments as error:
        return _invalid(call, error)


def _check_question(given: Arguments) -> None:
    question, options = given.get("question"), given.get("options", [])
    if not (isinstance(question, str) and question.strip()):
        raise BadArguments("a question needs some text")
    if not (isinstance(options, list) and all(isinstance(option, str) for option in options)):
        raise BadArguments("a question's options must be a list of strings")


def _invalid(call: Call, error: BadArguments) -> Call:
    fits = not isinstance(error, OverLimit) and call.kind is Kind.CALL
    findings = Findings(Code.INVALID_ARGUMENTS, str(error))
    return replace(call, arguments=call.arguments if fits else {}, findings=findings)


class Draft:
    """A proposed call on its way to becoming an action."""

    def __init__(self, ctx: CommandContext, call: Call) -> None:
        self._ctx = ctx
        self.id = action_id(new_number(ctx.store.now()))
        self.run_key = call.run.key(ctx.caller.name)
        self._version = ctx.own_version()
        self.rules = ctx.under(self._version)
        self.policy = self.rules.for_tool(call.tool)
        if (findings := self.policy.heeded(call.findings)) is not call.findings:
            call = replace(call, findings=findings)
        self.estimate = NO_ESTIMATE
        self.plan_step: Match | None = None
        self.plan: Action | None = None
        """The approved plan that the run follows."""
        self.shown, self.as_sent = call.arguments, call.as_sent
        self.secrets: Arguments = {}
        self.secret_marks: Marks = {}
        self.scrubber = NO_SECRETS
        if call.tool.secret or call.kind is Kind.PLAN or credential_masks.applies(call.tool):
            call = self._set_secrets_aside(call)
        self.call = transcripts.masked(ctx, self.run_key, call) if call.conversation else call

    def _set_secrets_aside(self, call: Call) -> Call:
        self.shown, self.secrets = credential_masks.split(call.tool, call.arguments)
        self.as_sent, self.secret_marks = secrets.split_marks(
            call.arguments, call.as_sent, call.tool.secret
        )
        hidden = secrets.values_of(call.arguments, call.as_sent, call.tool.secret)
        if call.kind is Kind.PLAN:
            call, hidden = self._draw_up(call)
        elif secrets.MASK in hidden:
            cause = f"{secrets.MASK} stands for a value that was withheld; give the value itself"
            call = replace(call, findings=Findings(Code.INVALID_ARGUMENTS, cause))
        if credential_masks.applies(call.tool):
            self.scrubber = credential_masks.Masks(self.secrets)
        elif hidden:
            self.scrubber = Scrubber(hidden)
        return call

    def keyring(self) -> "Keyring | None":
        """The store's keys, if the call may hold a secret. Only a declared one insists on them."""
        ctx, call = self._ctx, self.call
        if call.tool.secret or (call.step_tools and any(spec.secret for spec in call.step_tools)):
            return ctx.keyring()
        # A plan that could not be read does not say which tools its steps have.
        is_unread = call.kind is Kind.PLAN and not call.step_tools
        if self.secrets or (is_unread and ctx.doc(records.KEYRING.key())):
            return ctx.optional_keyring()
        return None

    def attempts(self, *forms: Any) -> deduplication.AttemptLog:
        return deduplication.AttemptLog(
            self._ctx, self.run_key, self.call.tool.name, *forms, keyring=self.keyring()
        )

    def keep_secrets(self) -> str:
        from sayso.service.engine import kept_secrets

        ring = self.keyring() if self._ctx.lent else self._ctx.keyring()
        return kept_secrets.keep(self._ctx, self.id, self.secrets, self.secret_marks, ring)

    def _draw_up(self, call: Call) -> tuple[Call, list[Any]]:
        specs, self.shown = {spec.name: spec for spec in call.step_tools}, {}
        if call.findings.refusal:
            return call, []
        try:
            steps = plan_steps.read_steps(call.arguments.get("steps"))
            self.shown, queue = plan_steps.draw_up(self._ctx, self.rules, call.run, steps, specs)
        except BadArguments as error:
            return _invalid(call, error), []
        self.policy = replace(self.policy, queue=queue)
        return call, [step.arguments.get(n) for step in steps for n in specs[step.name].secret]

    def facts(self, twins: Sequence[Action] | None, *, explain: bool = False) -> Facts:
        """With `twins` as None, the call is taken alone, apart from its run's history and plan."""
        ctx, call, spec = self._ctx, self.call, self.call.tool
        facts = call_facts.gather(
            ctx, self.rules, ctx.caller.name, call.run, spec, self.shown, self.secrets
        )
        facts.policy, facts.kind, facts.findings = self.policy, call.kind, call.findings
        facts.sightings, facts.may_ask = call.sightings, True
        if twins:
            deduplication.add_doubts(facts, twins)
        if call.kind is Kind.CALL and (explain or not call.findings.refusal):
            self.estimate = risk_score.of_call(ctx, call, self.shown, self.policy, explain=explain)
            call_facts.add_risk(facts, self.estimate)
            if self.policy.judge and not explain:
                self._hope(facts, self.policy.judge.model)
            if call.unchecked and not self.policy.read_only:
                facts.signal_doubts += (_UNCHECKED,)
            state = ctx.run_state(self.run_key)
            if ctx.now < state.restored_until and not self.policy.read_only:
                facts.doubts += (Reason(ReasonCode.REPEATED_CALL, RESTORED),)
            if spec.secret and ctx.now < state.key_lost_until and not self.policy.read_only:
                facts.doubts += (Reason(ReasonCode.REPEATED_CALL, KEY_RESET),)
            follows = state.plan and twins is not None
            self.plan = progress.current(ctx, self.run_key) if follows else None
        if self.plan and (
            step := progress.match(ctx, self.rules, self.plan, spec, self.shown, self.as_sent)
        ):
            self.plan_step = step
            words = f"It is step {step.number} of a plan that {self.plan.approvers} approved."
            call_facts.add_plan_step(ctx, facts, self.plan, words)
        return facts

    def _hope(self, facts: Facts, model: str) -> None:
        """Only a call that the judge's best opinion would let through has to wait for it."""
        facts.hoped_for = {}
        if self.policy.needs_history or facts.grants:
            best = Opinion(model=model, wrong=0.0, fails=0.0)
            hoped = risk_score.of_call(self._ctx, self.call, self.shown, self.policy, best)
            facts.hoped_for, facts.low_risk = hoped.signals, hoped.low_risk

    @property
    def position(self) -> NewCall:
        call, after = self.call, self.plan_step.after if self.plan_step else None
        return NewCall(self.id, self.run_key, call.turn, after, call.inside, self.policy.read_only)

    def holds_turn(self, verdict: Verdict) -> bool:
        spec = self.call.tool
        if verdict.tier is Tier.APPROVE:
            return not spec.shadow and (spec.risk is None or spec.risk.holds_turn)
        return verdict.tier is Tier.AUTO

    def text(self, text: str) -> str:
        return clip(self.scrubber.text(text), TEXT_LIMIT)

    def action(
        self, status: Status, code: Code, verdict: Verdict, fields: dict[str, Any]
    ) -> Action:
        ctx, call, spec, salt = self._ctx, self.call, self.call.tool, new_token()
        fields["queue"] = verdict.queues[0]
        for described in (spec, *call.step_tools):
            _keep_spec(ctx, call.run, described)
        return Action(
            id=self.id,
            status=status,
            code=code,
            revision=1,
            agent=ctx.caller.name,
            version=call.version,
            run=call.run,
            call_id=call.call_id,
            kind=call.kind,
            tool=spec.name,
            arguments=self.shown,
            as_sent=self.as_sent,
            summary=self._summary(status),
            created_at=ctx.now,
            reasoning=self.text(call.reasoning) if call.reasoning else None,
            preview=call.preview and storable_preview(call.preview, self.scrubber),
            turn=call.turn or None,
            inside=call.inside,
            tier=verdict.tier,
            rule=self.text(verdict.reason.text),
            rule_code=verdict.reason.code,
            notes=tuple([self.text(warning.text) for warning in verdict.warnings]),
            parts=verdict.parts,
            risk=spec.risk,
            read_only=self.policy.read_only,
            idempotent=spec.idempotent,
            holds_turn=self.holds_turn(verdict),
            policy_version=ctx.controls.operator_policy,
            agent_policy_version=self._version,
            score=self.estimate.score,
            signals=self.estimate.signals,
            on_timeout=spec.on_timeout,
            basis=verdict.basis,
            decided_by=verdict.by,
            runner=spec.runner,
            spec_key=spec.key,
            schema_key=spec.schema_key,
            salt=salt,
            digest=call_digest(
                salt, spec.name, self.shown, fields.get("secret_digest"), self.as_sent
            ),
            **fields,
        )

    def _summary(self, status: Status) -> str:
        call = self.call
        if not self.shown and (status is Status.INVALID or call.kind is not Kind.CALL):
            return label(call.tool.name)
        if call.kind is Kind.PLAN:
            return plan_steps.summary(self.shown)
        if call.kind is Kind.QUESTION:
            return clip(str(self.shown.get("question")), 500)
        if call.summary and not self.policy.summary:
            return given_sentence(self.scrubber.text(call.summary))
        return sentence(
            call.tool.name, self.policy.summary, call.tool.with_decimals(self.shown), self.as_sent
        )


def _keep_spec(ctx: CommandContext, run: RunInfo, spec: ToolSpec) -> None:
    """Store a tool's description, because reviewers and workers in other processes need it."""
    # A parent's conversation and checkpoint may hold what its sub-run was given.
    for id in run.lineage if spec.secret else ():
        key = run_key(ctx.caller.name, id, run.tenant)
        if (names := ctx.run_state(key).secret_names).get(spec.name) != spec.secret:
            ctx.set_run_state(key, secret_names=names | {spec.name: spec.secret})
    # A tool that does not exist has no schema, and is no release.
    if releases.keep_spec(ctx, spec) and spec.schema:
        releases.hear(ctx, spec)
