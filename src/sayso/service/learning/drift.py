"""Notice that a tool's decisions have turned worse: lately, in a new version, or in spot checks."""

from typing import Literal

from msgspec import Struct

from sayso.core.text import percent
from sayso.policy.rulebook import DAY
from sayso.requests.insights import BAR
from sayso.service.learning.argument_values import Counts, add_counts
from sayso.service.learning.proportions import excess, interval

_WINDOW = 100
_SHORTEST_WINDOW = 20
_DECISIONS_KEPT = 2000
# Log-likelihood ratios, set by simulation so that repeated looks raise few false alarms.
_RISE = 5.65
_WORSE_VERSION = 5.5
_VERSIONS_KEPT = 8
_VERSION_NEEDS = 10
_SPOT_CHECKS_KEPT = 100
_ALARM_LASTS = 30 * DAY
_LETTERS = {"edited": "e", "rejected": "r"}

Trouble = Literal["edited", "rejected", "version", "spot_checks"]


class Alarm(Struct, frozen=True):
    trouble: Trouble
    at: float
    text: str
    version: str | None = None
    """The version that is worse, if that is the trouble."""


class DriftDetector(Struct, omit_defaults=True):
    """Watches the decisions about one tool of one agent."""

    decisions: str = ""
    """The latest decisions, with one letter for each."""
    quiet: dict[str, int] = {}
    """For each rate that has raised an alarm, how many decisions have been made since."""
    versions: dict[str, Counts] = {}
    spot_checks: list[tuple[float, bool]] = []
    alarms: dict[str, Alarm] = {}
    routing: str = ""
    """A digest of the rules that chose which of those calls people saw."""

    def routed_by(self, routing: str) -> None:
        """Start afresh under new rules. Without its easy calls, a tool would seem to get worse."""
        if routing != self.routing:
            self.routing, self.decisions, self.quiet, self.versions = routing, "", {}, {}

    def decided(self, ending: str, version: str | None, at: float) -> list[Alarm]:
        """Take in a person's decision. Returns the alarms that it raises."""
        self.decisions = (self.decisions + _LETTERS.get(ending, "."))[-_DECISIONS_KEPT:]
        self.quiet = {letter: count + 1 for letter, count in self.quiet.items()}
        if version is not None:
            add_counts(self.versions, version, (ending in _LETTERS, 1))
            if len(self.versions) > _VERSIONS_KEPT:
                del self.versions[next(iter(self.versions))]
        if ending not in _LETTERS:
            return []
        found = self._rise("edited" if ending == "edited" else "rejected", at)
        return self._raised([found, self._worse_version(version, at)])

    def spot_checked(self, at: float, *, ok: bool) -> list[Alarm]:
        failing = self.failing(at, BAR)
        self.spot_checks = [*self.spot_checks, (at, ok)][-_SPOT_CHECKS_KEPT:]
        text = None if failing or ok else self.failing(at, BAR)
        return [Alarm("spot_checks", at, text)] if text else []

    def failing(self, now: float, bar: float) -> str | None:
        """The evidence, if recent spot checks are worse than the bar allows."""
        recent = [ok for at, ok in self.spot_checks if at > now - _ALARM_LASTS]
        if interval(sum(recent), len(recent))[1] >= bar or all(recent):
            return None
        return f"{recent.count(False)} of the last {len(recent)} spot checks found the call wrong."

    def standing(self, now: float) -> list[Alarm]:
        return [alarm for alarm in self.alarms.values() if alarm.at > now - _ALARM_LASTS]

    def _raised(self, alarms: list[Alarm | None]) -> list[Alarm]:
        raised = [alarm for alarm in alarms if alarm]
        self.alarms |= {alarm.trouble: alarm for alarm in raised}
        return raised

    def _rise(self, ending: Literal["edited", "rejected"], at: float) -> Alarm | None:
        """Compare the last hundred decisions with those before them."""
        letter = _LETTERS[ending]
        # After an alarm the new level is the baseline, so one rise is told once.
        decisions = self.decisions[-self.quiet.get(letter, _DECISIONS_KEPT) :]
        window = min(_WINDOW, len(decisions) // 2)
        if window < (_WINDOW if letter in self.quiet else _SHORTEST_WINDOW):
            return None
        earlier = len(decisions) - window
        before, lately = decisions.count(letter, 0, earlier), decisions.count(letter, earlier)
        # A short baseline blurs the comparison, and has had few chances of a false alarm.
        allowance = 1 + 50 / max(earlier, 200) if window == _WINDOW else 1
        if excess(lately, window, before, earlier) * allowance < _RISE:
            return None
        self.quiet[letter] = 0
        text = (
            f"People {ending} {lately} of the last {window} calls ({percent(lately / window)}), "
            f"up from {percent(before / earlier)} of the {earlier:,} before."
        )
        return Alarm(ending, at, text)

    def _worse_version(self, version: str | None, at: float) -> Alarm | None:
        if not self.versions:
            return None
        *older, (newest, own) = self.versions.items()
        others = sum(counts[0] for _, counts in older), sum(counts[1] for _, counts in older)
        told = self.alarms.get("version")
        if (
            version != newest
            or min(own[1], others[1]) < _VERSION_NEEDS
            or (told and told.version == newest)
            or excess(*own, *others) < _WORSE_VERSION
        ):
            return None
        text = (
            f"Version {newest} is worse: people edited or rejected {own[0]:,.0f} of its "
            f"{own[1]:,.0f} calls ({percent(own[0] / own[1])}), against "
            f"{percent(others[0] / others[1])} of {others[1]:,.0f} in earlier versions."
        )
        return Alarm("version", at, text, newest)
