"""Contestants take turns in short shuffled blocks, so that a busy machine slows all alike.

A step is a function of a fresh key. It has to append that key to `effects` exactly once, so a
contestant cannot win by skipping its work.
"""

import random
import statistics
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

effects = []
_FEWEST_ROUNDS = 3


def new_key():
    return uuid.uuid4().hex


def shuffled(items):
    return random.sample(list(items), len(items))


def take_turns(samplers, rounds, *, patience=30):
    """The median of what each returns, after a round to warm up. Slow ones get fewer rounds."""
    samples = {name: [] for name in samplers}
    ends = time.monotonic() + patience
    for done in range(rounds + 1):
        if done > _FEWEST_ROUNDS and time.monotonic() > ends:
            break
        for name in shuffled(samplers):
            samples[name].append(samplers[name]())
    return {name: statistics.median(taken[1:]) for name, taken in samples.items()}


def race(steps, rounds, *, block=0.05, callers=1, patience=30):
    """Median seconds per step."""
    samplers = {name: partial(_pace, step, block, callers) for name, step in steps.items()}
    return take_turns(samplers, rounds, patience=patience)


def _pace(step, seconds, callers):
    count, elapsed = repeat(step, seconds, callers)
    return elapsed / count


def repeat(step, seconds, callers=1):
    """Returns how many steps were taken, and in how long."""
    effects.clear()
    keys = []

    def call():
        while not keys or time.perf_counter() - start < seconds:
            keys.append(key := new_key())
            step(key)

    start = time.perf_counter()
    if callers == 1:
        call()
    else:
        with ThreadPoolExecutor(callers) as pool:
            for caller in [pool.submit(call) for _ in range(callers)]:
                caller.result()
    elapsed = time.perf_counter() - start
    expect_effects(keys, effects)
    return len(keys), elapsed


def expect_effects(keys, seen):
    if Counter(keys) != Counter(seen):
        raise RuntimeError(f"{len(keys)} steps should have one effect each, and had {len(seen)}.")


def answering(ask, *arguments):
    """A step that runs no tool: its effect is a true answer."""

    def step(key):
        if ask(*arguments):
            effects.append(key)

    return step


def cpu_seconds(process):
    """Of a `psutil.Process`, with its children."""
    family = [process, *process.children(recursive=True)]
    return sum(sum(member.cpu_times()[:4]) for member in family)
