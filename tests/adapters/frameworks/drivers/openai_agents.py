import asyncio
import json

from agents import Agent, Runner, RunState, function_tool
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from sayso.adapters.openai_agents import Approvals
from tests.adapters.frameworks.drivers.base import RUN, Driver, Reply


def model(script):
    def respond(request):
        history = []
        for item in request.input:
            if item.get("type") == "function_call":
                history += [("assistant", [])] * (history[-1][0] != "assistant")
                history[-1][1].append(item["call_id"])
            elif item.get("type") == "function_call_output":
                history.append(("tool", item["call_id"], str(item["output"]), item["output"]))
            else:
                history.append((item["role"], []))
        step = script.next(history, {tool.name: tool.params_json_schema for tool in request.tools})
        calls = [function_call(name, args, call_id=id) for id, name, args in step.calls]
        return [assistant_message(step.text, item_id=f"message-{len(history)}"), *calls]

    return ScriptedModel([ModelStep.respond(respond)] * 12)


class OpenAIAgents(Driver):
    extras = {}

    def agent(self, name="support"):
        tools = [function_tool(f) if callable(f) else f for f in self.functions]
        return Agent(name, model=model(self.script), tools=tools, **self.extras)

    def as_tool(self, name):
        """Not guarded here: the agent that gets the tool has to see to that."""
        return self.agent(name).as_tool(name, "Ask another agent.")

    def in_a_function(self, name):
        agent = self.agent(name)

        async def delegate(input: str) -> str:
            return (await Runner.run(agent, input)).final_output

        return function_tool(delegate, name_override=name)

    def say(self, text="Please refund my order."):
        path = self.folder / "items.json"
        items = json.loads(path.read_text()) if path.exists() else []
        return self._send(lambda agent: [*items, {"role": "user", "content": text}])

    def resume(self, name="state.json"):
        text = (self.folder / name).read_text()
        return self._send(lambda agent: asyncio.run(RunState.from_string(agent, text)))

    def carry_on(self):
        if self.result.interruptions:
            return self.resume()
        return self._send(lambda agent: json.loads((self.folder / "items.json").read_text()))

    def resume_saying(self, approved):
        assert approved
        return self.resume("approved.json")

    def _send(self, make_input):
        if not self.gate:
            agent = self.agent()
            return Reply(asyncio.run(self._asend(agent, make_input(agent))).final_output, [])
        approvals = Approvals(self.gate, **self.options)
        agent = approvals.guard(self.agent())
        input = make_input(agent)
        with self.gate.run(RUN, on_behalf_of=self.on_behalf_of, tenant=self.tenant):
            if self.mode == "sync":
                self.result = result = Runner.run_sync(agent, input)
            else:
                self.result = result = asyncio.run(self._asend(agent, input))
            (self.folder / "items.json").write_text(json.dumps(approvals.left_waiting(result)))
        if not result.interruptions:
            return Reply(result.final_output, [])
        state = approvals.state_of(result)
        (self.folder / "state.json").write_text(state.to_string())
        for item in state.get_interruptions():
            state.approve(item, always_approve=True)
        (self.folder / "approved.json").write_text(state.to_string())
        return Reply(None, approvals.waiting_for(result))

    async def _asend(self, agent, input):
        if self.mcp_url:
            patience = {"client_session_timeout_seconds": 60}
            async with MCPServerStreamableHttp(
                {"url": self.mcp_url}, name="files", **patience
            ) as files:
                agent.mcp_servers = [files]
                return await Runner.run(agent, input)
        if self.mode == "async":
            return await Runner.run(agent, input)
        result = Runner.run_streamed(agent, input)
        async for _ in result.stream_events():
            pass
        return result
