import email
import email.policy
import time
from contextlib import ExitStack, closing
from functools import cached_property

import pytest
from aiosmtpd.controller import Controller

from sayso import Risk
from sayso.notify.channel_checks import build
from sayso.requests.delivery import GetDeliveryHealth
from sayso.service.actions.sweeper import sweep
from sayso.service.delivery import outbox
from sayso.service.delivery.sender import Sender
from sayso.service.local import LocalService
from tests.deployment import Deployment
from tests.notify import stand_ins
from tests.postgres import free_port

PEOPLE = """
[settings]
inbox_url = "https://sayso.example.com/"

[people]
support-lead = { email = "lead@example.com", slack = "ULEAD", pagerduty = "PLEAD" }
billing = { email = "billing@example.com", slack = "UBILLING" }
finance = { email = "finance@example.com", slack = "UFINANCE", pagerduty = "PFINANCE" }

[tools."*"]
queue = "payments"
"""


def eventually(condition, patience=60):
    give_up = time.monotonic() + patience
    while not (found := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return found


class Mailbox:
    """A real SMTP server. `refuse` maps an address to the server's answer."""

    def __init__(self, **options):
        self.mails, self.refuse, self.port = [], {}, free_port()
        self._server = Controller(self, "127.0.0.1", self.port, ready_timeout=60, **options)
        self._server.start()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refuse:
            envelope.rcpt_tos.append(address)
        return self.refuse.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients, mail.text = envelope.rcpt_tos, mail.get_content().replace("\r\n", "\n")
        self.mails.append(mail)
        return "250 OK"

    def close(self):
        self._server.stop()


class Services:
    """Each starts when it is first used."""

    def __init__(self, monkeypatch):
        self.stack, self._monkeypatch = ExitStack(), monkeypatch

    def _started(self, service):
        return self.stack.enter_context(closing(service))

    hook = cached_property(lambda self: self._started(stand_ins.Receiver()))
    slack = cached_property(lambda self: self._started(stand_ins.Slack()))
    pager = cached_property(lambda self: self._started(stand_ins.PagerDuty()))
    team = cached_property(lambda self: self._started(stand_ins.JsonService()))
    mail = cached_property(lambda self: self._started(Mailbox()))

    def table(self, name):
        if name == "team":
            self._monkeypatch.setenv("TEAM_URL", self.team.url.replace("http", "json"))
            return 'kind = "apprise"\nurl_env = "TEAM_URL"'
        if name == "mail":
            where = f'host = "127.0.0.1"\nport = {self.mail.port}'
            return f'kind = "email"\n{where}\nsender = "sayso <sayso@example.com>"'
        options = {
            "hook": 'kind = "webhook"\nsecret_env = "OPS_HOOK_SECRET"',
            "pager": 'kind = "pagerduty"',
            "slack": 'kind = "slack"\nchannel = "#approvals"\n'
            'signing_secret_env = "SLACK_SIGNING_SECRET"',
        }
        return f'{options[name]}\nurl = "{getattr(self, name).url}"'

    def policy(self, *channels, queue="", options="", after="15m", timeout="30m"):
        """The queue `payments`, notifying these channels, each with `options` added."""
        tables = "".join(f"[channels.{name}]\n{self.table(name)}\n{options}\n" for name in channels)
        return f"""{PEOPLE}
[queues.payments]
owner = "support-lead"
reviewers = ["billing"]
notify = {list(channels)}
timeout = "{timeout}"
escalate = [{{ after = "{after}", to = ["finance"] }}]
{queue}

{tables}"""


@pytest.fixture
def services(monkeypatch):
    for name, value in stand_ins.SECRETS.items():
        monkeypatch.setenv(name, value)
    made = Services(monkeypatch)
    with made.stack:
        yield made


def add_tools(gate):
    @gate.tool(summary="Refund ${amount} on order {order_id}", human_only_if="args.amount > 500")
    def issue_refund(order_id: str, amount: float) -> str:
        return f"refunded {amount}"

    @gate.tool
    def run_command(command: str) -> None: ...

    @gate.tool(secret=["password"])
    def reset_password(user: str, password: str) -> str:
        return f"now {password}"

    @gate.tool(risk=Risk("low", reversible=False, blast_radius="user"))
    def close_ticket(ticket: str) -> str:
        return "closed"

    return gate


class Shop(Deployment):
    """An agent with a few tools, on a manual clock. The test delivers, by calling `deliver`."""

    @cached_property
    def agent(self):
        return add_tools(self.gate())

    def call(self, tool, arguments, run="ticket-1", **options):
        return self.agent.run(run).call(tool, arguments, wait=0, **options)

    def refund(self, order="88213", amount=340, **options):
        arguments = {"order_id": str(order), "amount": amount}
        return self.call("issue_refund", arguments, run=f"ticket-{order}", **options)

    def deliver(self, after=None):
        if after:
            self.clock.advance(after)
        sweep(self.admin)
        for lane in list(outbox.busy_lanes(self.store)):
            table = lane.table(self.admin.scratch())
            sender = Sender(self.admin, lane, table and build(lane.channel, table), "test")
            while sender.send_ready():
                pass

    def health(self):
        return self.admin.ask(GetDeliveryHealth())

    def leftovers(self):
        prefixes = ("outbox/", "request/", "mentions/", "lease/")
        return [key for prefix in prefixes for key, _ in self.store.records(prefix)]


@pytest.fixture
def shop(tmp_path, clock, services, monkeypatch):
    monkeypatch.setattr(LocalService, "start_background", lambda service: None)
    with closing(Shop(str(tmp_path / "sayso.db"), clock, tmp_path)) as made:
        yield made
