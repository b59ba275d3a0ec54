"""The services that notifications go to, and policies that name them."""

import email
import email.policy
from contextlib import ExitStack, closing
from functools import cached_property

import pytest
from aiosmtpd.controller import Controller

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


class Mailbox:
    """A real SMTP server. `refuse` maps an address to the server's answer.

    `verdict` gives its answer to a whole mail.
    """

    def __init__(self, **options):
        self.mails, self.refuse, self.port = [], {}, free_port()
        self.verdict = lambda mail: "250 OK"
        self._server = Controller(self, "127.0.0.1", self.port, ready_timeout=60, **options)
        self._server.start()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refuse:
            envelope.rcpt_tos.append(address)
        return self.refuse.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients, mail.text = envelope.rcpt_tos, mail.get_content().replace("\r\n", "\n")
        if (answer := self.verdict(mail)).startswith("250"):
            self.mails.append(mail)
        return answer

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
