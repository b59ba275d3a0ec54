from tests.adapters.frameworks.script import FINAL, Script, email
from tests.judges import FINE, WRONG


def test_an_auto_call_waits_for_the_judge_and_only_an_objection_needs_a_person(stage, judge):
    stage.shop.deployment.apply(judge.policy())
    judge.answer = lambda case: WRONG if len(judge.requests) > 1 else FINE
    script = Script([email("a")], [("b", "email", {"text": "again"})])
    assert stage.play(stage.agent(script), stage.reviewer.approve).text == FINAL
    assert stage.shop.effects == [("email", "sent"), ("email", "again")]
    assert [action.basis for action in stage.actions("email")] == ["auto", "person"]
    assert "sent" in judge.cases[1]["conversation"][-2]["text"]
