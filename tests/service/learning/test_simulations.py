import random

from tests.service.learning import simulation


def test_an_edit_rate_that_goes_from_5_to_20_percent_is_caught_nine_times_in_ten():
    assert simulation.caught(1000, before=500) >= 0.9


def test_steady_histories_seldom_raise_an_alarm():
    assert simulation.false_alarms(1000) < 0.05


def test_one_rise_is_told_once():
    history = [("v1", 500, 0.02), ("v1", 600, 0.5)]
    assert len(simulation.alarms(random.Random(1), history)) == 1


def test_a_95_percent_tool_is_never_advised_as_safe_however_often_one_asks():
    assert simulation.advised_safe(30, 0.95) == 0
    assert simulation.advised_safe(10, 0.998) == 1


def test_good_small_amounts_do_not_carry_bad_larger_ones():
    chance = random.Random(3)
    given = simulation.advice_on(chance, 90, 30, lambda amount: 0.001 if amount <= 40 else 0.2)
    assert [advice.kind for advice in given[:5]] == ["keep"] * 5
    assert given[-1].headline == "Let a call with amount up to 40 run by itself."


def test_a_tool_that_passes_as_a_whole_is_not_relaxed_where_people_refuse_it():
    def advice(objection_rate):
        return simulation.advice_on(random.Random(4), 60, 60, objection_rate)[-1]

    assert advice(lambda amount: 0.005).headline == "Let every call run by itself."
    large = advice(lambda amount: 0.06 if amount > 80 else 0)
    assert large.headline == "Let a call with amount up to 80 run by itself."
    small = advice(lambda amount: 1 if amount <= 1.5 else 0)
    assert small.headline == "Let every call run by itself."
    assert small.evidence[-1].endswith("calls with amount up to 1.5.")
