import pytest

from tests.service.learning.conftest import LearningShop


@pytest.fixture
def shop(on_sqlite):
    """Its store is `sayso.db` in the current folder, where commands look by default."""
    return LearningShop(on_sqlite)


def test_stats_as_json_is_a_list_of_rates(shop, sayso):
    assert sayso("stats", "--json").json == []
    shop.decide("approved", 2)
    shop.decide("edited")
    (rate,) = sayso("stats", "--json").json
    expected = {"tool": "refund", "agent": "support", "version": "v1"}
    expected |= {"approved": 2, "edited": 1, "rejected": 0, "expired": 0}
    assert expected.items() < rate.items()
    assert sayso("stats", "--reviewers", "--json").json[0]["decided"] == 3


def test_stats_shows_every_part(shop, sayso):
    assert sayso("stats").output == "No decisions yet.\n"
    shop.decide("approved", 20, confidence=0.9)
    shop.decide("edited")
    printed = sayso("stats", "--by", "week").output
    for part in ("95.2% (77-99.2)", "By week", "amount 1", "90% to 95%", "rubber-stamping"):
        assert part in printed


def test_advise_prints_a_snippet_that_backtest_takes(shop, sayso, tmp_path):
    assert "not enough decisions yet" in sayso("advise").output
    shop.decide("rejected")
    shop.decide("approved", 30)
    assert "Not enough decisions yet." in sayso("advise").output
    printed = sayso("advise", "--min-rate", "0.8", "--min-days", "0").output
    policy = tmp_path / "new.toml"
    policy.write_text(printed[printed.index("[tools") : printed.index("Put a snippet")])
    printed = sayso("backtest", str(policy)).output
    assert "saves 31 of 31 reviews" in printed
    assert "(Outside the window.)" in printed
    assert sayso("backtest", str(policy), "--json").json["missed"] == 1


def test_bad_input_gets_one_line(shop, sayso):
    assert "from 0.5 to below 1" in sayso("advise", "--min-rate", "98").complaint
    assert "missing.toml" in sayso("backtest", "missing.toml").complaint


def test_stats_and_backtest_report_on_the_judge(shop, sayso, judge, tmp_path):
    assert sayso("stats", "--judge").output == "No opinions yet.\n"
    shop.decide("approved")
    failed, overruled = shop.disagree_with(judge, "\x1b[31mIt is too much.")
    printed = sayso("stats").output
    for part in (failed.id, failed.opinion.error[:40], overruled.id, "It is too much.", "1800"):
        assert part in printed
    assert "\x1b" not in printed
    assert sayso("stats", "--judge", "--json").json[0]["overruled"] == 1
    (policy := tmp_path / "new.toml").write_text(judge.policy())
    assert "2 calls had no opinion" in sayso("backtest", str(policy)).output


def test_stats_ranks_the_tools_and_list_has_the_calls_behind_a_figure(shop, sayso):
    shop.reviewer.complete(shop.call("close_account", {"user": "u"}).id)
    rejected = shop.decide("rejected")
    printed = sayso("stats").output
    assert printed.index("refund") < printed.index("close_account") < printed.index("v1")
    totals = sayso("stats", "--json", "--totals").json
    assert [(one["completed"], one["trouble"]) for one in totals["versions"]] == [(1, 1)]
    assert [one["id"] for one in sayso("list", "--ending", "rejected", "--json").json] == [
        rejected.id
    ]
    assert "Did you mean 'rejected'" in sayso("list", "--ending", "rejcted").complaint
