"""Standard Webhooks: one signed JSON event for each change."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from msgspec import json

from sayso.core.action import Action
from sayso.notify import web
from sayso.notify.channel import Channel, Problems, secret
from sayso.notify.message import Message

if TYPE_CHECKING:
    import standardwebhooks

_BODY_LIMIT = 20_000
_ALWAYS = ("id", "status", "code", "revision", "kind", "agent", "version", "tool", "tier", "queue")
_IF_ROOM = (
    *("owner", "decided_by", "summary", "run", "rule", "reason", "error"),
    *("arguments", "proposed", "reasoning", "notes", "result", "opinion"),
)


class Webhook(Channel):
    for_people = False

    url: str
    secret_env: str

    def problems(self) -> Problems:
        return web.url_problems(self.url)

    def secret_problems(self) -> Problems:
        if missing := list(super().secret_problems()):
            yield from missing
            return
        try:
            self._signers()
        except Exception:
            yield (
                "secret_env",
                f"{self.secret_env} must hold whsec_ and base64. Make a secret with: "
                "echo whsec_$(openssl rand -base64 32)",
            )

    def _signers(self) -> list["standardwebhooks.Webhook"]:
        """While a secret is rotated, the variable holds the old one and the new one."""
        import standardwebhooks

        return [standardwebhooks.Webhook(one) for one in secret(self.secret_env).split()]

    def send(self, message: Message) -> None:
        body, now = json.encode(event(message)), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(
                one.sign(message.id, now, body) for one in self._signers()
            ),
        }
        web.request("POST", self.url, content=body, headers=headers)


def event(message: Message) -> dict[str, Any]:
    """The JSON of a message. `omitted` names what would have made it too large."""
    body: dict[str, Any] = {
        "type": message.type,
        "id": message.id,
        "timestamp": _time(message.at),
        "queue": message.queue,
        "to": list(message.to),
        "text": message.subject,
        "url": message.link,
        "action": message.action and _outline(message.action),
        "warnings": [],
        "omitted": [],
    }
    if action := message.action:
        card = message.card
        extras: list[tuple[dict[str, Any], str, Any]] = [(body, "warnings", card and card.warnings)]
        extras += [(body["action"], name, getattr(action, name)) for name in _IF_ROOM]
        if card and card.conversation:
            extras.append((body, "conversation", card.conversation))
        room = 0 if message.brief else _BODY_LIMIT - len(json.encode(body))
        for holder, name, value in extras:
            fits = (size := len(json.encode(value))) <= room - 500
            room -= size if fits else 0
            holder[name] = value if fits else None
            body["omitted"] += [] if fits else [name]
    return body


def _outline(action: Action) -> dict[str, Any]:
    return {name: getattr(action, name) for name in _ALWAYS} | {
        "approvals": [vote.name for vote in action.votes],
        "approvals_needed": action.approvals_needed,
        "created_at": _time(action.created_at),
        "deadline": action.deadline and _time(action.deadline),
    }


def _time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
