"""`sayso timeline`."""

from itertools import groupby
from typing import Annotated

from sayso.cards import run_steps
from sayso.cards.contents import Item, field_items
from sayso.cards.status_words import standing
from sayso.cli import options
from sayso.cli.actions import agent_of
from sayso.cli.card import TONES, moment, print_items
from sayso.cli.parameters import Argument, Option
from sayso.cli.screen import field, heading, paragraph, say
from sayso.core.action import Action
from sayso.core.sentence import headline
from sayso.core.text import one_line
from sayso.requests.timelines import GetTimeline, Step
from sayso.review.reviewer import Reviewer


@options.as_reviewer
def timeline(
    reviewer: Reviewer,
    run_id: Annotated[str, Argument(metavar="RUN")],
    agent: options.Agent = None,
    tenant: options.Tenant = None,
    look_ups: Annotated[
        bool, Option("--look-ups", help="List each look-up, with its result.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show a run and its sub-runs: what was asked, why each call was made, and how it ended."""
    agent, steps, cursor = agent or agent_of(reviewer, run_id, tenant), list[Step](), None
    while cursor or not steps:
        found = reviewer.service.ask(GetTimeline(agent, run_id, 1000, cursor, tenant))
        steps[:0], cursor = found.steps, found.earlier
    if as_json:
        return options.print_json_list(steps)
    now, folded = reviewer.service.now(), 0
    for (by, id), own in groupby(steps, lambda step: (step.action.agent, step.action.run.id)):
        heading(f"{'Run' if id == run_id else 'Sub-run'} {id} of {by}")
        for step in own:
            is_folded = not look_ups and run_steps.is_routine(step.action)
            folded += is_folded
            for message in step.said:
                if message.role == "user":
                    field("User", message.text)
                else:
                    field("Agent", one_line(message.text, 300), "dim")
            if not is_folded:
                _print_action(step.action, now)
    if folded:
        say((f"\n{folded} look-up(s) are left out. --look-ups lists them.", "dim"))
    return None


def _print_action(action: Action, now: float) -> None:
    word, tone, sentence = standing(action, now)
    say()
    say((word.upper(), TONES[tone]), (f"  {moment(action.created_at)}  {action.id}", "dim"))
    paragraph(headline(action, 300), "bold")
    texts = {
        "Why": action.reasoning and one_line(action.reasoning, 600),
        "Decision": sentence,
        "Reason": action.reason and one_line(action.reason, 600),
        "Error": action.error and one_line(action.error, 600),
        "Result": action.result is not None and run_steps.result_line(action, 300),
    }
    told = [Item(name, text) for name, text in texts.items() if text]
    print_items([*told, *field_items(run_steps.edits(action))])
    say()
