"""`sayso advise`."""

from typing import Annotated

from sayso.cli import options
from sayso.cli.parameters import Option
from sayso.cli.screen import Style, paragraph, say
from sayso.core.errors import UsageError
from sayso.requests.insights import BAR, DAYS_OF_EVIDENCE, GetAdvice
from sayso.requests.protocol import Service

_STYLES: dict[str, Style] = {"tighten": "red", "warning": "yellow", "relax": "green"}


@options.as_operator
def advise(
    service: Service,
    agent: options.Agent = None,
    tool: options.Tool = None,
    min_rate: Annotated[
        float,
        Option(metavar="SHARE", help="The lower bound that the approval rate must reach."),
    ] = BAR,
    min_days: Annotated[
        int, Option(min=0, max=36500, metavar="N", help="The days that evidence must span.")
    ] = DAYS_OF_EVIDENCE,
    as_json: options.Json = False,
) -> None:
    """Say which tools could run by themselves, and which have got worse. It changes nothing."""
    if not 0.5 <= min_rate < 1:
        raise UsageError(f"--min-rate is a share from 0.5 to below 1, such as {BAR}.")
    found = service.ask(GetAdvice(min_rate, min_days, agent, tool))
    if as_json:
        options.print_json(found)
        return
    if not found:
        say("No advice: not enough decisions yet on any tool that needs approval.")
    for advice in found:
        say((advice.kind.ljust(9), _STYLES.get(advice.kind, "dim")), end="")
        say((advice.tool, "bold"), (f" of {advice.agent}", "dim"))
        for text in (advice.headline, *advice.evidence):
            paragraph(text, indent=9)
        # A snippet is not wrapped, so that it can be copied into a policy file.
        for line in ["", *advice.snippet.splitlines()] if advice.snippet else []:
            say(" " * 9, (line, "cyan"))
        say()
    if any(advice.snippet for advice in found):
        say("Put a snippet in your policy file, try it with `sayso backtest FILE`,")
        say("then apply it with `sayso policy apply FILE`.")
