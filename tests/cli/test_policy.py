import pytest

from sayso import Gate, Status
from sayso.core.errors import PolicyError
from tests.cli.conftest import everywhere
from tests.shop.ledger import Ledger
from tests.shop.tools import stock

HOOK = """[channels.ops]
kind = "webhook"
url = "https://hooks.invalid/sayso"
secret_env = "OPS_HOOK_SECRET"
"""


@everywhere
def test_policies_are_versioned_and_rolled_back(shop, sayso, tmp_path):
    file, strict = tmp_path / "policy.toml", '[tools.refund]\ntier = "human_only"\n'
    file.write_text(strict)
    assert "Version 1 is in force" in sayso("policy", "apply", file).out
    assert "Nothing changed" in sayso("policy", "apply", file).out
    file.write_text('[tools.refund]\ntier = "auto"\n')
    sayso("policy", "apply", file)
    assert "restores version 1" in sayso("policy", "rollback").out
    assert shop.refund().status is Status.HANDED_OFF
    assert sayso("policy", "show").out == strict
    assert "auto" in sayso("policy", "show", 2).out
    assert "in force, restores 1" in sayso("policy", "history").out
    assert [v["applied_by"] for v in sayso("policy", "history", "--json").json] == ["lead"] * 3
    file.write_text("")
    assert "is empty" in sayso("policy", "apply", file).complaint
    assert "no version 9" in sayso("policy", "show", 9).complaint


@everywhere
def test_a_missing_secret_fails_with_its_line(shop, sayso, tmp_path):
    (tmp_path / "p.toml").write_text(HOOK)
    complaint = sayso("policy", "apply", "p.toml").complaint
    assert "p.toml, line 4" in complaint
    assert "OPS_HOOK_SECRET" in complaint
    assert sayso("policy", "history", "--json").json == []
    assert sayso("policy", "apply", "p.toml", "--no-secrets").status == 0


def test_a_bad_policy_creates_no_database(sayso, tmp_path):
    (tmp_path / "p.toml").write_text(HOOK.replace("webhook", "webhok"))
    assert "line 2" in sayso("policy", "apply", "p.toml", "--no-secrets").complaint
    assert "No such file" in sayso("policy", "apply", "q.toml").complaint
    assert not (tmp_path / "sayso.db").exists()


def test_an_agents_own_policy_may_use_what_the_operators_defines(sayso, tmp_path):
    own, operators = tmp_path / "own.toml", tmp_path / "operator.toml"
    own.write_text(
        '[tools.refund]\nqueue = "payments"\n[queues.mine]\nowner = "a"\nnotify = ["ops"]'
    )
    with pytest.raises(PolicyError, match=r"line 2: .* or the operator's policy"):
        Gate("support", policy=own)
    operators.write_text(f'{HOOK}[queues.payments]\nowner = "billing"')
    sayso("policy", "apply", operators, "--no-secrets")
    gate = stock(Gate("support", policy=own), Ledger(tmp_path / "ledger"))
    waiting = gate.run().call("refund", {"order_id": "1", "amount": 340}, wait=0).action
    assert (waiting.queue, waiting.owner) == ("payments", "billing")
    assert sayso("policy", "apply", own, "--agent", "sales").status == 0
    assert sayso("check").status == 0

    assert "no queue 'payments'" in sayso("policy", "apply", own).complaint
    operators.write_text(HOOK)
    orphaned = sayso("check", "--policy", operators)
    assert (orphaned.status, "no queue 'payments'" in orphaned.out) == (1, True)
    own.write_text('[tools.refund]\nqueue = "paymnets"')
    assert "Did you mean 'payments'?" in sayso("policy", "apply", own, "--agent", "a").complaint
