"""`sayso list` and `sayso show`."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Annotated

import msgspec

from sayso.cards.status_words import standing
from sayso.cli import options
from sayso.cli.parameters import Option
from sayso.cli.screen import say, table
from sayso.core.action import Action
from sayso.core.durations import spoken
from sayso.core.errors import NotFound, UsageError
from sayso.core.query import Order, conclusions
from sayso.core.sentence import headline
from sayso.core.status import UNDECIDED, Status
from sayso.core.text import not_one_of, one_line
from sayso.requests.actions import ListActions
from sayso.review.reviewer import Reviewer

_TABLE_ROWS = 50
_SEARCH_LIMIT = 200


@options.as_reviewer
def list_actions(
    reviewer: Reviewer,
    everything: Annotated[bool, Option("--all", help="Any status, newest first.")] = False,
    status: Annotated[
        list[str] | None, Option("--status", metavar="STATUS", help="May be repeated.")
    ] = None,
    queue: options.Queue = None,
    agent: options.Agent = None,
    tool: options.Tool = None,
    run: options.RunId = None,
    tenant: options.Tenant = None,
    search: Annotated[str, Option(metavar="WORDS", help="Words in it or its request.")] = "",
    since: options.Since = None,
    until: options.Until = None,
    decided_by: Annotated[
        str | None, Option(metavar="NAME", help="Only what this person decided.")
    ] = None,
    edited: Annotated[
        bool | None, Option("--edited/--unedited", help="Whether a reviewer changed it.")
    ] = None,
    no_look_ups: Annotated[
        bool, Option("--no-look-ups", help="Leave out read-only calls.")
    ] = False,
    version: Annotated[
        str | None, Option("--agent-version", metavar="NAME", help="One version.")
    ] = None,
    ending: Annotated[
        list[str] | None,
        Option("--ending", metavar="NAME", help="The calls behind a figure of `stats`."),
    ] = None,
    mine: Annotated[bool, Option("--mine", help="Only what you may decide.")] = False,
    riskiest: Annotated[bool, Option("--riskiest", help="Highest score first.")] = False,
    spot_checks: Annotated[
        bool, Option("--spot-checks", help="Calls that ran by themselves and await a look.")
    ] = False,
    limit: Annotated[
        int | None,
        Option(min=1, max=10**9, metavar="N", help="[default: 50; with --json, all]"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the actions that need a person, most urgent first."""
    words = [word.strip() for given in status or () for word in given.split(",")]
    for word in set(words) - set(Status):
        raise UsageError(not_one_of("status", word, Status))
    if len(search) > _SEARCH_LIMIT:
        raise UsageError(f"--search takes up to {_SEARCH_LIMIT} characters.")
    is_past = everything or words or since or until or decided_by or edited or ending
    order: Order = "risk" if riskiest else "newest" if is_past else "urgent"
    if run is not None:
        agent = agent or agent_of(reviewer, run, tenant)
    request = ListActions(
        *(tuple(map(Status, words)), queue, agent, tool, run, search, mine, order),
        since=since,
        until=until,
        decided_by=decided_by,
        edited=edited,
        look_ups=not no_look_ups,
        version=version,
        endings=conclusions(ending or ()),
        tenant=tenant,
    )
    most = limit if as_json else (limit or _TABLE_ROWS) + 1
    found = _spot_checks(reviewer, request) if spot_checks else reviewer.matching(request, most)
    if as_json:
        return options.print_json_list(islice(found, limit))
    rows = limit or _TABLE_ROWS
    actions = list(islice(found, rows + 1))
    if actions:
        print_actions(actions[:rows], reviewer.service.now())
    elif search and order != "newest":
        say("Nothing that needs a person matches. Add --all to search the history.")
    else:
        say("No action matches." if order == "newest" else "Nothing needs a person.")
    if actions[rows:]:
        say((f"There are more than these {rows}. Raise --limit, or filter.", "dim"))
    return None


def _spot_checks(reviewer: Reviewer, filters: ListActions) -> Iterator[Action]:
    from sayso.requests.signals import ListSpotChecks

    if filters != ListActions(order="urgent"):
        raise UsageError("--spot-checks takes no other filter.")
    return iter(reviewer.service.ask(ListSpotChecks(limit=1000)))


def print_actions(actions: list[Action], now: float) -> None:
    def when(action: Action) -> str:
        if action.status in UNDECIDED and action.deadline:
            return f"{spoken(action.deadline - now).split()[0]} left"
        return f"{spoken(now - action.created_at).split()[0]} ago"

    def status(action: Action) -> str:
        # A plan has `succeeded` once its last step is called, however its steps end.
        return standing(action, now).word.lower() if action.has_begun else action.status

    table(
        ("id", "status", "when", "queue", "action"),
        (
            ((a.id, "dim"), status(a), when(a), one_line(a.queue, 20), headline(a, 120))
            for a in actions
        ),
    )


def agent_of(
    reviewer: Reviewer, run_id: str, tenant: str | None, statuses: Collection[Status] = ()
) -> str:
    """Find the agent that has this run. Run ids are unique only within an agent."""
    request = ListActions(tuple(statuses), run_id=run_id, sub_runs=True, tenant=tenant)
    found = list(reviewer.matching(request, 500))
    agents = sorted({a.agent for a in found if a.run.id == run_id} or {a.agent for a in found})
    if not agents:
        state = " with anything open" if statuses else ""
        others = reviewer.matching(ListActions(search=run_id[:_SEARCH_LIMIT]), _TABLE_ROWS)
        is_a_tenant_s = any(a.run.id == run_id and a.run.tenant != tenant for a in others)
        hint = " If it is a tenant's, add --tenant." if is_a_tenant_s and not tenant else ""
        raise NotFound(f"There is no run '{one_line(run_id, 60)}'{state}.{hint}")
    if agents[1:]:
        raise UsageError(f"{' and '.join(agents)} each have that run. Name one with --agent.")
    return agents[0]


@options.as_reviewer
def show(reviewer: Reviewer, id: options.ActionId, as_json: options.Json = False) -> None:
    """Show one action with its whole conversation and history."""
    from sayso.cli.card import print_card, print_commands

    card = reviewer.card(id)
    if as_json:
        more: dict[str, object] = {
            "warnings": card.warnings,
            "conversation": card.conversation,
            "events": card.events,
        }
        more["records"] = card.records
        return options.print_json(msgspec.to_builtins(card.action) | more)
    print_card(reviewer.service, card, whole=True)
    return print_commands(reviewer, card)
