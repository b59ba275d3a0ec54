"""Each run has its own gate's rules and its own name, whatever else has used its agents."""

import asyncio

import pytest
from agents import Agent, Runner, RunState, SQLiteSession, handoff
from agents.testing import ScriptedModel, assistant_message, function_call

from sayso.adapters.openai_agents import Approvals
from sayso.core.errors import UsageError
from tests.adapters.frameworks.script import FINAL, Script, refund

LAX = {"refund": "auto", "ask_billing": "auto"}
STRICT = {"refund": "human_only", "ask_billing": "auto"}
ASK = ("t", "ask_billing", {"input": "Sort it out."})


def refunds(stage):
    return [(action.agent, action.status) for action in stage.actions("refund")]


def test_a_sub_agent_that_two_gates_share_has_the_rules_of_each_run(waiting):
    # ADK's sub-agent keeps its session, so its second run goes on with the script.
    billing = waiting.agent(Script([refund("a")], "Done.", [refund("b")])).in_a_function(
        "ask_billing"
    )
    for name, rules in (("lax", LAX), ("strict", STRICT)):
        gate = waiting.deployment.gate(name)
        waiting.agent(Script([ASK]), [billing], gate=gate, folder=name, tools=rules).say()
    assert refunds(waiting) == [("lax", "succeeded"), ("strict", "handed_off")]


def run(agent, input="Refund it.", **options):
    return asyncio.run(Runner.run(agent, input, **options))


@pytest.mark.parametrize("framework", ["openai"])
class TestOpenAIAgents:
    def leading_to(self, stage, billing, way, approvals):
        if way == "tool":
            driver = stage.agent(Script([ASK]), [billing.as_tool("ask_billing", "Ask.")])
        else:
            driver = stage.agent(Script([("h", "transfer_to_billing", {})]), [])
            driver.extras = {"handoffs": [handoff(billing)]}
        return approvals.guard(driver.agent())

    def billing(self, stage, way):
        turns = [[refund("a")]] if way == "tool" else [[], [refund("a")]]
        return stage.agent(Script(*turns)).agent("billing")

    @pytest.mark.parametrize("way", ["tool", "hand-off"])
    @pytest.mark.parametrize("one_gate", [False, True])
    def test_two_sets_of_rules_share_an_agent_in_runs_at_once(self, waiting, way, one_gate):
        billing, gate = self.billing(waiting, way), waiting.deployment.gate("lax")
        other = gate if one_gate else waiting.deployment.gate("strict")
        lax = self.leading_to(waiting, billing, way, Approvals(gate, tools=LAX))
        strict = self.leading_to(waiting, billing, way, Approvals(other, tools=STRICT))

        async def both():
            await asyncio.gather(*(Runner.run(agent, "Refund it.") for agent in (lax, strict)))

        asyncio.run(both())
        assert sorted(refunds(waiting)) == sorted(
            [("lax", "succeeded"), (other.name, "handed_off")]
        )

    def test_a_state_suspended_after_a_hand_off_resumes_under_its_own_gate(self, waiting):
        billing, lax = self.billing(waiting, "hand-off"), waiting.deployment.gate("lax")
        self.leading_to(waiting, billing, "hand-off", Approvals(lax, tools=LAX))
        approvals = Approvals(waiting.gate, suspend=True)
        agent = self.leading_to(waiting, billing, "hand-off", approvals)
        with waiting.gate.run("ticket"):
            result = run(agent)
        waiting.reviewer.approve(*approvals.waiting_for(result))
        state = asyncio.run(RunState.from_string(agent, approvals.state_of(result).to_string()))
        with waiting.gate.run("ticket"):
            assert run(agent, state).final_output == FINAL
        assert refunds(waiting) == [("support", "succeeded")]

    def test_a_hand_off_added_after_the_guard_is_gated_when_a_new_agent_resumes(self, waiting):
        def build():
            approvals, script = (
                Approvals(waiting.gate, suspend=True),
                Script([("h", "transfer_to_billing", {})]),
            )
            agent = approvals.guard(waiting.agent(script, []).agent())
            return approvals, agent.clone(handoffs=[self.billing(waiting, "hand-off")])

        with waiting.gate.run("ticket"):
            approvals, agent = build()
            result = run(agent)
            waiting.reviewer.reject(*approvals.waiting_for(result))
            saved, (_, agent) = approvals.state_of(result).to_string(), build()
            assert run(agent, asyncio.run(RunState.from_string(agent, saved))).final_output == FINAL
        assert waiting.shop.effects == []

    def test_a_run_that_starts_at_the_shared_agent_has_to_name_its_gate(self, waiting):
        billing, strict = self.billing(waiting, "tool"), waiting.deployment.gate("strict")
        self.leading_to(waiting, billing, "hand-off", Approvals(waiting.gate, tools=LAX))
        run(billing)
        self.leading_to(waiting, billing, "hand-off", Approvals(strict, tools=STRICT))
        with pytest.raises(UsageError, match="different rules lead to billing"):
            run(billing)
        with strict.run("ticket"):
            run(billing)
        assert refunds(waiting) == [("support", "succeeded"), ("strict", "handed_off")]

    def test_an_agent_that_a_tool_once_ran_keeps_no_rules(self, waiting):
        billing = self.billing(waiting, "tool")

        async def ask_billing(input: str) -> str:
            """Ask."""
            return (await Runner.run(billing, input)).final_output

        waiting.agent(Script([ASK]), [ask_billing], tools=STRICT).say()
        run(billing)
        assert (len(refunds(waiting)), len(waiting.shop.effects)) == (1, 1)

    def test_an_unguarded_agent_can_hand_off_to_a_guarded_one(self, waiting):
        billing = Approvals(waiting.gate, tools=STRICT).guard(self.billing(waiting, "hand-off"))
        model = waiting.agent(Script([("h", "transfer_to_billing", {})])).agent().model
        run(Agent("triage", model=model, handoffs=[billing]))
        assert refunds(waiting) == [("support", "handed_off")]

    @pytest.mark.parametrize("streamed", [False, True])
    def test_a_session_names_the_run_so_that_rejections_are_remembered(self, waiting, streamed):
        script = Script([refund("a")], "No.", [refund("b")])
        agent = Approvals(waiting.gate, wait=0).guard(waiting.agent(script).agent())
        session = SQLiteSession("ticket-9", waiting.folder / "session.db")

        async def stream():
            async for _ in Runner.run_streamed(agent, "Again.", session=session).stream_events():
                pass

        run(agent, session=session)
        waiting.reviewer.reject(waiting.pending()[0].id)
        asyncio.run(stream()) if streamed else run(agent, "Again.", session=session)
        session.close()
        assert {action.run.id for action in waiting.actions()} == {"ticket-9"}
        assert "A person rejected this" in script.told("b")

    def test_a_conversation_id_names_the_run_and_its_saved_state_keeps_it(self, waiting):
        id, name, arguments = refund("a")
        steps = [[function_call(name, arguments, call_id=id)], [assistant_message("Done.")]]
        approvals, agent = Approvals(waiting.gate, suspend=True), waiting.agent(None).agent()
        agent = approvals.guard(agent.clone(model=ScriptedModel(steps)))
        result = run(agent, conversation_id="conv_1")
        waiting.reviewer.approve(*approvals.waiting_for(result))
        state = asyncio.run(RunState.from_string(agent, approvals.state_of(result).to_string()))
        assert run(agent, state).final_output == "Done."
        assert [(a.run.id, a.status) for a in waiting.actions()] == [("conv_1", "succeeded")]

    def test_a_session_is_enough_to_suspend_and_an_entered_run_still_wins(self, waiting):
        approvals = Approvals(waiting.gate, suspend=True)
        agent = approvals.guard(waiting.agent(Script([refund("a")])).agent())
        session = SQLiteSession("x" * 500, waiting.folder / "session.db")
        result = run(agent, session=session)
        waiting.reviewer.approve(*approvals.waiting_for(result))
        assert run(agent, approvals.state_of(result), session=session).final_output == FINAL
        session.close()
        with waiting.gate.run("entered"):
            run(agent, conversation_id="c1")
        first, second = waiting.actions()
        assert (first.status, second.run.id) == ("succeeded", "entered")
