"""Schemathesis sends what the description allows and what it forbids, and checks the replies."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from sayso.core.clock import ManualClock
from sayso.core.principal import Role
from sayso.requests import wire
from sayso.requests.controls import Unpause
from sayso.server.api import openapi
from tests.deployment import Deployment
from tests.shop import Shop

EXAMPLES = int(os.environ.get("SAYSO_FUZZ_EXAMPLES", 4))


@pytest.fixture(scope="module")
def stocked(postgres, tmp_path_factory):
    """On PostgreSQL, which refuses more text and numbers than SQLite does."""
    made = Deployment(postgres.new_url(), ManualClock(), tmp_path_factory.mktemp("fuzz"), http=True)
    schema = schemathesis.openapi.from_url(f"{made.url}/openapi.json")
    schema.config.generation.update(with_security_parameters=False)
    yield Shop(made), schema
    made.close()


@pytest.mark.parametrize("one", wire.operations(), ids=lambda one: one.kind.__name__)
def test_no_input_gives_a_500_and_each_reply_is_as_described(stocked, one):
    shop, schema = stocked
    role = "agent" if Role.AGENT in one.kind.roles else "admin"
    headers = {"authorization": f"Bearer {shop.deployment.token(role, 'support')}"}
    operation, modes = schema[wire.API + one.path][one.method], schemathesis.GenerationMode
    sent = []
    # What an earlier operation paused would leave later ones nothing to decide.
    for pause in shop.reviewer.brakes().pauses:
        shop.deployment.admin.ask(Unpause(pause.tool, pause.agent))

    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        derandomize=True,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy() | operation.as_strategy(generation_mode=modes.NEGATIVE))
    def send(case):
        if one.path.startswith("/actions/{id}") and len(sent) % 4 != 3:
            case.path_parameters["id"] = shop.refund(run=shop.gate.run()).id
        checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
        sent.append(case.call_and_validate(headers=headers, checks=checks))

    send()
    assert sent
    assert 401 not in {reply.status_code for reply in sent}


def test_the_description_is_valid_and_explains_each_operation(server):
    document = server.client().get("/openapi.json").json()
    schemathesis.openapi.from_dict(document).validate()
    assert all(one["summary"] for path in document["paths"].values() for one in path.values())
    action = openapi.document()["components"]["schemas"]["Action"]["properties"]
    assert action["message"]["description"] == "What to tell the model."


def test_an_action_always_has_every_described_field(shop, server):
    action = server.api("agent", "support").get(f"/api/v1/actions/{shop.refund().id}").json()
    assert list(action) == openapi.document()["components"]["schemas"]["Action"]["required"]
