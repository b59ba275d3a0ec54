"""One way to start, resume and continue an agent of each real framework.

A driver keeps its framework's state in a folder, so that another driver or process can go on.
"""

from importlib import import_module

DRIVERS = {
    "langchain": ("langchain", "LangChain"),
    "langgraph": ("langchain", "LangGraph"),
    "openai": ("openai_agents", "OpenAIAgents"),
    "pydantic": ("pydantic_ai", "PydanticAI"),
    "adk": ("adk", "Adk"),
}


def driver_class(framework):
    module, name = DRIVERS[framework]
    return getattr(import_module(f"{__name__}.{module}"), name)
