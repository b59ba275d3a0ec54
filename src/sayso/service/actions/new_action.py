"""A call made fit to store: validated, within the limits, and with its secrets set aside."""

from typing import Any

from msgspec import json
from msgspec.structs import replace

from sayso.core import arguments, secrets
from sayso.core.action import Action, Arguments, Kind, call_digest
from sayso.core.arguments import BadArguments
from sayso.core.errors import UsageError
from sayso.core.ids import action_id, checked_name, new_number, new_token, run_key
from sayso.core.principal import Principal
from sayso.core.risk import Tier
from sayso.core.secrets import NO_SECRETS, Scrubber
from sayso.core.sentence import sentence
from sayso.core.status import Code, Status
from sayso.core.text import TEXT_LIMIT, clip, label
from sayso.core.tools import ToolSpec
from sayso.requests.calls import Call, Findings
from sayso.service.actions.call_facts import Verdict
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.service.plans import plan_steps

_REFUSALS = (None, Code.UNKNOWN_TOOL, Code.INVALID_ARGUMENTS, Code.CHECK_FAILED)


def checked(caller: Principal, call: Call) -> Call:
    """Do what an agent in another language has left to the service."""
    if caller.direct and call.validated:
        return call
    checked_name("run id", call.run.id)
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
        from sayso.core.schemas import validated

        return replace(call, arguments=validated(call.tool.schema, given), given=given)
    except BadArguments as error:
        return _invalid(call, error)


def _check_question(given: Arguments) -> None:
    question, options = given.get("question"), given.get("options", [])
    if not (isinstance(question, str) and question.strip()):
        raise BadArguments("a question needs some text")
    if not (isinstance(options, list) and all(isinstance(option, str) for option in options)):
        raise BadArguments("a question's options must be a list of strings")


def _invalid(call: Call, error: BadArguments) -> Call:
    fits = "limit" not in str(error) and call.kind is Kind.CALL
    findings = Findings(Code.INVALID_ARGUMENTS, str(error))
    return replace(call, arguments=call.arguments if fits else {}, findings=findings)


class Draft:
    def __init__(self, ctx: CommandContext, call: Call) -> None:
        self._ctx = ctx
        self.id = action_id(new_number())
        self.run_key = run_key(ctx.caller.name, call.run.id)
        self.rules = ctx.rules(ctx.caller.name)
        self.policy = self.rules.for_tool(call.tool)
        self.plan_queue = self.policy.queue
        self.shown, self.secrets = secrets.split(call.arguments, call.tool.secret)
        hidden = [self.secrets[name] for name in call.tool.secret if name in self.secrets]
        if call.kind is Kind.PLAN:
            call, hidden = self._draw_up(call)
        elif secrets.MASK in hidden:
            cause = f"{secrets.MASK} stands for a value that was withheld; give the value itself"
            call = replace(call, findings=Findings(Code.INVALID_ARGUMENTS, cause))
        self.scrubber = Scrubber(hidden) if hidden else NO_SECRETS
        self.call = call

    def _draw_up(self, call: Call) -> tuple[Call, list[Any]]:
        specs, self.shown = {spec.name: spec for spec in call.step_tools}, {}
        if call.findings.refusal:
            return call, []
        try:
            steps = plan_steps.read_steps(call.arguments.get("steps"))
            self.shown, self.plan_queue = plan_steps.draw_up(self._ctx, call.run, steps, specs)
        except BadArguments as error:
            return _invalid(call, error), []
        return call, [step.arguments.get(n) for step in steps for n in specs[step.name].secret]

    def text(self, text: str) -> str:
        return clip(self.scrubber.text(text), TEXT_LIMIT)

    def action(
        self, status: Status, code: Code, verdict: Verdict, fields: dict[str, Any]
    ) -> Action:
        ctx, call, spec, salt = self._ctx, self.call, self.call.tool, new_token()
        for described in (spec, *call.step_tools):
            _keep_spec(ctx, described)
        controls = ctx.controls
        waits_apart = verdict.tier is Tier.APPROVE and (
            spec.shadow or (spec.risk is not None and not spec.risk.holds_turn)
        )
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
            summary=self._summary(status),
            created_at=ctx.now,
            reasoning=self.text(call.reasoning) if call.reasoning else None,
            turn=call.turn or None,
            tier=verdict.tier,
            rule=self.text(verdict.rule),
            notes=tuple(map(self.text, verdict.notes)),
            risk=spec.risk,
            read_only=self.policy.read_only,
            idempotent=spec.idempotent,
            holds_turn=not waits_apart and verdict.tier is not Tier.HUMAN_ONLY,
            policy_version=controls.operator_policy,
            agent_policy_version=controls.agent_policies.get(ctx.caller.name),
            score=verdict.weighing.score,
            signals=verdict.weighing.signals,
            plan=verdict.plan,
            off_plan=verdict.off_plan,
            after=verdict.after,
            on_timeout=spec.on_timeout,
            basis=verdict.basis,
            decided_by=verdict.by,
            runner=spec.runner,
            spec_key=spec.key,
            schema_key=spec.schema_key,
            salt=salt,
            digest=call_digest(salt, spec.name, self.shown, fields.get("secret_digest")),
            reservations=verdict.reservations,
            **{"queue": verdict.queue, **fields},
        )

    def _summary(self, status: Status) -> str:
        call = self.call
        if not self.shown and (status is Status.INVALID or call.kind is not Kind.CALL):
            return label(call.tool.name)
        if call.kind is Kind.PLAN:
            return plan_steps.summary(self.shown)
        if call.kind is Kind.QUESTION:
            return clip(str(self.shown.get("question")), 500)
        return sentence(call.tool.name, self.policy.summary, self.shown)


def _keep_spec(ctx: CommandContext, spec: ToolSpec) -> None:
    """Reviewers and workers in other processes need the schema."""
    store, key = ctx.transaction.store, records.TOOL_SPEC.key(spec.key)
    if key not in store.known_texts:
        if store.text(key) is None:
            ctx.transaction.changes.texts[key] = json.encode(spec).decode()
        else:
            store.known_texts.add(key)
