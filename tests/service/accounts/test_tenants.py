"""What is kept apart for each tenant. The routes and pages are tried in the server's tests."""

import pytest
from msgspec import json

from sayso import Gate, Reviewer
from sayso.core.errors import Conflict, Forbidden, NotFound, UsageError
from sayso.core.ids import key_of
from sayso.core.principal import Role
from sayso.requests.accounts import AddAccount, ChangeAccount, RemoveAccount, SetAway
from sayso.requests.actions import CountWaiting
from sayso.requests.audit import Erase, ListEvents, VerifyLog
from sayso.requests.insights import GetAdvice, GetStats
from sayso.requests.judge import GetPrompt
from sayso.requests.protocol import DECIDERS, Request
from sayso.requests.signals import GetSignals
from sayso.requests.tokens import CreateToken
from tests.helpers import eventually
from tests.shop import Shop
from tests.shop.tools import stock

TENANTS = ("acme", "globex", None)


class TenantShop(Shop):
    def __init__(self, deployment):
        super().__init__(deployment)
        self.admin = deployment.admin
        self.ann, self.gus = self.hire("ann", "acme"), self.hire("gus", "globex")

    def hire(self, name, tenant, **details):
        self.admin.ask(AddAccount(name, tenant=tenant, **details))
        return self.deployment.reviewer(name)

    def of(self, tenant, amount=340, id="ticket", **options):
        return self.refund(amount, run=self.gate.run(id, tenant=tenant), **options)

    def each(self, amount=340, **options):
        return [self.of(tenant, amount, **options) for tenant in TENANTS]

    def statuses(self, amount):
        return [outcome.status for outcome in self.each(amount)]


@pytest.fixture
def everywhere(deployment):
    return TenantShop(deployment)


@pytest.fixture
def shop(on_sqlite):
    return TenantShop(on_sqlite)


def test_one_run_id_is_a_run_for_each_tenant_and_its_reviewer_has_only_that(everywhere):
    shop = everywhere
    shop.deployment.apply('[queues.default]\nowner = "lead"')
    ours, theirs, nobody_s = shop.each(call_id="1")
    assert nobody_s.action.run_key == key_of("support", "ticket")
    assert len(shop.pending()) == 3
    assert [action.id for action in shop.ann.pending()] == [ours.id]
    assert [action.id for action in shop.ann.actions(search="88213")] == [ours.id]
    assert [action.id for action in shop.reviewer.actions(tenant="globex")] == [theirs.id]
    assert shop.ann.service.ask(CountWaiting()) == {"default": 1}
    for other in (theirs, nobody_s):
        with pytest.raises(NotFound):
            shop.ann.approve(other.id)
    shop.gus.reject(theirs.id, "No.")
    card = shop.ann.card(ours.id)
    assert (card.twins, card.rejections, card.run) == ([], [], [])
    shop.ann.approve(ours.id)
    assert shop.resume(ours).status == "succeeded"


def test_a_worker_wakes_and_cancels_each_tenant_s_run_apart(everywhere):
    shop, woken = everywhere, []
    shop.gate.on_resume(lambda run, state, outcomes: woken.append((run.tenant, state)))
    for tenant in (*TENANTS, "initech"):
        shop.reviewer.approve(shop.of(tenant, checkpoint=f"of {tenant}").id)
    assert len(shop.gate.run("ticket", tenant="initech").cancel()) == 1
    shop.gate.worker().drain()
    assert sorted(woken, key=str) == [(tenant, f"of {tenant}") for tenant in TENANTS]


def test_a_woken_run_keeps_its_lease(shop):
    gate = shop.gate
    gate.leases.length = 0.04

    @gate.on_resume
    def handler(run, state, outcomes):
        def held():
            return shop.deployment.store.doc(f"checkpoint/{outcomes[0].action.run_key}")

        before = held()
        shop.clock.advance(1)
        renewed.append(eventually(lambda: held() != before))

    renewed = []
    shop.ann.reject(shop.of("acme", checkpoint=1).id)
    gate.worker().drain()
    assert renewed == [True]


def test_a_sub_run_has_its_parent_s_tenant(shop):
    gate = shop.gate
    with gate.run("ticket", tenant="acme") as run:
        assert gate.run(parent=run).tenant == gate.run(parent="ticket").tenant == "acme"
    with pytest.raises(UsageError, match="its parent's tenant"):
        gate.run(parent=run, tenant="globex")
    for name in ("", "a\nb", 7, "x" * 129):
        with pytest.raises(UsageError, match="tenant's name"):
            gate.run(tenant=name)


def test_a_tenant_s_pause_stops_only_that_tenant_and_the_operator_s_stops_all(shop):
    shop.ann.pause(reason="Ours only")
    assert shop.statuses(1) == ["blocked", "pending", "pending"]
    assert shop.gus.brakes().pauses == []
    assert shop.reviewer.unpause(by="ann", tenant="acme") == []
    shop.reviewer.pause()
    assert shop.statuses(2) == ["blocked"] * 3
    assert [pause.by for pause in shop.gus.brakes().pauses] == ["lead"]
    with pytest.raises(Forbidden):
        shop.gus.unpause(by="lead")


@pytest.mark.parametrize("reach", [{"duration": "1h"}, {"run_id": "ticket"}], ids=str)
def test_a_grant_covers_only_its_tenant(shop, reach):
    shop.ann.grant("support", "refund", **reach)
    assert shop.statuses(1) == ["succeeded", "pending", "pending"]
    shop.reviewer.grant("support", "refund", tenant="globex", **reach)
    assert shop.statuses(2) == ["succeeded", "succeeded", "pending"]


def test_each_tenant_has_the_whole_of_a_budget(shop):
    shop.deployment.apply(
        '[tools.refund]\ntier = "auto"\n'
        '[budgets.all]\ntools = ["refund"]\nsum = "amount"\nlimit = 10'
    )
    assert shop.statuses(9) == ["succeeded"] * 3
    assert shop.statuses(2) == ["handed_off"] * 3


def test_signals_and_figures_come_from_the_tenant_s_own_decisions(shop):
    def facts(tenant):
        return shop.admin.ask(GetSignals(shop.of(tenant, id="new").id))

    for number in range(6):
        outcome = shop.of("globex", id=str(number))
        shop.gus.approve(outcome.id)
        shop.resume(outcome)
    assert facts("acme") == facts(None) != facts("globex")
    assert shop.ann.service.ask(GetStats()).rates == []
    assert shop.gus.service.ask(GetStats()).rates == shop.admin.ask(GetStats()).rates != []
    shop.ann.reject(shop.of("acme").id)
    assert [advice.tool for advice in shop.admin.ask(GetAdvice())] == ["refund"]


def test_the_judge_reads_only_the_tenant_s_own_rejections(shop, judge):
    for outcome in shop.each():
        shop.reviewer.reject(outcome.id, f"Reason of {outcome.action.run.tenant}")
    later = shop.each(id="later")
    shop.deployment.apply(judge.policy())
    for tenant, outcome in zip(TENANTS, later, strict=True):
        prompt = str(shop.admin.ask(GetPrompt(outcome.id)).body)
        assert [one for one in TENANTS if f"Reason of {one}" in prompt] == [tenant]


def test_a_tenant_s_agent_token_acts_within_it_without_naming_it(served):
    shop, woken = TenantShop(served), []
    token = shop.admin.ask(CreateToken("support", Role.AGENT, tenant="acme")).secret
    gate = stock(Gate("support", url=served.url, token=token, clock=shop.clock), shop.ledger)
    gate.on_resume(lambda run, state, outcomes: woken.append(run.tenant))
    outcomes = [shop.refund(run=gate.run("ticket"), checkpoint=1), shop.of("globex", checkpoint=1)]
    for outcome in outcomes:
        shop.reviewer.approve(outcome.id)
    gate.worker().drain()
    assert woken == ["acme"]
    assert [shop.action(outcome.id).status for outcome in outcomes] == ["succeeded", "approved"]
    with pytest.raises(Forbidden, match="cannot act for 'globex'"):
        shop.refund(run=gate.run("ticket", tenant="globex"))


def test_nobody_is_brought_in_across_tenants(shop):
    shop.hire("amy", "acme")
    shop.hire("lead", None)
    id, until = shop.of("acme").id, shop.clock() + 60
    for person, to in ((shop.reviewer, "gus"), (shop.ann, "gus"), (shop.ann, "lead")):
        with pytest.raises(UsageError):
            person.reassign(id, to)
    for away, stand_in in (("ann", "gus"), ("ann", "lead"), ("lead", "ann")):
        with pytest.raises(UsageError, match="not of the same tenant"):
            shop.admin.ask(SetAway(stand_in, until, away))
    assert shop.ann.reassign(id, "amy").owner == "amy"
    assert shop.ann.service.ask(SetAway("amy", until))


def test_a_policy_that_names_a_tenant_s_reviewer_gives_them_no_other_tenant(shop):
    shop.deployment.apply('[queues.default]\nowner = "gus"\nreviewers = ["*"]')
    shop.each()
    assert [action.run.tenant for action in shop.gus.pending()] == ["globex"]


def test_a_reviewer_can_be_limited_to_queues_within_a_tenant(shop):
    shop.of("acme")
    assert shop.hire("amy", "acme", queues=("shipping",)).pending() == []


def test_an_approval_lapses_if_its_giver_s_name_goes_to_another_tenant(shop):
    outcome = shop.of("acme")
    shop.ann.approve(outcome.id)
    shop.admin.ask(RemoveAccount("ann"))
    shop.hire("ann", "globex")
    assert shop.resume(outcome).status != "succeeded"
    assert shop.effects == []


def test_an_account_cannot_leave_its_tenant(shop):
    for request in (
        ChangeAccount("ann", Role.ADMIN),
        AddAccount("root", Role.AUDITOR, tenant="acme"),
        CreateToken("root", Role.ADMIN, tenant="acme"),
    ):
        with pytest.raises((UsageError, NotFound), match=r"Only a reviewer|no account"):
            shop.admin.ask(request)
    with pytest.raises(Conflict, match="has the tenant 'acme'"):
        shop.admin.ask(CreateToken("ann", Role.REVIEWER, tenant="globex"))
    assert shop.admin.ask(CreateToken("ann", Role.REVIEWER)).credential.tenant == "acme"


def test_an_erased_tenant_s_name_stays_in_no_figure_pause_grant_or_column(everywhere):
    shop, store = everywhere, everywhere.deployment.store
    outcome = shop.of("initech")
    assert shop.approved(outcome).status == "succeeded"
    shop.reviewer.grant("support", "refund", duration="1h", tenant="initech")
    shop.reviewer.pause(tenant="initech")
    shop.ann.pause()
    shop.admin.ask(Erase(tenant="initech"))
    tables = ("sayso_actions", "sayso_events", "sayso_state")
    assert "initech" not in str([store.scan(f"SELECT * FROM {table}", ()) for table in tables])
    assert [pause.tenant for pause in shop.reviewer.brakes().pauses] == ["acme"]
    assert shop.admin.ask(VerifyLog()).problems == []


def test_a_new_request_is_closed_to_tenants_until_it_says_otherwise(shop):
    class Novel(Request[None], frozen=True):
        roles = DECIDERS

    with pytest.raises(Forbidden, match="not open to tenants"):
        shop.ann.service.ask(Novel())


def test_with_no_tenants_nothing_stored_speaks_of_them(on_sqlite):
    shop = Shop(on_sqlite)
    on_sqlite.admin.ask(CreateToken("lead", Role.REVIEWER))
    shop.rejected(shop.refund(checkpoint=1))
    Reviewer("lead", url=on_sqlite.url).pause()
    on_sqlite.admin.ask(GetStats())
    logged = json.encode(on_sqlite.admin.ask(ListEvents()))
    stored = on_sqlite.store.records(""), on_sqlite.store.scan("SELECT doc FROM sayso_actions", ())
    assert "tenant" not in str((logged, stored))
