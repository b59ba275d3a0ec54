"""sayso backtest"""

from typing import Annotated

import typer

from sayso.cli import options
from sayso.cli.screen import say, table
from sayso.cli.stats import Days

_MISSES_SHOWN = 20


def backtest(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The policy to try.")],
    url: options.Url = None,
    token: options.Token = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Try it as this agent's own policy.")
    ] = None,
    days: Days = None,
    as_json: options.Json = False,
) -> None:
    """Replay history under a policy: the reviews it saves, and the bad calls it lets through."""
    from sayso.policy.loader import read_text
    from sayso.requests.insights import Backtest

    found = options.operator(url, token).ask(Backtest(read_text(file), file, agent, days))
    if as_json:
        options.print_json(found)
        return
    calls, before = sum(t.calls for t in found.tools), sum(t.reviews_before for t in found.tools)
    say(
        f"Over {calls:,} calls it saves {found.reviews_saved:,} of {before:,} reviews, "
        f"and adds {found.reviews_added:,}."
    )
    verdict = f"It lets through {found.missed:,} that people rejected, edited or found wrong."
    say((verdict, "red" if found.missed else "green"))
    if found.purged:
        say(f"{found.purged:,} purged calls could not be replayed.")
    for problem, count in found.problems.items():
        say((f"{count:,} times: {problem}", "yellow"))
    if found.tools:
        say()
        table(
            ["tool", "agent", "calls", "reviews", "would be", "newly human-only", "let through"],
            (
                [
                    t.tool,
                    t.agent,
                    t.calls,
                    t.reviews_before,
                    t.reviews_after,
                    t.human_only,
                    t.missed,
                ]
                for t in found.tools
            ),
        )
    if found.let_through:
        say()
        table(
            ["let through", "was", "call"],
            (
                [miss.id, miss.ending, miss.summary + (f" ({miss.reason})" if miss.reason else "")]
                for miss in found.let_through[-_MISSES_SHOWN:]
            ),
        )
    if found.missed > _MISSES_SHOWN:
        say((f"These are the latest {_MISSES_SHOWN}. --json lists up to 1,000.", "dim"))
