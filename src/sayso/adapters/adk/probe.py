"""A sub-agent with no adapter, which proves that the patch to `PluginManager` holds."""

from collections.abc import AsyncGenerator, Callable

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types
from opentelemetry import trace

from sayso.adapters.bridge.patches import Patches

# ADK has no switch for one run's telemetry, but a span inherits its parent's "not sampled".
_UNSAMPLED = trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=False))


class _CallsItsTool(BaseLlm):
    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        (name,) = llm_request.tools_dict
        call = types.Part.from_function_call(name=name, args={})
        content = types.ModelContent("Done." if llm_request.contents[1:] else call)
        # ADK logs a warning for a reply that has no usage.
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=0)
        yield LlmResponse(content=content, usage_metadata=usage)


async def _run(function: Callable[[], str]) -> None:
    agent = LlmAgent(name="sayso_probe", model=_CallsItsTool(model="probe"), tools=[function])
    with trace.use_span(_UNSAMPLED):
        await InMemoryRunner(agent).run_debug("Call the tool.", quiet=True)


PATCHES = Patches("adk", _run)
