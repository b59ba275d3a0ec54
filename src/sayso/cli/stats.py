"""`sayso stats`."""

from enum import StrEnum
from typing import Annotated

from sayso.cli import options
from sayso.cli.parameters import Option
from sayso.cli.screen import heading, paragraph, say, table
from sayso.core.durations import spoken
from sayso.core.text import percent
from sayso.requests.insights import Endings, Figures, GetStats, JudgeRate, Stats
from sayso.requests.protocol import Service

_KINDS_SHOWN = 15
_COUNTS = ("approved", "edited", "rejected", "expired")


class By(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"


@options.as_operator
def stats(
    service: Service,
    agent: options.Agent = None,
    tool: options.Tool = None,
    tenant: options.Tenant = None,
    days: options.Days = None,
    by: Annotated[By | None, Option(help="Also show the counts over time.")] = None,
    reviewers: Annotated[bool, Option("--reviewers", help="Only the reviewers.")] = False,
    judge: Annotated[bool, Option("--judge", help="Only the judge.")] = False,
    totals: Annotated[
        bool, Option("--totals", help="With --json: the totals by tool and by version.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show what people approved, edited and rejected, by tool and by agent version."""
    found = service.ask(GetStats(days, agent, tool, by.value if by else None, tenant))
    if as_json and totals:
        return options.print_json(
            {"tools": found.tools, "versions": found.versions, "kinds": found.kinds}
        )
    if as_json:
        return options.print_json(
            found.judges if judge else found.reviewers if reviewers else found.rates
        )
    if judge:
        return _judges(found.judges) if found.judges else say("No opinions yet.")
    if not found.rates:
        return say("No decisions yet.")
    if reviewers:
        return _reviewers(found)
    headers = [
        *_COUNTS,
        "by hand",
        "in a plan",
        "auto",
        "found wrong",
        "as proposed",
        "median wait",
    ]
    heading("Tools, the most trouble first", "bold")
    table(["tool", "agent", *headers], ([t.tool, t.agent, *_row(t)] for t in found.tools))
    if asked := [t for t in found.tools if t.confirmations]:
        heading("Confirmations, which are not reviews", "bold")
        table(
            ["tool", "agent", "confirmed", "declined", "unanswered"],
            ([t.tool, t.agent, t.confirmed, t.declined, t.unanswered] for t in asked),
        )
    if kinds := found.kinds[: None if tool else _KINDS_SHOWN]:
        heading("Commands, the most often asked about first", "bold")
        table(
            ["kind", "tool", "agent", *_COUNTS, "by hand"],
            (
                [k.kind, k.tool, k.agent, *(getattr(k, name) for name in _COUNTS), k.completed]
                for k in kinds
            ),
        )
        if len(kinds) < len(found.kinds):
            say((f"--tool NAME lists the other {len(found.kinds) - len(kinds)} too.", "dim"))
    heading("Versions", "bold")
    table(
        ["agent", "version", *headers],
        ([v.agent, v.version or "-", *_row(v)] for v in found.versions),
    )
    say(("`sayso list --ending rejected --tool NAME` lists the calls behind a figure.", "dim"))
    if by:
        heading(f"By {by}", "bold")
        rows = (
            [part.start, *_counts(part), part.planned, part.automatic] for part in found.over_time
        )
        table(["from", *_COUNTS, "in a plan", "auto"], rows)
    if edited := [rate for rate in found.tools if rate.edited_arguments]:
        heading("Edited arguments", "bold")
        table(["tool", "agent", "edits"], ([r.tool, r.agent, _edits(r)] for r in edited))
    if found.confidence:
        heading("Stated confidence", "bold")
        bands = (
            [f"{percent(b.low)} to {percent(b.high)}", b.decided, percent(b.accepted / b.decided)]
            for b in found.confidence
        )
        table(["stated", "decided", "as proposed"], bands)
    if found.judges:
        heading("The judge", "bold")
        _judges(found.judges, listed=2)
    if found.reviewers:
        heading("Reviewers", "bold")
        _reviewers(found)
    return None


def _counts(endings: Endings) -> list[int]:
    return [getattr(endings, name) for name in _COUNTS]


def _row(rate: Figures) -> list[object]:
    share = "-"
    if rate.approval_rate is not None:
        low, high = rate.interval
        share = f"{percent(rate.approval_rate)} ({percent(low)[:-1]}-{percent(high)[:-1]})"
    checked = rate.spot_checks_passed + rate.spot_checks_failed
    wrong = f"{rate.spot_checks_failed} of {checked}" if checked else "-"
    return [
        *_counts(rate),
        rate.completed,
        rate.planned,
        rate.automatic,
        wrong,
        share,
        _wait(rate.median_seconds),
    ]


def _edits(rate: Figures) -> str:
    return ", ".join(f"{name} {count}" for name, count in rate.edited_arguments.items())


def _wait(seconds: float | None) -> str:
    return "-" if seconds is None else spoken(seconds)


def _judges(judges: list[JudgeRate], listed: int | None = None) -> None:
    table(
        ["model", "agent", "asked", "failed", "tokens in", "tokens out", "weight in score"],
        (
            [
                j.model,
                j.agent,
                j.asked,
                j.failed,
                j.prompt_tokens,
                j.completion_tokens,
                f"{j.weight:.0%}",
            ]
            for j in judges
        ),
    )
    for judge in judges:
        heading(f"{judge.model} on {judge.agent}", "bold")
        table(
            ["the judge", "people accepted", "edited or rejected"],
            [
                ["objected", judge.overruled, judge.upheld],
                ["did not object", judge.cleared, judge.missed],
            ],
        )
        for one in judge.disagreements[:listed]:
            say()
            say((one.id, "cyan"), " ", one.summary)
            paragraph(f"The judge put the risk at {percent(one.wrong)}: {one.why}", indent=2)
            paragraph(f"People {one.ending}{f': {one.reason}' if one.reason else '.'}", indent=2)
        for failure in judge.failures[:listed]:
            say()
            say((failure.id, "cyan"), " ", failure.summary)
            paragraph(f"No opinion: {failure.cause}", indent=2)
        if listed and max(len(judge.disagreements), len(judge.failures)) > listed:
            say(("--judge lists more.", "dim"))


def _reviewers(found: Stats) -> None:
    table(
        ["name", "decided", "edited", "rejected", "under 3s", "median wait", ""],
        (
            [
                *(person.name, person.decided, person.edited, person.rejected),
                percent(person.quick / person.decided),
                _wait(person.median_seconds),
                ("may be rubber-stamping" if person.rubber_stamping else "", "yellow"),
            ]
            for person in found.reviewers
        ),
    )
