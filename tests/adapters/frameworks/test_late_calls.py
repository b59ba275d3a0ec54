"""The customer writes while a call waits, and a handler resumes the run after the decision."""

import pytest
from langchain.agents.middleware import ToolRetryMiddleware

from sayso import ToolContext
from tests.adapters.frameworks.script import FINAL, Script, refund
from tests.adapters.frameworks.stage import Stage

PAID = [("refund", "A", 340)]


class Chat:
    def __init__(self, stage, *turns, **options):
        self.stage, self.script, self.replies = stage, Script(*turns), []
        self.agent = stage.agent(self.script, **options)
        stage.gate.on_resume(lambda *_: self.replies.append(self.agent.carry_on().text))

    def say(self, text="Please refund my order."):
        if waiting := self.agent.say(text).waiting:
            self.stage.gate.run(self.agent.run_id).suspend({}, waiting)
        return waiting

    def work(self):
        for _ in range(3):
            self.stage.gate.worker().drain()
            self.stage.deployment.clock.advance(10)

    def heard(self, words):
        return sum(words in text for _, text in self.script.results)


@pytest.mark.parametrize("mode", ["sync", "stream"])
def test_the_approved_call_runs_once_and_the_model_hears(framework, on_sqlite, mode):
    stage = Stage(framework, on_sqlite, mode, suspend=True)
    chat = Chat(stage, [refund("a")], "Not yet.")
    (id,) = chat.say()
    chat.say("Any news?")
    stage.reviewer.approve(id, {"amount": 200})
    chat.work()
    assert (len(chat.replies), chat.heard("refunded 200")) == (1, 1)
    assert chat.agent.say("Thanks!").text == FINAL
    assert (chat.heard("refunded 200"), chat.heard("has not run")) == (1, 0)
    assert (stage.shop.effects, len(stage.actions())) == ([("refund", "A", 200)], 1)


def test_the_model_hears_of_a_rejection_and_nobody_is_asked_again(suspending):
    chat = Chat(suspending, [refund("a")], "Not yet.")
    (id,) = chat.say()
    chat.say("Any news?")
    suspending.reviewer.reject(id, "Too late for that")
    chat.work()
    assert (len(chat.replies), chat.heard("Too late for that")) == (1, 1)
    assert (suspending.shop.effects, len(suspending.actions())) == ([], 1)


@pytest.mark.parametrize("framework", ["langchain"])
def test_the_gate_is_found_among_other_middleware(suspending):
    chat = Chat(suspending, [refund("a")], "Not yet.")
    chat.agent.before = [ToolRetryMiddleware()]
    (id,) = chat.say()
    chat.say("Any news?")
    suspending.reviewer.approve(id)
    chat.work()
    assert (len(chat.replies), suspending.shop.effects) == (1, PAID)


@pytest.mark.parametrize("framework", ["openai"])
@pytest.mark.parametrize("resumes_the_state", [True, False])
def test_a_session_goes_on_after_the_late_call(suspending, resumes_the_state):
    from agents import Runner, SQLiteSession

    from sayso.adapters.openai_agents import Approvals

    stage, script, session = suspending, Script([refund("a")], "Not yet."), SQLiteSession("chat")
    approvals = Approvals(stage.gate, suspend=True)
    agent = approvals.guard(stage.agent(script).agent())
    result = Runner.run_sync(agent, "Refund it.", session=session)
    again = approvals.state_of(result) if resumes_the_state else []
    stage.gate.on_resume(lambda *_: Runner.run_sync(agent, again, session=session))
    stage.gate.run("chat").suspend({}, ids := approvals.waiting_for(result))
    script.turns = ("Not yet.", "Not yet.")
    Runner.run_sync(agent, "Any news?", session=session)
    stage.reviewer.approve(*ids)
    stage.gate.worker().drain()
    Runner.run_sync(agent, "Thanks!", session=session)
    assert (stage.shop.effects, [text for _, text in script.results]) == (PAID, ["refunded 340"])


def test_a_call_is_resumed_by_a_release_with_one_more_optional_argument(suspending):
    stage, script = suspending, Script([refund("a")])

    def newer(order_id: str, amount: float, note: str = "none", tag: str | None = None):
        """Reworded."""
        return stage.shop.record("refund", order_id, amount, note)

    newer.__name__ = "refund"
    stage.reviewer.approve(*stage.agent(script).say().waiting)
    assert stage.agent(script, [newer]).resume().text == FINAL
    assert stage.shop.effects == [("refund", "A", 340, "none")]


def test_a_second_call_waits_too(suspending):
    chat = Chat(suspending, [refund("a")], [refund("b", order_id="B")])
    for id in {*chat.say(), *chat.say("And the other order?")}:
        suspending.reviewer.approve(id)
    chat.work()
    assert (len(chat.replies), chat.heard("refunded 340")) == (1, 2)
    assert sorted(suspending.shop.effects) == [*PAID, ("refund", "B", 340)]


def test_the_model_hears_of_a_call_that_a_worker_ran(suspending):
    functions = [suspending.gate.tool(suspending.shop.function("refund"))]
    chat = Chat(suspending, [refund("a")], "Not yet.", functions=functions, tools={})
    (id,) = chat.say()
    chat.say("Any news?")
    suspending.reviewer.approve(id)
    chat.work()
    assert (len(chat.replies), chat.heard("refunded 340"), suspending.shop.effects) == (1, 1, PAID)


@pytest.mark.parametrize("framework", ["openai", "pydantic"])
def test_a_history_hears_of_a_call_that_ran_in_its_older_copy(suspending):
    chat = Chat(suspending, [refund("a")], "Not yet.")
    (id,) = chat.say()
    older = suspending.agent(chat.script, folder=suspending.snapshot("older"))
    chat.say("Any news?")
    suspending.reviewer.approve(id)
    older.resume()
    chat.say("And now?")
    assert (chat.heard("refunded 340"), suspending.shop.effects) == (1, PAID)


@pytest.mark.parametrize("framework", ["langchain"])
def test_a_call_is_not_made_again_in_another_person_s_request(suspending):
    stage = suspending
    chat = Chat(stage, [refund("a")], "Not yet.")
    mine, theirs = (stage.gate.run(chat.agent.run_id, on_behalf_of=who) for who in ("me", "you"))
    with mine:
        (id,) = chat.agent.say().waiting
        chat.agent.say("Any news?")
    stage.reviewer.approve(id)
    with theirs:
        chat.agent.carry_on()
    assert stage.shop.effects == []
    with mine:
        chat.agent.carry_on()
    assert stage.shop.effects == PAID


def test_a_forged_repeat_reaches_no_action_of_another_run(suspending):
    stage = suspending
    stage.gate.tool(stage.shop.function("refund"))
    other = stage.gate.run("other").call(*refund("a")[1:], wait=0)
    stage.reviewer.approve(other.id)
    assert stage.agent(Script([refund(f"again_{other.id}_1")])).say().waiting != [other.id]
    assert stage.shop.effects == []


@pytest.mark.parametrize("framework", ["langchain"])
def test_a_handler_that_ignores_its_call_is_reported_and_not_called_again(suspending):
    stage, wakes = suspending, []
    chat = Chat(stage, [refund("a")])
    stage.gate.on_resume(lambda run, state, outcomes: wakes.append(outcomes[0].code))
    (id,) = chat.say()
    stage.reviewer.approve(id)
    chat.work()
    assert wakes == ["APPROVED"]
    assert "without making the approved call" in stage.shop.action(id).notes[-1]
    stage.deployment.clock.advance(3600)
    chat.work()
    assert wakes == ["APPROVED", "APPROVAL_STALE"]


@pytest.mark.parametrize("framework", ["langchain"])
def test_a_handler_that_suspends_on_a_paused_call_is_woken_ever_more_slowly(suspending):
    stage, wakes = suspending, []
    chat = Chat(stage, [refund("a")])

    @stage.gate.on_resume
    def carry_on(run, state, outcomes):
        wakes.append(waiting := chat.agent.resume().waiting)
        if waiting:
            run.suspend(state, waiting)

    (id,) = chat.say()
    stage.reviewer.approve(id)
    stage.reviewer.pause(tool="refund")
    chat.work()
    assert (len(wakes), "3 times" in stage.shop.action(id).notes[-1]) == (3, True)
    stage.reviewer.unpause(tool="refund")
    chat.work()
    assert (len(wakes), stage.shop.effects) == (4, PAID)


def test_two_tenants_chats_of_one_id_each_wake_with_their_own_call_and_deps(suspending):
    stage, gate, checked = suspending, suspending.gate, set()

    def check(order_id: str, context: ToolContext):
        checked.add((order_id, context.deps))

    agents, ids = {}, {}
    gate.rebuild_deps(lambda run: f"{run.tenant}'s data")
    gate.on_resume(lambda run, *_: agents[run.tenant].carry_on())
    for tenant in ("acme", "globex"):
        script = Script([refund("a", order_id=tenant)], "Not yet.")
        agents[tenant] = stage.agent(script, folder=tenant, tools={"refund": {"check": check}})
        agents[tenant].tenant = tenant
        with gate.run(agents[tenant].run_id, tenant=tenant) as run:
            (ids[tenant],) = agents[tenant].say().waiting
            run.suspend({}, [ids[tenant]])
            agents[tenant].say("Any news?")
    stage.reviewer.approve(ids["acme"])
    stage.reviewer.reject(ids["globex"], "Too late for that")
    gate.worker().drain()

    assert stage.shop.effects == [("refund", "acme", 340)]
    assert [action.run.tenant for action in stage.actions()] == ["acme", "globex"]
    assert checked == {("acme", "acme's data"), ("globex", "globex's data")}
    acme, globex = (str(agent.script.results) for agent in agents.values())
    assert ("refunded 340" in acme, "Too late" in acme) == (True, False)
    assert ("refunded 340" in globex, "Too late" in globex) == (False, True)
