"""Any order of proposals, decisions, restarts and waits keeps the invariants."""

import contextlib
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    invariant,
    rule,
    run_state_machine_as_test,
)

from sayso import OutcomeUnknown, SaysoError, Status, ToolContext, ToolError
from sayso.core.clock import ManualClock
from sayso.core.status import FINAL
from sayso.core.transitions import TRANSITIONS, Move
from sayso.requests.audit import VerifyLog
from tests.deployment import Deployment

FAULTS = {13: ToolError, 14: TimeoutError, 15: OutcomeUnknown}
AMOUNTS = st.sampled_from([10, 10, 20, 900, *FAULTS])


class Approvals(RuleBasedStateMachine):
    actions = Bundle("actions")

    def __init__(self, new_url, parent):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory(dir=parent)
        self.deployment = Deployment(
            new_url(self.folder.name), ManualClock(), Path(self.folder.name)
        )
        self.reviewer = self.deployment.reviewer()
        self.ran, self.approved, self.known, self.ended = Counter(), {}, {}, {}
        self.paused = self.tightened = False
        self.faults = []
        self.restart()

    @rule()
    def restart(self):
        self.gate = self.deployment.gate()
        self.deployment.store.cache.clear()

        @self.gate.tool(human_only_if="args.amount > 500")
        def refund(context: ToolContext, amount: int) -> None:
            self.ran[context.action_id] += 1
            approved, until = self.approved.get(context.action_id, (None, 0))
            if (
                approved != amount
                or self.paused
                or self.tightened
                or self.gate.service.now() >= until
            ):
                self.faults.append(context.action_id)
            if amount in FAULTS:
                raise FAULTS[amount]

    @rule(target=actions, run=st.sampled_from("ab"), call=st.sampled_from("123"), amount=AMOUNTS)
    def propose(self, run, call, amount):
        outcome = self.gate.run(run).call("refund", {"amount": amount}, call_id=call, wait=0)
        assert self.known.setdefault((run, call, amount), outcome.id) == outcome.id
        return outcome.id

    @rule(id=actions, edit=st.none() | st.sampled_from([11, 900]), resume=st.booleans())
    def approve(self, id, edit, resume):
        before, now = self.reviewer.get(id), self.gate.service.now()
        is_edit = edit not in (None, before.arguments["amount"])
        allowed = before.status == "pending" and edit != 900 and not (is_edit and self.tightened)
        with contextlib.nullcontext() if allowed else pytest.raises(SaysoError):
            self.reviewer.approve(id, edit and {"amount": edit})
            assert now < before.created_at + 30 * 60
            self.approved[id] = edit or before.arguments["amount"], now + 3600
        if resume:
            self.resume(id)

    @rule(id=actions, decision=st.sampled_from(["reject", "cancel", "complete", "lift"]))
    def decide(self, id, decision):
        with contextlib.suppress(SaysoError):
            getattr(self.reviewer, decision)(id)
            if decision != "lift":
                self.approved.pop(id, None)

    @rule(id=actions, happened=st.booleans())
    def resolve(self, id, happened):
        unknown = self.reviewer.get(id).status == "unknown"
        with contextlib.nullcontext() if unknown else pytest.raises(SaysoError):
            self.reviewer.resolve(id, happened=happened)

    @rule(id=actions)
    def resume(self, id):
        assert self.gate.resume(id, wait=0).status != "approved" or self.paused

    @rule()
    def work(self):
        self.gate.worker().drain()

    @rule(minutes=st.sampled_from([1, 10, 29, 61]))
    def wait(self, minutes):
        self.deployment.clock.advance(minutes * 60)

    @rule()
    def toggle_pause(self):
        (self.reviewer.unpause if self.paused else self.reviewer.pause)()
        self.paused = not self.paused

    @rule()
    def toggle_policy(self):
        self.tightened = not self.tightened
        self.deployment.apply('[tools.refund]\ntier = "human_only"' if self.tightened else "#")

    @invariant()
    def only_what_was_approved_runs_and_only_once(self):
        assert self.faults == []
        assert set(self.ran.values()) <= {1}

    @invariant()
    def statuses_tell_the_truth_and_final_ones_stay(self):
        for action in self.reviewer.actions():
            if action.status in FINAL or action.id in self.ended:
                assert self.ended.setdefault(action.id, action.status) == action.status
            says_it_ran = action.status in ("succeeded", "failed", "unknown")
            assert bool(self.ran.get(action.id)) == (says_it_ran and action.tier == "approve")
            assert action.deadline is None or action.deadline > self.gate.service.now()

    def teardown(self):
        assert self.deployment.admin.ask(VerifyLog()).problems == []
        self.deployment.close()
        self.folder.cleanup()


@pytest.mark.parametrize(("kind", "examples"), [("sqlite", 60), ("postgres", 15)])
def test_the_invariants_hold_in_any_order_of_events(request, tmp_path, kind, examples):
    def new_url(folder):
        return (
            request.getfixturevalue("postgres").new_url() if kind == "postgres" else f"{folder}/db"
        )

    run_state_machine_as_test(
        lambda: Approvals(new_url, tmp_path),
        settings=settings(
            max_examples=examples,
            stateful_step_count=40,
            derandomize=True,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_only_a_retry_leaves_a_final_status_and_only_a_claim_starts_a_tool():
    moves = [(move, old, new) for move, pairs in TRANSITIONS.items() for old, new in pairs.items()]
    assert [(move, old) for move, old, _ in moves if old in FINAL] == [(Move.CLAIM, Status.FAILED)]
    assert {move for move, _, new in moves if new is Status.RUNNING} == {Move.CLAIM}
