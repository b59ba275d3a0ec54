"""A sub-agent with no adapter, which proves that the patch to `Agent` holds."""

from collections.abc import Callable

import pydantic_ai
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from sayso.adapters.bridge.patches import Patches


async def _run(function: Callable[[], str]) -> None:
    agent = Agent(TestModel(), name="sayso_probe", tools=[function])
    agent.instrument = False
    # The first run of a process prints a banner, which should be about the application's agent.
    banner, pydantic_ai.BANNER_ENABLED = pydantic_ai.BANNER_ENABLED, False
    try:
        await agent.run("Call the tool.")
    finally:
        pydantic_ai.BANNER_ENABLED = banner


PATCHES = Patches("pydantic-ai", _run)
