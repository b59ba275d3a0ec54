"""The guarantees, through every adapter, on the real frameworks."""

import itertools
import random
import time
from decimal import Decimal
from functools import partial

import pytest

from sayso import Code, Risk, ToolContext
from sayso.core.errors import EditRefused
from sayso.requests.audit import Erase
from sayso.service.actions import lifecycle
from tests.adapters.frameworks.script import FINAL, Script, email, get_order, refund
from tests.adapters.frameworks.stage import RULES, Stage
from tests.agent.test_nested_calls import record_nesting
from tests.helpers import PATIENCE, eventually, in_background


def test_a_turn_is_read_edited_rejected_and_handed_off_in_order(every_way):
    stage, reviewer = every_way, every_way.reviewer
    closing = ("close", "close_account", {"user": "u1"})
    explained = ("a", "refund", {"order_id": "A", "amount": 340, "reasoning": "It came broken."})
    script = Script([get_order("find"), explained, refund("b", 50, "B"), closing])
    edit = partial(reviewer.approve, arguments={"amount": 200})
    reject = partial(reviewer.reject, reason="Too late.")

    reply = stage.play(stage.agent(script), [edit, reject, lambda id: None])

    assert reply.text == FINAL
    assert stage.shop.effects == [("refund", "A", 200)]
    assert sorted(id for id, _ in script.results) == ["a", "b", "close", "find"]
    assert script.told("find") == "order A was delivered"
    assert "changed amount from 340 to 200" in script.told("a")
    assert "refunded 200" in script.told("a")
    assert "Too late." in script.told("b")
    assert "Only a person may do this" in script.told("close")
    first, second = stage.actions("refund")
    assert (first.reasoning, second.reasoning) == ("It came broken.", "Let me see to that.")
    assert first.run.id == stage.agent(script).run_id
    said = [(m.role, m.text, len(m.calls)) for m in reviewer.card(first.id).conversation]
    assert said == [("user", "Please refund my order.", 0), ("assistant", "Let me see to that.", 4)]
    assert script.schemas["refund"]["required"] == ["reasoning", "order_id", "amount"]


def test_every_store_gives_the_same_result(framework, deployment):
    stage = Stage(framework, deployment, suspend=True)
    script = Script([refund("a"), email("tell")])
    assert stage.play(stage.agent(script), stage.reviewer.approve).text == FINAL
    assert stage.shop.effects == [("refund", "A", 340), ("email", "sent")]


@pytest.mark.parametrize("ran", [True, False])
def test_a_framework_s_own_copy_of_an_erased_run_runs_nothing(suspending, ran):
    stage, scripts = suspending, [Script([refund("a"), email("tell")]) for _ in range(2)]
    first = stage.agent(scripts[0])
    stage.reviewer.approve(first.say().waiting[0])
    copy = stage.snapshot("copy")
    if ran:
        first.resume()
    stage.deployment.admin.ask(Erase(run_id=first.run_id))
    stage.agent(scripts[1], gate=stage.deployment.gate(), folder=copy).resume()
    assert len(stage.shop.effects) == 2 * ran
    assert f"ended as {'succeeded' if ran else 'cancelled'}" in scripts[1].told("a")


def test_a_preview_in_the_rules_is_shown_and_checked_again(waiting):
    stage, stock, seen = waiting, {"left": 500}, []

    def approve_and_spend(id):
        action = stage.reviewer.card(id).action
        seen.append((action.summary, action.preview.facts))
        stock["left"] = 400
        stage.reviewer.approve(id)

    rules = {"preview": lambda amount: stock["left"] - amount, "summary": lambda: "Pay it"}
    agent = stage.agent(Script([refund("a")]), tools={"refund": rules})
    assert stage.play(agent, approve_and_spend, approve_and_spend).text == FINAL
    assert seen == [("Pay it", 160), ("Pay it", 60)]
    assert stage.shop.effects == [("refund", "A", 340)]


def test_the_customer_confirms_one_call_and_declines_another(stage):
    script, app = Script([refund("a"), refund("b", 50, "B")]), stage.deployment.app()
    agent = stage.agent(script, tools={"refund": {"approver": "requester"}})
    agent.on_behalf_of = "user-7"

    def as_the_customer(step):
        with stage.gate.run("chat", on_behalf_of="user-7"):
            return step()

    def asked():
        found = [action for action in stage.actions() if action.awaits_requester]
        return len(found) == 2 and found

    running = in_background(partial(as_the_customer, agent.say))
    first, second = eventually(asked)
    assert not stage.suspend or running.result(PATIENCE).text is None
    assert stage.shop.pending() == []
    app.reject(second.id, "Not that one.", acting_for="user-7")
    app.approve(first.id, acting_for="user-7")
    reply = as_the_customer(agent.resume) if stage.suspend else running.result(PATIENCE)
    assert (reply.text, stage.shop.effects) == (FINAL, [("refund", "A", 340)])
    assert "The user declined this" in script.told("b")


def test_an_unlisted_tool_needs_approval(stage):
    script = Script([("a", "run_command", {"command": "u1"})])
    stage.play(stage.agent(script), stage.reviewer.reject)
    assert stage.shop.effects == []


def test_calls_that_need_nobody_neither_wait_nor_suspend(stage):
    script = Script([email("a", "one"), get_order("find"), email("b", "two"), email("c", "three")])
    assert stage.agent(script).say().text == FINAL
    assert stage.shop.effects == [("email", "one"), ("email", "two"), ("email", "three")]
    assert [action.status for action in stage.actions()] == ["succeeded"] * 4


def test_a_number_sent_as_text_does_not_slip_under_a_limit(stage):
    script = Script([refund("a", "900")])
    rules = {"refund": {"tier": "auto", "human_only_if": "args.amount > 500"}}
    assert stage.agent(script, tools=rules).say().text == FINAL
    assert stage.shop.effects == []
    # ADK would hand the tool the text itself. The others read it as a number, and so do the rules.
    (action,) = stage.actions()
    assert action.status == ("invalid" if stage.framework == "adk" else "handed_off")


class TestTwice:
    def test_two_resumes_at_once_refund_once_and_both_get_the_result(self, suspending):
        stage, scripts = suspending, [Script([refund("a", order_id="slow")]) for _ in range(2)]
        (waiting,) = stage.agent(scripts[0]).say().waiting
        stage.reviewer.approve(waiting)
        agents = [
            stage.agent(script, gate=stage.deployment.gate(), folder=stage.snapshot(f"copy{n}"))
            for n, script in enumerate(scripts)
        ]
        resumes = [in_background(agent.resume) for agent in agents]
        eventually(lambda: stage.shop.effects)
        time.sleep(0.2)
        stage.shop.ledger.release()
        assert [resume.result(PATIENCE).text for resume in resumes] == [FINAL] * 2
        assert [script.told("a") for script in scripts] == ["refunded 340"] * 2
        assert stage.shop.effects == [("refund", "slow", 340)]

    def test_a_tool_that_outlasts_its_lease_is_still_running(self, waiting):
        stage, script = waiting, Script([refund("a", order_id="slow")])
        gate = stage.deployment.gate(lease=0.3)
        running = in_background(stage.agent(script, gate=gate, tools={"refund": "auto"}).say)
        eventually(lambda: stage.shop.effects)
        (action,) = stage.actions()
        for _ in range(2):
            stage.deployment.clock.advance(0.2)
            renewed = stage.deployment.clock() + 0.2
            eventually(lambda at=renewed: stage.reviewer.get(action.id).deadline > at)
        assert stage.reviewer.get(action.id).status == "running"
        stage.shop.ledger.release()
        assert running.result(PATIENCE).text == FINAL
        assert stage.shop.effects == [("refund", "slow", 340)]

    def test_an_old_state_resumed_later_and_a_new_message_repeat_no_write(self, suspending):
        stage, script = suspending, Script([email("tell"), refund("a")])
        agent = stage.agent(script)
        stage.reviewer.approve(*agent.say().waiting)
        old = stage.agent(script, folder=stage.snapshot("old"))
        for reply in (agent.resume(), old.resume(), agent.say("Thanks!")):
            assert reply.text == FINAL
        assert script.told("a") == "refunded 340"
        assert stage.shop.effects == [("email", "sent"), ("refund", "A", 340)]

    def test_a_reused_call_id_is_a_new_action_only_with_other_arguments(self, waiting):
        for number, text in enumerate(("one", "two", "one")):
            waiting.agent(Script([email("a", text)]), folder=f"history{number}").say()
        assert waiting.shop.effects == [("email", "one"), ("email", "two")]

    def test_a_timeout_after_paying_may_have_happened_and_its_retry_asks(self, stage):
        script = Script([refund("a", order_id="timeout")], [refund("b", order_id="timeout")])
        stage.play(stage.agent(script, tools={"refund": "auto"}), stage.reviewer.reject)
        assert "may have happened" in script.told("a")
        assert [a.code for a in stage.actions()] == [Code.TOOL_MAY_HAVE_RUN, Code.TOOL_REJECTED]
        assert stage.shop.effects == [("refund", "timeout", 340)]

    def test_a_tool_error_says_that_nothing_happened(self, waiting):
        script = Script([refund("a", order_id="declined")])
        assert waiting.agent(script, tools={"refund": "auto"}).say().text == FINAL
        assert "failed and changed nothing: the card was declined" in script.told("a")

    def test_asking_again_after_a_worker_ran_it_joins_the_action(self, stage):
        gated = stage.gate.tool(stage.shop.function("refund"), risk=Risk("high", reversible=True))
        call = ("refund", {"order_id": "A", "amount": 340})
        script = Script([("a", *call)], "One moment.", [("b", *call)])
        agent = stage.agent(script, [gated], tools={})
        assert agent.say().text == "One moment."
        stage.reviewer.approve(stage.pending()[0].id)
        eventually(lambda: stage.actions()[0].status == "succeeded")
        assert agent.say("Any news?").text == FINAL
        assert script.told("b") == "refunded 340"
        assert (len(stage.actions()), stage.shop.effects) == (1, [("refund", "A", 340)])


class TestBatch:
    def test_each_call_gets_one_result_whatever_the_order_of_decisions(self, waiting):
        stage, orders = waiting, list(itertools.permutations(range(3)))
        turns = [
            [get_order(f"{n}-find"), *(refund(f"{n}-{k}", 10 + k, f"T{n}") for k in range(3))]
            for n in range(len(orders))
        ]
        script = Script(*turns)
        running = in_background(stage.agent(script).say)
        for order in orders:
            actions = stage.pending(3, running)
            for index in order:
                stage.reviewer.approve(actions[index].id)
        assert running.result(PATIENCE).text == FINAL
        assert [id for id, _ in script.results] == [call[0] for turn in turns for call in turn]
        assert stage.shop.effects == [
            ("refund", f"T{n}", 10 + k) for n in range(6) for k in range(3)
        ]

    def test_resuming_after_each_decision_repeats_no_sibling(self, suspending):
        stage, script = suspending, Script([email("hello"), refund("a", 1), refund("b", 2)])
        agent = stage.agent(script)
        first, second = agent.say().waiting
        stage.reviewer.approve(first)
        resumed = in_background(agent.resume)
        eventually(lambda: ("refund", "A", 1) in stage.shop.effects)
        stage.reviewer.approve(second)
        if resumed.result(PATIENCE).text is None:
            assert agent.resume().text == FINAL
        assert stage.shop.effects == [("email", "sent"), ("refund", "A", 1), ("refund", "A", 2)]
        assert script.told("a") == "refunded 1"
        assert script.told("b") == "refunded 2"

    def test_equal_calls_of_one_turn_are_two_actions(self, stage):
        script = Script([refund("a"), refund("b")])
        stage.play(stage.agent(script), [stage.reviewer.approve, stage.reviewer.reject])
        first, second = stage.actions()
        assert [twin.id for twin in stage.reviewer.card(first.id).twins] == [second.id]
        assert [twin.id for twin in stage.reviewer.card(second.id).twins] == [first.id]
        assert stage.shop.effects == [("refund", "A", 340)]

    def test_the_mail_that_announces_a_rejected_refund_goes_to_a_person(self, stage):
        script, reject = Script([refund("a"), email("tell")]), stage.reviewer.reject
        agent = stage.agent(script)
        if stage.suspend:
            reject(*agent.say().waiting)
            running = in_background(agent.resume)
        else:
            running = in_background(agent.say)
            reject(stage.pending(1, running)[0].id)
        (mail,) = stage.pending(1, running)
        assert (mail.tool, stage.shop.effects) == ("email", [])
        assert "follows a call that is rejected" in mail.rule
        reject(mail.id)
        assert (running.result(PATIENCE).text or agent.resume().text) == FINAL
        assert stage.shop.effects == []

    def test_a_rejected_call_never_runs_under_any_timing(self, framework, on_sqlite):
        stage, timing = Stage(framework, on_sqlite), random.Random(7)
        stage.deployment.apply("[settings]\nrejection_limit = 100")

        def dawdle():
            time.sleep(timing.random() / 50)

        rules = {"refund": {"check": dawdle}}
        turns = [[refund(f"{n}a", n, "A"), refund(f"{n}b", n, "B")] for n in range(5)]
        script = Script(*turns)
        running = in_background(stage.agent(script, tools=rules).say)
        for _ in turns:
            a, b = stage.pending(2, running)
            assert (a.arguments["order_id"], b.arguments["order_id"]) == ("A", "B")
            decisions = [(stage.reviewer.approve, a.id), (stage.reviewer.reject, b.id)]
            for decided in [in_background(*d) for d in timing.sample(decisions, 2)]:
                decided.result(PATIENCE)
        assert running.result(PATIENCE).text == FINAL
        assert stage.shop.effects == [("refund", "A", n) for n in range(5)]
        assert all("rejected" in script.told(f"{n}b") for n in range(5))


class TestEdit:
    def test_asking_for_the_original_again_shows_the_edit(self, stage):
        script = Script([refund("a")], [refund("b")])
        edit = partial(stage.reviewer.approve, arguments={"amount": 200})
        stage.play(stage.agent(script), edit, stage.reviewer.reject)
        again = stage.actions()[1]
        assert any("edited the same call before" in note for note in (again.rule, *again.notes))
        assert stage.shop.effects == [("refund", "A", 200)]

    def test_a_bad_edit_is_refused_and_the_call_still_waits(self, suspending):
        stage = suspending
        (id,) = stage.agent(Script([refund("a")])).say().waiting
        for amount, cause in ((5000, "args.amount > 500"), ("abc", "number")):
            with pytest.raises(EditRefused, match=cause):
                stage.reviewer.approve(id, {"amount": amount})
        assert stage.reviewer.get(id).status == "pending"

    def test_arguments_changed_in_the_store_do_not_run(self, suspending):
        stage, script = suspending, Script([refund("a")])
        agent = stage.agent(script)
        (id,) = agent.say().waiting
        stage.reviewer.approve(id)

        def tamper(work):
            work.mark(lifecycle.load(work, id), arguments={"order_id": "A", "amount": 499})

        stage.deployment.admin.commit(tamper)
        assert agent.resume().text == FINAL
        assert stage.reviewer.get(id).code == Code.ARGUMENTS_CHANGED
        assert stage.shop.effects == []


class TestRejection:
    def test_a_rejection_beats_a_standing_grant_under_a_new_id_too(self, stage):
        def reject_with_a_grant_in_force(id):
            stage.reviewer.grant("support", "refund", duration="1h")
            stage.reviewer.reject(id)

        script = Script([refund("a")], [refund("b")])
        stage.play(stage.agent(script), reject_with_a_grant_in_force, stage.reviewer.reject)
        assert stage.shop.effects == []

    def test_a_model_that_retries_for_ever_is_stopped(self, every_way):
        stage, script = every_way, Script(*([refund(f"c{n}", n)] for n in range(8)))
        reply = stage.play(stage.agent(script), stage.reviewer.reject, stage.reviewer.reject)
        assert "a reviewer has declined it" in reply.text
        assert "A person rejected this" in script.told("c0")
        assert "did not run. Do not repeat the call" in script.told("c0")

        restarted = stage.agent(script, gate=stage.deployment.gate())
        assert "a reviewer has declined it" in restarted.say("Try again.").text
        assert [a.status for a in stage.actions()] == ["rejected"] * 2 + ["blocked"] * 2
        assert stage.shop.effects == []

    def test_a_rejected_call_stays_dead_when_the_rules_relax(self, suspending):
        stage, script = suspending, Script([refund("a")])
        stage.reviewer.reject(*stage.agent(script).say().waiting)
        assert stage.agent(script, tools={"refund": "auto"}).resume_saying(True).text == FINAL
        assert "A person rejected this" in script.told("a")
        assert stage.shop.effects == []

    def test_the_frameworks_own_approval_decides_nothing(self, suspending):
        stage, script = suspending, Script([refund("a")])
        agent = stage.agent(script, wait=0)
        (id,) = agent.say().waiting
        agent.resume_saying(True)
        assert [action.id for action in stage.reviewer.pending()] == [id]
        assert stage.shop.effects == []


class TestNesting:
    def nested(self, stage, script):
        options = {"tools": {**RULES, "ask_*": "auto"}, "resumable": ["ask_*"]}
        payments = stage.agent(script, **options).as_tool("ask_payments")
        middle = Script([("m", "ask_payments", {"input": "Refund it."})], "Billing is done.")
        billing = stage.agent(middle, [payments], **options).as_tool("ask_billing")
        top = Script([("t", "ask_billing", {"input": "Sort it out."}), email("tell")])
        return stage.agent(top, [billing, *stage.shop.functions], **options)

    def test_a_call_two_levels_down_comes_to_the_same_inbox(self, stage):
        script = Script([refund("a"), refund("big", 900)])
        agent = self.nested(stage, script)
        running = in_background(agent.say)
        action, too_big = stage.pending(2, running)
        assert action.run.parents == (agent.run_id, f"{agent.run_id}/ask_billing")
        assert too_big.status == "handed_off"
        if stage.suspend and stage.framework in ("langchain", "langgraph", "openai"):
            assert action.id in running.result(PATIENCE).waiting
            assert stage.shop.effects == []
            woken = []
            stage.gate.on_resume(lambda *_: woken.append(self.nested(stage, script).resume()))
            stage.gate.run(agent.run_id).suspend(None, running.result().waiting)
            stage.reviewer.approve(action.id)
            stage.gate.worker().drain()
            (reply,) = woken
        else:
            stage.reviewer.approve(action.id)
            reply = running.result(PATIENCE)
        assert reply.text == FINAL
        assert stage.shop.effects == [("refund", "A", 340), ("email", "sent")]
        assert [a.status for a in stage.actions("ask_billing")] == ["succeeded"]
        assert stage.actions("ask_billing")[0].result == "Billing is done."

    def test_a_sub_agent_with_no_adapter_has_the_rules_of_its_parent(self, stage):
        script = Script([refund("a"), refund("big", 900)], "Billing is done.")
        billing = stage.agent(script).in_a_function("ask_billing")
        top = Script([("t", "ask_billing", {"input": "Sort it out."})])
        agent = stage.agent(top, [billing], tools={**RULES, "ask_*": "auto"})
        nesting = record_nesting(stage.gate)
        running = in_background(agent.say)
        action, too_big = stage.pending(2, running)
        assert (action.run.parents, too_big.status) == ((agent.run_id,), "handed_off")
        assert stage.shop.effects == []
        stage.reviewer.approve(action.id)
        assert running.result(PATIENCE).text == FINAL
        assert top.told("t") == "Billing is done."
        assert stage.shop.effects == [("refund", "A", 340)]
        (parent,) = stage.actions("ask_billing")
        assert set(nesting) == {("ask_billing", ()), ("refund", (parent.id,))}


class TestTimeout:
    def test_a_slow_reviewer_gives_waiting_and_a_retry_joins(self, waiting):
        script = Script([refund("a")], [refund("b")], "It is with a colleague.", [refund("c")])
        agent = waiting.agent(script, wait=0.05)
        assert agent.say().text == "It is with a colleague."
        assert "waiting for a person's approval" in script.told("b")
        (action,) = waiting.actions()
        waiting.reviewer.approve(action.id)
        assert agent.say("Any news?").text == FINAL
        assert script.told("c") == "refunded 340"
        assert (len(waiting.actions()), waiting.shop.effects) == (1, [("refund", "A", 340)])

    @pytest.mark.parametrize("cancelled", [False, True])
    def test_the_customer_writes_again_while_a_call_waits(self, suspending, cancelled):
        stage = suspending
        script = Script([email("hello"), refund("a")], "I am on it.", [refund("b")])
        agent = stage.agent(script)
        (id,) = agent.say().waiting
        if cancelled:
            stage.gate.run(agent.run_id).cancel(reason="The customer changed their mind.")
        assert agent.say("Hello?").text == "I am on it."
        assert script.told("hello") == "sent"
        assert id in script.told("a")
        if not cancelled:
            stage.reviewer.approve(id)
            assert agent.say("And now?").text == FINAL
        assert stage.shop.effects == [("email", "sent")] + [("refund", "A", 340)] * (not cancelled)

    def test_silence_expires_the_call(self, stage):
        script = Script([refund("a")])
        stage.play(stage.agent(script), lambda id: stage.deployment.clock.advance(31 * 60))
        assert "Nobody decided in time" in script.told("a")
        assert stage.shop.effects == []

    def test_a_hand_offs_result_reaches_the_model_that_follows_it_up(self, stage):
        call = ("close_account", {"user": "u1"})
        script = Script([("a", *call)], "A colleague has it.", [("b", *call)])
        agent = stage.agent(script)
        assert agent.say().text == "A colleague has it."
        stage.reviewer.complete(stage.pending()[0].id, "Closed by hand.")
        agent.say("Is it closed?")
        assert "Closed by hand." in script.told("b")
        assert stage.shop.effects == []


def test_an_async_tier_tool_of_the_framework_holds_its_turn(stage):
    script, rules = Script([refund("a")]), {"refund": Risk("high", reversible=True)}
    stage.play(stage.agent(script, tools=rules), stage.reviewer.approve)
    assert script.told("a") == "refunded 340"


def test_a_decorated_function_is_gated_once_with_its_own_options(stage):
    @stage.gate.tool(summary="Pay {amount}")
    def pay(amount: float, context: ToolContext) -> str:
        """Pay somebody."""
        return stage.shop.record("pay", amount, context.action_id)

    script = Script([("a", "pay", {"amount": 5})])
    edit = partial(stage.reviewer.approve, arguments={"amount": 3})
    assert stage.play(stage.agent(script, [pay]), edit).text == FINAL
    (action,) = stage.actions()
    assert action.summary.startswith("Pay 3")
    assert stage.shop.effects == [("pay", 3, action.id)]


@pytest.mark.parametrize("framework", ["openai", "pydantic"])
def test_a_framework_that_passes_the_models_text_on_keeps_money_exact(stage):
    @stage.gate.tool
    def pay(amount: Decimal) -> str:
        """Pay somebody."""
        return stage.shop.record("pay", str(amount))

    script = Script([("a", "pay", '{"reasoning": "Owed.", "amount": 12345678901234567.89}')])
    assert stage.play(stage.agent(script, [pay]), stage.reviewer.approve).text == FINAL
    assert (len(stage.actions()), stage.shop.effects) == (1, [("pay", "12345678901234567.89")])


def test_a_secret_reaches_the_tool_and_no_stored_conversation(suspending):
    stage, secret = suspending, "hunter2-hunter2"
    script = Script([get_order("find"), ("a", "run_command", {"command": secret})], [email("tell")])
    rules = {**RULES, "run_command": {"secret": "command"}}
    stage.reviewer.approve(*stage.agent(script, tools=rules).say().waiting)
    stage.agent(script, tools=rules, gate=stage.deployment.gate()).resume()
    assert stage.shop.effects == [("command", secret), ("email", "sent")]
    assert secret not in repr([stage.reviewer.card(action.id) for action in stage.actions()])
    # The same turn with another secret has the same key, so the key tells nothing of it.
    other = Script([get_order("find"), ("a", "run_command", {"command": "1234"})])
    stage.agent(other, tools=rules, gate=stage.deployment.gate("other")).say()
    assert len({a.turn for a in stage.reviewer.actions() if a.tool == "run_command"}) == 1


def test_a_worker_wakes_the_suspended_run_after_the_decision(suspending):
    stage, script = suspending, Script([refund("a"), email("tell")])
    agent, replies = stage.agent(script), []
    stage.gate.on_resume(lambda run, state, outcomes: replies.append(agent.resume()))
    waiting = agent.say().waiting
    stage.gate.run(agent.run_id).suspend(None, waiting)
    assert stage.gate.worker().drain() == 0
    stage.reviewer.approve(*waiting)
    stage.gate.worker().drain()
    assert [reply.text for reply in replies] == [FINAL]
    assert stage.shop.effects == [("refund", "A", 340), ("email", "sent")]


@pytest.mark.parametrize("kept", [0, 3600])
def test_a_list_is_kept_for_a_while_but_a_refusal_holds_at_once(waiting, monkeypatch, kept):
    monkeypatch.setattr("sayso.agent.gate._HIDDEN_KEPT", kept)
    waiting.agent(Script()).say()
    waiting.deployment.apply("[tools.email]\nhidden = true")
    waiting.agent(script := Script([email("a")]), folder="later").say()
    assert ("email" in script.schemas) == bool(kept)
    assert [action.code for action in waiting.actions()] == [Code.DENIED]


def test_a_hidden_tool_is_not_offered_and_is_refused_if_called(every_way):
    stage = every_way
    stage.deployment.apply("[tools.email]\nhidden = true")
    rules = RULES | {
        "close_account": {"hidden": True},
        "refund": {"deny_if": [{"if": "args.amount > 100", "reason": "Offer a voucher."}]},
    }
    script = Script([email("a"), ("b", "close_account", {"user": "u1"}), refund("c")])
    assert stage.agent(script, tools=rules).say().text == FINAL
    assert set(script.schemas) == {"get_order", "refund", "run_command"}
    assert all("This tool is not available." in script.told(id) for id in "ab")
    assert "Offer a voucher." in script.told("c")
    assert ([a.code for a in stage.actions()], stage.shop.effects) == ([Code.DENIED] * 3, [])
