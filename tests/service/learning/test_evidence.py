import asyncio
from fractions import Fraction

import pytest
from msgspec import json

from sayso import Sampler, SaysoError, ToolRequest
from sayso.core.action import RunInfo
from sayso.requests.calls import Call, Evidence, Propose

SAME = [{"name": "tag", "arguments": {"labels": ["b", "a"]}}]
OTHER = [{"name": "tag", "arguments": {"labels": ["c"]}}]


class Draws:
    def __init__(self, *samples):
        self.samples, self.count = list(samples), 0

    def __call__(self):
        self.count += 1
        return self.samples


def test_low_confidence_sends_an_auto_call_to_a_person_who_is_asked_once(shop):
    run = shop.new_run()
    call = {"call_id": "c1", "confidence": 0.79, "wait": 0}
    asked = run.call("tag", {"labels": ["a"]}, **call)
    assert (asked.status, shop.effects) == ("pending", [])
    assert "79%, below the 80%" in asked.action.rule
    shop.reviewer.approve(asked.id)
    again = run.call("tag", {"labels": ["a"]}, **call)
    assert (again.id, again.status, shop.effects) == (asked.id, "succeeded", [("tag", ["a"])])


def test_the_confidence_that_is_needed_can_be_set(shop):
    assert shop.tag(confidence=0.8).status == "succeeded"
    shop.deployment.apply("[tools.tag]\nmin_confidence = 0.9")
    assert shop.tag(confidence=0.85).status == "pending"


def test_high_confidence_relaxes_nothing(shop):
    assert shop.refund(confidence=1).status == "pending"
    assert shop.assess(confidence=1).score == shop.assess().score


@pytest.mark.parametrize("confidence", [float("nan"), 1.5, -1, 85, 10**400, "0.9", True, [1]])
def test_senseless_confidence_goes_to_a_person_with_the_cause(local, confidence):
    outcome = local.tag(confidence=confidence)
    assert outcome.status == "pending"
    assert "not a number from 0 to 1" in outcome.action.rule


def test_samples_agree_whatever_their_order_defaults_and_encoding(shop):
    spelt_out = [{"name": "tag", "arguments": '{"note": "", "labels": ["a", "b"]}'}]
    outcome = shop.tag(samples=[SAME, spelt_out, OTHER + SAME])
    assert (outcome.status, outcome.action.signals) == ("succeeded", {"agreement": 1, "samples": 3})


@pytest.mark.parametrize("odd", [OTHER, [], [{"name": "tag", "arguments": "{broken"}]])
def test_one_sample_that_disagrees_is_enough_unless_the_policy_says(local, odd):
    assert "2 of 3 other samples" in local.tag(samples=[SAME, SAME, odd]).action.rule
    local.deployment.apply("[settings]\nmin_agreement = 0.6")
    assert local.tag(samples=[SAME, SAME, odd]).status == "succeeded"


@pytest.mark.parametrize("samples", ["text", SAME, [[{"name": "tag"}]], [[3]], {}, [SAME] * 65])
def test_malformed_samples_go_to_a_person_with_the_cause(local, samples):
    outcome = local.tag(samples=samples)
    assert outcome.status == "pending"
    assert "samples are malformed" in outcome.action.rule


@pytest.mark.parametrize(
    ("draw", "cause"), [(lambda: 1 / 0, "ZeroDivisionError"), (list, "gave no samples")]
)
def test_a_sampler_that_fails_sends_the_call_to_a_person(local, draw, cause):
    outcome = local.tag(samples=draw)
    assert outcome.status == "pending"
    assert cause in outcome.action.rule


def test_samples_are_drawn_only_when_they_can_change_what_happens(shop):
    run, draws = shop.new_run(), Draws(SAME)
    run.call("search", {"query": "q"}, samples=draws)
    assert shop.refund(samples=draws).status == "pending"
    assert shop.tag(samples=draws, confidence=0.1).status == "pending"
    assert draws.count == 0
    for _ in range(2):
        outcome = run.call("tag", {"labels": ["a", "b"]}, call_id="c1", samples=draws)
        assert (outcome.status, draws.count) == ("succeeded", 1)
    assert shop.refund(samples=Sampler(draws, always=True)).action.signals["agreement"] == 0


def test_one_draw_serves_a_whole_turn_and_may_be_async(local):
    draws = Draws(SAME + OTHER)

    async def draw():
        return draws()

    sampler = Sampler(draw)
    turn = [ToolRequest("tag", s[0]["arguments"], samples=sampler) for s in (SAME, OTHER)]
    outcomes = asyncio.run(local.new_run().acall_all(turn, wait=0))
    assert ([outcome.status for outcome in outcomes], draws.count) == (["succeeded"] * 2, 1)


def test_a_sampler_can_ignore_free_text(local):
    draws = Draws([{"name": "tag", "arguments": {"labels": ["a", "b"], "note": "Hello"}}])
    assert local.tag(samples=draws).status == "pending"
    assert local.tag(samples=Sampler(draws, ignore="note")).status == "succeeded"


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (0.9, None),
        (True, None),
        (None, None),
        (0.3, "rates it 30%"),
        (False, "rates it 0%"),
        ("Wrong ticket.", "objects: Wrong ticket."),
        (float("nan"), "is nan"),
        ({}, "of type dict"),
    ],
)
def test_an_own_signal_can_only_send_a_call_to_a_person(local, answer, said):
    local.gate.signal(lambda call: answer, name="critic")
    outcome = local.tag()
    assert outcome.status == ("pending" if said else "succeeded")
    assert (said or "") in outcome.action.rule
    assert local.refund().status == "pending"


def test_an_own_signal_sees_the_call_once_and_cannot_change_it(shop):
    seen, run, context = [], shop.new_run(), [{"role": "user", "content": "Tag it."}]

    @shop.gate.signal
    async def critic(call):
        seen.append((call.tool, call.arguments["labels"].pop(), call.reasoning, call.context))
        return 0.9

    run.call("search", {"query": "q"})
    for _ in range(2):
        run.call("tag", {"labels": ["a"]}, call_id="c1", reasoning="Asked.", context=context)
    assert (seen, shop.effects) == ([("tag", "a", "Asked.", context)], [("tag", ["a"])])


def test_signals_are_usable_in_conditions(shop):
    shop.gate.signal(lambda call: 0.85, name="critic", tools="ta*")
    shop.deployment.apply('[tools.tag]\nhuman_only_if = "signals.critic < signals.confidence"')
    assert shop.tag(confidence=0.82).status == "succeeded"
    assert shop.tag(confidence=0.9).status == "handed_off"


@pytest.mark.parametrize("name", ["confidence", "in_range", "two words", None])
def test_a_signal_needs_a_name_of_its_own(local, name):
    with pytest.raises(SaysoError, match="cannot be called"):
        local.gate.signal(lambda call: 1, name=name)


def test_evidence_leaks_no_secret(local):
    @local.gate.tool(tier="auto", secret="password")
    def reset(user_id: str, password: str) -> None: ...

    @local.gate.signal
    def critic(call):
        raise ValueError(f"{'x' * 1960} {call.arguments}")

    sample = [{"name": "reset", "arguments": {"user_id": "u1", "password": "other-hunter"}}]
    arguments = {"user_id": "u1", "password": "hunter2-hunter2"}
    outcome = local.new_run().call("reset", arguments, samples=[sample], wait=0)
    told = local.new_run().assess("reset", arguments, samples=[sample]).reasons
    assert outcome.status == "pending"
    assert b"hunter" not in json.encode((local.reviewer.card(outcome.id), told))


@pytest.mark.parametrize(
    "evidence",
    [Evidence(confidence=7), Evidence(samples=[[{}]]), Evidence(signals={"in_range": True})],
)
def test_the_service_checks_what_an_agent_in_another_language_sends(shop, evidence):
    call = Call(
        run=RunInfo("r"),
        call_id="c1",
        tool=shop.gate.tools["tag"].spec,
        arguments={"labels": []},
        evidence=evidence,
    )
    action = shop.gate.service.ask(Propose(call))
    assert (action.status, action.signals) == ("pending", {"faulty": True})


def test_any_real_number_will_do_as_a_confidence(shop):
    shop.gate.signal(lambda call: Fraction(19, 20), name="critic")
    outcome = shop.tag(confidence=Fraction(9, 10))
    assert outcome.status == "succeeded"
    assert outcome.action.signals == {"confidence": 0.9, "critic": 0.95}


def test_a_tool_that_only_its_code_takes_for_read_only_is_not_spared_the_signals(sync_shop):
    sync_shop.gate.signal(name="wary")(lambda call: "I object.")
    assert sync_shop.call("search", {"query": "a"}).status == "succeeded"
    sync_shop.deployment.apply('[tools.search]\nread_only = false\ntier = "auto"')
    action = sync_shop.call("search", {"query": "b"}).action
    assert (action.status, action.rule_code) == ("pending", "signal")
