"""Take an erased name out of the records that stand beside the actions."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from sayso.core.controls import Grant, Pause
from sayso.core.ids import alias, run_key
from sayso.core.notices import Notice
from sayso.service.actions.deduplication import Attempt
from sayso.service.audit.targets import Runs, Target
from sayso.service.delivery.outbox import OpenRequest, OutboxState
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.service.engine.records import Family
from sayso.service.engine.state import Controls, RunState
from sayso.service.learning.learned_records import ToolHistory
from sayso.service.learning.rates import Day
from sayso.service.learning.risk_model import Model
from sayso.store import lists
from sayso.store.rows import DEPLOYMENT, T

_ERASED = "(erased)"


class Traces:
    def __init__(self, ctx: CommandContext, target: Target, runs: Runs) -> None:
        self._ctx, self._target, self._runs = ctx, target, runs
        self._named = target.named_in

    def clear_run(self, key: str) -> None:
        """Keep what stops a replay: its digests of calls, and what people objected to."""
        ctx = self._ctx
        if state := ctx.get(records.RUN.key(key), RunState):
            rejections = {tool: self._without(by) for tool, by in state.kind_rejections.items()}
            objections = {tool: self._without(by) for tool, by in state.kind_objections.items()}
            ctx.set_run_state(
                key, grants=(), plan=None, kind_rejections=rejections, kind_objections=objections
            )
        name = self._target.name
        for record, _ in ctx.store.records(f"{records.RUN.key(key)}/"):
            if records.TURN.has(record) and name in record.removeprefix(records.TURN.prefix(key)):
                ctx.delete(record)
            elif records.ATTEMPTS.has(record):
                attempts = ctx.get(record, list[Attempt]) or []
                ctx.put(record, [self._attempt(attempt) for attempt in attempts])

    def _attempt(self, attempt: Attempt) -> Attempt:
        if attempt.erased:
            return attempt
        turn = "" if self._target.name in attempt.turn else attempt.turn
        return Attempt(alias(attempt.call_id), turn, attempt.action, erased=True)

    def clear_shared(self, keys: Iterable[str]) -> None:
        """Rewrite those of these records that serve everyone, and that can quote a name."""
        cleaners: dict[Family, tuple[type, Callable[[Any], Any]]] = {
            records.CONTROLS: (Controls, self._controls),
            records.GRANT: (Grant, self._grant),
            records.RUN: (RunState, lambda run: replace(run, grants=self._grants(run.grants))),
            records.NOTICE: (Notice, self._notice),
            records.OPEN_REQUEST: (OpenRequest, self._open_request),
            records.OUTBOX_STATE: (OutboxState, self._outbox),
            records.LEARNED_DAY: (Day, self._day),
            records.LEARNED_TOOL: (ToolHistory, self._history),
            records.LEARNED_MODEL: (Model, self._model),
        }
        for key in keys:
            for family, (kind, clean) in cleaners.items():
                old: Any = self._ctx.get(key, kind) if family.has(key) else None
                if old is not None and (new := clean(old)) != old:
                    self._ctx.put_or_delete(key, new)

    def events(self) -> list[int]:
        """The numbers of the deployment's events whose details have to go."""
        found = []
        for logged in self._ctx.store.chain(DEPLOYMENT):
            type, details = logged.event.type, logged.details
            if details and type == "granted":
                grant = convert(details["grant"], Grant)
                found += [logged.event.number] if self._grant(grant) != grant else []
            elif details and not self._target.spares(tenant := details.get("tenant")):
                is_theirs = self._is_erased(tenant) or self._named(details.get("reason"))
                found += [logged.event.number] if is_theirs else []
        return found

    def _grant(self, grant: Grant) -> Grant | None:
        """None if it is for the erased alone. Without its condition it would cover everyone."""
        target = self._target
        if target.spares(grant.tenant):
            return grant
        if self._is_erased(grant.tenant):
            return None
        if grant.run_id is not None:
            key = run_key(grant.agent, grant.run_id, grant.tenant)
            if key in self._runs or (
                self._named(grant.run_id)
                and not lists.every(self._ctx.store, lists.Filter(run_key=key), 1)
            ):
                return None
        quoted = (f"{mark}{target.name}{mark}" for mark in "'\"")
        if any(text in (grant.condition or "") for text in quoted) or self._named(*grant.commands):
            return None
        return replace(grant, reason=self._text(grant.reason))

    def _grants(self, grants: tuple[Grant, ...]) -> tuple[Grant, ...]:
        return tuple(filter(None, map(self._grant, grants)))

    def _pause(self, pause: Pause) -> Pause:
        if self._target.spares(pause.tenant):
            return pause
        return replace(pause, reason=self._text(pause.reason))

    def _controls(self, controls: Controls) -> Controls:
        pauses = tuple(self._pause(p) for p in controls.pauses if not self._is_erased(p.tenant))
        return replace(controls, pauses=pauses, grants=self._grants(controls.grants))

    def _notice(self, notice: Notice) -> Notice:
        if not self._is_erased(notice.tenant):
            return notice
        return replace(notice, tenant=alias(self._target.name), text=self._text(notice.text))

    def _open_request(self, request: OpenRequest) -> OpenRequest:
        return replace(request, notice=self._notice(request.notice))

    def _outbox(self, state: OutboxState) -> OutboxState:
        """A channel's refusal may quote the message."""
        dropped = tuple(replace(one, error=self._text(one.error) or "") for one in state.dropped)
        return replace(state, error=self._text(state.error), dropped=dropped)

    def _day(self, day: Day) -> Day:
        """What is learned holds no values, but a command or the name of an argument can be one."""
        names = "edits", "bins", "kinds", "entries"
        if self._is_erased(day.tenant):
            day = replace(day, tenant=alias(self._target.name))
        return replace(day, **{name: self._without(getattr(day, name)) for name in names})

    def _history(self, history: ToolHistory) -> ToolHistory | None:
        if self._is_erased(history.tenant):
            self._ctx.delete(records.LEARNED_MODEL.named(history.scope))
            return None
        bins = self._without(history.experience.bins)
        return replace(history, experience=replace(history.experience, bins=bins))

    def _model(self, model: Model) -> Model:
        tools = {
            name: replace(
                tool,
                ranges=self._without(tool.ranges),
                split=None if tool.split and self._named(tool.split.argument) else tool.split,
            )
            for name, tool in model.tools.items()
        }
        return replace(model, tools=tools)

    def _is_erased(self, tenant: str | None) -> bool:
        return (self._target.kind, self._target.name) == ("tenant", tenant)

    def _without(self, counts: dict[str, T]) -> dict[str, T]:
        return {name: count for name, count in counts.items() if not self._named(name)}

    def _text(self, text: str | None) -> str | None:
        return _ERASED if self._named(text) else text
