import pytest

from sayso import Risk, SaysoError


@pytest.mark.parametrize(
    ("options", "status", "holds_turn"),
    [
        ({}, "pending", True),
        ({"read_only": True}, "succeeded", True),
        ({"risk": Risk("low", True, "user")}, "succeeded", True),
        ({"risk": Risk("low", False, "local")}, "pending", False),
        ({"risk": Risk("low", True, "org")}, "pending", False),
        ({"risk": Risk("medium", True, "local")}, "pending", False),
        ({"risk": Risk("high", False, "external")}, "pending", True),
        ({"risk": Risk("critical", True, "local")}, "handed_off", False),
        ({"risk": Risk("critical"), "tier": "approve"}, "pending", True),
        ({"tier": "human_only", "auto_if": "true"}, "handed_off", False),
        ({"auto_if": "true"}, "succeeded", True),
        ({"auto_if": lambda: True, "human_only_if": "true"}, "handed_off", False),
    ],
)
def test_a_tools_options_give_its_tier(sync_shop, options, status, holds_turn):
    sync_shop.gate.tool(name="tool", **options)(lambda: None)
    outcome = sync_shop.call("tool", {})
    assert (outcome.status, outcome.action.holds_turn) == (status, holds_turn)


def test_a_policy_replaces_the_codes_tier_and_names_itself_on_the_action(shop):
    assert shop.call("search", {"query": "a"}).status == "succeeded"
    version = shop.deployment.apply('[tools."*"]\ntier = "approve"\n[tools.refund]\ntier = "auto"')
    held = shop.call("search", {"query": "a"})
    assert (held.status, held.action.policy_version) == ("pending", version.number)
    assert shop.refund(10).status == "succeeded"
    assert shop.refund(900).status == "handed_off"


def test_a_policy_that_sets_the_tier_overrides_the_codes_auto_if(shop):
    shop.gate.tool(name="a", auto_if="true")(lambda: None)
    shop.gate.tool(name="b", auto_if=lambda: True)(lambda: None)
    shop.deployment.apply('[tools."?"]\ntier = "approve"')
    assert shop.call("a", {}).status == shop.call("b", {}).status == "pending"


def test_relaxing_a_rule_does_not_revive_a_rejected_call(shop):
    outcome = shop.rejected(shop.refund(call_id="c1"))
    shop.deployment.apply('[tools.refund]\ntier = "auto"')
    assert shop.resume(outcome).status == shop.refund(call_id="c1").status == "rejected"
    assert (shop.refund(call_id="c2").status, shop.effects) == ("pending", [])


@pytest.mark.parametrize("rule", ['tier = "human_only"', 'human_only_if = "args.amount > 100"'])
def test_tightening_a_rule_stops_an_approved_call(shop, rule):
    outcome = shop.refund()
    shop.reviewer.approve(outcome.id)
    shop.deployment.apply(f"[tools.refund]\n{rule}")
    assert (shop.resume(outcome).code, shop.effects) == ("POLICY_CHANGED", [])


@pytest.mark.parametrize("objection", ["reject", "edit"])
def test_an_objection_ends_auto_if_for_that_tool_in_that_run(shop, objection):
    shop.deployment.apply('[tools.refund]\nauto_if = "args.amount < 50"')
    outcome = shop.refund()
    shop.rejected(outcome) if objection == "reject" else shop.approved(outcome, amount=300)
    assert shop.refund(10).status == "pending"
    assert shop.refund(10, run=shop.gate.run("other")).status == "succeeded"


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"tier": "aprove"}, "Did you mean 'approve'"),
        ({"teir": "auto"}, "Did you mean 'tier'"),
        ({"secret": "pasword"}, "Did you mean 'password'"),
        ({"summary": "Set {pasword}"}, "Did you mean 'password'"),
        ({"auto_if": "password == ''"}, "args.password"),
        ({"human_only_if": "args.a >"}, "not valid CEL"),
        ({"timeout": "soon"}, "not a length of time"),
        ({"read_only": "no"}, "True or False"),
        ({"schema": {"type": "obejct"}}, "not valid JSON Schema"),
        ({"name": "refund"}, "already"),
    ],
)
def test_a_mistake_in_a_tools_options_is_an_error_at_once(tmp_path, options, hint):
    from sayso import Gate

    gate = Gate("support", url=tmp_path / "sayso.db")
    gate.tool(name="refund")(lambda: None)
    with pytest.raises(SaysoError, match=hint):
        gate.tool(**options)(lambda password: None)
