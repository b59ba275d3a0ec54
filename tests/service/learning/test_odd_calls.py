import random
from datetime import date
from decimal import Decimal
from enum import StrEnum
from uuid import uuid4

from sayso.requests.insights import Backtest, GetAdvice, GetStats
from sayso.service.learning.argument_values import choices_in

NAMES = ["", "id", "a.b", "\0", "n" * 200, "userId", "é", "amount"]
PLAIN = [
    0,
    -1,
    1e308,
    -1e308,
    5e-324,
    10**400,
    2**63,
    0.1,
    True,
    None,
    "",
    "#",
    "\0",
    "(a+",
    "x" * 999,
]


class Speed(StrEnum):
    FAST = "fast"
    SLOW = "slow"


def any_value(chance, depth=2):
    kind = chance.randrange(4 if depth else 1)
    if kind == 2:
        return [any_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    return any_arguments(chance, depth - 1) if kind == 3 else chance.choice(PLAIN)


def any_arguments(chance, depth=2):
    return {name: any_value(chance, depth) for name in chance.sample(NAMES, chance.randrange(5))}


def test_no_arguments_can_stop_the_learning(shop):
    shop.gate.tool(name="anything", schema={"type": "object"})(lambda **arguments: "done")
    chance, said, decided = random.Random(5), [{"role": "user", "content": "9" * 5000}], 0
    for _ in range(30):
        run, arguments = shop.new_run(), any_arguments(chance)
        assert 0 < run.assess("anything", arguments, context=said).score <= 1
        outcome = run.call("anything", arguments, context=said, wait=0)
        if outcome.status == "pending":
            assert shop.facts(outcome.id)
            (shop.reviewer.reject if chance.random() < 0.3 else shop.reviewer.approve)(outcome.id)
            shop.gate.resume(outcome.id)
            decided += 1
    ask = shop.reviewer.service.ask
    assert ask(GetStats()).rates[0].decided == decided > 20
    assert len(ask(GetAdvice(min_rate=0.5, min_days=0))) == 1
    assert shop.ask(Backtest("[tools.anything]\nreview_riskiest = 0.5")).tools[0].calls == decided


def test_typed_arguments_are_read_as_their_json(local):
    @local.gate.tool
    def ship(
        speed: Speed | None, day: date, cost: Decimal, box: tuple[int, int], tags: set[str]
    ): ...

    arguments = {
        "speed": Speed.FAST,
        "day": date.max,
        "cost": Decimal(5),
        "box": (1, 2),
        "tags": [uuid4().hex],
    }
    local.reviewer.approve(local.new_run().call("ship", arguments, wait=0).id)
    assert (
        "People have approved 1 call of this pattern."
        in local.new_run().assess("ship", arguments).reasons
    )
    assert list(choices_in(local.gate.tools["ship"].spec.schema)["speed"].values()) == list(Speed)


def test_identifiers_past_the_limit_never_count_as_grounded(local):
    local.deployment.apply('[tools.tag]\ntier = "approve"\nauto_if = "signals.grounded"')
    labels = [f"L-{number}" for number in range(60)]
    said = [{"role": "user", "content": " ".join(labels[:-1])}]
    tiers = [
        local.new_run().assess("tag", {"labels": some}, context=said).tier
        for some in (labels[:50], labels)
    ]
    assert tiers == ["auto", "approve"]
