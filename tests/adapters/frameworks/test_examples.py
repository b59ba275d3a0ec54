import runpy

import pytest

from tests.programs import ROOT

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize(
    "name",
    ["langchain_agent", "langgraph_graph", "openai_agents_agent", "pydantic_ai_agent", "adk_agent"],
)
def test_the_example_refunds_the_edited_amount_once(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[-2:] == [
        "Refunded $200 on order 88213.",
        "Your refund is on its way.",
    ]
