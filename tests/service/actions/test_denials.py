"""A call that a rule denies is refused at once, and nobody hears of it."""

import pytest

from sayso import Code, Gate
from sayso.core.errors import EditRefused, UsageError
from sayso.requests.insights import Backtest
from sayso.service.engine import records

POLICY = """
[tools.pay]
tier = "auto"
deny_if = [{ if = "args.to.country == 'XX'", reason = "Ask for another account." }]
"""
QUEUE = """
[queues.default]
owner = "lead"
notify = ["ops"]
[channels.ops]
kind = "webhook"
url = "http://127.0.0.1:9/hook"
secret_env = "HOOK_SECRET"
"""


def paying(deployment, **options):
    gate, paid = deployment.gate(), []

    @gate.tool(**options)
    def pay(amount: int, to: dict | None = None):
        paid.append(amount)

    return gate, paid


def test_the_model_gets_the_reason_and_nobody_is_paged(deployment, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "whsec_" + "a" * 32)
    deployment.apply(POLICY + QUEUE)
    gate, paid = paying(deployment)
    run = gate.run()
    for _ in range(3):
        outcome = run.call("pay", {"amount": 1, "to": {"country": "XX"}})
        assert (outcome.status, outcome.code, outcome.stop) == ("blocked", Code.DENIED, False)
    assert "pay did not run. It is not allowed: Ask for another account." in outcome.message
    assert not list(deployment.store.records(records.NOTICE.prefix()))
    assert run.call("pay", {"amount": 2, "to": {"country": "FR"}}).status == "succeeded"
    assert paid == [2]


@pytest.mark.parametrize("rule", ["args.to.country == 'XX'", lambda to: to["country"] == "XX"])
@pytest.mark.parametrize("read_only", [False, True])
def test_a_rule_that_fails_sends_the_call_to_a_person(on_sqlite, rule, read_only):
    gate, paid = paying(on_sqlite, tier="auto", read_only=read_only, deny_if=rule)
    run = gate.run()
    assert run.call("pay", {"amount": 1, "to": {"country": "XX"}}).code == Code.DENIED
    asked = run.call("pay", {"amount": 2}, wait=0)
    assert (asked.status, paid) == ("pending", [])
    assert "`deny_if`" in asked.action.rule
    on_sqlite.reviewer().approve(asked.id)
    assert (gate.resume(asked.id).status, paid) == ("succeeded", [2])


def test_no_policy_lifts_the_codes_rule(on_sqlite):
    on_sqlite.apply('[tools.pay]\ntier = "auto"\ndeny_if = "args.amount == 7"')
    gate, _ = paying(on_sqlite, deny_if="args.amount > 100")
    told = [gate.run().call("pay", {"amount": amount}).action.error for amount in (7, 101, 8)]
    rules = ("args.amount == 7", "args.amount > 100")
    assert told == [*(f"A rule refuses calls for which `{rule}`." for rule in rules), None]


def test_an_edit_meets_the_rules_of_the_policy_and_of_python(deployment):
    deployment.apply('[tools.pay]\ndeny_if = "args.amount > 100"')
    gate, paid = paying(deployment, deny_if=lambda amount: amount == 13 and "Pay 12 or 14.")
    assert gate.run().call("pay", {"amount": 13}).action.error == "Pay 12 or 14."
    asked = gate.run().call("pay", {"amount": 1}, wait=0)
    with pytest.raises(EditRefused, match="would not be allowed"):
        deployment.reviewer().approve(asked.id, {"amount": 101})
    deployment.reviewer().approve(asked.id, {"amount": 13})
    again = gate.resume(asked.id, wait=0)
    assert (again.status, again.arguments["amount"], paid) == ("pending", 1, [])


def test_a_step_with_an_open_argument_is_judged_at_its_call(on_sqlite):
    gate, paid = paying(on_sqlite, deny_if="!has(args.amount) || args.amount > 5")
    run = gate.run()
    refused = run.propose_plan([{"name": "pay", "arguments": {"amount": 6}}], wait=0)
    assert "step 1 (pay) is not allowed" in refused.message
    step = {"name": "pay", "arguments": {}, "open": {"amount": {"maximum": 9}}}
    on_sqlite.reviewer().approve(run.propose_plan([step], wait=0).id)
    assert (run.call("pay", {"amount": 6}).code, paid) == (Code.DENIED, [])


def test_a_backtest_replays_denied_calls(on_sqlite):
    on_sqlite.apply(POLICY)
    gate, _ = paying(on_sqlite, deny_if=lambda amount: amount == 13)
    for amount in (1, 13):
        gate.run().call("pay", {"amount": amount, "to": {"country": "XX"}})
    (replay,) = on_sqlite.admin.ask(Backtest("# No rules.")).tools
    assert (replay.calls, replay.added, replay.denied) == (2, 1, 0)


def test_the_strongest_rule_says_what_is_hidden(deployment, monkeypatch):
    monkeypatch.setattr("sayso.agent.gate._HIDDEN_KEPT", 0)
    gate, _ = paying(deployment, hidden=True)
    gate.tool(name="look", read_only=True)(lambda: "seen")
    assert gate.hidden() == {"pay"}
    deployment.apply('[tools."*"]\nhidden = true\n[tools.pay]\nhidden = false')
    assert gate.hidden() == {"look"}
    assert gate.run().call("look", {"no": "such argument"}).code == Code.DENIED
    assert gate.run().call("look").code == Code.DENIED
    assert gate.run().ask("May I?", wait=0).status == "handed_off"


def test_a_servers_list_is_kept_for_a_while_but_its_refusal_holds_at_once(served, monkeypatch):
    monkeypatch.setattr("sayso.agent.gate._HIDDEN_KEPT", 3600)
    gate, _ = paying(served)
    assert gate.hidden() == set()
    served.apply('[tools."*"]\nhidden = true')
    assert gate.hidden() == set()
    assert gate.run().call("pay", {"amount": 1}).code == Code.DENIED
    gate.tool(name="look", read_only=True)(lambda: "seen")
    assert gate.hidden() == {"pay", "look"}


def test_tools_are_listed_while_the_server_is_away(served, monkeypatch):
    monkeypatch.setattr("sayso.agent.gate._HIDDEN_KEPT", 0)
    served.apply("[tools.pay]\nhidden = true")
    gate, _ = paying(served)
    assert gate.hidden() == {"pay"}
    served.server.close()
    served.server = None
    assert gate.hidden() == {"pay"}


@pytest.mark.parametrize("rule", [5, [{"when": "true"}], "args.", "signals.judge > 0.5"])
def test_a_bad_rule_is_refused_when_the_tool_is_registered(tmp_path, rule):
    with pytest.raises(UsageError):
        Gate("a", url=tmp_path / "a.db").tool(name="pay", deny_if=rule)(lambda: None)
