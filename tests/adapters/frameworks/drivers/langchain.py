import asyncio

from fastmcp import Client
from langchain.agents import create_agent
from langchain.mcp import as_langchain_tool
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from sayso.adapters.langchain import Approvals, GatedToolNode, waiting_for
from tests.adapters.frameworks.drivers.base import RUN, Driver, Reply

CONFIG = {"configurable": {"thread_id": RUN}}


def _entry(message):
    if isinstance(message, ToolMessage):
        whole = message.content, message.artifact, message.status
        return "tool", message.tool_call_id, message.text, whole
    if isinstance(message, AIMessage):
        return "assistant", [call["id"] for call in message.tool_calls]
    return ("user",)


class Model(GenericFakeChatModel):
    messages: object = None
    script: object
    schemas: dict = {}
    disable_streaming: bool = True

    def bind_tools(self, tools, **_):
        functions = map(convert_to_openai_function, tools)
        return self.model_copy(update={"schemas": {f["name"]: f["parameters"] for f in functions}})

    def _generate(self, messages, stop=None, run_manager=None, **_):
        step = self.script.next([_entry(message) for message in messages], self.schemas)
        calls = [{"id": id, "name": name, "args": args} for id, name, args in step.calls]
        message = AIMessage(step.text, tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


class LangChain(Driver):
    before = after = ()
    """Other middleware."""
    config = CONFIG

    def graph(self, checkpointer=None):
        gating = [Approvals(self.gate, **self.options)] if self.gate else []
        middleware = [*self.before, *gating, *self.after]
        model = Model(script=self.script)
        return create_agent(model, self.functions, middleware=middleware, checkpointer=checkpointer)

    def say(self, text="Please refund my order."):
        return self.send({"messages": [HumanMessage(text)]})

    def resume(self):
        return self.send(None)

    def resume_saying(self, approved):
        with SqliteSaver.from_conn_string(self._path) as saver:
            interrupts = self.graph(saver).get_state(CONFIG).interrupts
        return self.send(Command(resume={found.id: {"approved": approved} for found in interrupts}))

    def in_a_function(self, name):
        return self.as_tool(name, create_agent(Model(script=self.script), self.functions))

    def as_tool(self, name, graph=None):
        graph = graph or self.graph()

        def delegate(input: str) -> str:
            return graph.invoke({"messages": [HumanMessage(input)]})["messages"][-1].text

        async def adelegate(input: str) -> str:
            return (await graph.ainvoke({"messages": [HumanMessage(input)]}))["messages"][-1].text

        return StructuredTool.from_function(delegate, adelegate, name, "Ask another agent.")

    @property
    def _path(self):
        return str(self.folder / "checkpoints.db")

    def send(self, input):
        if self.mode == "sync":
            with SqliteSaver.from_conn_string(self._path) as saver:
                result = self.graph(saver).invoke(input, self.config)
            self.state = result
        else:
            result = asyncio.run(self._asend(input))
        suspended = "__interrupt__" in self.state
        return Reply(None if suspended else self.state["messages"][-1].text, waiting_for(result))

    async def _asend(self, input):
        if self.mcp_url:
            async with Client(self.mcp_url) as client:
                self.functions = [
                    await as_langchain_tool(t, client) for t in await client.list_tools()
                ]
        async with AsyncSqliteSaver.from_conn_string(self._path) as saver:
            graph = self.graph(saver)
            if self.mode == "async":
                self.state = await graph.ainvoke(input, self.config)
                return self.state
            async for _ in graph.astream(input, self.config, stream_mode=["messages", "updates"]):
                pass
            found = await graph.aget_state(CONFIG)
            self.state = found.values | ({"__interrupt__": True} if found.interrupts else {})
            return found


class LangGraph(LangChain):
    node_options = {}
    with_retry = None

    def graph(self, checkpointer=None):
        gate = self.gate
        tools = (
            GatedToolNode(self.functions, gate, **self.options)
            if gate
            else ToolNode(self.functions)
        )
        offered = tools.model_tools if gate else tools.tools_by_name.values()
        model = Model(script=self.script).bind_tools(offered)

        def think(state: MessagesState, config: RunnableConfig):
            messages = state["messages"]
            if gate and (message := tools.stop_message(messages, config)):
                return {"messages": [AIMessage(message)]}
            return {
                "messages": [model.invoke(tools.answered(messages, config) if gate else messages)]
            }

        graph = StateGraph(MessagesState).add_node("model", think)
        node = tools.with_retry(**self.with_retry) if self.with_retry else tools
        graph.add_node("tools", node, **self.node_options)
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", tools_condition)
        return graph.compile(checkpointer)
