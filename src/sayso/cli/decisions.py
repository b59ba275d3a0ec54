"""The commands that decide, or change, one action."""

from contextlib import suppress
from typing import Annotated

from msgspec import DecodeError, json

from sayso.cli import options
from sayso.cli.actions import agent_of
from sayso.cli.card import moment, print_card, report
from sayso.cli.options import ActionId, Json, Reason, Yes
from sayso.cli.parameters import Argument, Option
from sayso.cli.screen import confirm, interactive, say
from sayso.core.action import Action, Kind
from sayso.core.errors import UsageError
from sayso.core.status import OPEN, Status
from sayso.requests.signals import SpotCheck
from sayso.review.reviewer import Reviewer

Revision = Annotated[
    int | None,
    Option(metavar="N", help="Refuse if the action has changed since you read revision N."),
]
Result = Annotated[
    str | None,
    Option("--result", metavar="TEXT", help="For the agent. A JSON object or list is parsed."),
]


@options.as_reviewer
def approve(
    reviewer: Reviewer,
    id: ActionId,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Edit an argument. In a plan: STEP.NAME=VALUE."),
    ] = None,
    arguments: Annotated[
        str, Option(metavar="JSON", help="An edit, merged over the original.")
    ] = "",
    strike: Annotated[
        list[int] | None, Option(metavar="STEP", help="Leave a step out of a plan.")
    ] = None,
    reason: Reason = None,
    revision: Revision = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Approve a call, a plan or a staged change.

    In a terminal it first shows the action in full and asks, unless given --yes or --revision.
    """
    asks = interactive() and not yes and revision is None
    if not (asks or arguments or settings or strike):
        return _print(reviewer.approve(id, reason=reason, revision=revision), as_json)
    from sayso.cards.editable import parsed_edit
    from sayso.cli import edits

    given = parsed_edit(arguments)
    card = reviewer.card(id)
    edit = edits.from_options(card, given, settings or (), strike or [])
    if asks and card.action.status in (Status.PENDING, Status.STAGED):
        print_card(reviewer.service, card)
        edit.show(card.action)
        if not confirm("Approve?"):
            raise UsageError("Nothing was approved.")
        revision = card.action.revision
    return _print(edit.approve(reviewer, id, revision, reason), as_json)


@options.as_reviewer
def reject(
    reviewer: Reviewer,
    id: ActionId,
    reason: Reason = None,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Reject an action. The agent reads the reason."""
    _print(reviewer.reject(id, reason, revision=revision), as_json)


@options.as_reviewer
def complete(
    reviewer: Reviewer,
    id: ActionId,
    result: Result = None,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Record that you did a human-only action, or answer a question."""
    value = result if reviewer.get(id).kind is Kind.QUESTION else _parsed(result)
    _print(reviewer.complete(id, value, revision=revision), as_json)


@options.as_reviewer
def resolve(
    reviewer: Reviewer,
    id: ActionId,
    happened: Annotated[
        bool, Option("--happened/--did-not-happen", help="Whether it took effect.")
    ],
    result: Result = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Say what became of a call whose process vanished while it ran."""
    _print(reviewer.resolve(id, happened=happened, result=_parsed(result), reason=reason), as_json)


@options.as_reviewer
def spot_check(
    reviewer: Reviewer,
    id: ActionId,
    right: Annotated[bool, Option("--right/--wrong", help="Whether it should have run.")],
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Judge a call that ran by itself and was drawn for a look. Its status does not change."""
    action = reviewer.service.ask(SpotCheck(id, right, reason))
    _print(action, as_json, f"Recorded that {id} was {'right' if right else 'wrong'}.")


@options.as_reviewer
def cancel(
    reviewer: Reviewer,
    id: Annotated[str | None, Argument(metavar="[ID]")] = None,
    run: options.RunId = None,
    tenant: options.Tenant = None,
    agent: options.Agent = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Withdraw an action, or all that have not started in a run and its sub-runs."""
    if id is not None and run is None:
        _print(reviewer.cancel(id, reason), as_json)
    elif id is None and run is not None:
        agent = agent or agent_of(reviewer, run, tenant, OPEN)
        _print(reviewer.cancel_run(agent, run, reason, tenant=tenant), as_json)
    else:
        raise UsageError("Name one action, or give --run.")


@options.as_reviewer
def promote(
    reviewer: Reviewer,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...")] = None,
    run: options.RunId = None,
    tenant: options.Tenant = None,
    agent: options.Agent = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Approve staged calls of one run together. They go live in order, until one fails."""
    from sayso.cli import dialogue

    if bool(ids) == (run is not None):
        raise UsageError("Name the staged actions, or give --run.")
    if run is not None:
        agent = agent or agent_of(reviewer, run, tenant, OPEN)
        staged = reviewer.actions(Status.STAGED, agent=agent, run_id=run, tenant=tenant)
        ids = [action.id for action in staged]
    if not ids:
        raise UsageError("That run has nothing staged.")
    if interactive() and not yes and not dialogue.agrees_to_promote(reviewer, sorted(ids)):
        raise UsageError("Nothing was promoted.")
    _print(reviewer.promote(ids), as_json)


@options.as_reviewer
def reassign(
    reviewer: Reviewer,
    id: ActionId,
    to: Annotated[str, Argument(metavar="OWNER")],
    as_json: Json = False,
) -> None:
    """Give a waiting action a new owner, who may then decide it."""
    action = reviewer.reassign(id, to)
    _print(action, as_json, f"{action.owner} now owns {id}.")


@options.as_reviewer
def move(
    reviewer: Reviewer,
    id: ActionId,
    queue: Annotated[str, Argument(metavar="QUEUE")],
    as_json: Json = False,
) -> None:
    """Put a waiting action in another queue, whose reviewers then decide it."""
    action = reviewer.move(id, queue)
    _print(action, as_json, f"{id} now waits in the queue {action.queue}.")


@options.as_reviewer
def extend(
    reviewer: Reviewer,
    id: ActionId,
    by: Annotated[str, Argument(metavar="LENGTH", help="Such as 30m or 2h.")],
    as_json: Json = False,
) -> None:
    """Move an action's deadline later."""
    action = reviewer.extend(id, by)
    _print(action, as_json, f"{id} now waits until {moment(action.deadline or 0)}.")


@options.as_reviewer
def lift(reviewer: Reviewer, id: ActionId, as_json: Json = False) -> None:
    """Lift the rejection limit for an action's tool in its run."""
    action = reviewer.lift(id)
    _print(action, as_json, f"The run {action.run.id} may ask for {action.tool} again.")


def _parsed(result: str | None) -> object:
    with suppress(DecodeError, RecursionError, UnicodeError):
        if result and result.startswith(("{", "[")):
            return json.decode(result)
    return result


def _print(decided: Action | list[Action], as_json: bool, words: str = "") -> None:
    if as_json:
        options.print_json(decided)
    elif words or not decided:
        say(words or "Nothing in that run was left to cancel.")
    else:
        for action in decided if isinstance(decided, list) else [decided]:
            report(action)
