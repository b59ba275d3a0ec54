import json

from tests.adapters.claude.conftest import event
from tests.judges import FINE, WRONG


def test_the_hook_allows_an_auto_call_only_after_a_good_opinion(served, run_hook, judge):
    served.apply(judge.policy('[tools.Bash]\ntier = "auto"'))
    options = ("--url", served.url, "--token", served.agent_token, "--wait", "0")
    for judge.answer, verdict in ((FINE, "allow"), (WRONG, "deny")):
        output = run_hook(event(input={"command": verdict}, id=verdict), *options)[1]
        assert json.loads(output)["hookSpecificOutput"]["permissionDecision"] == verdict
