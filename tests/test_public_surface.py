import asyncio
import threading

import pytest

from sayso import NotExecuted, Risk


@pytest.fixture
def shop(deployment):
    gate, refunds = deployment.gate(), []

    @gate.tool(read_only=True)
    def search_kb(query: str) -> list[str]:
        return [query]

    @gate.tool(
        tier="approve",
        human_only_if="args.amount > 500",
        summary="Refund ${amount} on order {order_id}",
    )
    def issue_refund(order_id: str, amount: float) -> str:
        refunds.append(amount)
        return "refunded"

    @gate.tool(risk=Risk("high", reversible=False, blast_radius="external"))
    async def send_email(to: list[str], subject: str) -> str:
        return f"sent {subject}"

    return gate, deployment.reviewer(), refunds, issue_refund


def test_an_edited_refund_runs_once(shop):
    gate, reviewer, refunds, _ = shop
    run = gate.run("ticket")
    context = [{"role": "user", "content": "It is broken"}]
    assert run.call("search_kb", {"query": "a"}, context=context).result == ["a"]
    refund = {"order_id": "88213", "amount": 340}
    outcome = run.call("issue_refund", refund, call_id="c1", context=context, wait=0)
    assert [action.summary for action in reviewer.pending()] == ["Refund $340 on order 88213"]
    assert reviewer.card(outcome.id).conversation[0].text == "It is broken"
    reviewer.approve(outcome.id, arguments={"amount": 200})
    assert gate.resume(outcome.id).status == "succeeded"
    assert run.call("issue_refund", refund, call_id="c1").result == "refunded"
    assert refunds == [200]


def test_a_decorated_function_over_the_line_hands_off(shop):
    _, reviewer, refunds, issue_refund = shop
    with pytest.raises(NotExecuted) as raised:
        issue_refund("1", 900)
    assert reviewer.complete(raised.value.outcome.id, result="Done.").status == "succeeded"
    assert refunds == []


def test_an_async_caller_is_woken_by_the_decision(shop):
    gate, reviewer, _, _ = shop

    async def agent():
        run = gate.run("ticket")
        waiting = await run.acall("send_email", {"to": ["a"], "subject": "hi"}, wait=0)
        threading.Timer(0.05, reviewer.approve, [waiting.id]).start()
        return await gate.aresume(waiting.id, wait=20)

    assert asyncio.run(agent()).result == "sent hi"
