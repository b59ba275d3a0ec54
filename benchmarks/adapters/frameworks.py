"""One run of each real framework: the model calls `look_up` once for each key, and replies."""

from benchmarks.shop import look_up

RULES = {"look_up": {"read_only": True}}


def _langchain_turn(given, key):
    from langchain_core.messages import AIMessage

    call = {"id": key, "name": "look_up", "args": given.arguments(key)}
    return AIMessage("", tool_calls=[call])


def _thread(key):
    return {"configurable": {"thread_id": key}, "recursion_limit": 1000}


def langchain(lab, gate):
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

    from sayso.adapters.langchain import Approvals

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    model = Model(messages=iter(()))
    middleware = [Approvals(gate, tools=RULES)] if gate else []
    agent = create_agent(model, [look_up], middleware=middleware)

    def step(given, *keys):
        model.messages = iter([*(_langchain_turn(given, key) for key in keys), "Done."])
        agent.invoke({"messages": given.conversation(keys[0])}, _thread(keys[0]))

    return step


def langgraph(lab, gate):
    """The tool node alone, since the model's node is the application's."""
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    from sayso.adapters.langchain import GatedToolNode

    node = GatedToolNode([look_up], gate, tools=RULES) if gate else ToolNode([look_up])
    graph = StateGraph(MessagesState).add_node("tools", node).set_entry_point("tools").compile()

    def step(given, *keys):
        messages = given.conversation(keys[0])
        for key in keys:
            messages.append(_langchain_turn(given, key))
            messages = graph.invoke({"messages": messages}, _thread(keys[0]))["messages"]

    return step


def openai_agents(lab, gate):
    from agents import Agent, Runner, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    from sayso.adapters.openai_agents import Approvals

    agent = Agent("support", tools=[function_tool(look_up, strict_mode=False)])
    if gate:
        Approvals(gate, tools=RULES).guard(agent)

    def step(given, *keys):
        turns = [[function_call("look_up", given.arguments(key), call_id=key)] for key in keys]
        agent.model = ScriptedModel([*turns, [assistant_message("Done.")]])
        run = Runner.run(agent, given.conversation(keys[0]), max_turns=len(keys) + 1)
        lab.loop.run_until_complete(run)

    return step


def pydantic_ai(lab, gate):
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai import messages as parts
    from pydantic_ai.models.function import FunctionModel

    from sayso.adapters.pydantic_ai import Approvals

    replies = []

    async def reply(messages, info):
        return parts.ModelResponse([replies.pop(0)])

    def message(role, content):
        if role == "user":
            return parts.ModelRequest([parts.UserPromptPart(content)])
        return parts.ModelResponse([parts.TextPart(content)])

    capabilities = [Approvals(gate, tools=RULES)] if gate else []
    agent = Agent(FunctionModel(reply), tools=[look_up], capabilities=capabilities)

    def step(given, *keys):
        replies.extend(parts.ToolCallPart("look_up", given.arguments(key), key) for key in keys)
        replies.append(parts.TextPart("Done."))
        history = [message(**said) for said in given.conversation(keys[0])]
        limits = UsageLimits(request_limit=None)
        run = agent.run(message_history=history, conversation_id=keys[0], usage_limits=limits)
        lab.loop.run_until_complete(run)

    return step


def adk(lab, gate):
    from google.adk.agents import LlmAgent
    from google.adk.apps import App
    from google.adk.events import Event
    from google.adk.models import BaseLlm, LlmResponse
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    from sayso.adapters.adk import Approvals

    replies = []

    class Model(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=1)
            yield LlmResponse(content=types.ModelContent(replies.pop(0)), usage_metadata=usage)

    def event(role, content):
        if role == "user":
            return Event(author="user", content=types.UserContent(content))
        return Event(author="support", content=types.ModelContent(content))

    agent = LlmAgent(name="support", model=Model(model="scripted"), tools=[look_up])
    plugins = [Approvals(gate, tools=RULES)] if gate else []
    runner = InMemoryRunner(app=App(name="shop", root_agent=agent, plugins=plugins))
    sessions = runner.session_service

    async def run(given, keys):
        calls = (types.FunctionCall(id=k, name="look_up", args=given.arguments(k)) for k in keys)
        replies.extend([*(types.Part(function_call=call) for call in calls), "Done."])
        *earlier, last = (event(**said) for said in given.conversation(keys[0]))
        ids = {"user_id": "customer", "session_id": keys[0]}
        session = await sessions.create_session(app_name="shop", **ids)
        for each in earlier:
            await sessions.append_event(session, each)
        async for _ in runner.run_async(new_message=last.content, **ids):
            pass
        await sessions.delete_session(app_name="shop", **ids)

    return lambda given, *keys: lab.loop.run_until_complete(run(given, keys))
