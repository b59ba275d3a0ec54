"""The examples for durable engines. `make temporal` runs one on a real Temporal server too."""

import runpy

import pytest

from sayso import Reviewer
from tests.helpers import PATIENCE, eventually
from tests.programs import ROOT


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("SAYSO_URL", str(tmp_path / "sayso.db"))
    monkeypatch.setenv("POLL_SECONDS", "0.05")
    loaded = []
    yield lambda name: loaded.append(runpy.run_path(ROOT / "examples" / name)) or loaded[-1]
    loaded[0]["gate"].close()


def test_the_temporal_activity_fails_until_it_is_decided_and_refunds_once(load, capsys):
    from temporalio.exceptions import ApplicationError
    from temporalio.testing import ActivityEnvironment

    example = load("temporal_refund.py")

    def attempt():
        return ActivityEnvironment().run(example["refund_once_approved"], "88213", 340)

    for _ in range(2):
        with pytest.raises(ApplicationError, match="APPROVAL_PENDING"):
            attempt()
    [waiting] = Reviewer("lead").pending()
    Reviewer("lead").approve(waiting.id)
    example["gate"].resume(waiting.id)
    assert attempt() == attempt() == "Refunded $340."
    assert capsys.readouterr().out.count("Refunding") == 1


def test_a_celery_worker_comes_back_until_the_refund_is_decided(load, capsys):
    from celery.contrib.testing.worker import start_worker

    example = load("celery_refund.py")
    app, reviewer = example["app"], Reviewer("lead")
    app.conf.update(
        broker_url="memory://",
        result_backend="cache+memory://",
        broker_transport_options={"polling_interval": 0.02},
        worker_hijack_root_logger=False,
    )
    with start_worker(app, perform_ping_check=False):
        task = example["refund_once_approved"].delay("ticket-1", "88213", 340)
        [waiting] = eventually(reviewer.pending)
        reviewer.approve(waiting.id, {"amount": 200})
        assert "Refunded $200." in task.get(PATIENCE, interval=0.02)
    assert capsys.readouterr().out.count("Refunding") == 1
