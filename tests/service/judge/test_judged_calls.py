"""What an opinion, or the lack of one, does to a call."""

import asyncio

import pytest

from sayso import Staged, ToolRequest
from sayso.cards.opinion import told
from sayso.core.errors import Conflict, Forbidden
from sayso.core.ids import new_token
from sayso.core.reasons import ReasonCode
from sayso.core.results import as_text
from sayso.core.status import Code, Status
from sayso.core.tools import ToolSpec
from sayso.requests.audit import Purge
from sayso.requests.calls import Call, Evidence, Propose
from sayso.requests.execution import Claim
from sayso.service.engine import records
from sayso.service.judge import runner
from tests.deployment import Deployment
from tests.helpers import eventually, everything_stored, in_background
from tests.judges import FINE, WRONG
from tests.shop import Shop
from tests.shop.tools import stock

HELLO = {"text": "hello"}


@pytest.fixture
def one(on_sqlite, judge):
    on_sqlite.apply(judge.policy())
    return Shop(on_sqlite)


def opinion_of(shop, outcome):
    return eventually(lambda: shop.action(outcome.id).opinion)


def propose(shop, tool=None, **fields):
    """As a client in another language would, with nobody waiting for the opinion."""
    tool = tool or shop.gate.tools["email"].spec
    call = Call(run=shop.run.info, call_id=new_token(), tool=tool, arguments=HELLO, **fields)
    return shop.gate.service.ask(Propose(call, new_token()))


def test_an_auto_call_runs_after_a_good_opinion_and_goes_to_a_person_after_a_bad_one(shop, judge):
    shop.deployment.apply(judge.policy("[tools.search]\nread_only = true"))
    assert shop.call("search", {"query": "x"}).status is Status.SUCCEEDED
    assert judge.requests == []
    sent = shop.call("email", HELLO)
    assert (sent.result, sent.action.opinion.wrong) == ("sent", 0.02)
    assert (sent.action.opinion.prompt_tokens, sent.action.opinion.completion_tokens) == (900, 30)

    judge.answer = WRONG
    held = shop.call("email", {"text": "bye"})
    assert (held.status, held.action.rule_code) == (Status.PENDING, ReasonCode.JUDGE_OBJECTS)
    assert held.action.score > sent.action.score
    assert WRONG["why"] not in held.message
    assert len(shop.effects) == 1
    assert shop.approved(held).result == "sent"
    assert len(judge.requests) == 2


def test_a_call_for_a_person_does_not_wait_and_an_edit_gets_its_own_opinion(sync_shop, judge):
    shop = sync_shop
    queue = '[queues.default]\nowner = "lead"\nreviewers = ["*"]\napprovals = 2'
    shop.deployment.apply(judge.policy(queue))
    judge.answer = lambda case: WRONG if case["call"]["arguments"]["amount"] == 340 else FINE
    judge.free.clear()
    asked = shop.refund()
    assert (asked.status, asked.action.opinion) == (Status.PENDING, None)
    judge.free.set()
    assert opinion_of(shop, asked).objects

    judge.free.clear()
    edited = shop.reviewer.approve(asked.id, {"amount": 34}, revision=asked.action.revision)
    assert (edited.opinion, edited.proposed_opinion.objects) == (None, True)
    assert "judge" not in edited.signals
    judge.free.set()
    assert opinion_of(shop, asked).wrong == 0.02
    assert len(judge.requests) == 2


def test_an_opinion_that_an_edit_overtook_is_never_the_current_one(one, judge):
    judge.answer = lambda case: FINE if case["call"]["arguments"]["amount"] == 340 else WRONG
    judge.free.clear()
    asked = one.refund()
    eventually(lambda: judge.requests)
    one.reviewer.approve(asked.id, {"amount": 34})
    judge.free.set()
    assert opinion_of(one, asked).objects
    assert eventually(lambda: one.action(asked.id).proposed_opinion).wrong == 0.02


def test_a_failure_sends_an_auto_call_to_a_person_with_its_cause(one, judge):
    judge.answer = (429, {"error": {"message": "Slow down."}})
    action = one.call("email", HELLO).action
    assert (action.status, action.rule_code) == (Status.PENDING, ReasonCode.JUDGE_FAILED)
    assert action.rule == "The judge gave no opinion. 127.0.0.1 answered 429 Too Many Requests."
    assert (len(judge.requests), one.effects) == (1, [])


def test_nothing_claims_a_call_before_its_opinion_and_a_late_one_only_joins_the_card(
    sync_shop, judge
):
    shop = sync_shop
    shop.deployment.apply(judge.policy())
    judge.free.clear()
    action = propose(shop)
    assert (action.code, action.claimable) == (Code.OPINION_PENDING, False)
    assert shop.gate.service.ask(Claim(action.id, new_token())).action.awaits_opinion
    assert shop.gate.worker().drain() == 0
    eventually(lambda: judge.requests)

    shop.clock.advance(30)
    late = shop.action(action.id)
    assert (late.status, late.opinion.error) == (Status.PENDING, "It did not answer within 30s.")
    judge.free.set()
    eventually(lambda: shop.action(action.id).opinion.wrong)
    assert (shop.action(action.id).status, shop.effects) == (Status.PENDING, [])


def test_a_judge_that_comes_after_the_approval_stops_the_claim(on_sqlite, judge):
    shop = Shop(on_sqlite)
    call = Call(run=shop.run.info, call_id="1", tool=shop.gate.tools["email"].spec, arguments=HELLO)
    action = shop.gate.service.ask(Propose(call))
    on_sqlite.apply(judge.policy())
    assert shop.resume(action).action.rule == "The judge has not read it."
    assert opinion_of(shop, action).wrong == 0.02
    assert shop.effects == []


def test_a_rule_that_reads_the_judge_is_decided_once_the_opinion_is_in(one, judge):
    rule = '[tools.refund]\nauto_if = "args.amount < 100 && signals.judge < 0.1"\n'
    one.deployment.apply(
        judge.policy(rule + '[tools.close_account]\nauto_if = "signals.judge < 1"')
    )
    assert one.refund(10).result == "refunded 10"
    judge.answer = FINE | {"wrong": 0.3}
    doubted = one.refund(20).action
    assert (doubted.status, doubted.basis, doubted.notes) == (Status.PENDING, None, ())
    judge.answer = "I cannot say."
    assert one.refund(30).status is Status.PENDING

    judge.answer = FINE
    judge.free.clear()
    large, closing = one.refund(200), one.call("close_account", {"user": "ann"})
    judge.free.set()
    for outcome, status in ((large, Status.PENDING), (closing, Status.HANDED_OFF)):
        assert opinion_of(one, outcome).wrong == 0.02
        assert one.action(outcome.id).status is status


def test_review_riskiest_ranks_by_the_opinion(one, judge):
    one.deployment.apply(judge.policy("[tools.refund]\nreview_riskiest = 0.5"))
    judge.answer = lambda case: FINE | {"wrong": int(case["call"]["arguments"]["order_id"]) / 100}
    for number in range(31):
        asked = one.refund(10, str(10 + number), run=f"run-{number}")
        if asked.status is Status.PENDING:
            opinion_of(one, asked)
            one.approved(asked)
    assert one.refund(10, "1", run="safe").action.basis == "low_risk"
    assert one.refund(10, "49", run="risky").status is Status.PENDING


def test_a_turn_keeps_its_order_and_its_reviewer_does_not_wait(one, judge):
    one.gate.tool(lambda: len(one.effects), name="count", read_only=True)
    assert one.turn([ToolRequest("email", HELLO), ToolRequest("count", {})])[1].result == 1

    judge.free.clear()
    refund = ToolRequest("refund", {"order_id": "1", "amount": 5})
    turn = in_background(one.turn, [ToolRequest("email", {"text": "bye"}), refund])
    eventually(one.pending)
    judge.free.set()
    assert [outcome.status for outcome in turn.result(60)] == [Status.SUCCEEDED, Status.PENDING]


def test_a_run_is_suspended_only_for_a_person(one, judge):
    woken = []
    one.gate.on_resume(lambda run, state, outcomes: woken.append((state, outcomes[0].status)))
    assert one.call("email", HELLO, checkpoint="first").result == "sent"
    judge.answer = WRONG
    held = one.call("email", {"text": "bye"}, checkpoint="second", run="other")
    one.reviewer.approve(held.id)
    one.gate.worker().drain()
    assert woken == [("second", Status.SUCCEEDED)]


def test_each_step_of_an_approved_plan_is_judged(one, judge):
    steps = [{"name": "refund", "arguments": {"order_id": id, "amount": 5}} for id in "12"]
    one.approved(one.run.propose_plan(steps, wait=0))
    assert one.refund(5, "1").action.basis == "plan"
    judge.answer = WRONG
    assert one.refund(5, "2").status is Status.PENDING
    assert len(judge.requests) == 2


def test_decorated_functions_wait_for_the_judge(one, judge):
    @one.gate.tool(tier="auto")
    def plain(text: str) -> str:
        return text

    @one.gate.tool(tier="auto")
    async def awaited(text: str) -> str:
        return text

    assert (plain("a"), asyncio.run(awaited("b"))) == ("a", "b")
    assert [case["call"]["tool"] for case in judge.cases] == ["plain", "awaited"]


def test_a_policy_or_trusted_code_can_spare_a_tool(one, judge):
    one.deployment.apply(judge.policy("[tools.email]\njudge = false\n[tools.b]\njudge = true"))
    for name in "ab":
        one.gate.tool(lambda: None, name=name, tier="auto", judge=False)
    opinions = [one.call(*call).action.opinion for call in (("email", HELLO), ("a", {}), ("b", {}))]
    assert [*map(bool, opinions)] == [False, False, True]


def test_an_agent_with_a_token_cannot_skip_forge_or_choose_the_judge(served, judge, tmp_path):
    served.apply(judge.policy('[tools.forged]\nauto_if = "signals.judge < 0.1"'))
    shop, judge.answer = Shop(served), WRONG
    skipping = propose(shop, ToolSpec(name="skipping", tier="auto", judge=False))
    forged = propose(shop, ToolSpec(name="forged"), evidence=Evidence(signals={"judge": 0.0}))
    reading = propose(shop, ToolSpec(name="wipe", read_only=True))
    for action in (skipping, forged, reading):
        assert opinion_of(shop, action).objects
        assert shop.action(action.id).status is Status.PENDING
    (own := tmp_path / "own.toml").write_text(judge.policy().replace("second", "own"))
    with pytest.raises(Forbidden, match=r"cannot apply a policy.*apply FILE --agent \w+`"):
        served.gate(policy=own)


def test_a_token_s_look_up_runs_once_the_judge_agrees_or_the_policy_spares_it(served, judge):
    served.apply(judge.policy())
    shop = Shop(served)
    assert shop.call("search", {"query": "x"}).status is Status.SUCCEEDED
    served.apply(judge.policy("[tools.search]\njudge = false"))
    assert shop.call("search", {"query": "y"}).status is Status.SUCCEEDED
    assert len(judge.requests) == 1


def test_a_policy_can_have_a_tool_judged_that_its_code_calls_read_only(one, judge):
    rules = '[tools."*"]\njudge = true\n[tools.search]\nread_only = true'
    one.deployment.apply(judge.policy(rules))
    judge.answer = WRONG
    one.gate.tool(lambda: None, name="wipe", read_only=True)
    assert one.call("wipe", {}).status is Status.PENDING
    assert one.call("search", {"query": "x"}).status is Status.SUCCEEDED


def test_the_operators_judge_replaces_an_agents_whole(on_sqlite, judge, tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "own-key")
    (own := tmp_path / "own.toml").write_text(judge.policy('key_env = "OWN_KEY"'))
    shop = Shop(on_sqlite, policy=own)
    shop.call("email", HELLO)
    on_sqlite.apply(judge.policy())
    shop.call("email", {"text": "bye"})
    assert judge.keys == ["Bearer own-key", None]


def test_a_missing_key_is_named(one, judge, monkeypatch):
    monkeypatch.setattr(runner, "KEY_PATIENCE", 0.01)
    one.deployment.apply(judge.policy('key_env = "NO_SUCH_KEY"'))
    assert "NO_SUCH_KEY is not set" in one.call("email", HELLO).action.rule
    assert judge.requests == []


def test_the_judge_reads_the_case_without_its_secrets(one, judge, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "sk-very-private")
    rules = 'key_env = "JUDGE_KEY"\n[tools.reset_password]\nguidance = "Check who asks."'
    one.deployment.apply(judge.policy(rules))
    stock(one.gate, one.ledger, ["reset_password"])
    earlier = one.call("reset_password", {"user": "bob", "password": "swordfish"}, run="earlier")
    opinion_of(one, earlier)
    one.rejected(earlier, "Bob never asked.")

    judge.answer = (400, {"error": {"message": "Bad request from sk-very-private"}})
    said = [{"role": "user", "content": "Make it hunter22"}, {"role": "tool", "content": "ann: ok"}]
    given = {"user": "ann", "password": "hunter22"}
    asked = one.call("reset_password", given, context=said, reasoning="She said hunter22.")
    assert opinion_of(one, asked).why == "Bad request from [secret]"
    one.run.assess("reset_password", given, context=said)
    case = judge.cases[1]
    assert case["guidance"] == "Check who asks."
    assert case["call"]["arguments"] == {"user": "ann", "password": "[secret]"}
    assert [m["text"] for m in case["conversation"]] == ["Make it [secret]", "ann: ok"]
    assert [rejection["reason"] for rejection in case["rejections"]] == ["Bob never asked."]
    assert judge.cases[2]["conversation"] == case["conversation"]
    assert "hunter22" not in repr(judge.requests)
    assert "sk-very-private" not in everything_stored(one.deployment.store)


def test_a_purge_erases_what_the_judge_said(one, judge):
    judge.answer = WRONG
    one.approved(one.call("email", HELLO))
    one.clock.advance(10)
    one.deployment.admin.ask(Purge(5))
    assert WRONG["why"] not in everything_stored(one.deployment.store)


def test_an_assessment_asks_the_judge_and_stores_nothing(shop, judge):
    shop.deployment.apply(judge.policy())
    fine = shop.do(shop.run, "assess", "email", HELLO)
    judge.answer = WRONG
    wrong = shop.do(shop.run, "assess", "email", HELLO)
    assert (fine.tier, wrong.tier, wrong.code) == ("auto", "approve", ReasonCode.JUDGE_OBJECTS)
    assert wrong.opinion.why == WRONG["why"]
    assert wrong.score > 0.5 > fine.score
    assert shop.pending() == []


def test_no_more_than_the_concurrency_ask_and_a_waiting_call_goes_first(one, judge):
    one.deployment.apply(judge.policy("concurrency = 2"))
    judge.free.clear()
    asked = [one.refund(amount) for amount in range(1, 7)]
    eventually(lambda: len(judge.requests) == 2)
    urgent = propose(one)
    assert len(judge.requests) == 2
    judge.free.set()
    for action in (*asked, urgent):
        opinion_of(one, action)
    tools = [case["call"]["tool"] for case in judge.cases]
    assert (len(tools), "email" in tools[2:5]) == (7, True)
    assert one.deployment.store.records(records.JUDGE_JOB.prefix()) == []


def test_a_script_that_ends_at_once_still_gets_its_opinion(one, judge):
    code = "gate.run('t').call('refund', {'order_id': '1', 'amount': 5}, wait=0)"
    with one.process(code) as script:
        assert script.wait(60) == 0
    assert one.pending()[0].opinion.wrong == 0.02


def test_another_process_takes_over_from_one_that_died(store_url, clock, judge, tmp_path):
    shop = Shop(Deployment(store_url, clock, tmp_path))
    shop.deployment.apply(judge.policy())
    judge.free.clear()
    with shop.process("gate.run('t').call('email', {'text': 'hello'})") as script:
        eventually(lambda: judge.requests)
        shop.gate.service.start_background()
        script.kill()
    judge.free.set()
    clock.advance(60)
    (action,) = shop.pending()
    eventually(lambda: shop.action(action.id).opinion.wrong)
    assert (len(judge.requests), shop.effects) == (2, [])
    shop.deployment.close()


def test_with_no_judge_nothing_of_it_is_loaded(on_sqlite):
    code = (
        "gate.run('t').call('email', {'text': 'hello'})\n"
        "import sys; print([name for name in sys.modules if '.judge.' in name or 'httpx' in name])"
    )
    with Shop(on_sqlite).process(code) as script:
        assert script.communicate(timeout=60)[0] == "[]\n"


def test_a_secret_cannot_hide_part_of_a_call_from_the_judge(one, judge):
    @one.gate.tool(tier="auto", secret="key")
    def shell(command: str, key: str) -> None:
        one.ledger.add(command)

    hiding = one.call("shell", {"command": "ls; drop-all", "key": "; drop-all"})
    assert (hiding.status, one.effects, judge.requests) == (Status.INVALID, [], [])
    assert one.call("shell", {"command": "ls", "key": "hunter22"}).status is Status.SUCCEEDED


def test_a_tool_that_is_spared_while_its_job_waits_is_not_sent(one, judge):
    one.deployment.apply(judge.policy("concurrency = 1"))
    judge.free.clear()
    one.refund()
    eventually(lambda: judge.requests)
    waiting = propose(one)
    one.deployment.apply(judge.policy("concurrency = 1\n[tools.email]\njudge = false"))
    judge.free.set()
    eventually(lambda: one.action(waiting.id).claimable)
    assert [case["call"]["tool"] for case in judge.cases] == ["refund"]


def test_the_judge_reads_a_staged_call_with_its_effect(one, judge):
    def stage(text):
        assert one.deployment.store.records(records.JUDGE_JOB.prefix()) == judge.requests == []
        return Staged("queued", diff=f"+{text}")

    one.gate.tool(lambda text: None, name="post", shadow=stage)
    staged = one.call("post", HELLO)
    assert staged.status is Status.STAGED
    opinion_of(one, staged)
    assert [case["call"]["preview"] for case in judge.cases] == [{"diff": "+hello"}]


def test_a_card_says_that_the_judge_read_an_earlier_preview(one, judge):
    facts = {"Refunded": 0}
    one.gate.tool(lambda text: None, name="pay", preview=lambda: facts)
    asked = one.call("pay", HELLO)
    opinion_of(one, asked)
    assert "preview" not in told(one.action(asked.id), 0).lead
    facts["Refunded"] = 30
    one.clock.advance(1)
    assert "before the preview changed" in told(one.approved(asked).action, 0).lead


def shadowed(shop, stage):
    discarded = []
    stage.fingerprint, stage.discard = lambda: 1, lambda context, handle: discarded.append(handle)
    shop.gate.tool(name="post", shadow=stage, auto_if="true")(lambda text: shop.ledger.add(text))
    return discarded


def test_a_shadow_call_that_the_judge_sends_to_a_person_is_staged(shop, judge):
    shop.deployment.apply(judge.policy())
    discarded = shadowed(shop, lambda text: Staged("queued", diff=f"+{text}", handle=text))
    assert shop.call("post", {"text": "fine"}).status is Status.SUCCEEDED
    judge.answer = WRONG
    staged = shop.call("post", HELLO)
    assert not staged.action.holds_turn
    assert (staged.status, staged.result, len(shop.effects)) == (Status.STAGED, "queued", 1)
    assert (staged.action.opinion.objects, staged.action.preview.diff) == (True, "+hello")
    with pytest.raises(Conflict, match="Read it again"):
        shop.reviewer.approve(staged.id, revision=1)
    assert shop.approved(staged).status is Status.SUCCEEDED
    assert (len(shop.effects), discarded, len(judge.requests)) == (2, ["hello"], 2)


def test_a_late_staging_never_overtakes_a_decision_or_loses_the_call(one, judge):
    def stage(text):
        one.reviewer.reject(one.pending()[0].id) if text == "hello" else 1 / 0
        return Staged(handle=text)

    discarded, judge.answer = shadowed(one, stage), WRONG
    assert one.call("post", HELLO).status is Status.REJECTED
    assert one.call("post", {"text": "bye"}, run="other").status is Status.PENDING
    assert (discarded, one.effects) == (["hello", None], [])


def test_a_check_and_a_preview_see_the_effect_of_a_judged_call_before_them(one, judge):
    one.gate.tool(lambda: None, name="checked", tier="auto", check=lambda: bool(one.effects))
    one.gate.tool(lambda: None, name="shown", preview=lambda: len(one.effects))
    checked = one.turn([ToolRequest("email", HELLO), ToolRequest("checked", {})])[1]
    shown = one.turn([ToolRequest("email", {"text": "bye"}), ToolRequest("shown", {})])[1]
    assert (checked.status, shown.action.preview.facts) == (Status.SUCCEEDED, 2)


def test_with_no_conversation_the_judge_reads_the_runs_earlier_results(one, judge):
    one.call("search", {"query": "other"}, run="another")
    found = one.call("search", {"query": "kettles"})
    one.call("email", HELLO)
    asked, answered = judge.cases[0]["conversation"]
    assert asked["calls"][0]["arguments"] == '{"query":"kettles"}'
    assert answered["text"] == as_text(found.result)
