"""The reply that starts a call says what to run it with, so no second request can be missed."""

from typing import Any

from msgspec import Struct

from sayso.core import as_sent
from sayso.core.action import Action, Arguments
from sayso.core.status import Status
from sayso.requests.calls import Propose
from sayso.requests.execution import Claim, Claimed, GetArguments
from sayso.requests.protocol import Request
from sayso.service.actions import claims, lifecycle
from sayso.service.engine.context import CommandContext
from sayso.service.local import LocalService


class Permit(Struct, frozen=True):
    """Added to the reply to a claim or a proposal."""

    run_with: Arguments | None
    """Null unless your `executor` holds the claim. Then run the tool with exactly these arguments.

    They have their secrets and a reviewer's edit, and no defaults are filled in. Do not log them.
    """


def permit(service: LocalService, request: Request[Any], reply: Any) -> Permit | None:
    if reply is None or not isinstance(request, Claim | Propose):
        return None
    action = reply.action if isinstance(reply, Claimed) else reply
    if not _holds(request.executor, action):
        return Permit(None)
    if action.secret_digest is None:
        return Permit(as_sent.sent(action.arguments, action.as_sent))
    return Permit(service.commit(_arguments, action.id, request.executor))


def _holds(executor: str | None, action: Action) -> bool:
    """A claim to stage is no word to run, and an erased call has no arguments left."""
    is_live = action.status is Status.RUNNING and not (action.staging or action.purged)
    return is_live and action.executor == executor


def _arguments(ctx: CommandContext, id: str, executor: str | None) -> Arguments | None:
    """The claim is read again with the secrets, since they are erased when the call ends."""
    is_held = _holds(executor, lifecycle.load(ctx, id))
    return claims.get_arguments(ctx, GetArguments(id)) if is_held else None
