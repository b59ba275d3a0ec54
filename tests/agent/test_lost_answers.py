"""A caller is interrupted or cancelled at each step in turn, and retries under a new id."""

import asyncio
import gc
import itertools
import sys
import threading
import types
from collections import Counter
from pathlib import Path

import pytest

import sayso
from sayso import ToolError, ToolRequest
from sayso.agent import handover
from sayso.core.errors import StoreUnavailable
from sayso.requests.audit import VerifyLog
from sayso.requests.execution import Collect
from tests.helpers import PATIENCE, eventually

SOURCE = str(Path(sayso.__file__).parent)
PATHS = ["auto", "approved", "run by a worker"]


class Post:
    """One letter for each trial. `step` is called around each request and around the effect."""

    def __init__(self, deployment, path, asynchronous=False):
        self.gate, self.reviewer, self.path = deployment.gate(), deployment.reviewer(), path
        self.sent, self.step = Counter(), lambda: None
        self.letters = itertools.count()

        def mail(letter: int):
            self.step()
            self.sent[letter] += 1
            self.step()
            return "sent"

        async def amail(letter: int):
            await asyncio.sleep(0)
            self.sent[letter] += 1
            await asyncio.sleep(0)
            return "sent"

        tier = "auto" if path == "auto" else "approve"
        self.gate.tool(amail if asynchronous else mail, name="mail", tier=tier)

    def step_around_requests(self, monkeypatch):
        service = self.gate.service
        ask = type(service).ask

        def stepping(own, request):
            if own is not service:
                return ask(own, request)
            self.step()
            reply = ask(own, request)
            self.step()
            return reply

        monkeypatch.setattr(type(service), "ask", stepping)

    def begin(self):
        self.run, self.arguments = self.gate.run(), {"letter": next(self.letters)}
        if self.path != "auto":
            self.reviewer.approve(self.call("a").id)
        if self.path == "run by a worker":
            assert self.gate.worker().drain() == 1

    def call(self, id):
        return self.run.call("mail", self.arguments, call_id=id, wait=0)

    def acall(self, id):
        return self.run.acall("mail", self.arguments, call_id=id, wait=0)

    def retry(self):
        """The retry's status, once it is clear that the letter went no more than once."""
        self.step = lambda: None
        outcome = self.call("b")
        if outcome.status == "running":
            # A blocking tool outlives its cancelled caller.
            outcome = self.gate.resume(outcome.id, PATIENCE)
        sent = self.sent[self.arguments["letter"]]
        assert (outcome.status, sent) in {("succeeded", 1), ("unknown", 0), ("unknown", 1)}
        assert outcome.status == "unknown" or outcome.result == "sent"
        return outcome.status


@pytest.fixture
def leaves_nothing_running(on_sqlite):
    yield
    assert not list(on_sqlite.reviewer().actions("running"))
    assert on_sqlite.admin.ask(VerifyLog()).problems == []


def at_step(number, strike):
    """A function that strikes when it is called for the `number`th time."""
    steps = itertools.count()
    return lambda: strike() if next(steps) == number else None


def interrupt():
    raise KeyboardInterrupt


def interrupted_at(number, function):
    """Python delivers a signal where a function starts, or where one in C has returned."""
    steps = itertools.count()

    def profile(frame, event, argument):
        is_step = event in ("call", "c_return") and frame.f_code.co_filename.startswith(SOURCE)
        if is_step and next(steps) == number:
            raise KeyboardInterrupt

    gc.disable()  # Python ignores an exception in what the collector runs.
    sys.setprofile(profile)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    assert next(steps) <= number, "The interrupt was swallowed."
    return False


@pytest.mark.usefixtures("leaves_nothing_running")
@pytest.mark.parametrize("path", PATHS)
def test_an_interrupt_anywhere_in_a_call_repeats_nothing(on_sqlite, path):
    post, statuses = Post(on_sqlite, path), Counter()
    post.begin()
    post.call("a")  # An interrupted import is not what this is about.
    for number in itertools.count():
        post.begin()
        if not interrupted_at(number, lambda: post.call("a")):
            break
        statuses[post.retry()] += 1
    # Only an interrupt around the tool itself leaves the outcome in doubt.
    assert statuses["succeeded"] > max(50, 3 * statuses["unknown"])
    assert not post.gate.leases.actions


@pytest.mark.parametrize("path", PATHS)
def test_an_interrupt_around_any_request_repeats_nothing(deployment, path, monkeypatch):
    post, statuses = Post(deployment, path), Counter()
    post.step_around_requests(monkeypatch)
    for number in itertools.count():
        post.begin()
        post.step = at_step(number, interrupt)
        try:
            post.call("a")
            break
        except KeyboardInterrupt:
            statuses[post.retry()] += 1
    assert statuses["unknown"] == (0 if path == "run by a worker" else 2)
    assert statuses["succeeded"] >= 2
    assert not list(post.reviewer.actions("running"))


async def cancelled_in_a_thread(post, number):
    """The step goes on in its thread only once the caller has begun to leave."""
    loop = asyncio.get_running_loop()

    def cancel():
        leaving = threading.Event()
        loop.call_soon_threadsafe(lambda: (task.cancel(), loop.call_soon(leaving.set)))
        leaving.wait(PATIENCE)

    post.step = at_step(number, cancel)
    task = asyncio.ensure_future(post.acall("a"))
    await asyncio.wait([task])
    return task.cancelled() or not task.result()


async def cancelled_on_the_loop(post, number):
    """The cancellation comes just before a wait begins, or just after it has ended."""
    task, call = asyncio.current_task(), post.acall("a")
    before, after = divmod(number, 2)

    @types.coroutine
    def stepping():
        error = None
        for wait in itertools.count():
            try:
                future = call.throw(error) if error else call.send(None)
            except StopIteration:
                return False
            error = None
            try:
                if wait == before and not after:
                    task.cancel()
                yield future
                if wait == before and after:
                    raise asyncio.CancelledError
            except asyncio.CancelledError as cancellation:
                error = cancellation

    try:
        return await stepping()
    except asyncio.CancelledError:
        return True


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("cancelled", [cancelled_in_a_thread, cancelled_on_the_loop])
def test_a_cancellation_at_any_step_repeats_nothing(
    deployment, path, asynchronous, cancelled, monkeypatch
):
    post, statuses = Post(deployment, path, asynchronous), Counter()
    post.step_around_requests(monkeypatch)
    for number in itertools.count():
        post.begin()
        if not asyncio.run(cancelled(post, number)):
            break
        statuses[post.retry()] += 1
    assert statuses["succeeded"] >= 2
    # A blocking tool cannot be stopped, so its outcome is always known.
    assert asynchronous or not statuses["unknown"]
    assert not list(post.reviewer.actions("running"))


def test_an_answer_that_arrived_makes_the_same_call_a_new_one(on_sqlite):
    post = Post(on_sqlite, "auto")
    post.begin()
    assert post.call("a").id != post.call("b").id
    assert post.sent == {0: 2}


def test_a_functions_own_exception_is_an_answer(on_sqlite):
    gate, tries = on_sqlite.gate(), []

    @gate.tool(tier="auto")
    def pay():
        tries.append(1)
        raise ToolError("The bank is closed.")

    with gate.run():
        for _ in range(2):
            with pytest.raises(ToolError):
                pay()
    assert len(tries) == 2


@pytest.mark.usefixtures("leaves_nothing_running")
def test_an_interrupt_in_a_turn_takes_back_its_earlier_answers(on_sqlite):
    post = Post(on_sqlite, "auto")
    post.begin()
    post.gate.tool(name="wait", tier="auto")(interrupt)
    turn = [ToolRequest("mail", post.arguments, "a"), ToolRequest("wait", {}, "w")]
    with pytest.raises(KeyboardInterrupt):
        post.run.call_all(turn)
    assert post.retry() == "succeeded"


def test_no_worker_runs_an_auto_call_that_its_caller_gave_up(on_sqlite, monkeypatch):
    post = Post(on_sqlite, "auto")
    post.step_around_requests(monkeypatch)
    post.begin()
    post.step = at_step(1, interrupt)
    with pytest.raises(KeyboardInterrupt):
        post.call("a")
    assert (post.gate.worker().drain(), post.sent) == (0, {})


def test_an_answer_is_taken_back_once_the_store_returns(on_sqlite, monkeypatch):
    post, away = Post(on_sqlite, "auto"), [True]
    post.begin()
    post.gate.tool(name="wait", tier="auto")(interrupt)
    ask = type(post.gate.service).ask

    def flaky(service, request):
        if away and isinstance(request, Collect):
            raise StoreUnavailable("The store is away.")
        return ask(service, request)

    monkeypatch.setattr(type(post.gate.service), "ask", flaky)
    monkeypatch.setattr(handover, "_RETRY_PAUSE", 0.01)
    turn = [ToolRequest("mail", post.arguments, "a"), ToolRequest("wait", {}, "w")]
    with pytest.raises(KeyboardInterrupt):
        post.run.call_all(turn)
    with pytest.raises(StoreUnavailable):
        post.call("b")
    away.clear()
    eventually(lambda: not next(iter(post.reviewer.actions("succeeded"))).delivered)
    assert post.retry() == "succeeded"
