"""The processes of a chaos run. Each tells the ledger what it will do, and what it was told."""

import logging
import os
import random
import signal
import sys
import time
from functools import partial

from sayso import Gate, Reviewer, SaysoError, ToolContext
from sayso.cli import main
from tests.shop.ledger import Ledger

LEASE = 1.5
CALLS_PER_JOB = 4


class TimeLimit(Exception):
    """What a signal handler raises, as Celery's does."""


def start(role, ledger_path, broken_claim, seed, *arguments):
    logging.disable()
    quiet = os.open(os.devnull, os.O_WRONLY)
    os.dup2(quiet, 1)
    os.dup2(quiet, 2)
    if broken_claim:
        break_the_claim()
    ledger = Ledger(ledger_path)
    try:
        role(ledger, random.Random(seed), *arguments)
    except SaysoError:
        pass  # the store is away, and the harness starts this actor again
    except Exception as error:
        ledger.add("crash", role.__name__, repr(error)[:500])


def break_the_claim():
    """The mistake that the harness must catch: a call that is running can be claimed again."""
    from types import SimpleNamespace

    from msgspec.structs import replace

    from sayso import Action, Status
    from sayso.service.actions import claims, lifecycle

    def load(ctx, id):
        action = lifecycle.load(ctx, id)
        is_running = action.status is Status.RUNNING
        return replace(action, status=Status.APPROVED) if is_running else action

    claims.lifecycle = SimpleNamespace(**vars(lifecycle) | {"load": load})
    Action.claimable = property(lambda action: action.status in ("approved", "running", "unknown"))


def gate_for(ledger, chance, url, token):
    gate = Gate("chaos", url=url, token=token, lease=LEASE)

    def effect(context: ToolContext, key: str, amount: int) -> str:
        ledger.add("effect", context.action_id, key, amount)
        time.sleep(chance.random() / 200)
        # The narrowest windows, which a signal from outside would seldom hit.
        if (roll := chance.random()) < 0.004:
            os.kill(os.getpid(), signal.SIGKILL)
        elif roll < 0.006:
            ledger.add("frozen", os.getpid())
            os.kill(os.getpid(), signal.SIGSTOP)
        return key

    gate.tool(name="refund", tier="approve")(effect)
    gate.tool(name="email", tier="auto")(effect)
    return gate


def agent(ledger, chance, url, token, name, interrupted, first_job):
    """After a kill or a time limit it starts its job again, as a retried request would."""
    gate = gate_for(ledger, chance, url, token)
    for job in range(first_job, sys.maxsize):
        ledger.add("job", name, job)
        do_job = partial(_job, ledger, chance, gate, f"{name}-{job}")
        if interrupted and chance.random() < 0.5:
            _interrupt(ledger, do_job, chance.uniform(0.0001, 0.03))
        do_job()


def _interrupt(ledger, function, after):
    def expire(*_):
        raise TimeLimit

    signal.signal(signal.SIGALRM, expire)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, after)
            function()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except TimeLimit:
        ledger.add("interrupted")


def _job(ledger, chance, gate, run_id):
    run, outcomes = gate.run(run_id), []
    for call in range(CALLS_PER_JOB):
        key = f"{run.id}-{call}"
        tool = "refund" if call else "email"
        outcomes.append(run.call(tool, {"key": key, "amount": 100}, call_id=key, wait=0))
        ledger.add("proposed", outcomes[-1].id, key, tool)
    for outcome in outcomes:
        if chance.random() < 0.8:
            outcome = gate.resume(outcome.id, wait=1)
            ledger.add("heard", outcome.id, outcome.status)


def worker(ledger, chance, url, token):
    gate_for(ledger, chance, url, token).worker(concurrency=2).run()


def reviewer(ledger, chance, url, token, name):
    person = Reviewer(name, url=url, token=token)
    while True:
        waiting = list(person.actions("pending", limit=30))
        chance.shuffle(waiting)
        for action in waiting:
            amount = chance.choice([100, 100, 100, 100, 100, 60, None])
            try:
                if amount is None:
                    person.reject(action.id)
                else:
                    ledger.add("approving", action.id, amount)
                    person.approve(action.id, {"amount": amount})
                ledger.add("decided", action.id, name, amount)
            except SaysoError:
                break
        time.sleep(0.01)


def server(ledger, chance, url, port):
    main(["serve", "--url", url, "--port", str(port)])
