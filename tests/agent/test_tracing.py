import json
import subprocess
import sys

# In a process of its own: a tracer provider can be set only once.
SCRIPT = """
import asyncio, json, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sayso import Gate, Reviewer

spans, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(provider)
gate = Gate("support", url=sys.argv[1])

@gate.tool(secret="password")
async def login(password: str) -> None:
    with trace.get_tracer("app").start_as_current_span("bank"):
        pass
    raise ValueError(password)

with trace.get_tracer("app").start_as_current_span("turn"):
    outcome = gate.run("ticket").call("login", {"password": "hunter2"}, wait=0)
    Reviewer("lead", url=gate.url).approve(outcome.id)
    asyncio.run(gate.aresume(outcome.id))
print(json.dumps([json.loads(span.to_json()) for span in spans.get_finished_spans()]))
"""


def test_spans_nest_in_the_applications_trace_and_hold_no_secret(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path / "sayso.db"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    spans = json.loads(output)
    names = {span["context"]["span_id"]: span["name"] for span in spans}
    assert {span["name"]: names.get(span["parent_id"]) for span in spans} == {
        "turn": None,
        "sayso.propose": "turn",
        "sayso.approve": "turn",
        "sayso.wait": "turn",
        "sayso.execute": "sayso.wait",
        "bank": "sayso.execute",
    }
    (execute,) = (span for span in spans if span["name"] == "sayso.execute")
    assert execute["attributes"]["sayso.code"] == "TOOL_MAY_HAVE_RUN"
    assert execute["status"]["status_code"] == "ERROR"
    assert "hunter2" not in output
