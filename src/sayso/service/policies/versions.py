"""Policy versions. They are only ever added, so each action can name the one that judged it."""

from collections.abc import Iterable
from functools import partial

from msgspec import json

from sayso.core.errors import Forbidden, NotFound
from sayso.core.ids import checked_name, digest, key_of
from sayso.policy.loader import Check, Mistakes, parse
from sayso.policy.model import Policy, PolicyVersion
from sayso.policy.references import undefined
from sayso.policy.shapes import Mistake
from sayso.requests.policies import (
    AdoptPolicy,
    ApplyPolicy,
    PoliciesInForce,
    PolicyHistory,
    RollBack,
)
from sayso.requests.protocol import Service
from sayso.service.engine import records
from sayso.service.engine.commands import Engine, Handlers, command
from sayso.service.engine.context import CommandContext


def checked(text: str, source: str, *, secrets: bool, names: Check | None = undefined) -> Policy:
    """With its channels' options and, if this process is to deliver, their secrets.

    `names` checks what it refers to, by default as the operator's policy.
    """

    def channels(policy: Policy) -> Iterable[Mistake]:
        # The channels are slow to import, and most agents' policies have none.
        if not (policy.channels or any(queue.on_call for queue in policy.queues.values())):
            return ()
        from sayso.notify.channel_checks import problems

        return problems(policy, secrets=secrets)

    return parse(text, source, channels, *filter(None, [names]))


def apply_policy(engine: Engine, request: ApplyPolicy) -> PolicyVersion:
    text, agent = request.text.removeprefix("\ufeff").replace("\r\n", "\n"), request.agent
    names: Check = undefined
    if agent is not None:
        checked_name("agent name", agent)
        operator = _in_force(engine.scratch(), None)
        names = partial(undefined, operator=operator.policy if operator else Policy())
    policy = checked(text, request.source, secrets=request.check_secrets, names=names)

    def apply(ctx: CommandContext) -> PolicyVersion:
        current = _in_force(ctx, agent)
        if request.at_start:
            key, mark = records.STARTED_WITH.key(key_of(agent or "")), digest(text.encode())
            if current and ctx.transaction.get(key, str) == mark:
                return current
            ctx.transaction.put(key, mark)
        return current if current and current.text == text else _add(ctx, agent, text, policy)

    return engine.commit(apply, guess=False)


def adopt_policy(engine: Engine, request: AdoptPolicy) -> None:
    if not engine.caller.direct:
        raise Forbidden(
            "An agent's token cannot apply a policy. Have an admin run `sayso policy apply`, "
            "or start the server with --policy."
        )
    apply_policy(
        engine, ApplyPolicy(request.text, request.source, engine.caller.name, at_start=True)
    )


def roll_back(engine: Engine, request: RollBack) -> PolicyVersion:
    history = policy_history(engine, PolicyHistory())
    for version in history:
        if version.request_id == request.request_id:
            return version
    number = request.number
    if number is None:
        own = [version for version in history if version.agent == request.agent]
        # A second rollback goes further back, and does not undo the first.
        latest = (own[-1].restores or own[-1].number) if own else 0
        number = max((version.number for version in own if version.number < latest), default=None)
    old = next((version for version in history if version.number == number), None)
    if old is None:
        wanted = "earlier policy version" if request.number is None else f"policy version {number}"
        raise NotFound(f"There is no {wanted}. `sayso policy history` lists them.")

    def restore(ctx: CommandContext) -> PolicyVersion:
        current, restores = _in_force(ctx, old.agent), old.restores or old.number
        if current and restores in (current.number, current.restores):
            return current
        return _add(ctx, old.agent, old.text, old.policy, restores, request.request_id)

    return engine.commit(restore, guess=False)


def _in_force(ctx: CommandContext, agent: str | None) -> PolicyVersion | None:
    controls = ctx.controls
    return ctx.policy(controls.agent_policies.get(agent) if agent else controls.operator_policy)


def _add(
    ctx: CommandContext,
    agent: str | None,
    text: str,
    policy: Policy,
    restores: int | None = None,
    request_id: str | None = None,
) -> PolicyVersion:
    controls = ctx.controls
    number = controls.latest_policy + 1
    version = PolicyVersion(
        number, agent, text, policy, ctx.caller.name, ctx.now, restores, request_id
    )
    ctx.transaction.put(records.POLICY.key(f"{number:09d}"), version)
    if agent is None:
        ctx.set_controls(latest_policy=number, operator_policy=number)
    else:
        agents = {**controls.agent_policies, agent: number}
        ctx.set_controls(latest_policy=number, agent_policies=agents)
    ctx.audit(
        "policy_applied",
        version=number,
        agent=agent,
        restores=restores,
        digest=digest(text.encode()),
    )
    return version


def missing_secrets(engine: Service, *, operator_only: bool = False) -> list[str]:
    """What this process lacks in order to deliver under the policies in force, a line each."""
    lines: list[str] = []
    for version in engine.ask(PoliciesInForce()):
        if operator_only and version.agent:
            continue
        try:
            checked(version.text, f"Policy version {version.number}", secrets=True, names=None)
        except Mistakes as found:
            lines += found.lines
    return lines


def policies_in_force(ctx: CommandContext, request: PoliciesInForce) -> list[PolicyVersion]:
    versions = (_in_force(ctx, agent) for agent in (None, *sorted(ctx.controls.agent_policies)))
    return [version for version in versions if version]


def policy_history(engine: Engine, request: PolicyHistory) -> list[PolicyVersion]:
    return [
        json.decode(doc, type=PolicyVersion)
        for _, doc in engine.store.records(records.POLICY.prefix())
    ]


HANDLERS: Handlers = {
    ApplyPolicy: apply_policy,
    AdoptPolicy: adopt_policy,
    RollBack: roll_back,
    PoliciesInForce: command(policies_in_force, guess=False),
    PolicyHistory: policy_history,
}
