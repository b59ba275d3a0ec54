"""Seeded histories for the drift warning and for advice. Run this module for the figures."""

import random

from sayso.core.tools import ToolSpec
from sayso.policy.rulebook import DAY, Rulebook
from sayso.requests.insights import BAR
from sayso.service.learning.advice import Subject, advise
from sayso.service.learning.argument_values import bins
from sayso.service.learning.drift import DriftDetector
from sayso.service.learning.rates import Day, Tally


def alarms(chance, stretches, rejections=0.0):
    """The decisions at which a warning is raised. A stretch is (version, length, edit rate)."""
    watch, raised = DriftDetector(), []
    rates = [(version, rate) for version, length, rate in stretches for _ in range(length)]
    for number, (version, rate) in enumerate(rates):
        draw = chance.random()
        ending = "edited" if draw < rate else "rejected" if draw > 1 - rejections else "approved"
        if watch.decided(ending, version, 0):
            raised.append(number)
    return raised


def caught(runs, before, version="v1"):
    chance, history = random.Random(before), [("v1", before, 0.05), (version, 100, 0.2)]
    return sum(any(at >= before for at in alarms(chance, history)) for _ in range(runs)) / runs


def false_alarms(runs, rate=0.05, rejections=0.0, versions=1):
    chance, history = random.Random(1), [(f"v{n}", 1000 // versions, rate) for n in range(versions)]
    return sum(bool(alarms(chance, history, rejections)) for _ in range(runs)) / runs


def advice_on(chance, days, per_day, objection_rate):
    """The advice after each ten days. `objection_rate` is a function of the amount."""
    policy, history, given = Rulebook().for_tool(ToolSpec(name="refund")), [], []
    for number in range(days):
        history.append(day := Day(number, "support", "refund", "v1", "default", 0, Tally()))
        for _ in range(per_day):
            amount = chance.uniform(1, 100)
            objected = chance.random() < objection_rate(amount)
            day.count_evidence(bins({"amount": amount}, {}), objected=objected)
        if number % 10 == 9:
            subject = Subject("support", "refund", policy, None, {}, DriftDetector(), history)
            given += advise(subject, number * DAY, BAR, 60)
    return given


def advised_safe(runs, approval_rate):
    chance = random.Random(2)
    histories = (advice_on(chance, 180, 10, lambda _: 1 - approval_rate) for _ in range(runs))
    return sum(any(advice.kind == "relax" for advice in given) for given in histories) / runs


if __name__ == "__main__":
    for before in (100, 200, 300, 500, 900):
        print(f"5% to 20% after {before} decisions: caught in {caught(4000, before):.1%}")
    print(f"the same with a new version, after 500: {caught(4000, 500, 'v2'):.1%}")
    for options in ({"rate": 0.01}, {}, {"rate": 0.2}, {"rejections": 0.05}, {"versions": 2}):
        print(f"false alarms {options}: {false_alarms(4000, **options):.1%}")
    for rate in (0.95, 0.97, 0.995):
        print(f"a {rate:.1%} tool is ever advised as safe in {advised_safe(500, rate):.1%}")
