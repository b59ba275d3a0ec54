"""Policy versions. They are only ever added, so each action can name the one that judged it."""

from collections.abc import Iterable
from functools import partial

from msgspec import json

from sayso.core.errors import Forbidden, NotFound
from sayso.core.ids import checked_name, digest
from sayso.core.principal import SYSTEM
from sayso.policy.loader import Check, Mistakes, located, parse, run_examples
from sayso.policy.model import Policy, PolicyVersion
from sayso.policy.references import undefined, undefined_in_file
from sayso.policy.shapes import Mistake
from sayso.requests.policies import (
    AdoptPolicy,
    ApplyPolicy,
    PoliciesInForce,
    PolicyHistory,
    RollBack,
)
from sayso.requests.protocol import Service
from sayso.service.accounts import people
from sayso.service.engine import records
from sayso.service.engine.commands import Engine, Handlers, command
from sayso.service.engine.context import CommandContext
from sayso.service.policies.variables import not_allowed


def checked(
    text: str, source: str, *, secrets: bool, names: Check | None = undefined_in_file
) -> Policy:
    """Parse a policy, and check its channels' options and, if asked, their `secrets`.

    `names` checks what it refers to. By default it is checked as the operator's policy.
    """
    return parse(text, source, partial(_channels, secrets=secrets), *filter(None, [names]))


def _channels(policy: Policy, *, secrets: bool) -> Iterable[Mistake]:
    # The channels are slow to import, and most agents' policies have none.
    if not (policy.channels or any(queue.on_call for queue in policy.queues.values())):
        return ()
    from sayso.notify.channel_checks import problems

    return problems(policy, secrets=secrets)


def missing_key(policy: Policy) -> Iterable[Mistake]:
    from sayso.service.judge.keys import key_problem

    if policy.judge and (problem := key_problem(policy.judge.key_env)):
        yield ("judge", "key_env"), f"The judge cannot be asked from here. {problem}"


def _read(engine: Engine, request: ApplyPolicy) -> tuple[str, Policy]:
    text = request.text.removeprefix("\ufeff").replace("\r\n", "\n")
    # Someone who was removed stays known, so that a file which worked before still does.
    names = partial(undefined, has_account=partial(people.had_account, engine.scratch()))
    if request.agent is not None:
        checked_name("agent name", request.agent)
        operator = _applied(engine.scratch(), None)
        names = partial(names, operator=operator.policy if operator else Policy())
    if _is_operator(engine):
        return text, checked(text, request.source, secrets=request.check_secrets, names=names)
    policy = checked(text, request.source, secrets=False, names=names)
    # This comes first, since the next check would tell which variables are set.
    _require_allowed(engine, policy, text, request.source)
    if lines := located(_channels(policy, secrets=request.check_secrets), text, request.source):
        raise Mistakes(*lines)
    return text, policy


def _is_operator(engine: Engine) -> bool:
    return engine.caller.direct or engine.caller is SYSTEM


def _require_allowed(engine: Engine, policy: Policy, text: str, source: str) -> None:
    in_force = [one.policy for one in policies_in_force(engine.scratch(), PoliciesInForce())]
    if lines := located(not_allowed(policy, in_force), text, source):
        raise Mistakes(*lines)


def apply_policy(engine: Engine, request: ApplyPolicy) -> PolicyVersion:
    (text, policy), agent = _read(engine, request), request.agent
    run_examples(policy, text, request.source)

    def is_superseded(current: PolicyVersion) -> bool:
        """A file that was put back after the last change is meant, and one left over is not."""
        if request.written_at is None or request.written_at > current.applied_at:
            return False
        history = policy_history(engine, PolicyHistory())
        return any((one.agent, one.text) == (agent, text) for one in history)

    def apply(ctx: CommandContext) -> PolicyVersion:
        current = _applied(ctx, agent)
        if request.at_start:
            key, mark = records.STARTED_WITH.named(agent or ""), digest(text.encode())
            if current and (ctx.get(key, str) == mark or is_superseded(current)):
                return current
            ctx.put(key, mark)
        if current and current.text == text:
            return current
        return _assign(ctx, _add(ctx, agent, text, policy))

    return engine.commit(apply)


def adopt_policy(engine: Engine, request: AdoptPolicy) -> None:
    """From now on this file judges this process, whatever the agent's other processes are given."""
    if not engine.caller.direct:
        raise Forbidden(
            "An agent's token cannot apply a policy. Remove `policy=` from the gate, and have an "
            f"admin run `sayso policy apply FILE --agent {engine.caller.name}`."
        )
    agent = engine.caller.name
    text, policy = _read(engine, ApplyPolicy(request.text, request.source, agent))

    def adopt(ctx: CommandContext) -> PolicyVersion:
        controls, key = ctx.controls, records.POLICY_FILE.named(agent, text)
        # A file keeps its first number, so that a restart does not undo an admin's rollback.
        if (version := ctx.policy(ctx.get(key, int))) is None:
            # Only a new file is tried, since a hook starts a process for each call.
            run_examples(policy, text, request.source)
            version = _add(ctx, agent, text, policy)
        started = max(version.number, controls.assigned_policies.get(agent, 0))
        newest = max(version.number, controls.newest_files.get(agent, 0))
        if (started, newest) != (
            controls.agent_policies.get(agent),
            controls.newest_files.get(agent),
        ):
            ctx.put(key, version.number)
            ctx.set_controls(
                agent_policies=controls.agent_policies | {agent: started},
                newest_files=controls.newest_files | {agent: newest},
            )
        return version

    engine.policy_file = engine.commit(adopt)


def roll_back(engine: Engine, request: RollBack) -> PolicyVersion:
    history = policy_history(engine, PolicyHistory())
    for version in history:
        if version.request_id == request.request_id:
            return version
    number = request.number
    if number is None:
        # A second rollback goes further back, and does not undo the first.
        current = _in_force(engine.scratch(), request.agent)
        latest = (current.restores or current.number) if current else 0
        earlier = (v.number for v in history if v.agent == request.agent and v.number < latest)
        number = max(earlier, default=None)
    old = next((version for version in history if version.number == number), None)
    if old is None:
        wanted = "earlier policy version" if request.number is None else f"policy version {number}"
        raise NotFound(f"There is no {wanted}. `sayso policy history` lists them.")
    if not (_is_operator(engine) or old.applied_by == SYSTEM.name):
        # A variable that the operator has stopped allowing must not come back this way.
        _require_allowed(engine, old.policy, old.text, f"Policy version {old.number}")

    def restore(ctx: CommandContext) -> PolicyVersion:
        current, restores = _applied(ctx, old.agent), old.restores or old.number
        if current and restores in (current.number, current.restores):
            return current
        return _assign(
            ctx, _add(ctx, old.agent, old.text, old.policy, restores, request.request_id)
        )

    return engine.commit(restore)


def _in_force(ctx: CommandContext, agent: str | None) -> PolicyVersion | None:
    controls = ctx.controls
    return ctx.policy(controls.agent_policies.get(agent) if agent else controls.operator_policy)


def _applied(ctx: CommandContext, agent: str | None) -> PolicyVersion | None:
    """The version in force, if it is an admin's and holds for every process."""
    controls = ctx.controls
    if agent is None:
        return ctx.policy(controls.operator_policy)
    number = controls.assigned_policies.get(agent)
    return ctx.policy(number) if number == controls.agent_policies.get(agent) else None


def _assign(ctx: CommandContext, version: PolicyVersion) -> PolicyVersion:
    controls = ctx.controls
    if version.agent is None:
        ctx.set_controls(operator_policy=version.number)
    else:
        entry = {version.agent: version.number}
        ctx.set_controls(
            agent_policies=controls.agent_policies | entry,
            assigned_policies=controls.assigned_policies | entry,
        )
    return version


def _add(
    ctx: CommandContext,
    agent: str | None,
    text: str,
    policy: Policy,
    restores: int | None = None,
    request_id: str | None = None,
) -> PolicyVersion:
    number = ctx.controls.latest_policy + 1
    version = PolicyVersion(
        number, agent, text, policy, ctx.caller.name, ctx.now, restores, request_id
    )
    ctx.put(records.POLICY.key(f"{number:09d}"), version)
    chained = digest(json.encode((ctx.controls.policies_digest, version)))[:32]
    ctx.set_controls(latest_policy=number, policies_digest=chained)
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
        if not (operator_only and version.agent):
            problems = [*_channels(version.policy, secrets=True)]
            # Without the judge calls go to a person, so a server may start with no key.
            problems += () if operator_only else missing_key(version.policy)
            lines += located(problems, version.text, f"Policy version {version.number}")
    return lines


def policies_in_force(ctx: CommandContext, request: PoliciesInForce) -> list[PolicyVersion]:
    versions = (_in_force(ctx, agent) for agent in (None, *sorted(ctx.controls.agent_policies)))
    return [version for version in versions if version]


def policy_history(engine: Engine, request: PolicyHistory) -> list[PolicyVersion]:
    return list(engine.store.get_all(records.POLICY.prefix(), PolicyVersion).values())


HANDLERS: Handlers = {
    ApplyPolicy: apply_policy,
    AdoptPolicy: adopt_policy,
    RollBack: roll_back,
    PoliciesInForce: command(policies_in_force),
    PolicyHistory: policy_history,
}
