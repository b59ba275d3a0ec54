"""A signal handler can raise when a function starts, or when a call into C returns."""

import itertools
import sys
import threading

import pytest

from sayso.agent.flows import Bell
from sayso.store.group_commit import GroupCommit
from sayso.store.open_stores import open_store
from sayso.store.rows import Changes
from tests.helpers import PATIENCE, eventually, in_background


class TimeLimit(Exception):
    pass


def interruptions(function, *, within="sayso"):
    """Calls it again and again, raising one point later each time. Yields after each."""
    for point in itertools.count():
        countdown = itertools.count(point, -1)

        def interrupt(frame, event, _, countdown=countdown):
            ours = frame.f_globals.get("__name__", "").startswith(within)
            if event in ("call", "c_return") and ours and next(countdown) == 0:
                raise TimeLimit

        try:
            sys.setprofile(interrupt)
            function()
        except TimeLimit as error:
            # Its traceback is kept, as a worker's log would keep it, so nothing is collected.
            yield error
        else:
            assert next(countdown) >= 0, "The exception was swallowed."
            return
        finally:
            sys.setprofile(None)


def test_a_store_works_after_an_interruption_at_any_point(store_url):
    store, other = open_store(store_url, create=True), itertools.count()

    def work():
        store.snapshot(lambda: store.scan("SELECT 1"))
        store.commit(Changes(records={"k": "0"}))

    def check(value):
        assert store.commit(Changes(records={"k": value}))
        assert store.snapshot(lambda: store.records("")).count(("k", value)) == 1

    check("0")
    kept = []
    for error in interruptions(work, within=("sayso", "threading")):
        kept.append(error)
        in_background(check, str(next(other))).result(PATIENCE)
    assert len(kept) > 20


def test_an_interrupted_sleeper_does_not_block_whoever_rings():
    bell = Bell().within(0)
    for _ in interruptions(bell.sleep, within=""):
        in_background(bell).result(PATIENCE)
        bell.rung = False


def test_an_interruption_of_a_shared_commit_reaches_its_thread_and_no_other():
    release, sizes = threading.Event(), []

    def write(batch):
        sizes.append(len(batch))
        assert release.wait(PATIENCE)
        if len(batch) > 1:
            raise TimeLimit
        return [True]

    group, callers = GroupCommit(write), []
    for _ in range(3):
        callers.append(in_background(group.commit, Changes()))
        eventually(lambda: len(group._lines[0]) == len(callers) and sizes)
    release.set()
    with pytest.raises(TimeLimit):
        callers.pop(1).result(PATIENCE)
    assert [caller.result(PATIENCE) for caller in callers] == [True, True]
