"""The person that a run acts for confirms a call, and nobody stands in for them or for staff."""

import pytest
from msgspec import json

from sayso import Reviewer, ToolContext, ToolRequest, TryAgain
from sayso.core.errors import Conflict, Forbidden, NotFound, PolicyError, UsageError
from sayso.core.principal import Role
from sayso.core.reasons import ReasonCode
from sayso.core.status import Code, Status
from sayso.requests.accounts import AddAccount
from sayso.requests.actions import CountWaiting, ListActions
from sayso.requests.audit import Purge, VerifyLog
from sayso.requests.confirmations import Accept
from sayso.requests.execution import Claim
from sayso.requests.insights import Backtest, GetAdvice, GetStats
from sayso.requests.tokens import CreateToken
from sayso.service.engine import records
from sayso.testing import ScriptedReviewer, confirm, decline
from tests.helpers import eventually, everything_stored
from tests.judges import FINE, WRONG

ME = "user-7"
PAGING = """
[channels.hook]
kind = "webhook"
url = "%s"
secret_env = "OPS_HOOK_SECRET"
[queues.default]
owner = "lead"
notify = ["hook"]
escalate = [{after = "1m", to = ["boss"]}]
"""


class Bookings:
    def __init__(self, deployment, policy=None, **options):
        if policy:
            deployment.apply(policy)
        self.deployment, self.ran = deployment, []
        self.gate, self.app, self.lead = deployment.gate(), deployment.app(), deployment.reviewer()
        self.run = self.gate.run("chat", on_behalf_of=ME)
        options = {"approver": "requester", "summary": "Cancel {nights} nights", **options}

        @self.gate.tool(secret="pin", **options)
        def cancel(nights: int, pin: str = "0000"):
            self.ran.append(nights)

    def call(self, nights=2, **options):
        return self.run.call("cancel", {"nights": nights, "pin": "918273"}, wait=0, **options)

    def resume(self, outcome):
        return self.gate.resume(outcome.id, wait=0)

    def confirm(self, outcome):
        self.app.approve(outcome.id, acting_for=ME)
        return self.resume(outcome)

    @property
    def inbox(self):
        return [action.id for action in self.lead.pending()]

    @property
    def notices(self):
        return list(self.deployment.store.records(records.NOTICE.prefix()))


def test_the_customer_confirms_and_the_log_names_them_and_the_app(deployment, capsys, caplog):
    shop = Bookings(deployment)
    asked = shop.call()
    assert (asked.status, asked.question) == (Status.PENDING, "Please confirm: Cancel 2 nights")
    assert asked.user_message == asked.question
    assert shop.inbox == []
    assert shop.lead.service.ask(CountWaiting()) == {}
    assert "APPROVAL NEEDED" not in capsys.readouterr().err + caplog.text

    done = shop.confirm(asked)
    assert (done.card.state, done.question, done.action.decided_by) == ("done", None, ME)
    assert shop.ran == [2]
    (logged,) = [e for e in shop.lead.card(asked.id).events if e.event.type == "accepted"]
    assert (logged.event.actor, logged.details["acting_for"]) == ("shop", ME)
    with pytest.raises(Conflict, match="it is done"):
        shop.app.reject(asked.id, acting_for=ME)
    assert deployment.admin.ask(VerifyLog()).problems == []


def test_the_card_has_the_arguments_and_nothing_that_is_meant_for_staff(on_sqlite):
    policy = '[tools.cancel]\nguidance = "INTERNAL"'
    shop = Bookings(on_sqlite, policy, preview=lambda: "INTERNAL", auto_if="args.INTERNAL > 1")
    asked = shop.call(reasoning="INTERNAL")
    assert "INTERNAL" in " ".join(asked.action.notes)
    assert [(one.label, one.text) for one in asked.card.details] == [("Nights", "2")]
    assert asked.card == shop.app.confirmation(asked.id, acting_for=ME)
    for private in (b"INTERNAL", b"918273", b"score", b"default"):
        assert private not in json.encode(asked.card)


def test_nobody_else_can_answer(served):
    shop = Bookings(served)
    id = shop.call().id
    agent = Reviewer("support", url=served.url, token=served.token("agent", "support"))
    admin = Reviewer("boss", url=served.url, token=served.token("admin", "boss"))
    for person in (shop.lead, admin, agent, served.reviewer(ME)):
        for decide in (person.approve, person.reject):
            for named in ({}, {"acting_for": ME}):
                with pytest.raises(Forbidden):
                    decide(id, **named)
    with pytest.raises(Forbidden):
        shop.gate.service.ask(Accept(id, ME))
    for ask in (shop.app.approve, shop.app.reject, shop.app.link, shop.app.confirmation):
        for other in ("user-8", ME.upper()):
            with pytest.raises(Forbidden, match=f"is not for {other} to confirm"):
                ask(id, acting_for=other)
        with pytest.raises(UsageError, match="acting_for"):
            ask(id, acting_for=None)
    with pytest.raises(Forbidden, match="acting_for"):
        shop.app.approve(id)
    with pytest.raises(UsageError, match="no edit"):
        shop.app.approve(id, {"nights": 9}, acting_for=ME)
    with pytest.raises(Forbidden, match="in their place"):
        shop.lead.reassign(id, "boss")
    assert shop.lead.card(id).offers == ["extend", "cancel", "pause"]
    assert (shop.gate.resume(id, wait=0).card.state, shop.ran) == ("waiting", [])


def test_an_app_cannot_answer_a_call_that_is_for_staff(on_sqlite):
    shop = Bookings(on_sqlite, approver=None)
    held = shop.call()
    assert (held.card, held.question) == (None, None)
    with pytest.raises(Forbidden):
        shop.confirm(held)


def test_bad_input_is_refused_with_its_cause(on_sqlite):
    refused = Bookings(on_sqlite).gate.run("anonymous").call("cancel", {"nights": 1})
    assert refused.code is Code.DENIED
    assert "no `on_behalf_of`" in refused.message
    with pytest.raises(UsageError, match="requester"):
        Bookings(on_sqlite, approver="customer")
    with pytest.raises(PolicyError, match="approver"):
        on_sqlite.apply('[tools.cancel]\napprover = "customer"')


@pytest.mark.parametrize("ending", ["confirmed", "declined", "unanswered"])
def test_staff_are_not_paged_and_nothing_is_learned(on_sqlite, clock, services, ending):
    shop = Bookings(on_sqlite, PAGING % services.hook.url)
    scores = set()
    for _ in range(4):
        asked = shop.call()
        scores.add(asked.action.score)
        assert asked.question
        clock.advance(120)
        if ending == "confirmed":
            shop.confirm(asked)
        elif ending == "declined":
            shop.app.reject(asked.id, "Not yet", acting_for=ME)
            assert "The user declined" in shop.resume(asked).message
        else:
            clock.advance(3600)
            assert shop.resume(asked).card.state == "expired"
        stats = on_sqlite.admin.ask(GetStats())
    (rate,) = stats.tools
    assert (getattr(rate, ending), rate.confirmations) == (4, 4)
    assert (rate.decided, rate.automatic, rate.trouble, stats.reviewers) == (0, 0, 0, [])
    assert len(on_sqlite.admin.ask(ListActions(endings=(ending,))).actions) == 4
    assert on_sqlite.admin.ask(GetAdvice()) == []
    replayed = on_sqlite.admin.ask(Backtest('[tools.cancel]\napprover = "staff"'))
    assert (replayed.reviews_added, replayed.reviews_saved, replayed.missed) == (4, 0, 0)
    assert (shop.notices, len(scores)) == ([], 1)
    assert not list(on_sqlite.store.records(records.OPEN_REQUEST.prefix()))
    assert not list(on_sqlite.store.records(records.LEARNED_MODEL.prefix()))


BUDGET = '[budgets.b]\ntools = ["cancel"]\nsum = "nights"\nlimit = 1\noverflow = "{}"'
ROUTE = '[queues.big]\nowner = "lead"\n[tools.cancel]\nroute = [{{if = "{}", queue = "big"}}]'


def broken():
    raise RuntimeError("The database is away.")


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        ('[tools.cancel]\ntier = "approve"', {}),
        ('[tools."*"]\ntier = "approve"', {"tier": "auto"}),
        ('[queues.big]\nowner = "lead"\n[tools.cancel]\nqueue = "big"', {}),
        ('[tools.cancel]\nauto_if = "args.nights < 1"', {}),
        (BUDGET.format("approve"), {}),
        (ROUTE.format("args.nights > 1"), {}),
        (ROUTE.format("args.missing > 1"), {}),
        (None, {"deny_if": "args.missing > 1"}),
        (None, {"check": broken}),
    ],
)
def test_what_asks_for_staff_needs_staff_and_then_the_customer(on_sqlite, policy, options):
    shop = Bookings(on_sqlite, policy, **options)
    held = shop.call()
    assert (held.card, shop.inbox) == (None, [held.id])
    with pytest.raises(Forbidden):
        shop.confirm(held)
    shop.lead.approve(held.id)
    assert (shop.resume(held).card.state, shop.inbox, shop.ran) == ("waiting", [], [])
    assert shop.confirm(held).action.decided_by == "lead"
    assert shop.ran == [2]
    assert on_sqlite.admin.ask(VerifyLog()).problems == []


@pytest.mark.parametrize(
    ("policy", "proposed", "claimed"),
    [
        ('[tools.cancel]\ntier = "human_only"', Status.HANDED_OFF, Status.BLOCKED),
        ('[tools.cancel]\nhuman_only_if = "args.nights > 1"', Status.HANDED_OFF, Status.BLOCKED),
        (BUDGET.format("human_only"), Status.HANDED_OFF, Status.BLOCKED),
        ('[tools.cancel]\ndeny_if = "args.nights > 1"', Status.BLOCKED, Status.BLOCKED),
        ('[tools.cancel]\napprover = "staff"', Status.PENDING, Status.PENDING),
        ('[tools.cancel]\ntier = "approve"', Status.PENDING, Status.PENDING),
    ],
)
def test_a_yes_overrides_no_rule_at_the_proposal_or_the_claim(on_sqlite, policy, proposed, claimed):
    shop = Bookings(on_sqlite)
    early = shop.call()
    on_sqlite.apply(policy)
    stopped, late = shop.confirm(early), shop.call(3)
    assert (stopped.status, stopped.question) == (claimed, None)
    assert (late.status, late.question, shop.ran) == (proposed, None, [])


def test_an_edit_after_the_yes_needs_a_new_yes(on_sqlite):
    shop = Bookings(on_sqlite)
    asked = shop.call()
    on_sqlite.apply('[tools.cancel]\ntier = "approve"')
    shop.confirm(asked)
    shop.lead.approve(asked.id, {"nights": 5})
    assert shop.resume(asked).question == "Please confirm: Cancel 5 nights"
    with pytest.raises(Conflict, match="changed"):
        shop.app.approve(asked.id, acting_for=ME, revision=asked.card.revision)
    shop.confirm(asked)
    assert shop.ran == [5]


def test_a_new_rule_sends_an_approved_call_to_the_customer(on_sqlite):
    shop = Bookings(on_sqlite, approver=None)
    held = shop.call()
    shop.lead.approve(held.id)
    on_sqlite.apply('[tools.cancel]\napprover = "requester"')
    assert (shop.resume(held).card.state, shop.ran) == ("waiting", [])
    assert shop.confirm(held).status is Status.SUCCEEDED


@pytest.mark.parametrize("options", [{"tier": "auto"}, {"read_only": True}, {"auto_if": "true"}])
def test_code_cannot_spare_the_customer_whom_the_policy_asks(on_sqlite, options):
    policy = '[tools.cancel]\napprover = "requester"'
    shop = Bookings(on_sqlite, policy, approver="staff", **options)
    assert (shop.call().card.state, shop.ran) == ("waiting", [])


def test_auto_if_spares_the_customer_until_they_decline(on_sqlite):
    shop = Bookings(on_sqlite, auto_if="args.nights < 2")
    assert shop.call(0).status is Status.SUCCEEDED
    shop.app.reject(shop.call(2).id, acting_for=ME)
    assert shop.call(1).question


def test_a_grant_and_a_plan_do_not_speak_for_the_customer(on_sqlite):
    shop = Bookings(on_sqlite, approver=None)
    shop.lead.grant("support", "cancel", duration="1h")
    on_sqlite.apply('[tools.cancel]\napprover = "requester"')
    assert shop.call(1).question
    steps = [{"name": "cancel", "arguments": {"nights": 2, "pin": "918273"}}]
    plan = shop.run.propose_plan(steps, wait=0)
    assert "requester" in plan.arguments["steps"][0]["note"]
    shop.lead.approve(plan.id)
    assert (shop.call(2).card.state, shop.ran) == ("waiting", [])


def test_declining_one_call_of_a_turn_sends_the_next_to_no_staff(on_sqlite):
    shop = Bookings(on_sqlite)
    calls = [ToolRequest("cancel", {"nights": n, "pin": "918273"}) for n in (1, 2)]
    first, second = shop.run.call_all(calls, wait=0)
    shop.app.reject(first.id, acting_for=ME)
    assert shop.confirm(second).status is Status.SUCCEEDED


@pytest.mark.parametrize("is_early", [True, False])
@pytest.mark.parametrize("opinion", [FINE, WRONG])
def test_a_yes_waits_for_the_judge_whose_objection_needs_staff(on_sqlite, judge, opinion, is_early):
    shop = Bookings(on_sqlite, judge.policy())
    judge.answer = opinion
    judge.free.clear()
    asked = shop.call()
    if is_early:
        shop.app.approve(asked.id, acting_for=ME)
        assert not shop.gate.get(asked.id).action.claimable
    judge.free.set()
    eventually(lambda: shop.gate.get(asked.id).action.opinion)
    after = shop.resume(asked) if is_early else shop.confirm(asked)
    if opinion is WRONG:
        assert (after.action.rule_code, shop.inbox) == (ReasonCode.JUDGE_OBJECTS, [asked.id])
        assert (after.card.state, shop.ran) == ("confirmed", [])
        shop.lead.approve(asked.id)
        shop.resume(asked)
    assert shop.ran == [2]


def test_an_unknown_outcome_goes_to_staff(on_sqlite, clock):
    shop = Bookings(on_sqlite)
    asked = shop.call()
    shop.app.approve(asked.id, acting_for=ME)
    shop.gate.service.ask(Claim(asked.id, "a process that dies"))
    clock.advance(600)
    assert (shop.gate.get(asked.id).card.state, shop.inbox) == ("unknown", [asked.id])
    shop.lead.resolve(asked.id, happened=True)
    assert shop.gate.get(asked.id).card.state == "done"


def test_a_script_answers_as_the_customer(on_sqlite):
    shop = Bookings(on_sqlite)
    with ScriptedReviewer(shop.gate, {"cancel": [decline("No"), confirm()]}):
        ends = [shop.run.call("cancel", {"nights": 2}).card.state for _ in range(2)]
    assert ends == ["declined", "done"]


def test_a_purge_leaves_nothing_of_the_customer(on_sqlite, clock):
    shop = Bookings(on_sqlite, '[settings]\ninbox_url = "https://sayso.example"')
    asked = shop.call()
    shop.app.link(asked.id, acting_for=ME)
    shop.confirm(asked)
    clock.advance(7200)
    on_sqlite.admin.ask(Purge(3600))
    assert ME not in everything_stored(on_sqlite.store)
    assert on_sqlite.admin.ask(VerifyLog()).problems == []


def test_one_person_s_yes_does_not_cover_another_s_call_in_the_same_chat(on_sqlite):
    gate, closed = on_sqlite.gate(), []

    @gate.tool(approver="requester")
    def close_my_account(context: ToolContext):
        closed.append(context.run.info.on_behalf_of)

    def call(who):
        return gate.run("group", on_behalf_of=who).call("close_my_account", wait=0)

    mine = call(ME)
    gate.close()
    on_sqlite.app().approve(mine.id, acting_for=ME)
    theirs = call("user-8")
    assert (closed, theirs.card.state, on_sqlite.reviewer().pending()) == ([], "waiting", [])
    assert (call("user-8").id, call(ME).id, closed) == (theirs.id, mine.id, [ME])


def test_the_card_does_not_say_not_done_while_the_call_may_be_tried_again(on_sqlite, clock):
    gate = on_sqlite.gate()

    @gate.tool(approver="requester")
    def pay():
        raise TryAgain

    asked = gate.run("chat", on_behalf_of=ME).call("pay", wait=0)
    on_sqlite.app().approve(asked.id, acting_for=ME)
    failed = gate.resume(asked.id)
    assert (failed.retryable, failed.card.state) == (True, "confirmed")
    clock.advance(3601)
    assert gate.get(asked.id).card.state == "not_done"


def test_the_judge_is_not_told_a_customer_s_words_as_a_reviewer_s(on_sqlite, judge):
    shop = Bookings(on_sqlite, judge.policy())
    shop.app.reject(shop.call().id, "PRIVATE", acting_for=ME)
    shop.run = shop.gate.run("another chat", on_behalf_of="user-8")
    asked = shop.call()
    eventually(lambda: shop.gate.get(asked.id).action.opinion)
    assert "PRIVATE" not in str(judge.requests)


@pytest.mark.parametrize("how", ["replayed", "resumed", "before another"])
def test_a_call_runs_as_its_own_person_and_never_with_another_s_deps(on_sqlite, how):
    gate, closed = on_sqlite.gate(), []
    gate.rebuild_deps(lambda run: f"account of {run.info.on_behalf_of}")

    @gate.tool(approver="requester")
    def close_my_account(context: ToolContext):
        closed.append((context.run.info.on_behalf_of, context.deps))

    @gate.tool(tier="auto")
    def greet(): ...

    ids = {"call_id": "a", "turn": "t"}
    mine = gate.run("group", on_behalf_of=ME).call("close_my_account", wait=0, **ids)
    gate.close()
    on_sqlite.app().approve(mine.id, acting_for=ME)
    theirs = gate.run("group", on_behalf_of="user-8", deps="account of user-8")
    if how == "replayed":
        theirs.call("close_my_account", **ids)
    elif how == "resumed":
        with theirs:
            gate.resume(mine.id)
    else:
        theirs.call("greet", turn="t")
    assert closed == [(ME, "account of user-7")]


@pytest.mark.parametrize("is_older", [True, False])
def test_only_a_release_that_has_dropped_the_approver_sends_a_yes_to_staff(on_sqlite, is_older):
    shop, other = Bookings(on_sqlite), Bookings(on_sqlite, approver=None)
    if is_older:
        other.gate.worker().drain()
    on_sqlite.clock.advance(1)
    asked = shop.call()
    shop.gate.close()
    shop.app.approve(asked.id, acting_for=ME)
    other.gate.worker().drain()
    assert (other.ran, shop.inbox) == ([], [] if is_older else [asked.id])
    shop.resume(asked)
    assert shop.ran == [2] * is_older


def test_a_tenant_s_staff_count_no_confirmation_and_its_app_answers_for_no_other(served):
    shop, url = Bookings(served), served.server.url
    served.admin.ask(AddAccount("ann", tenant="acme"))
    ours, theirs = (
        shop.gate.run("chat", tenant=tenant, on_behalf_of=ME).call("cancel", {"nights": 2}, wait=0)
        for tenant in ("acme", "globex")
    )
    ann = Reviewer("ann", url=url, token=served.server.token("reviewer", "ann"))
    assert (ann.pending(), ann.service.ask(CountWaiting())) == ([], {})
    token = served.admin.ask(CreateToken("shop", Role.APP, tenant="acme")).secret
    app = Reviewer("shop", url=url, token=token)
    with pytest.raises(NotFound):
        app.approve(theirs.id, acting_for=ME)
    app.approve(ours.id, acting_for=ME)
    assert [shop.resume(one).card.state == "waiting" for one in (ours, theirs)] == [False, True]
