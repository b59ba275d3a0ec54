"""`sayso judge`."""

from typing import Annotated

from sayso.cards.contents import judge_item
from sayso.cards.opinion import of_opinion
from sayso.cli import complain, options
from sayso.cli.card import print_items
from sayso.cli.parameters import Option
from sayso.cli.screen import field
from sayso.core.text import percent
from sayso.requests.judge import AskJudge, GetPrompt
from sayso.review.reviewer import Reviewer


@options.as_reviewer
def judge(
    reviewer: Reviewer,
    id: options.ActionId,
    show_prompt: Annotated[
        bool, Option("--show-prompt", help="Print the request as JSON, and do not send it.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Ask the policy's judge about an action, as it stood when it was proposed.

    The answer is not stored. Exits 1 if the judge gives no opinion.
    """
    if show_prompt:
        prompt = reviewer.service.ask(GetPrompt(id))
        complain(f"POST {prompt.url}")
        return options.print_json(prompt.body)
    opinion = reviewer.service.ask(AskJudge(id))
    if as_json:
        options.print_json(opinion)
    else:
        print_items([judge_item(of_opinion(opinion))])
        if opinion.fails is not None:
            field("Would fail", f"{percent(opinion.fails)} likely")
        if opinion.prompt_tokens:
            field("Tokens", f"{opinion.prompt_tokens:,} in, {opinion.completion_tokens:,} out")
    raise SystemExit(opinion.wrong is None)
