"""A condition can read the run's tenant."""

from sayso.policy import examples
from sayso.policy.loader import parse

POLICY = """
[tools.pay]
auto_if = "run.tenant == 'acme'"
"""


def test_a_rule_holds_for_one_tenant_only(deployment):
    deployment.apply(POLICY)
    gate = deployment.gate()
    gate.tool(lambda: "paid", name="pay")
    outcomes = [gate.run(tenant=name).call("pay", wait=0) for name in ("acme", "globex", None)]
    assert [outcome.status for outcome in outcomes] == ["succeeded", "pending", "pending"]


def test_an_example_can_name_a_tenant():
    policy = POLICY + "[tools.pay.examples]\nauto = [{}]\n"
    assert list(examples.failures(parse(policy)))
    assert not list(examples.failures(parse(policy + "run.tenant = 'acme'")))
