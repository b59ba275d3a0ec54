import sys

import pytest

from tests.chaos.harness import Chaos
from tests.postgres import Postgres

pytestmark = [
    pytest.mark.timeout(400),
    pytest.mark.skipif(sys.platform != "linux", reason="the faults need Linux"),
]
SHORT = {"actions": 200, "kills": 15, "time_limit": 240}


def test_processes_on_sqlite_keep_every_promise_under_faults(tmp_path):
    assert Chaos(tmp_path, 1).run(**SHORT) == {}


def test_two_servers_on_postgres_keep_every_promise_under_faults(tmp_path, postgres):
    own = Postgres(postgres.programs)
    try:
        assert Chaos(tmp_path, 1, postgres=own).run(**SHORT) == {}
    finally:
        own.remove()


def test_the_harness_catches_a_broken_claim(tmp_path):
    assert "effect twice" in Chaos(tmp_path, 1, broken_claim=True).run(**SHORT)
