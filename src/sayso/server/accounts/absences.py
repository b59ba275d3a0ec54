"""The form with which someone who is away gets a stand-in."""

from datetime import UTC, date, datetime, time

from sayso.core.errors import UsageError
from sayso.policy.rulebook import DAY
from sayso.requests.accounts import SetAway
from sayso.server.web import Visit


def send(visit: Visit, name: str) -> None:
    if visit.form.get("do") == "back":
        visit.service.ask(SetAway(name=name))
        return visit.confirm(f"Nobody stands in for {name} now.")
    try:
        last_day = datetime.combine(date.fromisoformat(visit.form.get("last_day", "")), time(), UTC)
    except ValueError:
        raise UsageError("Give the last day away as a date, such as 2027-08-31.") from None
    stand_in = visit.form.get("stand_in", "").strip()
    absence = visit.service.ask(SetAway(stand_in, last_day.timestamp() + DAY, name))
    assert absence
    return visit.confirm(f"{absence.stand_in} now stands in for {name}.")
