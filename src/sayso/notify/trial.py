"""Send a test message through each channel of a policy. No store is needed."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import replace

from sayso.core.ids import new_token
from sayso.core.notices import NoticeType, Trial
from sayso.core.text import one_line
from sayso.notify.channel import DeliveryError
from sayso.notify.channel_checks import build
from sayso.notify.message import Message
from sayso.notify.pagerduty import current_shift
from sayso.policy.directory import Directory
from sayso.policy.model import OnCall, Policy


def try_channels(policy: Policy, directory: Directory) -> list[Trial]:
    """Try all channels and on-call schedules at once. The owners of the queues get the message."""
    tries = {f"channel {name}": partial(_send, policy, directory, name) for name in policy.channels}
    for queue in policy.queues.values():
        if queue.on_call:
            tries[f"schedule {queue.on_call.schedule}"] = partial(
                _look_up, directory, queue.on_call
            )
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(_tried, tries, tries.values()))


def _tried(what: str, attempt: Callable[[], str]) -> Trial:
    try:
        return Trial(what, True, attempt())
    except DeliveryError as error:
        return Trial(what, False, one_line(str(error), 300))


def _send(policy: Policy, directory: Directory, name: str) -> str:
    channel, now = build(name, policy.channels[name]), time.time()
    queues = {key: queue for key, queue in policy.queues.items() if name in queue.channels}
    to = directory.addressees(queue.owner for queue in queues.values())
    if not any(map(channel.reaches, to.values())):
        to = directory.addressees(one for queue in queues for one in directory.reviewers(queue))
    message = Message(
        id=f"msg_{new_token()}",
        type=NoticeType.TEST,
        queue=next(iter(queues), "default"),
        at=now,
        now=now,
        to=to,
        alert=f"sayso can reach you through the channel {name}. Nothing needs doing.",
        inbox_url=policy.settings.inbox_url,
    )
    try:
        channel.update(replace(message, receipt=channel.send(message)))
    except Exception as error:
        raise DeliveryError(channel.cause(error)) from None
    return "The test message was accepted."


def _look_up(directory: Directory, on_call: OnCall) -> str:
    return f"{current_shift(on_call).person(directory.people)} is on call."
