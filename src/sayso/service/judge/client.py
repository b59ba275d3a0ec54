"""Ask an OpenAI-compatible API for an opinion, within limits on time, size and concurrency."""

import os
import threading
import time
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import json
from msgspec.structs import replace

from sayso.core.opinion import Opinion
from sayso.core.secrets import Scrubber
from sayso.core.text import one_line
from sayso.policy.model import Judge
from sayso.service.judge import answers, jobs, prompt
from sayso.service.judge.keys import key_in, key_problem

if TYPE_CHECKING:
    import httpx2

_REPLY_LIMIT = 1024 * 1024
_WHY_LIMIT = 600


class _NoAnswer(Exception):
    def __init__(self, cause: str, said: str = "") -> None:
        self.cause, self.said = cause, said


def address(judge: Judge) -> str:
    return f"{judge.url.rstrip('/')}/chat/completions"


def ask(judge: Judge, case: prompt.Case) -> Opinion:
    """Whatever goes wrong gives a failed opinion, with its cause."""
    key = key_in(judge.key_env)
    try:
        if problem := key_problem(judge.key_env):
            raise _NoAnswer(problem)
        body = json.encode(prompt.request(judge, case))
        opinion = answers.read(judge.model, _post(judge, key, body))
    except prompt.TooLarge as error:
        opinion = Opinion(model=judge.model, error=str(error))
    except _NoAnswer as failure:
        opinion = Opinion(model=judge.model, error=failure.cause, why=failure.said)
    hide = Scrubber([key]).text
    cause = opinion.error and one_line(hide(opinion.error), _WHY_LIMIT)
    return replace(opinion, error=cause, why=one_line(hide(opinion.why).strip(), _WHY_LIMIT))


@cache
def _slots(process: int, url: str, concurrency: int) -> threading.Semaphore:
    return threading.Semaphore(concurrency)


@cache
def _client(process: int) -> "httpx2.Client":
    """Each process has its own client, since a forked child must not share connections."""
    import httpx2

    # A compressed reply could unpack to any size.
    headers = {"user-agent": "sayso", "accept-encoding": "identity"}
    # A proxy in the environment cannot reach a model on this machine.
    direct = dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]"))
    return httpx2.Client(headers=headers, limits=httpx2.Limits(), mounts=direct)


def _post(judge: Judge, key: str, body: bytes) -> bytes:
    import httpx2

    url, host, content = address(judge), urlsplit(judge.url).hostname, bytearray()
    headers = {"content-type": "application/json"}
    headers |= {"authorization": f"Bearer {key}"} if key else {}
    client, slots = _client(os.getpid()), _slots(os.getpid(), url, judge.concurrency)
    ends, late = time.monotonic() + judge.seconds, _NoAnswer(jobs.late(judge))
    if not slots.acquire(timeout=judge.seconds):
        raise late
    try:
        left = max(ends - time.monotonic(), 0.001)
        with client.stream("POST", url, content=body, headers=headers, timeout=left) as reply:
            for chunk in reply.iter_raw():
                content += chunk
                if len(content) > _REPLY_LIMIT:
                    raise _NoAnswer("Its reply is larger than the limit of 1 MiB.")
                if time.monotonic() > ends:
                    raise late
    except httpx2.TimeoutException:
        raise late from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise _NoAnswer(f"{host} cannot be reached ({type(error).__name__}).", str(error)) from None
    finally:
        slots.release()
    if reply.is_success:
        return bytes(content)
    status = reply.status_code
    cause = f"{host} answered {status} {httpx2.codes.get_reason_phrase(status)}".strip()
    # A refusal of a key often quotes a part of it.
    raise _NoAnswer(f"{cause}.", "" if status in (401, 403) else answers.complaint(bytes(content)))
