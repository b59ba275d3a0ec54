import subprocess
import sys

from tests.programs import ROOT


def lines_of(example):
    command = [sys.executable, ROOT / "examples" / example]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def test_the_plan_example_runs_all_but_the_struck_step():
    statuses = [line.split()[0] for line in lines_of("plan.py")]
    assert statuses == ["succeeded", "succeeded", "succeeded", "pending", "succeeded"]


def test_the_sql_example_shows_the_rows_and_changes_them_only_on_promotion():
    old = "[{'name': 'Kettle', 'cents': 4000}, {'name': 'Pan', 'cents': 3000}]"
    new = "[{'name': 'Kettle', 'cents': 3600}, {'name': 'Pan', 'cents': 2700}]"
    assert lines_of("stage_sql.py") == [
        f"before: {old}",
        f"after:  {new}",
        f"staged - live: {old}",
        f"succeeded - live: {new}",
    ]
