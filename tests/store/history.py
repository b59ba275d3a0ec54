"""A store with something in every state, at a fixed time.

`python -m tests.store.history` writes it as this format's fixtures. Never rewrite a released one.
"""

import json
import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from sayso import OutcomeUnknown
from sayso.core.clock import ManualClock
from sayso.requests.audit import VerifyLog
from sayso.service.learning.learner import catch_up
from sayso.store.migrations import FORMAT
from tests.deployment import KEY, Deployment
from tests.postgres import Postgres, find_programs
from tests.shop import Shop
from tests.store.shapes import defaults

FIXTURES = Path(__file__).parent / "fixtures"
NOW = 1_800_000_000.0
POLICY = """
[queues.default]
owner = "lead"
escalate = [{ after = "15m", to = ["manager"] }]

[budgets.refunds]
tools = ["refund"]
sum = "amount"
per = "args.order_id"
limit = 500
"""


def open_shop(url, folder):
    shop = Shop(Deployment(url, ManualClock(NOW), folder))

    @shop.gate.tool(secret="password")
    def login(password: str) -> None:
        shop.ledger.add("login", password)

    @shop.gate.tool(shadow=lambda text: f"draft of {text}")
    def publish(text: str) -> None:
        shop.ledger.add("publish", text)

    @shop.gate.tool(tier="auto")
    def flaky() -> None:
        raise OutcomeUnknown

    return shop


def fill(shop):
    shop.deployment.apply(POLICY)
    context = [{"role": "user", "content": "My kettle leaks."}]
    shop.call("search", {"query": "kettles"}, call_id="read", context=context)
    shop.approved(shop.refund(340, "paid", call_id="paid", context=context), amount=200)
    shop.refund(450, "waiting", call_id="waiting", checkpoint={"step": 1})
    shop.reviewer.approve(shop.call("login", {"password": "fixture"}, call_id="login").id)
    shop.call("publish", {"text": "news"}, call_id="staged")
    shop.call("close_account", {"user": "u"}, call_id="hand-off")
    shop.call("flaky", {}, call_id="unknown")
    for amount in (1, 2):
        shop.rejected(shop.refund(amount, run=shop.gate.run("refused")), "No")
    step = {"name": "refund", "arguments": {"order_id": "planned", "amount": 5}}
    shop.approved(shop.gate.run("planned").propose_plan([step], call_id="plan", wait=0))
    shop.reviewer.grant("support", "suspend_user", duration="1d")
    shop.reviewer.pause(tool="email")
    catch_up(shop.deployment.admin)
    shop.deployment.admin.ask(VerifyLog())


def _add_tokens(url):
    from tests.server.running import Running

    with Running(url, ManualClock(NOW)) as server:
        return server.token("reviewer", "lead")


def _sqlite_dump(path):
    """Python cannot dump a virtual table. The text index fills itself, so it starts empty."""
    with closing(sqlite3.connect(path)) as db, closing(sqlite3.connect(":memory:")) as copy:
        db.backup(copy)
        [(index,)] = copy.execute("SELECT sql FROM sqlite_master WHERE name = 'sayso_terms'")
        copy.executescript("DROP TABLE sayso_terms; UPDATE sayso_indexed SET position = 0")
        return [*copy.iterdump(), f"{index};"]


def main():
    os.environ["SAYSO_KEY"] = KEY
    FIXTURES.mkdir(exist_ok=True)
    postgres = Postgres(find_programs())
    with tempfile.TemporaryDirectory() as folder:
        urls = {"sqlite": f"{folder}/sayso.db", "postgres": postgres.new_database()}
        for kind, url in urls.items():
            fill(open_shop(url, Path(folder)))
            token = _add_tokens(url)
            if kind == "sqlite":
                lines = _sqlite_dump(url)
            else:
                dump = [postgres.programs / "pg_dump", "--inserts", "--no-owner", url]
                lines = subprocess.check_output(dump, text=True).splitlines()
                lines = [line for line in lines if line and not line.startswith(("--", "\\"))]
            # The token opens this fixture and nothing else.
            text = "\n".join([f"-- {token}", *lines, ""])
            (FIXTURES / f"format-{FORMAT}.{kind}.sql").write_text(text)
    postgres.remove()
    lines = (f"{json.dumps(name)}: {json.dumps(fields)}" for name, fields in defaults().items())
    (FIXTURES / f"format-{FORMAT}.defaults.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
