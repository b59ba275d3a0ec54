import json

import pytest

from sayso.cli import main


@pytest.fixture
def sayso(local, capsys):
    def run(*arguments, status=0):
        assert main([*arguments, "--url", local.deployment.url]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_stats_as_json_is_a_list_of_rates(local, sayso):
    assert json.loads(sayso("stats", "--json")) == []
    local.decide("approved", 2)
    local.decide("edited")
    (rate,) = json.loads(sayso("stats", "--json"))
    expected = {"tool": "refund", "agent": "support", "version": "v1"}
    expected |= {"approved": 2, "edited": 1, "rejected": 0, "expired": 0}
    assert expected.items() < rate.items()
    assert json.loads(sayso("stats", "--reviewers", "--json"))[0]["decided"] == 3


def test_stats_shows_every_part(local, sayso):
    assert sayso("stats") == "No decisions yet.\n"
    local.decide("approved", 20, confidence=0.9)
    local.decide("edited")
    printed = sayso("stats", "--by", "week")
    for part in ("95.2% (77-99.2)", "By week", "amount 1", "90% to 95%", "rubber-stamping"):
        assert part in printed


def test_advise_prints_a_snippet_that_backtest_takes(local, sayso, tmp_path):
    assert "not enough decisions yet" in sayso("advise")
    local.decide("rejected")
    local.decide("approved", 30)
    assert "Not enough decisions yet." in sayso("advise")
    printed = sayso("advise", "--min-rate", "0.8", "--min-days", "0")
    policy = tmp_path / "new.toml"
    policy.write_text(printed[printed.index("[tools") : printed.index("Put a snippet")])
    printed = sayso("backtest", str(policy))
    assert "saves 31 of 31 reviews" in printed
    assert "(Outside the window.)" in printed
    assert json.loads(sayso("backtest", str(policy), "--json"))["missed"] == 1


def test_bad_input_gets_one_line(sayso):
    assert "from 0.5 to below 1" in sayso("advise", "--min-rate", "98", status=1)
    assert "missing.toml" in sayso("backtest", "missing.toml", status=1)
