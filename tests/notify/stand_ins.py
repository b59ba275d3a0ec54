"""Loopback stand-ins that refuse what Slack, PagerDuty and a webhook receiver document as wrong."""

import base64
import hashlib
import hmac
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit
from uuid import uuid4

from tests.notify import block_kit

SECRETS = {
    "OPS_HOOK_SECRET": "whsec_" + base64.b64encode(b"a 32-byte secret for these tests").decode(),
    "SLACK_BOT_TOKEN": "xoxb-for-tests",
    "SLACK_APP_TOKEN": "xapp-for-tests",
    "SLACK_SIGNING_SECRET": "slack-signing-secret-for-tests",
    "PAGERDUTY_ROUTING_KEY": "r" * 32,
    "PAGERDUTY_TOKEN": "pagerduty-rest-key",
}


class StandIn:
    """`failures` holds (status, headers) to answer with first. `violations` must stay empty."""

    def __init__(self):
        self.requests, self.failures, self.violations = 0, [], []
        self.hold = None
        self.lock = threading.RLock()
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                length = int(self.headers.get("content-length", 0))
                if len(body := self.rfile.read(length)) < length:
                    return  # the sender was killed
                status, headers, reply = stand_in._answer(self.path, self.headers, body)
                reply = json.dumps(reply).encode()
                self.send_response(status)
                for header in {"content-length": len(reply), **headers}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *arguments: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def _answer(self, path, headers, body):
        with self.lock:
            self.requests += 1
            if self.failures:
                return *self.failures.pop(0), {"error": "as the test asked"}
            try:
                assert headers["user-agent"], "firewalls block a request with no User-Agent"
                status, reply = self.handle(path, headers, body)
            except Exception as error:
                self.violations.append(repr(error))
                return 400, {}, {"error": repr(error)}
        if self.hold:
            self.hold()  # accepted, and not acknowledged yet
        return status, {"retry-after": "1"} if status == 429 else {}, reply

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        assert self.violations == []


class Receiver(StandIn):
    """Standard Webhooks, verified without the library that signs them."""

    def __init__(self):
        super().__init__()
        self.events, self.secrets, self.signed_with = [], [SECRETS["OPS_HOOK_SECRET"]], None

    def handle(self, path, headers, body):
        id, timestamp = headers["webhook-id"], headers["webhook-timestamp"]

        def signature(secret):
            key = base64.b64decode(secret.removeprefix("whsec_"))
            mac = hmac.digest(key, f"{id}.{timestamp}.".encode() + body, "sha256")
            return f"v1,{base64.b64encode(mac).decode()}"

        sent = headers["webhook-signature"].split()
        [self.signed_with] = (secret for secret in self.secrets if signature(secret) in sent)
        assert abs(time.time() - int(timestamp)) < 300
        assert "." not in id
        assert len(body) <= 20_000
        assert headers["content-type"] == "application/json"
        self.events.append(json.loads(body))
        assert self.events[-1]["id"] == id
        return 200, {}

    def types(self, action_id=None):
        return [e["type"] for e in self.events if not action_id or e["action"]["id"] == action_id]


class JsonService(StandIn):
    """What Apprise's json:// posts to. It takes a message of `limit` characters."""

    limit = 32_768

    def handle(self, path, headers, body):
        sent = json.loads(body)
        if len(sent["message"]) > self.limit:
            return 400, {}
        self.got = sent
        return 200, {}


class PagerDuty(StandIn):
    """Every alert pages, whatever its severity, as on a service of high urgency."""

    def __init__(self):
        super().__init__()
        self.alerts, self.open, self.oncalls = {}, set(), []
        self.changes, self._times = [], []

    def handle(self, path, headers, body):
        if path.startswith("/oncalls"):
            return self._on_call(parse_qs(urlsplit(path).query), headers)
        assert path in ("/v2/enqueue", "/v2/change/enqueue")
        assert len(body) <= 512 * 1024
        event = json.loads(body)
        if event["routing_key"] != SECRETS["PAGERDUTY_ROUTING_KEY"]:
            return 400, {"errors": [f"Invalid routing key {event['routing_key']}"]}
        self._times = [at for at in self._times if at > time.time() - 60] + [time.time()]
        assert len(self._times) <= 120, "more than 120 events in a minute"
        if path == "/v2/change/enqueue":
            assert 0 < len(event["payload"]["summary"]) <= 1024
            assert set(event["payload"]) <= {"summary", "source", "timestamp", "custom_details"}
            self.changes.append(event["payload"]["summary"])
            return 202, {"status": "success"}
        key = event["dedup_key"]
        assert 0 < len(key) <= 255
        if event["event_action"] == "resolve":
            self.open.discard(key)
        else:
            assert event["event_action"] == "trigger"
            payload = event["payload"]
            assert 0 < len(payload["summary"]) <= 1024
            assert payload["source"]
            assert payload["severity"] in ("critical", "error", "warning", "info")
            assert all(link["href"].startswith("http") for link in event["links"])
            self.alerts[key] = event
            self.open.add(key)
        return 202, {"status": "success", "dedup_key": key}

    def _on_call(self, query, headers):
        assert headers["accept"] == "application/vnd.pagerduty+json;version=2"
        assert headers["authorization"] == f"Token token={SECRETS['PAGERDUTY_TOKEN']}"
        assert query["schedule_ids[]"] == ["PSCHED1"]
        return 200, {"oncalls": self.oncalls, "more": False}

    def put_on_call(self, id, email=None, *, level=1, end=None):
        user = {"id": id, "summary": f"user {id}", "email": email}
        self.oncalls.append({"user": user, "escalation_level": level, "start": None, "end": end})

    def summaries(self):
        return [alert["payload"]["summary"] for alert in self.alerts.values()]


class Slack(StandIn):
    """`paced` enforces one new message a second. `limit` is for all of a message's blocks."""

    limit = 12_000

    def __init__(self):
        super().__init__()
        self.messages, self.views, self.updates = [], [], 0
        self.paced, self.socket_url = False, None
        self._triggers, self._posted_at = set(), 0

    def handle(self, path, headers, body):
        method = path.removeprefix("/")
        token = "SLACK_APP_TOKEN" if method == "apps.connections.open" else "SLACK_BOT_TOKEN"
        if headers["authorization"] != f"Bearer {SECRETS[token]}":
            return 200, {"ok": False, "error": "invalid_auth"}
        if method == "apps.connections.open":
            return 200, {"ok": True, "url": self.socket_url}
        sent = json.loads(body)
        if method == "views.open":
            self._triggers.remove(sent["trigger_id"])
            block_kit.check_view(sent["view"])
            self.views.append(sent["view"])
            return 200, {"ok": True}
        block_kit.check_message(sent)
        if len(json.dumps(sent["blocks"], ensure_ascii=False, separators=",:")) > self.limit:
            return 200, {"ok": False, "error": "msg_blocks_too_long"}
        if method == "chat.update":
            assert sent["channel"] == "C0APPROVALS", "an update needs the id, not the name"
            self.messages[int(sent["ts"].split(".")[1])] = sent
            self.updates += 1
            return 200, {"ok": True}
        assert method == "chat.postMessage"
        assert sent["unfurl_links"] is False
        if self.paced and time.time() - self._posted_at < 1:
            return 429, {"ok": False, "error": "ratelimited"}
        self._posted_at = time.time()
        self.messages.append(sent)
        return 200, {"ok": True, "channel": "C0APPROVALS", "ts": f"1.{len(self.messages) - 1:06}"}

    def _interaction(self, type, user, **fields):
        self._triggers.add(trigger := uuid4().hex)
        return {"type": type, "user": {"id": user}, "trigger_id": trigger, **fields}

    def press(self, user, label, message=None):
        """What Slack sends for a press of the button with this label."""
        button = block_kit.buttons(message or self.messages[-1])[label]
        return self._interaction("block_actions", user, actions=[button])

    def submit(self, user, /, **typed):
        """What it sends for the latest form. `typed` is by the first word of a field's label."""
        view, values = self.views[-1], {}
        for block in (block for block in view["blocks"] if block["type"] == "input"):
            element, name = block["element"], re.match(r"\w+", block["label"]["text"])[0].lower()
            value = typed.pop(name, element.get("initial_value"))
            state = {"type": element["type"], "value": value and value.strip()}
            if element["type"] == "static_select":
                [option] = (o for o in element["options"] if o["text"]["text"] == value)
                state = {"type": "static_select", "selected_option": option}
            values[block["block_id"]] = {element["action_id"]: state}
        assert not typed, f"the form has no such field: {typed}"
        view = {**view, "state": {"values": values}}
        return self._interaction("view_submission", user, view=view)


def signed(payload, *, secret=SECRETS["SLACK_SIGNING_SECRET"], age=0):
    """The body and headers of Slack's request, as keywords for an HTTP client."""
    body, at = urlencode({"payload": json.dumps(payload)}).encode(), int(time.time()) - age
    mac = hmac.new(secret.encode(), f"v0:{at}:".encode() + body, hashlib.sha256).hexdigest()
    headers = {
        "content-type": "application/x-www-form-urlencoded",
        "x-slack-request-timestamp": str(at),
        "x-slack-signature": f"v0={mac}",
    }
    return {"content": body, "headers": headers}
