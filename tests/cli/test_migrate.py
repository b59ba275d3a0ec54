"""The steps of the guide to upgrading, on a database that 0.1.0 wrote."""

import re

import pytest

from sayso import Gate
from sayso.store.migrations import FORMAT
from sayso.store.open_stores import open_store
from tests.helpers import execute_sql, traces
from tests.postgres import restricted
from tests.programs import ROOT
from tests.store.history import open_shop
from tests.store.test_formats import assert_whole, load  # noqa: F401


def test_the_owner_creates_the_tables_and_the_guides_grants_are_enough(postgres, sayso):
    owner = postgres.new_database()
    app = restricted(owner)
    role = re.search(r"//(\w+)@", app)[1]
    page = (ROOT / "docs/guides/databases.md").read_text()
    execute_sql(
        owner, re.search(r"```sql\n(.*?)```", page, re.DOTALL)[1].replace("sayso_app", role)
    )
    assert "`sayso migrate`" in sayso("migrate", "--url", app).complaint
    for _ in range(2):
        assert f"has format {FORMAT}" in sayso("migrate", "--url", owner).output
    gate = Gate("support", url=app)
    gate.tool(name="mail", tier="auto")(lambda: "sent")
    assert gate.run().call("mail", {}).result == "sent"


def test_looking_and_copying_leave_an_old_database_to_its_running_processes(load, sayso, tmp_path):  # noqa: F811
    url, _ = load(1)
    (tmp_path / "policy.toml").write_text('[tools.mail]\ntier = "auto"')
    assert sayso("migrate", "--url", "other.db").status == 0
    assert sayso("backup", "other.backup", "--url", "other.db").status == 0
    # The warning is wrapped, at a place that depends on the length of the URL.
    warning = sayso("check", "--policy", "policy.toml", "--url", url).output
    assert "sayso migrate" in " ".join(warning.split())
    assert "sayso migrate" in sayso("backup", "copy", "--url", url).complaint
    assert "older sayso" in sayso("restore", "other.backup", "--url", url).complaint
    execute_sql(url, "DELETE FROM sayso_records WHERE key = 'lease/x'")


def test_migrating_encrypts_the_open_secrets(load, sayso, tmp_path):  # noqa: F811
    url, _ = load(1)
    if url.startswith("postgres"):
        with pytest.MonkeyPatch.context() as unset:
            unset.delenv("SAYSO_KEY")
            assert "SAYSO_KEY is not set" in sayso("migrate", "--url", url).complaint
    assert "are encrypted" in sayso("migrate", "--url", url).output
    assert traces(open_store(url, create=False), '"fixture"') == []
    assert_whole(open_shop(url, tmp_path))
