import asyncio
import json

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
    is_multi_modal_content,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from sayso.adapters.pydantic_ai import Approvals, resumption, waiting_for
from tests.adapters.frameworks.drivers.base import RUN, Driver, Reply


def _as_sent(item):
    return (item.kind, item.media_type, item.identifier) if is_multi_modal_content(item) else item


def model(script):
    def step_after(messages, info):
        history = []
        for message in messages:
            if isinstance(message, ModelResponse):
                history.append(("assistant", [call.tool_call_id for call in message.tool_calls]))
                continue
            for part in message.parts:
                if isinstance(part, ToolReturnPart):
                    extra = [p.content for p in message.parts if isinstance(p, UserPromptPart)]
                    items = list(map(_as_sent, part.content_items(mode="jsonable")))
                    whole = items, part.outcome, part.metadata, extra
                    history.append(("tool", part.tool_call_id, part.model_response_str(), whole))
                else:
                    history.append(("user",))
        return script.next(history, {t.name: t.parameters_json_schema for t in info.function_tools})

    def respond(messages, info):
        step = step_after(messages, info)
        calls = [ToolCallPart(name, args, id) for id, name, args in step.calls]
        return ModelResponse([TextPart(step.text), *calls])

    async def stream(messages, info):
        step = step_after(messages, info)
        yield step.text
        for index, (id, name, args) in enumerate(step.calls):
            yield {index: DeltaToolCall(name, json.dumps(args), tool_call_id=id)}

    return FunctionModel(respond, stream_function=stream)


class PydanticAI(Driver):
    extras = {}
    others = ()

    def agent(self):
        self.approvals = self.gate and Approvals(self.gate, **self.options)
        if self.mcp_url:
            self.extras = {"toolsets": [MCPToolset(self.mcp_url, init_timeout=60)]}
        return Agent(
            model(self.script),
            tools=self.functions,
            output_type=[str, DeferredToolRequests],
            capabilities=[*filter(None, [self.approvals]), *self.others],
            **self.extras,
        )

    def in_a_function(self, name):
        return self.as_tool(name, Agent(model(self.script), tools=self.functions))

    def as_tool(self, name, agent=None):
        agent = agent or self.agent()

        async def delegate(input: str) -> str:
            return (await agent.run(input)).output

        return Tool(delegate, name=name)

    @property
    def history(self):
        path = self.folder / "history.json"
        return ModelMessagesTypeAdapter.validate_json(path.read_bytes()) if path.exists() else []

    def say(self, text="Please refund my order."):
        agent = self.agent()
        return self.send(agent, text, self.approvals and self.approvals.left_waiting(self.history))

    def resume(self):
        return self.send(self.agent(), None, resumption(self.history))

    def resume_saying(self, approved):
        ids = resumption(self.history).approvals
        results = DeferredToolResults(approvals=dict.fromkeys(ids, approved))
        return self.send(self.agent(), None, results)

    def send(self, agent, prompt, results):
        given = {
            "message_history": self.history,
            "deferred_tool_results": results,
            "conversation_id": RUN,
        }
        if self.mode == "sync":
            result = agent.run_sync(prompt, **given)
        elif self.mode == "async":
            result = asyncio.run(agent.run(prompt, **given))
        else:
            result = asyncio.run(self._stream(agent, prompt, given))
        (self.folder / "history.json").write_bytes(result.all_messages_json())
        return Reply(result.output if isinstance(result.output, str) else None, waiting_for(result))

    async def _stream(self, agent, prompt, given):
        async with agent.run_stream_events(prompt, **given) as events:
            return [event async for event in events][-1].result
