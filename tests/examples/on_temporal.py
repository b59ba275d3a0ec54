"""The Temporal example on a real server, which `make temporal` installs."""

import asyncio
import os
import subprocess
import sys

from temporalio.testing import WorkflowEnvironment

from sayso import Reviewer
from tests.helpers import eventually
from tests.programs import ROOT, program


def test_a_workflow_outlives_its_worker_and_refunds_once(tmp_path):
    url, log, workers = str(tmp_path / "sayso.db"), tmp_path / "log", []

    def start_worker(address):
        env = os.environ | {"SAYSO_URL": url, "TEMPORAL_ADDRESS": address, "POLL_SECONDS": "0.2"}
        command = [sys.executable, ROOT / "examples" / "temporal_refund.py"]
        with log.open("a") as output:
            workers.append(subprocess.Popen(command, env=env, stdout=output))

    async def play():
        start = WorkflowEnvironment.start_local(dev_server_existing_path=program("temporal"))
        async with await start as server:
            address = server.client.service_client.config.target_host
            start_worker(address)
            flow = await server.client.start_workflow(
                "Refund", args=["88213", 340], id="ticket-1", task_queue="refunds"
            )
            eventually(lambda: os.path.exists(url))
            [waiting] = eventually(Reviewer("lead", url=url).pending)
            assert waiting.deadline - waiting.created_at == 7 * 86400
            workers[0].kill()
            workers[0].wait()
            Reviewer("lead", url=url).approve(waiting.id, {"amount": 200})
            start_worker(address)
            return await flow.result()

    try:
        assert "Refunded $200." in asyncio.run(play())
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    assert log.read_text().count("Refunding") == 1
