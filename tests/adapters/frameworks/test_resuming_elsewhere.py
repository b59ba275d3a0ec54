"""A framework's state does not say which `with gate.run(…):` its calls were suspended in."""

import pytest

from tests.adapters.frameworks.script import Script, refund
from tests.adapters.frameworks.stage import Stage


@pytest.mark.parametrize("approves", [True, False])
def test_a_call_resumed_outside_its_run_is_not_proposed_again(framework, on_sqlite, approves):
    stage = Stage(framework, on_sqlite, "async", suspend=True)
    agent = stage.agent(Script([refund("a")]))
    agent.tenant = "acme"
    with stage.gate.run(agent.run_id, tenant="acme"):
        (id,) = agent.say().waiting
    stage.reviewer.approve(id) if approves else stage.reviewer.reject(id, "Too late.")

    agent.tenant = None
    # Some frameworks wrap a hook's error in their own.
    with pytest.raises(Exception, match=rf"{id}.*gate\.run\('{agent.run_id}', tenant='acme'\)"):
        agent.resume()
    assert ([action.id for action in stage.actions()], stage.shop.effects) == ([id], [])

    agent.tenant = "acme"
    with stage.gate.run(agent.run_id, tenant="acme"):
        agent.resume()
    assert [action.id for action in stage.actions()] == [id]
    assert len(stage.shop.effects) == approves
