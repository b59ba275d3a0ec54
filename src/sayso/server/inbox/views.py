"""Which list a page shows. It travels in the query of every link and form."""

from dataclasses import dataclass, replace
from typing import Any

from sayso.core.errors import UsageError
from sayso.core.query import Page, conclusions
from sayso.core.status import NEEDS_PERSON, Status
from sayso.core.text import not_one_of
from sayso.requests.actions import ListActions
from sayso.requests.signals import ListSpotChecks
from sayso.server.web import Visit

TITLES = {
    "inbox": "Inbox",
    "in-progress": "In progress",
    "spot-checks": "Spot checks",
    "history": "History",
}
_STATUSES = {"inbox": NEEDS_PERSON, "in-progress": {Status.APPROVED, Status.RUNNING}}
_NARROWING = ("queue", "agent", "tool", "status", "since", "until", "by", "edited")
_LINKED = ("version", "ending")
"""Only the links of the Stats page set these."""
_FILTERS = ("q", *_NARROWING, *_LINKED, "look_ups")
NO_VERSION = "(none)"
_EDITED = {None: None, "yes": True, "no": False}
_SEARCH_LIMIT = 200
PAGE_SIZE = 50


@dataclass(frozen=True)
class View:
    name: str = "inbox"
    q: str | None = None
    queue: str | None = None
    agent: str | None = None
    tool: str | None = None
    status: str | None = None
    since: str | None = None
    until: str | None = None
    by: str | None = None
    edited: str | None = None
    version: str | None = None
    ending: str | None = None
    look_ups: str | None = None
    sort: str | None = None
    cursor: str | None = None

    @classmethod
    def of(cls, visit: Visit, name: str | None = None) -> "View":
        keys = (*_FILTERS, "sort", "cursor")
        given = {key: visit.query.get(key, "").strip() or None for key in keys}
        view = cls(name or visit.query.get("in") or "inbox", **given)
        if view.name not in TITLES:
            raise UsageError(not_one_of("list", view.name, TITLES))
        if view.status not in (None, *view.statuses):
            raise UsageError(not_one_of("status in this list", view.status, view.statuses))
        if view.sort not in (None, "risk"):
            raise UsageError(not_one_of("way to sort", view.sort, ["risk"]))
        if view.edited not in _EDITED:
            raise UsageError(not_one_of("value of `edited`", view.edited, ["yes", "no"]))
        if view.look_ups not in (None, "hide"):
            raise UsageError(not_one_of("value of `look_ups`", view.look_ups, ["hide"]))
        if len(view.q or "") > _SEARCH_LIMIT:
            raise UsageError(f"A search can have up to {_SEARCH_LIMIT} characters.")
        return view

    @property
    def title(self) -> str:
        return TITLES[self.name]

    @property
    def home(self) -> str:
        return "/" if self.name == "inbox" else f"/{self.name}"

    @property
    def statuses(self) -> list[Status]:
        return [status for status in Status if status in _STATUSES.get(self.name, Status)]

    @property
    def filtered(self) -> bool:
        return any(getattr(self, name) for name in _FILTERS)

    @property
    def folds(self) -> bool:
        """Someone who names an agent or searches wants to see every match."""
        return self.name == "inbox" and not (self.agent or self.q)

    @property
    def narrowing(self) -> dict[str, str]:
        """The filters in force, apart from the search and the switch for look-ups."""
        return {name: value for name in (*_NARROWING, *_LINKED) if (value := getattr(self, name))}

    def params(self, **changes: Any) -> dict[str, Any]:
        """The query for a link to this list."""
        return {k: v for k, v in vars(replace(self, **changes)).items() if v and k != "name"}

    @property
    def carried(self) -> dict[str, Any]:
        """The query for a link to another page. It also names the list, to lead back to it."""
        return self.params() | ({} if self.name == "inbox" else {"in": self.name})

    def page(self, visit: Visit, limit: int = PAGE_SIZE, **without: Any) -> Page:
        if self.name == "spot-checks":
            return Page(visit.service.ask(ListSpotChecks(limit=limit)))
        statuses = self.statuses if self.name == "in-progress" else []
        request = ListActions(
            (Status(self.status),) if self.status else tuple(statuses),
            self.queue,
            self.agent,
            self.tool,
            search=self.q or "",
            order="newest" if self.name != "inbox" else "risk" if self.sort else "urgent",
            limit=limit,
            cursor=self.cursor,
            since=self.since,
            until=self.until,
            decided_by=self.by,
            edited=_EDITED[self.edited],
            look_ups=not self.look_ups,
            version="" if self.version == NO_VERSION else self.version,
            endings=conclusions([self.ending] if self.ending else []),
            **without,
        )
        return visit.service.ask(request)
