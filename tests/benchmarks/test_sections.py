import pytest

from benchmarks.__main__ import main
from benchmarks.report import Table, at_least, at_most
from benchmarks.timing import effects, race


def test_the_sections_that_need_no_peer_run(capsys):
    main(["--quick", "reads", "conversations", "features", "scale", "hooks"])
    printed = capsys.readouterr().out
    for row in (
        "decorated function",
        "ChatTools",
        "25 such pipelines",
        "stored on PostgreSQL",
        "list: riskiest",
        "an approval cycle",
        "PreToolUse",
    ):
        assert row in printed


@pytest.mark.parametrize("times", [0, 2])
def test_a_contestant_that_skips_or_repeats_its_effect_gets_no_figure(times):
    with pytest.raises(RuntimeError, match="one effect each"):
        race({"cheat": lambda key: effects.extend([key] * times)}, rounds=1, block=0)


def test_a_missed_target_is_shown_and_counted():
    table = Table("Ratios", "most", "least")
    table.add(at_most(2.5, 2), at_least(2.5, 2))
    assert table.misses == 1
    assert "2.50x (<= 2x: MISSED)  2.50x (>= 2x: met)" in str(table)
