"""Gather a run's timeline. It holds only the actions, and so the words, that the caller may see."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from sayso.core.action import Action
from sayso.core.conversation import ChatMessage
from sayso.core.errors import NotFound
from sayso.core.text import clip
from sayso.requests.actions import ListActions
from sayso.requests.timelines import GetTimeline, Step, Timeline
from sayso.service.actions.transcripts import Reader
from sayso.service.engine.commands import Engine, Handlers

_LONGEST_TEXT = 4000


def get_timeline(engine: Engine, request: GetTimeline) -> Timeline:
    run_id, cursor, actions = request.run_id, request.cursor, list[Action]()
    while True:
        room = request.limit - len(actions)
        page = engine.ask(
            ListActions(
                run_id=run_id, sub_runs=True, limit=room, cursor=cursor, tenant=request.tenant
            )
        )
        # A sub-run may belong to another agent, but that agent's run of the same id is no part.
        actions += (a for a in page.actions if a.agent == request.agent or a.run.id != run_id)
        cursor = page.next
        if cursor is None or len(actions) == request.limit:
            break
    if not (actions or request.cursor):
        raise NotFound("That run has no calls that you may see.")
    steps = _steps(Reader(engine.store), actions)
    return Timeline(sorted(steps, key=lambda step: step.action.id), cursor)


def _steps(conversations: Reader, actions: list[Action]) -> Iterator[Step]:
    in_order = sorted(actions, key=lambda action: (action.run_key, action.id))
    for run_key, own in groupby(in_order, lambda action: action.run_key):
        told = Counter[tuple[str, str]]()
        for action in own:
            # Messages are counted, since a history may be trimmed and a "yes" may come twice.
            so_far, said = Counter[tuple[str, str]](), []
            for message in conversations.read(run_key, action.conversation):
                if message.role in ("user", "assistant") and (text := message.text.strip()):
                    so_far[key := (message.role, text)] += 1
                    if so_far[key] > told[key] and text != (action.reasoning or "").strip():
                        said.append(ChatMessage(message.role, clip(text, _LONGEST_TEXT)))
            told |= so_far
            yield Step(said, action)


HANDLERS: Handlers = {GetTimeline: get_timeline}
