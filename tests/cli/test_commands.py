import subprocess
import sys

import pytest

from sayso.cli import commands
from sayso.cli.commands import COMMANDS, Command
from tests.programs import ROOT

ID = "act_0000000000000001"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_listed_documented_and_has_help(sayso, name):
    assert f"  {name} " in sayso("--help").out
    assert f"`sayso {name}" in (ROOT / "docs/reference/cli.md").read_text()
    assert f"sayso {name}" in sayso(name, "--help").out


def test_version(sayso):
    assert sayso("--version").out.startswith("sayso 0.")


def test_bad_usage_exits_2_with_a_hint(sayso):
    assert sayso("aprove") == (
        2,
        "",
        "sayso: There is no command 'aprove'. Did you mean 'approve'?\n",
    )
    assert "after the command's name" in sayso("--url", "x", "list").err
    assert sayso("approve").status == 2
    assert "not UTF-8" in sayso("list", "--search", "caf\udce9").err


@pytest.mark.parametrize(
    "words",
    [
        *("list", "review", "pause", "unpause", "grant list", "audit verify", "audit export"),
        *("policy show", "policy history", "policy rollback", "purge --older-than 1d", "check"),
        *(f"{name} {ID}" for name in ("show", "review", "approve", "reject", "complete", "lift")),
    ],
)
def test_reading_and_reviewing_never_create_a_database(sayso, tmp_path, words):
    assert "no sayso database" in sayso(*words.split()).complaint
    assert not list(tmp_path.iterdir())


def test_an_empty_postgresql_database_stays_empty(sayso, postgres):
    url = postgres.new_url()
    for _ in range(2):
        assert "no sayso database" in sayso("list", "--url", url).complaint


def test_a_bad_url_gives_one_line(sayso, tmp_path):
    assert "postgresql://" in sayso("list", "--url", "mysql://db").complaint
    (tmp_path / "notes.txt").write_text("not a database" * 100)
    assert "notes.txt" in sayso("list", "--url", "notes.txt").complaint


def test_a_hook_that_cannot_even_be_imported_fails_closed(sayso, monkeypatch):
    broken = Command("no_such_module:main", "", failure=COMMANDS["hook"].failure, raw=True)
    monkeypatch.setitem(commands.COMMANDS, "hook", broken)
    assert sayso("hook").status == 2


LOADED = """
import sys
before = set(sys.modules)
import sayso.cli
sayso.cli.main(sys.argv[1:])
print(*{name.partition(".")[0] for name in set(sys.modules) - before}, file=sys.stderr)
"""


@pytest.mark.parametrize("command", ["list", "show", "approve"])
def test_a_short_command_loads_nothing_heavy(shop, command):
    id = shop.refund().id
    words = [sys.executable, "-c", LOADED, command, *([] if command == "list" else [id])]
    ended = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert "Refund $340" in ended.stdout
    loaded = {name for name in ended.stderr.split() if not name.startswith("_")}
    assert loaded - sys.stdlib_module_names <= {"sayso", "click", "msgspec", "typing_extensions"}
    assert not loaded & {"asyncio", "email", "ssl", "subprocess", "pathlib", "shutil"}
