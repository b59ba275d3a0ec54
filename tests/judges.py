"""A stand-in on loopback for an OpenAI-compatible API, and the fixture that starts one."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.helpers import PATIENCE

FINE = {"wrong": 0.02, "fails": 0.01, "why": "It is what was asked for."}
WRONG = {"wrong": 0.85, "fails": 0.05, "why": "The customer named another order."}


def completion(content, finish_reason="stop", **message):
    text = json.dumps(content) if isinstance(content, dict) else content
    message = {"role": "assistant", "content": text, **message}
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 900, "completion_tokens": 30, "total_tokens": 930},
    }


class StandInJudge:
    """`answer` is the model's object or text, a (status, body) pair, or a function of the case."""

    def __init__(self):
        self.answer = FINE
        self.requests, self.keys = [], []
        self.free = threading.Event()
        """Clear it to hold every answer back."""
        self.free.set()
        judge = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                judge.keys.append(self.headers["authorization"])
                judge.requests.append(request)
                judge.free.wait(PATIENCE)
                status, body = judge._reply(self.path, request)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("content-length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def _reply(self, path, request):
        if path != "/v1/chat/completions":
            return 404, {"error": "no such path"}
        answer = self.answer(case_of(request)) if callable(self.answer) else self.answer
        return answer if isinstance(answer, tuple) else (200, completion(answer))

    @property
    def cases(self):
        return [case_of(request) for request in self.requests]

    def policy(self, more=""):
        return f'[judge]\nurl = "{self.url}"\nmodel = "second"\n{more}\n'

    def close(self):
        self.free.set()
        for thread in threading.enumerate():
            if thread.name == "sayso-judge":
                thread.join(PATIENCE)
        self._server.shutdown()
        self._server.server_close()


def case_of(request):
    return json.loads(request["messages"][1]["content"])


@pytest.fixture
def judge():
    stand_in = StandInJudge()
    yield stand_in
    stand_in.close()
