"""A person's own questions to the judge, about actions that are stored."""

from sayso.core.action import Kind
from sayso.core.errors import Forbidden, UsageError
from sayso.core.opinion import Opinion
from sayso.core.principal import Role
from sayso.policy.model import Judge
from sayso.requests.actions import GetAction
from sayso.requests.judge import AskJudge, GetPrompt, Prompt
from sayso.service.accounts import permissions
from sayso.service.engine.commands import Engine, Handlers
from sayso.service.judge import cases, client, prompt


def get_prompt(engine: Engine, request: GetPrompt) -> Prompt:
    judge, case = _case(engine, request.id)
    return Prompt(client.address(judge), prompt.request(judge, case))


def ask_judge(engine: Engine, request: AskJudge) -> Opinion:
    return client.ask(*_case(engine, request.id))


def _case(engine: Engine, id: str) -> tuple[Judge, prompt.Case]:
    action, ctx, caller = engine.ask(GetAction(id)), engine.scratch(), engine.caller
    rules = ctx.rules_for(action)
    is_limited = caller.role is Role.REVIEWER and not caller.administers
    # The prompt quotes the queue's other rejections, which someone invited to one call cannot see.
    if is_limited and not permissions.reviews(ctx, rules, caller, action.queue):
        raise Forbidden(f"Only a reviewer of the queue '{action.queue}' may ask about {id}.")
    if action.kind is not Kind.CALL:
        raise UsageError(f"{id} is a {action.kind}, and the judge reads only calls.")
    if action.purged:
        raise UsageError(f"{id} has been purged, so there is nothing left to read.")
    if ctx.rules(action.agent).judge:
        rules = ctx.rules(action.agent)
    policy = rules.for_tool(ctx.spec(action.spec_key))
    if rules.judge is None:
        raise UsageError("No policy has a [judge]. Give one a `url` and a `model`, and apply it.")
    if policy.judge is None:
        cause = "is read-only" if policy.read_only else "has `judge = false`"
        raise UsageError(f"{action.tool} {cause}, so its calls are not sent to the judge.")
    return policy.judge, cases.of_action(ctx, action, policy)


HANDLERS: Handlers = {GetPrompt: get_prompt, AskJudge: ask_judge}
