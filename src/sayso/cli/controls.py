"""`sayso pause`, `sayso unpause` and `sayso grant`."""

import shlex
from collections.abc import Iterable
from typing import Annotated

from sayso.cli import complain, options
from sayso.cli.actions import agent_of
from sayso.cli.card import moment
from sayso.cli.options import Json, Reason
from sayso.cli.parameters import Argument, Group, Option
from sayso.cli.screen import say, table
from sayso.core.controls import Grant, Pause
from sayso.core.errors import NotFound, UsageError
from sayso.core.text import one_line
from sayso.requests.actions import WhoAmI
from sayso.review.reviewer import Reviewer

grants = Group("Let a tool run without asking, in one run or for a time.")
PausedTool = Annotated[
    str | None, Option("--tool", metavar="NAME", help="One tool, or a glob such as 'db_*'.")
]


@options.as_reviewer
def pause(
    reviewer: Reviewer,
    tool: PausedTool = None,
    agent: options.Agent = None,
    tenant: options.Tenant = None,
    reason: Reason = None,
    only_list: Annotated[bool, Option("--list", help="Only list the pauses.")] = False,
    as_json: Json = False,
) -> None:
    """Stop one tool, one agent, or with neither, everything.

    New calls are blocked and approved ones are held. Calls that are running finish.
    """
    if only_list:
        return _print_pauses(reviewer.brakes().pauses, as_json)
    paused = reviewer.pause(tool=tool, agent=agent, reason=reason, tenant=tenant)
    if as_json:
        options.print_json(paused)
    else:
        lead = (
            f"Set a pause on {_scope(paused)}." if paused.warning else f"Paused {_scope(paused)}."
        )
        say((lead, "yellow"), f" To end it: {_undoing(paused, reviewer.name)}")
    return _warn([paused])


@options.as_reviewer
def unpause(
    reviewer: Reviewer,
    tool: PausedTool = None,
    agent: options.Agent = None,
    tenant: options.Tenant = None,
    by: Annotated[str | None, Option(metavar="NAME", help="End this person's pause.")] = None,
    as_json: Json = False,
) -> None:
    """End your own pause with the same --tool and --agent. Other people's pauses stay."""
    before = reviewer.brakes().pauses
    wanted = tool, agent, tenant or reviewer.service.ask(WhoAmI()).tenant, by or reviewer.name
    ended = [p for p in before if (p.tool, p.agent, p.tenant, p.by) == wanted]
    if before and not ended:
        ways = "; ".join(_undoing(one, reviewer.name) for one in before)
        raise NotFound(f"{by or reviewer.name} has no such pause. Try: {ways}")
    left = reviewer.unpause(tool=tool, agent=agent, by=by, tenant=tenant)
    if ended and not as_json:
        others = " These pauses still stand:" if left else ""
        say((f"Ended {ended[0].by}'s pause of {_scope(ended[0])}.", "green"), (others, "yellow"))
    _print_pauses(left, as_json)


def _scope(paused: Pause) -> str:
    if paused.agent:
        return f"{paused.tool or 'every tool'} of the agent {paused.agent}{_whose(paused)}"
    return (paused.tool or "everything") + _whose(paused)


def _whose(brake: Pause | Grant) -> str:
    return f" for the tenant {brake.tenant}" if brake.tenant else ""


def _undoing(paused: Pause, me: str) -> str:
    given = {
        "--tool": paused.tool,
        "--agent": paused.agent,
        "--tenant": paused.tenant,
        "--by": paused.by != me and paused.by,
    }
    return shlex.join(
        ["sayso", "unpause", *(w for pair in given.items() if pair[1] for w in pair if w)]
    )


def _print_pauses(pauses: list[Pause], as_json: bool) -> None:
    if as_json:
        options.print_json(pauses)
    elif pauses:
        rows = ((_scope(one), one.by, moment(one.at), one.reason or "") for one in pauses)
        table(("paused", "by", "since", "reason"), rows)
        _warn(pauses)
    else:
        say("Nothing is paused.")


def _warn(brakes: Iterable[Pause | Grant]) -> None:
    for one in brakes:
        if one.warning:
            what = one.id if isinstance(one, Grant) else f"The pause of {_scope(one)}"
            complain(f"{what} has no effect now. {one.warning}")


@grants.command("add")
@options.as_reviewer
def add_grant(
    reviewer: Reviewer,
    tool: Annotated[str, Argument(metavar="TOOL")],
    agent: options.Agent = None,
    tenant: options.Tenant = None,
    run: options.RunId = None,
    duration: Annotated[
        str | None, Option("--for", metavar="LENGTH", help="Such as 30m or 2d.")
    ] = None,
    condition: Annotated[
        str | None, Option("--if", metavar="CEL", help="Such as 'args.amount <= 50'.")
    ] = None,
    commands: Annotated[
        list[str] | None,
        Option("--command", metavar="WORDS", help="Only this, such as 'npm test *'."),
    ] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Allow later calls of one agent's tool. Give --run, --for or both."""
    if agent is None:
        if run is None:
            raise UsageError("A grant is for one agent. Give --agent, or --run.")
        agent = agent_of(reviewer, run, tenant)
    grant = reviewer.grant(
        agent,
        tool,
        run_id=run,
        tenant=tenant,
        duration=duration,
        condition=condition,
        commands=commands or (),
        reason=reason,
    )
    if as_json:
        options.print_json(grant)
    else:
        say((f"Granted {grant.id}: ", "green"), f"{_reach(grant)}, until {moment(grant.until)}.")
    _warn([grant])


@grants.command("list")
@options.as_reviewer
def list_grants(reviewer: Reviewer, as_json: Json = False) -> None:
    """List the grants in force."""
    found = reviewer.brakes().grants
    if as_json:
        options.print_json(found)
    elif found:
        rows = ((grant.id, grant.by.name, moment(grant.until), _reach(grant)) for grant in found)
        table(("id", "by", "until", "allows"), rows)
        _warn(found)
    else:
        say("No grant is in force.")


@grants.command("revoke")
@options.as_reviewer
def revoke_grant(reviewer: Reviewer, id: Annotated[str, Argument(metavar="ID")]) -> None:
    """End a grant now."""
    reviewer.revoke(id)
    say(f"Revoked {id}.")


def _reach(grant: Grant) -> str:
    run = f" in the run {grant.run_id}" if grant.run_id else ""
    condition = f" when {one_line(grant.condition, 2000)}" if grant.condition else ""
    only = f"{', '.join(grant.commands)} with " if grant.commands else ""
    return f"{only}{grant.tool} of {grant.agent}{run}{_whose(grant)}{condition}"
