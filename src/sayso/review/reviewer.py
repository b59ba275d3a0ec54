"""A person who decides, from Python."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property
from types import EllipsisType
from typing import TYPE_CHECKING, Any, overload

from msgspec.structs import replace

from sayso.connect import Url, connect, resolve
from sayso.core import arguments as reading
from sayso.core.action import Action, Arguments, Kind
from sayso.core.confirmation import Confirmation, ConfirmationLink
from sayso.core.controls import Grant, Pause
from sayso.core.durations import Duration, seconds
from sayso.core.errors import EditRefused, UsageError
from sayso.core.ids import checked_name
from sayso.core.principal import Principal, Role
from sayso.core.results import storable
from sayso.core.secrets import NO_SECRETS
from sayso.core.status import Status
from sayso.core.text import not_one_of
from sayso.requests import decisions
from sayso.requests.actions import GetAction, ListActions
from sayso.requests.confirmations import (
    LINK_LASTS,
    Accept,
    CreateConfirmationLink,
    Decline,
    GetConfirmation,
)
from sayso.requests.controls import Brakes, GiveGrant, ListBrakes, RevokeGrant, SetPause, Unpause
from sayso.requests.protocol import Clock, Service
from sayso.requests.runs import CancelRun

if TYPE_CHECKING:
    from sayso.cards.card import Card


class Reviewer:
    """Each decision returns the action as it then stands, or raises a `SaysoError`.

    `revision`, where it is taken, binds a decision to the revision that the person read. With
    `acting_for`, `name` is an app that passes on that customer's answer, and gets their card back.
    """

    def __init__(
        self,
        name: str,
        *,
        url: Url | None = None,
        token: str | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.name = checked_name("reviewer's name", name)
        self.url, self._token, self._clock = resolve(url), token, clock
        self._service: Service | None = None

    @property
    def service(self) -> Service:
        if self._service is None:
            person = Principal(self.name, Role.REVIEWER, direct=True)
            self._service = connect(self.url, person, token=self._token, clock=self._clock)
        return self._service

    @cached_property
    def _app(self) -> Service:
        app = Principal(self.name, Role.APP, direct=True)
        return connect(self.url, app, token=self._token, clock=self._clock)

    def pending(self, *, queue: str | None = None, limit: int | None = None) -> list[Action]:
        """What this person can decide, most urgent first: with hand-offs, plans and unknowns."""
        return list(self.matching(ListActions(queue=queue, mine=True, order="urgent"), limit))

    def actions(
        self,
        *statuses: Status | str,
        agent: str | None = None,
        tool: str | None = None,
        run_id: str | None = None,
        tenant: str | None = None,
        search: str = "",
        since: date | str | None = None,
        until: date | str | None = None,
        decided_by: str | None = None,
        edited: bool | None = None,
        look_ups: bool = True,
        limit: int | None = None,
    ) -> Iterator[Action]:
        """Actions in any status, newest first."""
        for status in set(statuses) - set(Status):
            raise UsageError(not_one_of("status", status, Status))
        wanted = tuple(map(Status, statuses))
        request = ListActions(
            wanted,
            agent=agent,
            tool=tool,
            run_id=run_id,
            search=search,
            since=None if since is None else str(since),
            until=None if until is None else str(until),
            decided_by=decided_by,
            edited=edited,
            look_ups=look_ups,
            tenant=tenant,
        )
        return self.matching(request, limit)

    def matching(self, request: ListActions, limit: int | None = None) -> Iterator[Action]:
        while limit is None or limit > 0:
            page = self.service.ask(replace(request, limit=min(limit or 500, 500)))
            yield from page.actions
            if page.next is None:
                return
            request, limit = replace(request, cursor=page.next), limit and limit - len(page.actions)

    def get(self, id: str) -> Action:
        return self.service.ask(GetAction(id))

    def card(self, id: str) -> "Card":
        """The action with its warnings, offers, tool, conversation, events, twins and run."""
        from sayso.requests.cards import GetCard

        return self.service.ask(GetCard(id))

    def confirmation(self, id: str, *, acting_for: str) -> Confirmation:
        """The customer's card."""
        return self._app.ask(GetConfirmation(id, _customer(acting_for)))

    def link(self, id: str, *, acting_for: str, lasts: Duration = LINK_LASTS) -> ConfirmationLink:
        """A link to a page on which the customer can answer this one card, with no account."""
        return self._app.ask(CreateConfirmationLink(id, _customer(acting_for), seconds(lasts)))

    @overload
    def approve(
        self,
        id: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        reason: str | None = None,
        revision: int | None = None,
    ) -> Action: ...

    @overload
    def approve(self, id: str, *, acting_for: str, revision: int | None = None) -> Confirmation: ...

    def approve(
        self,
        id: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        reason: str | None = None,
        revision: int | None = None,
        acting_for: str | EllipsisType = ...,
    ) -> Action | Confirmation:
        """`arguments` is an edit, merged over the original."""
        if acting_for is not ...:
            if arguments is not None or reason is not None:
                raise UsageError("A customer confirms a call as it stands, with no edit or note.")
            return self._app.ask(Accept(id, _customer(acting_for), revision=revision))
        edit = None if arguments is None else _edit(arguments)
        return self.service.ask(decisions.Approve(id, edit, _text(reason), revision=revision))

    def approve_plan(
        self,
        id: str,
        *,
        strike: Sequence[int] = (),
        edit: Mapping[int, Mapping[str, Any]] | None = None,
        reason: str | None = None,
        revision: int | None = None,
    ) -> Action:
        """Approve a plan, less the steps in `strike` and with `edit`. Steps count from 1."""
        plan, edit = self.get(id), edit or {}
        if plan.kind is not Kind.PLAN:
            raise UsageError(f"{id} is not a plan.")
        steps = dict(enumerate(plan.arguments.get("steps", ()), 1))
        for number in {*strike, *edit} - steps.keys():
            raise EditRefused(f"The plan has no step {number!r}: it has 1 to {len(steps)}.")
        for number in strike:
            steps[number]["struck"] = True
        for number, changes in edit.items():
            step = steps[number]
            step["arguments"] = {**step.get("arguments", {}), **changes}
            step["open"] = {
                n: bound for n, bound in step.get("open", {}).items() if n not in changes
            }
        revision = plan.revision if revision is None else revision
        return self.approve(id, {"steps": list(steps.values())}, reason=reason, revision=revision)

    @overload
    def reject(
        self, id: str, reason: str | None = None, *, revision: int | None = None
    ) -> Action: ...

    @overload
    def reject(
        self, id: str, reason: str | None = None, *, acting_for: str, revision: int | None = None
    ) -> Confirmation: ...

    def reject(
        self,
        id: str,
        reason: str | None = None,
        *,
        revision: int | None = None,
        acting_for: str | EllipsisType = ...,
    ) -> Action | Confirmation:
        if acting_for is not ...:
            return self._app.ask(
                Decline(id, _customer(acting_for), _text(reason), revision=revision)
            )
        return self.service.ask(decisions.Reject(id, _text(reason), revision=revision))

    def complete(self, id: str, result: Any = None, *, revision: int | None = None) -> Action:
        """Record that a human-only action was done, or answer a question."""
        result = storable(result, NO_SECRETS)
        return self.service.ask(decisions.Complete(id, result, revision=revision))

    def resolve(
        self, id: str, *, happened: bool, result: Any = None, reason: str | None = None
    ) -> Action:
        """Say whether an `unknown` action took effect."""
        if type(happened) is not bool:
            raise UsageError(f"`happened` is True or False, not {happened!r}.")
        result = storable(result, NO_SECRETS)
        return self.service.ask(decisions.Resolve(id, happened, result, _text(reason)))

    def cancel(self, id: str, reason: str | None = None) -> Action:
        return self.service.ask(decisions.Cancel(id, _text(reason)))

    def cancel_run(
        self, agent: str, run_id: str, reason: str | None = None, *, tenant: str | None = None
    ) -> list[Action]:
        return self.service.ask(CancelRun(run_id, agent, _text(reason), tenant))

    def promote(self, ids: Sequence[str]) -> list[Action]:
        """Approve a run's staged calls together. They go live in order, until one fails."""
        return self.service.ask(decisions.Promote(list(ids)))

    def lift(self, id: str) -> Action:
        """Lift the rejection limit, given any action of the blocked tool in its run."""
        return self.service.ask(decisions.Lift(id))

    def reassign(self, id: str, to: str) -> Action:
        return self.service.ask(decisions.Reassign(id, to))

    def move(self, id: str, queue: str) -> Action:
        """Put a waiting action in another queue."""
        return self.service.ask(decisions.Transfer(id, queue))

    def extend(self, id: str, by: Duration) -> Action:
        return self.service.ask(decisions.Extend(id, seconds(by)))

    def grant(
        self,
        agent: str,
        tool: str,
        *,
        run_id: str | None = None,
        tenant: str | None = None,
        duration: Duration | None = None,
        condition: str | None = None,
        commands: str | Iterable[str] = (),
        reason: str | None = None,
    ) -> Grant:
        """Let later calls of a tool run without asking: in one run, for a time, or both."""
        length = None if duration is None else seconds(duration)
        named = (commands,) if isinstance(commands, str) else tuple(commands)
        request = GiveGrant(
            agent, tool, run_id, length, condition, _text(reason), commands=named, tenant=tenant
        )
        return self.service.ask(request)

    def revoke(self, grant_id: str) -> None:
        self.service.ask(RevokeGrant(grant_id))

    def pause(
        self,
        *,
        tool: str | None = None,
        agent: str | None = None,
        reason: str | None = None,
        tenant: str | None = None,
    ) -> Pause:
        """Stop one tool, one agent, or with neither, everything."""
        return self.service.ask(SetPause(tool, agent, _text(reason), tenant))

    def unpause(
        self,
        *,
        tool: str | None = None,
        agent: str | None = None,
        by: str | None = None,
        tenant: str | None = None,
    ) -> list[Pause]:
        """End your own pause of this tool and agent, or with `by` another's. Returns those left."""
        return self.service.ask(Unpause(tool, agent, by, tenant))

    def brakes(self) -> Brakes:
        """The pauses and grants in force."""
        return self.service.ask(ListBrakes())


def _customer(acting_for: str) -> str:
    """None is refused, so that a visitor who is not signed in never decides as staff."""
    return checked_name("customer's id in `acting_for`", acting_for)


def _edit(arguments: Mapping[str, Any] | str) -> Arguments:
    try:
        return reading.parse(arguments)
    except reading.BadArguments as error:
        raise EditRefused(f"The edit was refused: {error}.") from None


def _text(text: str | None) -> str | None:
    return None if text is None else str(text).encode(errors="backslashreplace").decode()
