import asyncio

from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.artifacts import InMemoryArtifactService
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner, Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import AgentTool
from google.adk.tools.mcp_tool import McpToolset, StreamableHTTPConnectionParams
from google.genai import types
from pydantic import BaseModel

from sayso.adapters.adk import Approvals, resumption, waiting_for
from tests.adapters.frameworks.drivers.base import RUN, Driver, Reply

SESSION = {"user_id": "customer", "session_id": RUN}


class Model(BaseLlm):
    model: str = "scripted"
    script: object

    async def generate_content_async(self, llm_request, stream=False):
        history = []
        for content in llm_request.contents:
            responses = [p.function_response for p in content.parts if p.function_response]
            if content.role == "model":
                ids = [part.function_call.id for part in content.parts if part.function_call]
                history.append(("assistant", ids))
            elif responses:
                history += [
                    ("tool", r.id, " ".join(map(str, r.response.values())), (r.response, r.parts))
                    for r in responses
                ]
            else:
                history.append(("user",))
        groups = llm_request.config.tools or ()
        declared = [found for group in groups for found in group.function_declarations or ()]
        step = self.script.next(history, {d.name: d.parameters_json_schema for d in declared})
        if stream:
            yield LlmResponse(content=types.ModelContent(step.text), partial=True)
        calls = [types.FunctionCall(id=id, name=name, args=args) for id, name, args in step.calls]
        parts = [types.Part(text=step.text), *(types.Part(function_call=call) for call in calls)]
        yield LlmResponse(content=types.Content(role="model", parts=parts))


class Request(BaseModel):
    input: str


class Adk(Driver):
    run_id = f"customer/{RUN}"
    extras = {}
    plugins = ()

    def agent(self, name="support", **fields):
        model = Model(script=self.script)
        if self.mcp_url:
            params = StreamableHTTPConnectionParams(url=self.mcp_url, timeout=60)
            self.functions = [McpToolset(connection_params=params)]
        return LlmAgent(name=name, model=model, tools=self.functions, **self.extras, **fields)

    def as_tool(self, name):
        return AgentTool(self.agent(name, input_schema=Request))

    def in_a_function(self, name):
        runner = InMemoryRunner(self.agent(name))
        runner.auto_create_session = True

        async def delegate(input: str) -> str:
            events = runner.run_async(new_message=types.UserContent(input), **SESSION)
            return [event async for event in events][-1].content.parts[0].text

        delegate.__name__ = name
        return delegate

    def say(self, text="Please refund my order."):
        return self.send(types.UserContent(text))

    def resume(self):
        return self.send(resumption(self.events))

    def resume_saying(self, approved):
        message = resumption(self.events)
        for part in message.parts:
            part.function_response.response = {"confirmed": approved}
        return self.send(message)

    @property
    def _sessions(self):
        return SqliteSessionService(str(self.folder / "sessions.db"))

    @property
    def events(self):
        return asyncio.run(self._sessions.get_session(app_name="shop", **SESSION)).events

    def send(self, message):
        plugins = [*self.plugins, *([Approvals(self.gate, **self.options)] if self.gate else [])]
        app = App(name="shop", root_agent=self.agent(), plugins=plugins)
        stores = {"session_service": self._sessions, "artifact_service": InMemoryArtifactService()}
        runner = Runner(app=app, auto_create_session=True, **stores)
        if self.mode == "sync":
            events = list(runner.run(new_message=message, **SESSION))
        else:
            events = asyncio.run(self._asend(runner, message))
        if any(event.long_running_tool_ids for event in events):
            return Reply(None, waiting_for(events))
        return Reply(events[-1].content.parts[0].text, [])

    async def _asend(self, runner, message):
        mode = StreamingMode.SSE if self.mode == "stream" else StreamingMode.NONE
        events = runner.run_async(
            new_message=message, run_config=RunConfig(streaming_mode=mode), **SESSION
        )
        try:
            return [event async for event in events]
        finally:
            await runner.close()
