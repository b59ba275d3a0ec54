"""Which policy judges a call: the file that its process was given, under the operator's."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from sayso import Gate, Reviewer
from sayso.cli import main
from sayso.core.errors import Forbidden, PolicyError
from sayso.requests.audit import VerifyLog
from sayso.requests.insights import Backtest
from sayso.requests.policies import ApplyPolicy, RollBack
from sayso.service.policies.versions import missing_secrets
from tests.deployment import Deployment
from tests.helpers import execute_sql

LOOSE, STRICT = (f'[tools.refund]\ntier = "{tier}"\n' for tier in ("auto", "human_only"))
TABLES = ("actions", "events", "state", "texts")


class Releases:
    def __init__(self, deployment):
        self.deployment, self.admin = deployment, deployment.admin

    def start(self, policy=None):
        """A process of the agent, whose code asks for approval."""
        file = self.deployment.folder / "policy.toml"
        if policy is not None:
            file.write_text(policy)
        gate = self.deployment.gate(policy=None if policy is None else file)
        gate.tool(name="refund", tier="approve")(lambda: "paid")
        return gate


@pytest.fixture
def releases(store_url, clock, tmp_path):
    deployment = Deployment(store_url, clock, tmp_path)
    yield Releases(deployment)
    deployment.close()


def refund(gate):
    return gate.run().call("refund", wait=0)


def test_a_release_that_drops_its_file_is_judged_by_its_code(releases):
    old = releases.start(LOOSE)
    assert (refund(releases.start()).status, refund(old).status) == ("pending", "succeeded")


def test_an_old_process_that_starts_again_changes_nothing_for_the_new(releases):
    releases.start(LOOSE)
    new = releases.start(STRICT)
    old = releases.start(LOOSE)
    assert (refund(new).status, refund(old).status) == ("handed_off", "succeeded")
    releases.deployment.apply('[tools.refund]\ntier = "approve"')
    assert refund(new).status == refund(old).status == "pending"


def test_a_claim_is_judged_by_the_file_of_the_process_that_would_run_it(releases):
    waiting = refund(releases.start())
    releases.deployment.reviewer().approve(waiting.id)
    assert releases.start(STRICT).resume(waiting.id, 0).code == "POLICY_CHANGED"


def test_an_admin_s_version_replaces_the_files_before_it_and_not_a_later_one(releases):
    first, second = releases.start(STRICT), releases.start(LOOSE)
    releases.admin.ask(RollBack(agent="support"))
    for gate in (first, second, releases.start(LOOSE), releases.start()):
        assert refund(gate).status == "handed_off"
    assert refund(releases.start(LOOSE + "# Reviewed.")).status == "succeeded"


def test_an_admin_s_version_that_a_file_replaced_does_not_come_back(releases):
    releases.admin.ask(ApplyPolicy(LOOSE, agent="support"))
    assert refund(releases.start()).status == "succeeded"
    releases.start(STRICT)
    assert refund(releases.start()).status == "pending"


def policy(queue, owner):
    return f'[tools.refund]\nqueue = "{queue}"\n[queues.{queue}]\nowner = "{owner}"\n'


def test_an_old_process_runs_what_the_new_release_s_reviewers_approve(releases):
    person, old = releases.deployment.reviewer, releases.start(policy("payments", "ana"))
    approved, waiting = refund(old), refund(old)
    person("ana").approve(approved.id)
    releases.start(policy("payments", "bo"))
    releases.start(policy("payments", "ana"))
    with pytest.raises(Forbidden) as refusal:
        person("ana").approve(waiting.id)
    assert "Ask its owner, ana" not in str(refusal.value)
    assert old.resume(approved.id, 0).status == "pending"
    for call in (approved, waiting):
        person("bo").approve(call.id)
        assert old.resume(call.id, 0).status == "succeeded"


def test_a_process_with_no_file_never_opens_a_call_to_everyone(releases):
    person = releases.deployment.reviewer
    waiting = refund(releases.start(policy("payments", "ana")))
    person("ana").approve(waiting.id)
    releases.start(policy("payments", "bo"))
    action = releases.start().resume(waiting.id, 0).action
    assert (action.status, action.queue, action.owner) == ("pending", "payments", "bo")
    with pytest.raises(Forbidden):
        person("stranger").approve(waiting.id)


def test_a_first_file_says_who_decides_the_calls_from_before_it(releases):
    waiting = refund(releases.start())
    releases.deployment.clock.advance(1)
    releases.start(policy("default", "ana"))
    with pytest.raises(Forbidden):
        releases.deployment.reviewer("stranger").approve(waiting.id)


def test_an_old_process_that_restarts_leaves_the_new_release_its_channels(releases, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "whsec_" + "a" * 32)

    def hook(name, path):
        url = f"https://hooks.example/{path}"
        return f'[channels.{name}]\nkind = "webhook"\nurl = "{url}"\nsecret_env = "HOOK_SECRET"\n'

    for text in (hook("a", 1), hook("a", 2) + hook("b", 2), hook("a", 1)):
        releases.start(text)
    channels = releases.admin.scratch().rules("support").channels
    assert {name: found["url"][-1] for name, found in channels.items()} == {"a": "1", "b": "2"}


def test_a_newer_file_says_who_decides_the_calls_that_wait(releases):
    person = releases.deployment.reviewer
    first, second = (refund(releases.start(policy("payments", "ana"))) for _ in range(2))
    releases.start(policy("payments", "bo"))
    with pytest.raises(Forbidden):
        person("ana").approve(first.id)
    person("bo").approve(first.id)
    # A file that lacks the queue does not open it to all.
    releases.start(policy("renamed", "bo"))
    with pytest.raises(Forbidden):
        person("stranger").approve(second.id)


@pytest.mark.parametrize("own_file", [None, "[settings]\nrejection_limit = 5"])
def test_a_store_that_is_rewound_under_a_live_process_gives_its_own_rules(releases, own_file):
    url = releases.deployment.store_url
    releases.deployment.apply("# Nothing yet.")
    for table in TABLES:
        execute_sql(url, f"CREATE TABLE backup_{table} AS SELECT * FROM sayso_{table}")
    releases.deployment.apply(LOOSE)
    gate = releases.start(own_file)
    assert refund(gate).status == "succeeded"
    for table in TABLES:
        if table == "events":
            execute_sql(url, "DELETE FROM sayso_events WHERE position > 1")
        else:
            execute_sql(url, f"DELETE FROM sayso_{table}")
            execute_sql(url, f"INSERT INTO sayso_{table} SELECT * FROM backup_{table}")
    assert releases.deployment.apply(STRICT).number == 2
    outcome = refund(gate)
    assert outcome.status == "handed_off"
    assert releases.deployment.reviewer().card(outcome.id).tool.name == "refund"
    assert releases.admin.ask(VerifyLog()).problems == []


@pytest.mark.parametrize("text", ["", " \r\n", "\ufeff"])
def test_an_empty_file_is_refused_at_every_entry_point(tmp_path, clock, capsys, text):
    url, file = str(tmp_path / "sayso.db"), tmp_path / "policy.toml"
    deployment = Deployment(url, clock, tmp_path)
    deployment.apply(STRICT)
    file.write_text(text)
    with pytest.raises(PolicyError, match=r"policy\.toml is empty"):
        Gate("support", url=url, policy=file)
    for request in (ApplyPolicy(text), ApplyPolicy(text, agent="support"), Backtest(text)):
        with pytest.raises(PolicyError, match="is empty"):
            deployment.admin.ask(request)
    for command in ("policy apply", "backtest", "check --policy", "serve --port 0 --policy"):
        assert main([*command.split(), str(file), "--url", url]) == 1
        assert "policy.toml is empty" in "".join(capsys.readouterr())
    assert refund(Releases(deployment).start()).status == "handed_off"
    assert len(Reviewer("lead", url=url).pending()) == 1


@pytest.mark.parametrize("guard", ["", "!has(signals.confidence) || "])
def test_a_stored_policy_that_would_be_refused_today_stops_no_server_and_spares_nobody(
    sync_shop, guard
):
    admin, condition = sync_shop.deployment.admin, f"{guard}signals.confidence > 0.9"
    version = sync_shop.deployment.apply('[tools.refund]\nauto_if = "args.amount > 0.9"')
    edit = "UPDATE sayso_state SET doc = replace(doc, ?, ?)"
    execute_sql(sync_shop.deployment.store_url, edit, "args.amount > 0.9", condition)
    admin.commit(lambda ctx: ctx.set_controls(policies_digest=f"{condition} in {admin.url}"))
    assert admin.scratch().policy(version.number).policy.tools["refund"].auto_if == condition
    assert missing_secrets(admin) == []
    assert sync_shop.refund(confidence=1).status == "pending"
    with pytest.raises(PolicyError, match="the model writes"):
        sync_shop.reviewer.grant("support", "refund", duration="1h", condition=condition)


def test_a_version_s_number_that_a_rewind_gave_to_another_file_judges_nothing(releases):
    gate = releases.start(STRICT)
    execute_sql(
        releases.deployment.store_url, "DELETE FROM sayso_state WHERE key <> 'audit/deployment'"
    )
    releases.start(LOOSE)
    assert refund(gate).status == "handed_off"


def test_a_condition_reads_the_store_s_time_at_the_proposal_and_again_at_the_claim(sync_shop):
    freeze = datetime.fromtimestamp(sync_shop.clock() + 600, UTC).isoformat()
    sync_shop.deployment.apply(f"[tools.refund]\nhuman_only_if = \"now >= timestamp('{freeze}')\"")
    waiting = sync_shop.refund()
    sync_shop.reviewer.approve(waiting.id)
    sync_shop.clock.advance("10m")
    assert sync_shop.resume(waiting).code == "POLICY_CHANGED"
    assert sync_shop.refund(order_id="later").status == "handed_off"


def test_a_decimal_is_exact_in_rules_and_summaries_before_and_after_an_edit(sync_shop):
    @sync_shop.gate.tool(human_only_if="args.amount > 50000", summary="Pay ${amount}")
    def pay(amount: Decimal) -> None: ...

    assert sync_shop.call("pay", {"amount": "50000.000000000000001"}).status == "handed_off"
    waiting = sync_shop.call("pay", {"amount": "5E+4"})
    assert (waiting.status, waiting.action.summary) == ("pending", "Pay $50000")
    assert sync_shop.reviewer.approve(waiting.id, {"amount": "4E+4"}).summary == "Pay $40000"


def test_a_server_s_old_file_undoes_nothing_until_it_is_put_back(on_sqlite, clock):
    def start(text, written_at):
        clock.advance(60)
        return on_sqlite.admin.ask(ApplyPolicy(text, at_start=True, written_at=written_at)).text

    built = on_sqlite.admin.now()
    assert [start(text, built) for text in (LOOSE, STRICT, LOOSE)] == [LOOSE, STRICT, STRICT]
    assert start(LOOSE, on_sqlite.admin.now()) == LOOSE
    on_sqlite.apply("# An admin's.")
    assert start(STRICT, built) == start(LOOSE, on_sqlite.admin.now()) == "# An admin's."
