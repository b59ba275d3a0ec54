"""Work off the judge's jobs, in any process that holds the store and the key.

A thread lives only while there is work. It is no daemon, so a script that ends still gets the
opinions of its own calls onto their cards.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator
from math import inf
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from sayso.core.action import Action
from sayso.core.errors import StoreError
from sayso.core.opinion import Opinion
from sayso.core.principal import SYSTEM, Role
from sayso.policy.model import Judge
from sayso.service.actions.proposals import catch_up
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.service.judge import cases, client, keys, opinions
from sayso.service.judge.jobs import Job
from sayso.service.learning.risk_score import BACKLOG_IN_PASSING
from sayso.store.base import Store
from sayso.store.rows import skipping_damage

KEY_PATIENCE = 2.0
"""How long a process that lacks the key leaves its own calls to one that may have it."""
_LEASE_MARGIN = 10.0
_TRIES = 3
_PAGE = 64
_OWN_REMEMBERED = 4096
log = logging.getLogger("sayso")


class _Runner:
    def __init__(self) -> None:
        self.process = os.getpid()
        self.lock = threading.Lock()
        self.threads = self.wakes = 0
        self.own: dict[str, float] = {}
        """This process's latest actions, each with the time from which a missing key fails it."""


_runners: WeakKeyDictionary[Store, _Runner] = WeakKeyDictionary()


def wake(engine: Engine, ids: tuple[str, ...] = ()) -> None:
    """Start on the jobs in the store. `ids` are the actions that this process has just touched."""
    runner = _runners.setdefault(engine.store, _Runner())
    if runner.process != os.getpid():
        runner = _runners[engine.store] = _Runner()
    rulebooks = engine.scratch().rulebooks().values()
    most = max((rules.judge.concurrency for rules in rulebooks if rules.judge), default=1)
    # A reviewer's terminal seldom has the key, and the agent's process will come for the job.
    is_terminal = engine.caller.direct and engine.caller.role is not Role.AGENT
    patience = inf if is_terminal else KEY_PATIENCE
    with runner.lock:
        runner.wakes += 1
        runner.own |= dict.fromkeys(ids, time.monotonic() + patience)
        if len(runner.own) > _OWN_REMEMBERED:
            del runner.own[next(iter(runner.own))]
        if runner.threads >= most:
            return
        runner.threads += 1
    arguments = engine.acting_as(SYSTEM), runner
    threading.Thread(target=_work, args=arguments, name="sayso-judge", daemon=False).start()


def _work(engine: Engine, runner: _Runner) -> None:
    while True:
        wakes, busy = runner.wakes, False
        try:
            busy = _do_one(engine, runner)
        except StoreError as error:
            log.warning("%s", error)
        except Exception:
            log.exception("The judge could not be asked.")
        with runner.lock:
            if not busy and wakes == runner.wakes:
                runner.threads -= 1
                return


def _do_one(engine: Engine, runner: _Runner) -> bool:
    """Returns whether there may be more to do."""
    is_leaving, waits = not threading.main_thread().is_alive(), False
    for key, job in _free_jobs(engine):
        if is_leaving and (job.action not in runner.own or job.due < engine.now()):
            continue
        if keys.key_problem(job.key_env):
            left = runner.own.get(job.action, inf) - time.monotonic()
            waits |= 0 < left <= KEY_PATIENCE
            if left > 0:
                continue
        with skipping_damage():
            if taken := engine.commit(_take, key):
                _answer(engine, key, *taken)
                return True
    if waits:
        time.sleep(0.1)
    return waits


def _free_jobs(engine: Engine) -> Iterator[tuple[str, Job]]:
    prefix, after = records.JUDGE_JOB.prefix(), ""
    while page := engine.store.get_all(prefix, Job, after=after, limit=_PAGE):
        now = engine.now()
        yield from ((key, job) for key, job in page.items() if job.held_until <= now)
        if len(page) < _PAGE:
            return
        after = max(page)


def _take(ctx: CommandContext, key: str) -> tuple[Action, Judge | None] | None:
    job = ctx.get(key, Job)
    if job is None or job.held_until > ctx.now:
        return None
    ctx.changes.synced = False
    action = ctx.action(job.action)
    is_current = action and action.digest == job.digest and opinions.is_wanted(action)
    # Each try costs tokens, so a job that keeps killing its process is dropped.
    if action is None or not is_current or job.tries >= _TRIES:
        ctx.delete(key)
        return None
    judge = ctx.rules_for(action).for_tool(ctx.spec(action.spec_key)).judge
    until = ctx.now + (judge.seconds if judge else 0) + _LEASE_MARGIN
    ctx.put(key, replace(job, held_until=until, tries=job.tries + 1))
    return action, judge


def _answer(engine: Engine, key: str, action: Action, judge: Judge | None) -> None:
    ctx = engine.scratch()
    policy = ctx.rules_for(action).for_tool(ctx.spec(action.spec_key))
    # The opinion's weight in the score depends on the latest decisions.
    catch_up(engine, policy, BACKLOG_IN_PASSING)
    if judge:
        opinion = client.ask(judge, cases.of_action(ctx, action, policy))
    else:
        opinion = Opinion(model="none", error="The policy no longer has this tool judged.")

    def finish(ctx: CommandContext) -> None:
        ctx.delete(key)
        opinions.record(ctx, action, opinion)

    engine.commit(finish)
