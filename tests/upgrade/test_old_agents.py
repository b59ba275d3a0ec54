"""A server is upgraded before its agents, so it has to understand those of the last release."""

import json
from pathlib import Path

from sayso.requests.wire import operations
from tests.upgrade.api_shape import shape

RELEASED = json.loads(Path(__file__).with_name("release-api.json").read_text())


def test_the_api_takes_all_that_an_old_agent_sends_and_gives_all_that_it_needs():
    now = shape(operations())
    for route, then in RELEASED.items():
        assert set(then["may_send"]) <= set(now[route]["may_send"]), route
        assert set(then["must_send"]) >= set(now[route]["must_send"]), route
        assert set(then["always_gets"]) <= set(now[route]["always_gets"]), route
