"""PagerDuty: an alert for each request, resolved when it is settled, and who is on call."""

from datetime import datetime
from typing import Any, Literal

from msgspec import DecodeError, Struct, json

from sayso.core.notices import NoticeType
from sayso.notify import web
from sayso.notify.channel import Channel, DeliveryError, Problems, secret, unset
from sayso.notify.message import Message
from sayso.policy.model import OnCall, Person

_LOOK_UP_TIMEOUT = 3.0
_WARNINGS = (NoticeType.STALE, NoticeType.BLOCKED, NoticeType.REJECTION_LIMIT, NoticeType.ALERT)


class PagerDuty(Channel):
    routing_key_env: str = "PAGERDUTY_ROUTING_KEY"
    severity: Literal["critical", "error", "warning", "info"] = "error"
    """The severity of a request. News that `events` names is `warning` or `info`."""
    url: str = "https://events.pagerduty.com"

    def problems(self) -> Problems:
        return web.url_problems(self.url)

    def send(self, message: Message) -> str | None:
        payload: dict[str, Any] = {
            "summary": message.subject,
            "source": message.action.agent if message.action else "sayso",
            "custom_details": {"message": message.text, "to": list(message.to)},
        }
        links = [{"href": message.link, "text": "Open in sayso"}] if message.link else []
        if not self._pages(message):
            self._post("change/enqueue", payload=payload, links=links)
            return None
        news = "warning" if message.type in _WARNINGS else "info"
        severity = self.severity if message.type.asks else news
        payload |= {"severity": severity, "group": message.queue, "class": message.type}
        self._alert(message, "trigger", payload=payload, links=links, client="sayso")
        return message.id

    def update(self, message: Message) -> None:
        if self._pages(message) and not message.waiting:
            self._alert(message, "resolve")

    def _pages(self, message: Message) -> bool:
        """A service can page for any alert, whatever its severity, but not for a change event."""
        is_chosen = message.type in (self.events or ()) and message.type is not NoticeType.EXPIRED
        return message.type.asks or is_chosen

    def _alert(self, message: Message, action: str, **fields: Any) -> None:
        self._post("enqueue", dedup_key=message.id, event_action=action, **fields)

    def _post(self, path: str, **fields: Any) -> None:
        body = {"routing_key": secret(self.routing_key_env), **fields}
        web.request("POST", f"{self.url.rstrip('/')}/v2/{path}", json=body)


class _User(Struct):
    id: str
    summary: str | None = None
    email: str | None = None


class Shift(Struct):
    user: _User
    escalation_level: int = 1
    end: datetime | None = None

    def person(self, people: dict[str, Person]) -> str:
        """Their name in the policy, found by PagerDuty id or else by address."""
        user = self.user
        for key, wanted in (("pagerduty", user.id), ("email", user.email)):
            for name, person in people.items():
                if wanted and (getattr(person, key) or "").casefold() == wanted.casefold():
                    return name
        who = user.summary or user.id
        raise DeliveryError(
            f'{who} is on call, but nobody in [people] has pagerduty = "{user.id}".'
        )


class _Shifts(Struct):
    oncalls: list[Shift]


def current_shift(on_call: OnCall) -> Shift:
    if problem := unset(on_call.token_env):
        raise DeliveryError(problem)
    body = web.request(
        "GET",
        f"{on_call.url.rstrip('/')}/oncalls",
        timeout=_LOOK_UP_TIMEOUT,
        params={"schedule_ids[]": on_call.schedule, "include[]": "users"},
        headers={
            "authorization": f"Token token={secret(on_call.token_env)}",
            "accept": "application/vnd.pagerduty+json;version=2",
        },
    )
    try:
        shifts = json.decode(body, type=_Shifts).oncalls
    except DecodeError as error:
        raise DeliveryError(f"PagerDuty's answer cannot be read: {error}") from None
    if not shifts:
        raise DeliveryError("Nobody is on call, or no escalation policy uses the schedule.")
    return min(shifts, key=lambda shift: shift.escalation_level)
