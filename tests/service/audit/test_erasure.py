import sqlite3
from contextlib import closing
from itertools import count

import pytest

from sayso import ToolError
from sayso.core.errors import Forbidden, StoreUnavailable, UsageError
from sayso.core.principal import Principal, Role
from sayso.requests.accounts import AddAccount
from sayso.requests.audit import Erase, ListEvents, Purge, VerifyLog
from sayso.requests.controls import GiveGrant, SetPause
from sayso.requests.decisions import Approve
from sayso.requests.insights import GetStats
from sayso.requests.tokens import CreateToken
from sayso.service.audit import erasure, purges
from sayso.service.learning import learner
from sayso.service.search import indexer
from sayso.stagers import FileStager
from sayso.store import sqlite
from sayso.store.text_index import terms_of
from tests.helpers import eventually, everything_stored, execute_sql, in_background, traces
from tests.judges import WRONG
from tests.shop import Shop
from tests.shop.tools import stock

POLICY = """
[queues.default]
owner = "lead"

[budgets.refunds]
tools = ["refund"]
sum = "amount"
per = "args.order_id"
limit = 500

[tools.run_command]
human_only_if = "commands(args.command).exists(c, c.program == 'rm')"
"""


class ProductShop(Shop):
    def stock(self, gate):
        super().stock(gate)
        stock(gate, self.ledger, ("book_courier", "reset_password", "run_command"))

        def known(city, shares):
            if city.startswith("Atlantis"):
                raise ToolError(f"Nothing goes to {city}.")

        @gate.tool(check=known, preview=lambda city, shares: {"facts": {"Lives in": city}})
        def ship(city: str, shares: dict[str, int]) -> str:
            self.ledger.add("ship", city)
            return f"sent to {city}"

        @gate.tool(approver="requester")
        def rebook(note: str) -> None:
            self.ledger.add("rebook", note)

    def chat(self, who, **options):
        link, metadata = f"https://shop.example/{who}", {"email": f"{who}@example.com"}
        return self.gate.run(
            f"chat-{who}", on_behalf_of=who, link=link, metadata=metadata, **options
        )

    def pay(self, who, **options):
        context = [{"role": "user", "content": f"I am {who}, and my {who}-kettle leaks."}]
        said = {"context": context, "reasoning": f"{who} asked.", "call_id": f"pay-{who}"}
        return self.refund(340, f"order-{who}", run=self.chat(who, **options), **said)

    def live(self, who):
        """Leave the name in every place that can hold it."""
        run, lead = self.chat(who), self.reviewer
        self.approved(self.pay(who), amount=200)
        self.call("search", {"query": who}, run=run)
        self.approved(self.call("ship", {"city": who, "shares": {who: 3}}, run=run))
        moved = self.call("ship", {"city": f"{who} town", "shares": {}}, run=run)
        assert self.approved(moved, city=f"Atlantis {who}").action.refused_edit
        self.rejected(self.call("run_command", {"command": f"./{who}.sh"}, run=run), f"No, {who}")
        self.call("reset_password", {"user": who, "password": f"pw-{who}"}, run=run)
        self.call("book_courier", {"order_id": who}, run=run)
        self.call("close_account", {"user": who}, run=self.gate.run(run.id))
        step = {"name": "refund", "arguments": {"order_id": who, "amount": 5}}
        self.approved(run.propose_plan([step], wait=0))
        # Given by its id, a parent passes on nothing of whom it acts for.
        below = self.gate.run(f"task-{len(self.effects)}", parent=run.id)
        self.refund(9, who, run=below, checkpoint={"notes": who})
        lead.grant("support", "suspend_user", run_id=run.id, reason="Trusted")
        lead.grant("support", "suspend_user", duration="1d", condition=f"args.user == '{who}'")
        lead.grant("support", "refund", duration="1d", condition="args.amount < 2", reason=who)
        lead.pause(tool=f"export_{len(self.effects)}", reason=f"{who} complained")
        learner.catch_up(self.deployment.admin)
        indexer.catch_up(self.deployment.admin)


@pytest.fixture
def product(deployment):
    deployment.apply(POLICY)
    return ProductShop(deployment)


@pytest.fixture
def local(on_sqlite):
    on_sqlite.apply(POLICY)
    return ProductShop(on_sqlite)


def ask(shop, request):
    return shop.deployment.admin.ask(request)


def left_of(shop, *texts):
    return traces(shop.deployment.store, *texts)


def test_nothing_is_left_of_a_subject_and_all_is_left_of_another(product):
    shop = product
    shop.live("ana-7")
    shop.live("bob-8")
    others = list(shop.reviewer.actions(search="bob-8"))
    seal, rates = ask(shop, VerifyLog()).seal, ask(shop, GetStats()).tools
    [term] = terms_of(["ana"])
    assert left_of(shop, term)
    stored = everything_stored(shop.deployment.store)
    planned = ask(shop, Erase("ana-7", dry_run=True))
    assert everything_stored(shop.deployment.store) == stored

    erased = ask(shop, Erase("ana-7"))
    assert erased == planned
    assert (erased.runs, erased.actions, erased.cancelled, len(erased.unsettled)) == (2, 10, 5, 1)
    assert left_of(shop, "ana-7", term) == []
    assert ask(shop, VerifyLog(seal.hash)).problems == []
    assert ask(shop, GetStats()).tools == rates
    assert [shop.action(action.id) for action in others] == others
    assert "bob-8-kettle" in shop.reviewer.card(others[-1].id).conversation[0].text
    brakes = shop.reviewer.brakes()
    assert [pause.reason for pause in brakes.pauses] == ["(erased)", "bob-8 complained"]
    assert len(brakes.grants) == 4
    logged = ask(shop, ListEvents(newest_first=True))[0]
    assert (logged.event.type, logged.event.actor) == ("erased", "admin")
    assert ask(shop, Erase("ana-7")).runs == 0


def test_a_replay_runs_nothing_and_stores_nothing(product):
    shop, woken = product, []
    shop.approved(shop.pay("ana-7"))
    approved = shop.refund(5, run=shop.chat("ana-7"), call_id="next", checkpoint="ana-7")
    shop.reviewer.approve(approved.id)
    ask(shop, Erase("ana-7"))

    shop.restart()
    shop.gate.on_resume(lambda *arguments: woken.append(arguments))
    assert shop.pay("ana-7").status == "succeeded"
    again = shop.refund(5, run=shop.chat("ana-7"), call_id="next", checkpoint="ana-7")
    assert (again.id, again.status) == (approved.id, "cancelled")
    shop.gate.worker().drain()
    assert (len(shop.effects), woken, left_of(shop, "ana-7")) == (1, [], [])


def test_a_customer_s_answers_and_links_are_erased(product):
    shop, app = product, product.deployment.app()
    shop.deployment.apply('[settings]\ninbox_url = "https://sayso.example"')
    yes, unclaimed, no, waiting = (
        shop.call("rebook", {"note": note}, run=shop.chat("ana-7"), call_id=note) for note in "abcd"
    )
    for outcome in (yes, unclaimed):
        app.approve(outcome.id, acting_for="ana-7")
    assert shop.resume(yes).action.decided_by == "ana-7"
    app.reject(no.id, "Says ana-7", acting_for="ana-7")
    app.link(waiting.id, acting_for="ana-7")
    assert ask(shop, Erase("ana-7")).cancelled == 2
    assert left_of(shop, "ana-7", "confirmation-links") == []
    assert ask(shop, VerifyLog()).problems == []
    assert [shop.action(one.id).decided_by for one in (yes, unclaimed)] == [
        "The requester",
        "admin",
    ]
    with pytest.raises(Forbidden):
        app.approve(waiting.id, acting_for="ana-7")
    assert shop.effects == [("rebook", "a")]


def test_opinions_and_notices_are_erased(local, judge, services):
    shop, judge.answer = local, WRONG | {"why": "ana-7 named another order."}
    channel = f'notify = ["hook"]\n[channels.hook]\n{services.table("hook")}\n'
    shop.deployment.apply(f'[queues.default]\nowner = "lead"\n{channel}{judge.policy()}')
    id = shop.pay("ana-7").id
    eventually(lambda: shop.action(id).opinion)
    eventually(lambda: "ana-7" in repr(services.hook.events))
    ask(shop, Erase("ana-7"))
    last = eventually(lambda: [e for e in services.hook.events if e["type"] == "action.decided"])
    assert "ana-7" not in repr(last)
    assert left_of(shop, "ana-7") == []


def test_an_erasure_that_stops_at_any_commit_can_be_run_again(local, tmp_path, monkeypatch):
    local.live("ana-7")
    monkeypatch.setattr(purges, "BATCH", 4)
    for stop in count():
        (folder := tmp_path / str(stop)).mkdir()
        with closing(sqlite3.connect(local.deployment.url)) as db:
            db.execute("VACUUM INTO ?", [url := str(folder / "sayso.db")])
        with closing(type(local.deployment)(url, local.clock, folder)) as copy:
            commit, commits = copy.store.commit, count()

            def failing(changes, commit=commit, commits=commits, stop=stop):
                if next(commits) == stop:
                    raise KeyboardInterrupt
                return commit(changes)

            copy.store.commit = failing
            try:
                copy.admin.ask(Erase("ana-7"))
                break
            except KeyboardInterrupt:
                assert copy.admin.ask(Erase("ana-7")).runs == 2
            assert traces(copy.store, "ana-7") == []
            assert ProductShop(copy).pay("ana-7").status == "succeeded"
            assert copy.admin.ask(VerifyLog()).problems == []
    assert stop > 6


def test_a_reader_that_pins_old_rows_in_the_journal_is_reported(local, monkeypatch):
    local.pay("ana-7")
    monkeypatch.setattr(sqlite, "LOCK_TIMEOUT", 0.05)
    with closing(sqlite3.connect(local.deployment.url)) as db:
        db.executescript("BEGIN; SELECT * FROM sayso_actions")
        with pytest.raises(StoreUnavailable, match="still holds old rows"):
            ask(local, Erase("ana-7"))
    assert ask(local, Erase("ana-7")).runs == 1
    assert left_of(local, "ana-7") == []


def test_a_call_that_is_running_ends_with_no_result_stored(local):
    shop = local
    id = shop.refund(123.5, "slow", run=shop.chat("ana-7")).id
    shop.reviewer.approve(id)
    running = in_background(shop.gate.resume, id, 0)
    eventually(lambda: shop.effects)
    assert ask(shop, Erase("ana-7")).unsettled == [id]
    shop.ledger.release()
    assert running.result().status == "succeeded"
    assert left_of(shop, "ana-7", "refunded") == []
    assert ask(shop, VerifyLog()).problems == []


def test_a_worker_discards_a_staged_copy_and_without_one_that_is_reported(local, monkeypatch):
    shop, staging = local, local.folder / "staged"
    (site := shop.folder / "site").mkdir()

    @shop.gate.tool(shadow=FileStager(site, staging=staging))
    def write_file(path: str, content: str): ...

    def stage(who):
        return shop.call("write_file", {"path": "a", "content": who}, run=shop.chat(who)).id

    stage("ana-7")
    monkeypatch.setattr(erasure, "_DISCARD_PATIENCE", 60)
    with shop.gate.worker().start():
        assert ask(shop, Erase("ana-7")).undiscarded == []
    assert not [file for file in staging.rglob("*") if file.is_file()]
    monkeypatch.setattr(erasure, "_DISCARD_PATIENCE", 0)
    id = stage("bob-8")
    assert ask(shop, Erase("bob-8")).undiscarded == [id]
    assert left_of(shop, "ana-7", "bob-8") == []


def test_the_ids_that_a_purge_has_kept_are_erased(local):
    shop = local
    for who in ("ana-7", "ana-70"):
        shop.approved(shop.pay(who))
    shop.clock.advance("2d")
    ask(shop, Purge(60))
    assert ask(shop, Erase("ana-7")).runs == 1
    assert left_of(shop, 'ana-7"') == []
    assert left_of(shop, "chat-ana-70")
    assert (shop.pay("ana-7").status, len(shop.effects)) == ("succeeded", 2)


@pytest.mark.parametrize("who", ["100%", "a_b", 'Zoë "Z" O\\Neil', "!", "7"])
def test_an_id_is_matched_exactly_whatever_is_in_it(product, who):
    ids = [
        product.refund(run=product.gate.run(f"run {number}", on_behalf_of=name)).id
        for number, name in enumerate((who, f"{who}0", "aXb", "A_B"))
    ]
    assert ask(product, Erase(who)).runs == 1
    assert [product.action(id).purged for id in ids] == [True, False, False, False]


def test_another_run_that_names_the_subject_is_reported_and_kept(local):
    local.pay("ana-7")
    staff = local.call("suspend_user", {"user": "ana-7"})
    assert ask(local, Erase("ana-7")).mentions == [staff.id]
    assert local.action(staff.id) == staff.action


def test_a_run_is_erased_with_its_sub_runs_and_no_other_agent_s(local):
    shop, other = local, local.deployment.gate("billing")
    stock(other, shop.ledger)
    top = shop.gate.run("job-1")
    gone = [shop.refund(run=run) for run in (top, shop.gate.run("part", parent=top))]
    kept = [shop.refund(run=run) for run in (other.run("job-1"), other.run("b", parent="job-1"))]
    with pytest.raises(UsageError, match="billing, support"):
        ask(shop, Erase(run_id="job-1"))
    assert ask(shop, Erase(run_id="job-1", agent="support")).runs == 2
    purged = {action.id for action in shop.reviewer.actions() if action.purged}
    assert purged == {outcome.id for outcome in gone}
    assert purged.isdisjoint(outcome.id for outcome in kept)


def test_a_run_above_an_erased_one_is_woken_and_one_of_the_subject_is_not(local):
    shop, woken = local, []
    shop.gate.on_resume(lambda run, state, outcomes: woken.append((run.id, outcomes[0].status)))
    for top in (shop.gate.run("batch"), shop.chat("ana-7")):
        whose = "ana-7" if top.id == "batch" else None
        below = shop.gate.run(f"{len(top.id)}", parent=top.id, on_behalf_of=whose)
        top.suspend({"of": top.id}, [shop.refund(run=below).id])
    ask(shop, Erase("ana-7"))
    shop.gate.worker().drain()
    assert (woken, left_of(shop, "ana-7")) == ([("batch", "cancelled")], [])


def test_one_id_in_two_tenants_is_two_people(product):
    shop, ids = product, {}
    for tenant in ("acme", "globex", None):
        ids[tenant] = shop.pay("ana-7", tenant=tenant).id
    for tenant in ("acme", "globex"):
        only_her = {"duration": "1d", "condition": "args.user == 'ana-7'", "tenant": tenant}
        shop.reviewer.grant("support", "suspend_user", **only_her)
    for unclear in (Erase("ana-7"), Erase(run_id="chat-ana-7")):
        with pytest.raises(UsageError, match="acme, globex"):
            ask(shop, unclear)

    def erased(request):
        ask(shop, request)
        return [tenant for tenant, id in ids.items() if shop.action(id).purged]

    assert erased(Erase("ana-7", tenant="acme")) == ["acme"]
    assert erased(Erase(run_id="chat-ana-7", no_tenant=True)) == ["acme", None]
    assert [grant.tenant for grant in shop.reviewer.brakes().grants] == ["globex"]
    assert erased(Erase("ana-7")) == ["acme", "globex", None]
    assert left_of(shop, "ana-7") == []
    assert shop.pay("ana-7", tenant="acme").id == ids["acme"]


def test_nothing_is_left_of_a_tenant_s_name_accounts_or_tokens(product, services):
    shop = product
    channel = f'notify = ["pager"]\n[channels.pager]\n{services.table("pager")}\n'
    shop.deployment.apply(f'[queues.default]\nowner = "lead"\n{channel}')
    for tenant, name in (("initech", "peter"), ("globex", "hank")):
        ask(shop, AddAccount(name, email=f"{name}@{tenant}.example", tenant=tenant))
        ask(shop, CreateToken(name, Role.REVIEWER))
        ask(shop, CreateToken("support", Role.AGENT, tenant=tenant))
        own = shop.deployment.admin.acting_as(Principal(name, Role.REVIEWER, tenant=tenant))
        paid = shop.pay(name, tenant=tenant)
        own.ask(Approve(paid.id))
        shop.resume(paid)
        shop.refund(5, run=shop.gate.run("open", tenant=tenant), checkpoint=tenant)
        own.ask(GiveGrant("support", "refund", seconds=60))
        own.ask(SetPause("email"))
    shop.deployment.admin.start_background()
    eventually(lambda: len(shop.deployment.store.records("request/")) >= 2)
    kept = [action for action in shop.reviewer.actions() if action.run.tenant == "globex"]
    erased = ask(shop, Erase(tenant="initech"))
    assert (erased.runs, erased.cancelled, erased.accounts, erased.tokens) == (2, 1, 1, 2)
    assert left_of(shop, "initech", "peter-kettle") == []
    assert ask(shop, VerifyLog()).problems == []
    assert [shop.action(action.id) for action in kept] == kept
    assert left_of(shop, "hank@globex.example")
    assert (shop.pay("peter", tenant="initech").status, len(shop.effects)) == ("succeeded", 2)
    assert not ask(shop, Erase(tenant="initech")).matched


def test_details_that_no_erasure_names_may_not_go_missing(local):
    local.live("ana-7")
    ask(local, Erase("ana-7"))
    blank = "UPDATE sayso_events SET details = NULL WHERE action = 0 AND number = 1"
    execute_sql(local.deployment.url, blank)
    assert "not by a purge" in ask(local, VerifyLog()).problems[0]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (Erase(), "Name a subject"),
        (Erase(""), "subject to erase must be"),
        (Erase(tenant=""), "tenant to erase must be"),
        (Erase("a", tenant="acme", no_tenant=True), "not both"),
        (Erase("a", "b"), "not both"),
        (Erase("a", agent="support"), "two runs"),
    ],
)
def test_what_names_nobody_in_particular_is_refused(on_sqlite, request_, cause):
    with pytest.raises(UsageError, match=cause):
        on_sqlite.admin.ask(request_)


def test_retention_reaches_a_suspended_run_that_nobody_wakes(product):
    shop, woken = product, []
    shop.deployment.apply('[settings]\nretention = "30d"')
    shop.refund(5, "forgotten", checkpoint={"notes": "forgotten"})
    lost = shop.gate.run("lost")
    lost.suspend("unheard", [shop.call("book_courier", {"order_id": "1"}, run=lost).id])
    shop.clock.advance("20d")
    purges.apply_retention(shop.deployment.admin)
    shop.reviewer.reject(shop.refund(6, run="recent", checkpoint="recent").id)
    shop.clock.advance("31d")
    assert ask(shop, Purge(30 * 86400, dry_run=True)) == 2
    shop.reviewer.reject(shop.refund(7, run="new", checkpoint="new").id)
    assert "forgotten" in everything_stored(shop.deployment.store)
    purges.apply_retention(shop.deployment.admin)
    stored = everything_stored(shop.deployment.store)
    assert "forgotten" not in stored
    assert "unheard" not in stored
    shop.gate.on_resume(lambda run, state, outcomes: woken.append(state))
    shop.gate.worker().drain()
    assert woken == ["new"]
    assert ask(shop, VerifyLog()).problems == []
