"""An action's entry in the index, and what a list asks of an entry."""

from collections.abc import Collection, Iterator

from sayso.core.action import Action
from sayso.core.dates import ALWAYS, span
from sayso.core.ids import ACTION_ID
from sayso.requests.actions import ListActions
from sayso.service.actions.transcripts import Reader
from sayso.service.learning import endings
from sayso.service.learning.endings import Counted
from sayso.service.search import words
from sayso.store.base import Store
from sayso.store.lists import chains, facet_tags
from sayso.store.text_index import EVERY_NUMBER, Bounds, Terms, bounds, tag, terms_of

ACTIONS, ENDINGS, EVENTS = "actions", "endings", "events"
"""What the index keeps the hours of."""
_MOST_WORDS = 50_000
"""PostgreSQL takes 1 MB of terms in a row."""
_ANY_WORD = tag("any word")
"""Stands for the words of an action that has too many. It is a candidate in every search."""


def terms(action: Action, conversations: Reader, counted: list[Counted]) -> list[str]:
    found = words.of_action(action) | _heard(action, conversations)
    said = terms_of(found) if len(found) <= _MOST_WORDS else [_ANY_WORD]
    ended = [tag("ending", one.ending) for one in counted]
    ended += (tag("ended by", words.squeezed(one.actor)) for one in counted)
    return [*facet_tags(action), *_facts(action), *ended, *said]


def _heard(action: Action, conversations: Reader) -> set[str]:
    if not words.has_conversation(action):
        return set()
    messages = conversations.read(action.run_key, action.conversation)
    return words.of_conversation(messages, action.arguments)


def _facts(action: Action) -> Iterator[str]:
    yield tag("id", action.id)
    yield tag("edited", str(action.edited))
    yield tag("look-up", str(action.read_only))
    yield tag("version", action.version or "")
    for run_id in action.run.lineage:
        yield tag("run", run_id)
    for name in (action.decided_by, action.resolved_by, *(vote.name for vote in action.votes)):
        if name:
            yield tag("decider", words.squeezed(name))


class Search:
    """The part of a list's request that only the index can answer quickly."""

    def __init__(self, request: ListActions, store: Store) -> None:
        self._store, self._conversations = store, Reader(store)
        self._when, self._endings = span(request.since, request.until), request.endings
        self._decider = request.decided_by and words.squeezed(request.decided_by)
        text = request.search.casefold()
        ids = ACTION_ID.findall(text)
        self._words = words.of_search(ACTION_ID.sub(" ", text))
        self._facts = {tag("id", id) for id in ids}
        if text.strip() and not (ids or self._words):
            # Signs alone are no word, and nothing has them.
            self._facts.add(tag("nothing"))
        if self._decider and not self._endings:
            self._facts.add(tag("decider", self._decider))
        if request.edited is not None:
            self._facts.add(tag("edited", str(request.edited)))
        if not request.look_ups:
            self._facts.add(tag("look-up", "False"))
        if request.version is not None:
            self._facts.add(tag("version", request.version))
        if request.sub_runs and request.run_id is not None:
            self._facts.add(tag("run", request.run_id))

    @property
    def terms(self) -> Terms | None:
        needed: list[Collection[str]] = [[term, _ANY_WORD] for term in terms_of(self._words)]
        needed += ([fact] for fact in self._facts)
        if self._endings:
            needed.append([tag("ending", ending) for ending in self._endings])
            needed += [[tag("ended by", self._decider)]] if self._decider else []
        return Terms(needed) if needed else None

    @property
    def needs_index(self) -> bool:
        return bool(self.terms) or self._when != ALWAYS

    def numbers(self) -> Bounds:
        if self._when == ALWAYS:
            return EVERY_NUMBER
        return bounds(self._store, ENDINGS if self._endings else ACTIONS, self._when)

    def finds(self, action: Action) -> bool:
        """The index only proposes. This goes by the action and its conversation as they are now."""
        if not (self._ended(action) if self._endings else self._when.holds(action.created_at)):
            return False
        if self._facts and not self._facts.issubset(_facts(action)):
            return False
        missing = self._words and self._words - words.of_action(action)
        return not missing or missing <= _heard(action, self._conversations)

    def _ended(self, action: Action) -> bool:
        return any(
            one.ending in self._endings
            and self._when.holds(one.at)
            and (not self._decider or words.squeezed(one.actor) == self._decider)
            for one in endings.counted(action, chains(self._store, [action.id])[action.id])
        )
