"""Counts of a judge's opinions, and of what people decided about the same calls."""

from collections.abc import Iterable

from msgspec import Struct

from sayso.core.opinion import Opinion
from sayso.service.learning.argument_values import Counts, add_counts

LIMITS = (0.05, 0.1, 0.2, 0.3, 0.5)
"""The values of `signals.judge` below which advice may propose to trust the judge."""
LISTED = 10


class JudgeTally(Struct, omit_defaults=True):
    """One model of judge. It holds no word of the judge's, so it outlives a purge."""

    asked: int = 0
    failed: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    upheld: int = 0
    overruled: int = 0
    missed: int = 0
    cleared: int = 0
    bands: dict[str, Counts] = {}
    """Decisions on calls that were not human-only, by the limit that the opinion was below."""
    disagreements: list[str] = []
    failures: list[str] = []
    """The ids of the latest actions of each kind."""

    def count_answer(self, id: str, opinion: Opinion, *, late: bool) -> None:
        """A `late` one has been counted as a failure already, and adds only its tokens."""
        self.asked += not late
        self.prompt_tokens += opinion.prompt_tokens
        self.completion_tokens += opinion.completion_tokens
        if opinion.wrong is None and not late:
            self.failed += 1
            self.failures = _latest([*self.failures, id])

    def count_decision(self, id: str, opinion: Opinion, *, objected: bool) -> None:
        if opinion.objects:
            self.upheld += objected
            self.overruled += not objected
        else:
            self.missed += objected
            self.cleared += not objected
        if opinion.objects != objected:
            self.disagreements = _latest([*self.disagreements, id])

    def count_evidence(self, wrong: float, *, objected: bool) -> None:
        band = next((limit for limit in LIMITS if wrong < limit), 1.0)
        add_counts(self.bands, str(band), (objected, 1))


def total(tallies: Iterable[JudgeTally]) -> JudgeTally:
    whole = JudgeTally()
    for tally in tallies:
        for name in JudgeTally.__struct_fields__:
            if type(count := getattr(tally, name)) is int:
                setattr(whole, name, getattr(whole, name) + count)
        for band, counts in tally.bands.items():
            add_counts(whole.bands, band, counts)
        whole.disagreements = _latest([*whole.disagreements, *tally.disagreements])
        whole.failures = _latest([*whole.failures, *tally.failures])
    return whole


def _latest(ids: list[str]) -> list[str]:
    return sorted(set(ids))[-LISTED:]
