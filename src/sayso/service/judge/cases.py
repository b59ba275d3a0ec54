"""Gather from the store what the judge reads about a call."""

from sayso.core.action import Action, Basis
from sayso.core.conversation import ChatMessage, ToolCall, scrubbed
from sayso.core.results import as_text, storable_preview
from sayso.core.status import Status
from sayso.policy.rulebook import ToolPolicy
from sayso.service.actions import transcripts
from sayso.service.actions.new_action import Draft
from sayso.service.engine.context import CommandContext
from sayso.service.judge.prompt import Case, Rejection
from sayso.store import lists

_REJECTIONS_SEARCHED = 50
_REJECTIONS_TOLD = 8
_CALLS_TOLD = 30


def of_action(ctx: CommandContext, action: Action, policy: ToolPolicy) -> Case:
    """As things stood at the proposal, so that the judge never reads how the call was decided."""
    return Case(
        policy.guidance,
        ctx.spec(action.spec_key),
        action.arguments,
        action.reasoning,
        transcripts.conversation(ctx, action) or _earlier_calls(ctx, action.run_key, action.id),
        _rejections(
            ctx,
            action.agent,
            action.run.tenant,
            action.tool,
            action.queue,
            action.id,
            action.created_at,
        ),
        None if action.edited_since_preview else action.preview,
    )


def of_draft(ctx: CommandContext, draft: Draft, queue: str) -> Case:
    call, excerpt = draft.call, draft.call.conversation
    if excerpt:
        said = [*transcripts.read(ctx, draft.run_key, excerpt.base), *excerpt.messages]
    else:
        said = _earlier_calls(ctx, draft.run_key, draft.id)
    return Case(
        draft.policy.guidance,
        call.tool,
        draft.shown,
        call.reasoning and draft.text(call.reasoning),
        [scrubbed(message, draft.scrubber) for message in said],
        _rejections(
            ctx, ctx.caller.name, call.run.tenant, call.tool.name, queue, draft.id, ctx.now
        ),
        call.preview and storable_preview(call.preview, draft.scrubber),
    )


def _earlier_calls(ctx: CommandContext, run_key: str, id: str) -> list[ChatMessage]:
    """Stands in for the conversation where there is none, as behind the MCP proxy."""
    where = lists.Filter((Status.SUCCEEDED,), run_key=run_key, keep=lambda other: other.id < id)
    said = []
    for other in reversed(lists.page(ctx.store, where, _CALLS_TOLD).actions):
        call = ToolCall(other.id, other.tool, as_text(other.arguments))
        said.append(ChatMessage("assistant", calls=(call,)))
        said.append(ChatMessage("tool", as_text(other.result), answers=other.id))
    return said


def _rejections(
    ctx: CommandContext,
    agent: str,
    tenant: str | None,
    tool: str,
    queue: str,
    id: str,
    until: float,
) -> list[Rejection]:
    """Only this tenant's and queue's, since the judge may quote them to those who see no other."""

    def is_earlier(other: Action) -> bool:
        # What a customer declines is no review, and their words are not for others' calls.
        is_review = other.run.tenant == tenant and other.basis is not Basis.REQUESTER
        return is_review and other.id < id and (other.decided_at or 0) <= until

    where = lists.Filter(
        (Status.REJECTED,), (queue,), agent=agent, tool=tool, tenant=tenant, keep=is_earlier
    )
    found: dict[str, Rejection] = {}
    for other in lists.every(ctx.store, where, _REJECTIONS_SEARCHED):
        if other.reason:
            found.setdefault(other.reason, Rejection(other.summary, other.reason))
    return [*found.values()][:_REJECTIONS_TOLD]
