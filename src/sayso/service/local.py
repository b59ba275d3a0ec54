"""The service on a database."""

import contextlib

from sayso.core import tracing
from sayso.core.action import Action
from sayso.core.errors import Forbidden, StoreError
from sayso.core.ids import action_number, checked_tenant
from sayso.core.principal import Role
from sayso.requests.decisions import Decision
from sayso.requests.protocol import Reply, Request
from sayso.service.accounts import tenants
from sayso.service.dispatch import handler_for
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import PolicyFileLost
from sayso.store.rows import decoded

_COMMITS_PER_SEAL = 2000


class LocalService(Engine):
    def ask(self, request: Request[Reply]) -> Reply:
        kind, caller = type(request), self.caller
        if caller.role not in kind.roles and not (Role.ADMIN in kind.roles and caller.administers):
            raise Forbidden(
                f"{caller.name} has the {caller.role} role, and this needs "
                f"{' or '.join(sorted(kind.roles))}."
            )
        if caller.tenant is not None:
            request = tenants.confined(caller, request)
        elif kind.for_tenants and "tenant" in kind.__struct_fields__:
            checked_tenant(request.tenant)  # type: ignore[attr-defined]
        handle = handler_for(kind)
        if isinstance(request, Decision) and (tracer := tracing.tracer()):
            with tracing.span(tracer, f"sayso.{kind.__name__.lower()}") as span:
                decided = handle(self, request)
                tracing.describe(span, decided)
                return decided  # type: ignore[no-any-return]
        try:
            reply: Reply = handle(self, request)
        except PolicyFileLost:
            from sayso.requests.policies import AdoptPolicy

            assert self.policy_file
            self.ask(AdoptPolicy(self.policy_file.text))
            reply = handle(self, request)
        if self.store.commits > _COMMITS_PER_SEAL:
            self._seal()
        return reply

    def _seal(self) -> None:
        """Where no server or worker runs, the log is still sealed now and then."""
        from sayso.service.audit.seals import seal

        self.store.commits = 0
        with contextlib.suppress(StoreError):
            seal(self, batches=1)

    def recall(self, action_id: str) -> Action | None:
        number = action_number(action_id)
        doc = self.store.cache.get(number)
        action = decoded(number, doc) if doc else None
        return action if action and action.agent == self.caller.name else None

    def wake_judge(self, ids: tuple[str, ...]) -> None:
        from sayso.service.judge import runner

        runner.wake(self, ids)
        if self.caller.direct and self.caller.role is Role.AGENT:
            # A reviewer's edit needs an opinion too, and their process may lack the key.
            self.start_background()

    def start_background(self) -> None:
        from sayso.service.background import start_once

        start_once(self)
