"""`sayso check`."""

from typing import Annotated

from sayso.cli import options
from sayso.cli.gates import load_gate
from sayso.cli.inspection import Inspection, Report
from sayso.cli.parameters import Argument, Option
from sayso.cli.screen import Style, field, say, table
from sayso.core.errors import Forbidden, StoreError, UsageError
from sayso.core.risk import Tier
from sayso.policy.loader import Mistakes
from sayso.requests.policies import PoliciesInForce
from sayso.requests.protocol import Service

_TIERS: dict[Tier, Style] = {Tier.AUTO: "green", Tier.APPROVE: "yellow", Tier.HUMAN_ONLY: "red"}


def check(
    targets: Annotated[
        list[str] | None,
        Argument(metavar="[MODULE:GATE]...", help="Such as app:gate or /path/app.py:gate."),
    ] = None,
    policy: Annotated[
        str | None,
        Option(metavar="FILE", help="Try this file in place of the operator's policy."),
    ] = None,
    send: Annotated[
        bool, Option("--send", help="Send a test message through each channel.")
    ] = False,
    as_json: options.Json = False,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """List each tool with its tier and the reason. Exits 1 if the code or a policy has a mistake.

    It reads the policies in force where there is a store. It applies nothing, and neither
    creates nor upgrades a store.
    """
    for target in targets or ():
        if target.endswith(".toml"):
            raise UsageError(f"A policy file goes after --policy: sayso check --policy {target}")
    try:
        gates = [load_gate(target, url, token) for target in targets or ()]
        if gates:
            url, token = gates[0].url, gates[0].token
        service, unread = _store(url, token, needed=not (gates or policy))
        report = Inspection(gates, policy, service).run(send=send)
        report.warnings += unread
    except Mistakes as found:
        report = Report(mistakes=list(found.lines))
    if as_json:
        options.print_json(report)
    else:
        _print(report)
    raise SystemExit(bool(report.mistakes))


def _store(url: str | None, token: str | None, *, needed: bool) -> tuple[Service | None, list[str]]:
    try:
        service = options.operator(url, token, upgrade=False)
        service.ask(PoliciesInForce())
    except (StoreError, Forbidden) as error:
        if needed:
            raise
        return None, [f"The policies in force were not read. {error}"]
    return service, []


def _print(report: Report) -> None:
    for agent in dict.fromkeys(tool.agent for tool in report.tools):
        say((f"Agent {agent}", "bold"))
        rows: list[tuple[object, ...]] = []
        for tool in report.tools:
            if tool.agent == agent:
                rows.append((tool.tool, (tool.tier, _TIERS[tool.tier]), tool.queue, tool.reason))
                rows += [("", "", "", (f"+ {other}", "dim")) for other in tool.exceptions]
        table(("tool", "tier", "queue", "why"), rows)
        say()
    for name in report.policies:
        field("Policy", name, margin=11)
    for trial in report.trials:
        if trial.ok:
            field("Sent", f"{trial.what}: {trial.detail}", "green", margin=11)
    for warning in report.warnings:
        field("Warning", warning, "yellow", margin=11)
    for mistake in report.mistakes:
        field("Mistake", mistake, "red", margin=11)
    count = len(report.mistakes)
    say((f"{count} mistake(s).", "red") if count else ("No mistakes.", "green"))
