"""`sayso backtest`."""

from operator import attrgetter
from typing import Annotated

from sayso.cli import options
from sayso.cli.parameters import Argument, Option
from sayso.cli.screen import say, table
from sayso.requests.protocol import Service

_MISSES_SHOWN = 20
_COLUMNS = attrgetter(
    "tool", "agent", "calls", "reviews_before", "reviews_after", "human_only", "denied", "missed"
)


@options.as_operator
def backtest(
    service: Service,
    file: Annotated[str, Argument(metavar="FILE", help="The policy to try.")],
    agent: Annotated[
        str | None, Option(metavar="NAME", help="Try it as this agent's own policy.")
    ] = None,
    days: options.Days = None,
    as_json: options.Json = False,
) -> None:
    """Replay history under a policy: the reviews it saves, and the bad calls it lets through."""
    from sayso.policy.loader import read_text
    from sayso.requests.insights import Backtest

    found = service.ask(Backtest(read_text(file), file, agent, days))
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
    if found.without_opinion:
        say(f"{found.without_opinion:,} calls had no opinion of the judge to replay.")
    if found.purged:
        say(f"{found.purged:,} purged calls could not be replayed.")
    for problem, count in found.problems.items():
        say((f"{count:,} times: {problem}", "yellow"))
    if found.tools:
        say()
        headers = ["tool", "agent", "calls", "reviews", "would be", "newly human-only"]
        table([*headers, "newly denied", "let through"], map(_COLUMNS, found.tools))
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
