"""What the three helpers share: they take a model's turn, and return valid results for it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar

from msgspec.structs import replace

from sayso.adapters.loop import checkpoint, late_results
from sayso.adapters.loop.checkpoint import RestoredHistory
from sayso.adapters.loop.formats import CallResult, Format, ModelCall
from sayso.adapters.loop.history import History, ModelTurn, ReadSoFar
from sayso.adapters.loop.offered_tools import OfferedTools
from sayso.adapters.loop.turn import Turn
from sayso.agent.evidence import Sampler
from sayso.agent.flows import Flow, adrive, drive, invoke
from sayso.agent.run import Run
from sayso.agent.waiting import until
from sayso.core.errors import UsageError
from sayso.core.ids import key_of
from sayso.core.outcome import Outcome
from sayso.core.results import as_text
from sayso.core.secrets import MASK
from sayso.core.status import FINAL, Status
from sayso.requests.runs import ListTurn

Answers = dict[str, Outcome | str]
"""By call id: an outcome, or why the call has none."""
_OVERTAKEN = (
    "This call has no result, because the conversation moved on before it was made. It changed "
    "nothing. Call it again if it is still needed."
)
_WITHHELD = (
    "This call has no result: it held a secret, which was not kept while the conversation waited. "
    "It changed nothing. If it is still needed, ask the user for the value and call it again."
)


class LoopTools:
    """One conversation's tools. Any process can make it again from the run and the history."""

    _format: ClassVar[Format]

    def __init__(
        self,
        run: Run,
        *,
        only: Iterable[str | Callable[..., Any]] | None = None,
        reasoning: bool = True,
        confidence: bool = False,
        strict: bool = False,
        plans: bool = False,
        questions: bool | str = False,
        sample: Callable[[list[Any]], Any] | None = None,
        sample_ignores: Sequence[str] = (),
    ) -> None:
        """
        only: the gate's tools that this model gets, by name or function. By default, all.
        reasoning, confidence: ask for these in each schema, and strip them before the call.
        strict: ask the API to enforce each schema that its strict mode can express.
        plans: offer `propose_plan`.
        questions: offer `ask_a_person`. A name is the queue that the questions go to.
        sample: given the history before a turn, returns other replies of the model to it.
        sample_ignores: free-text arguments, on which samples need not agree.
        """
        if not isinstance(run, Run):
            raise UsageError(f"{type(self).__name__} takes a run, such as gate.run('ticket-1').")
        self.run = run
        self._offered = OfferedTools(
            run.gate,
            only,
            reasoning=reasoning,
            confidence=confidence,
            plans=plans,
            questions=questions,
        )
        self._strict = strict
        self._sample, self._sample_ignores = sample, sample_ignores
        self._promises: late_results.Promises | None = None
        self._past: ReadSoFar | None = None

    @cached_property
    def schemas(self) -> list[Any]:
        """For the request's `tools`."""
        return self._offered.schemas(self._format, strict=self._strict)

    def answer(
        self, messages: list[Any], *, wait: float | None = None, suspend: bool = False
    ) -> Turn:
        """Put the calls that end `messages` through the gate, and collect late results.

        `wait` is as for `run.call`. With `suspend`, a call that has to wait stores the history as
        the run's checkpoint and ends the turn. `messages` itself is changed only where the API
        would refuse it: a call gets an id of its own, or the result that it was left without.
        """
        return drive(self._answer(messages, self.run.call_all, wait, suspend))

    async def aanswer(
        self, messages: list[Any], *, wait: float | None = None, suspend: bool = False
    ) -> Turn:
        return await adrive(self._answer(messages, self.run.acall_all, wait, suspend))

    @staticmethod
    def restore(state: Any) -> list[Any]:
        """The history in a checkpoint. Pass it to `answer` to go on from where the run paused."""
        return checkpoint.restore(state)

    def _answer(
        self, messages: list[Any], call_all: Callable[..., Any], wait: float | None, suspend: bool
    ) -> Flow[Turn]:
        until(wait)
        history = History(messages, self._format, self.run.gate.tools, self._past)
        self._past = history.past()
        promises = self._promises_so_far(history)
        outcomes: list[Outcome] = []
        results: list[CallResult] = []
        overtaken, suspended = [], False
        for turn, calls in history.open_turns():
            if turn.results_end < len(messages):
                answers = yield from self._stored(history, turn, calls, _OVERTAKEN)
            else:
                answers = yield from self._propose(history, turn, calls, call_all, wait, suspend)
                suspended = suspend and any(map(_holds_turn, answers.values()))
            # Check again, since the customer may have written during the wait.
            if turn.results_end < len(messages):
                overtaken.append((turn.results_end, _results(calls, answers, history)))
            else:
                results = _results(calls, answers, history)
            outcomes += [a for call in calls if isinstance(a := answers[call.id], Outcome)]

        answered = {outcome.id for outcome in outcomes}
        owed = [id for id, heard in promises.items() if heard and id not in answered]
        earlier = yield from late_results.follow_up(self.run, owed)
        news = [o for o in earlier if o.settled and o.status != promises[o.id]]
        for outcome in (*outcomes, *news):
            if late_results.provisional(outcome) or outcome.id in promises:
                promises[outcome.id] = outcome.status if late_results.provisional(outcome) else None
        self._promises = promises

        said = history.text(history.turns[-1]) if results or history.model_spoke_last else ""
        for position, missing in reversed(overtaken):
            messages[position:position] = self._format.messages(missing, ())
        added = self._format.messages(results, list(map(late_results.notice_text, news)))
        waiting = list({o.id: o for o in (*earlier, *outcomes) if not o.settled}.values())
        stops = [] if suspended else [o.user_message for o in outcomes if o.stop]
        had_its_say = history.model_spoke_last and not (added or history.turns[-1].calls)
        done = suspended or bool(stops) or had_its_say
        if stops:
            added.append({"role": "assistant", "content": stops[0]})
        if suspend and not suspended:
            suspended = self._keep_checkpoint([*messages, *added], waiting, done, bool(news))
        holding = [o.holding_message for o in outcomes if suspended and o.holding_message]
        return Turn(
            messages=added,
            done=done,
            text="\n\n".join(filter(None, [said, *(stops or holding)[:1]])),
            outcomes=outcomes,
            late=news,
            waiting=waiting,
            stop=bool(stops),
            suspended=suspended,
        )

    def _promises_so_far(self, history: History) -> late_results.Promises:
        if self._promises is None:
            self._promises = late_results.undelivered(self.run)
        owed = history.items.owed if isinstance(history.items, RestoredHistory) else ()
        return dict.fromkeys(owed, late_results.NOT_TOLD) | self._promises | history.promises

    def _key(self, history: History, turn: ModelTurn) -> str:
        return _restored_key(history, turn) or history.key(turn)

    def _propose(
        self,
        history: History,
        turn: ModelTurn,
        calls: list[ModelCall],
        call_all: Callable[..., Any],
        wait: float | None,
        suspend: bool,
    ) -> Flow[Answers]:
        answers: Answers = {}
        # Masked arguments are not the ones that were proposed, and must not make a second action.
        if _restored_key(history, turn) and (
            masked := [call for call in calls if MASK in as_text(call.arguments)]
        ):
            answers = yield from self._stored(history, turn, masked, _WITHHELD)
            calls = [call for call in calls if call.id not in answers]
        said = history.text(turn) or history.thinking(turn)
        sample, before = self._sample, history.items[: turn.start]
        samples = sample and Sampler(
            lambda: self._offered.samples(self._format, sample(before)), ignore=self._sample_ignores
        )
        requests = [replace(self._offered.request(call, said), samples=samples) for call in calls]
        key, state = self._key(history, turn), None
        if suspend:
            owed = [id for id, heard in self._promises_so_far(history).items() if heard]
            state = checkpoint.checkpoint(self.run, self._format, history.items, key, owed)
        outcomes = yield from invoke(
            partial(
                call_all, requests, context=history.items, turn=key, wait=wait, checkpoint=state
            )
        )
        return answers | {call.id: outcome for call, outcome in zip(calls, outcomes, strict=True)}

    def _stored(
        self, history: History, turn: ModelTurn, calls: list[ModelCall], otherwise: str
    ) -> Flow[Answers]:
        """Answer from the actions that the turn already has, and propose nothing."""
        key, answers = key_of(self._key(history, turn)), Answers()
        actions = self.run.gate.service.ask(ListTurn(self.run.id, key))
        own = {action.call_id: action for action in actions if action.turn == key}
        joined = [action for action in actions if action.turn != key]
        for call in turn.calls:
            action = own.get(call.id)
            if action is None and (
                action := next((a for a in joined if a.tool == call.name), None)
            ):
                joined.remove(action)
            if any(call is wanted for wanted in calls):
                answers[call.id] = (
                    (yield from late_results.advance(self.run, action)) if action else otherwise
                )
        return answers

    def _keep_checkpoint(
        self, messages: list[Any], waiting: list[Outcome], done: bool, overtaken: bool
    ) -> bool:
        """Suspend a conversation that ends with calls open, so that it gets their results."""
        if waiting and done:
            ids = [outcome.id for outcome in waiting]
            state = checkpoint.checkpoint(self.run, self._format, messages, None, ids)
            self.run.suspend(state, ids)
            return True
        if done or overtaken:
            checkpoint.drop(self.run)
        return False


def _restored_key(history: History, turn: ModelTurn) -> str | None:
    items = history.items
    if isinstance(items, RestoredHistory) and items[turn.end - 1] is items.last:
        return items.turn
    return None


def _holds_turn(answer: Outcome | str) -> bool:
    return isinstance(answer, Outcome) and not answer.settled and answer.action.holds_turn


def _results(calls: list[ModelCall], answers: Answers, history: History) -> list[CallResult]:
    results = []
    for call in calls:
        answer = answers[call.id]
        if isinstance(answer, str):
            results.append(CallResult(call, answer, failed=True))
        else:
            text = late_results.result_text(answer, promised=bool(history.promises.get(answer.id)))
            failed = answer.status in FINAL and answer.status is not Status.SUCCEEDED
            results.append(CallResult(call, text, failed))
    return results
