"""What the three helpers share: they take a model's turn, and return valid results for it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar

from msgspec.structs import replace

from sayso.adapters.loop import checkpoint, content, late_results, replies
from sayso.adapters.loop.calls import ModelCall
from sayso.adapters.loop.checkpoint import RestoredHistory
from sayso.adapters.loop.formats import CallResult, Content, Format
from sayso.adapters.loop.history import History, ModelTurn, ReadSoFar
from sayso.adapters.loop.offered_tools import OfferedTools
from sayso.adapters.loop.turn import Turn
from sayso.agent.evidence import Sampler
from sayso.agent.flows import Flow, adrive, drive
from sayso.agent.run import Run
from sayso.agent.waiting import until
from sayso.core.errors import UsageError
from sayso.core.ids import alias, key_of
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
            self._format,
            only,
            reasoning=reasoning,
            confidence=confidence,
            strict=strict,
            plans=plans,
            questions=questions,
        )
        self._sample, self._sample_ignores = sample, sample_ignores
        self._promises: late_results.Promises | None = None
        self._past: ReadSoFar | None = None
        self._cut_off_replies = 0

    @cached_property
    def schemas(self) -> list[Any]:
        """For the request's `tools`."""
        return self._offered.schemas()

    def answer(
        self, messages: list[Any], *, wait: float | None = None, suspend: bool = False
    ) -> Turn:
        """Put the calls that end `messages` through the gate, and collect late results.

        `messages` may end in the API's whole response, which says whether the reply was cut off.
        `wait` is as for `run.call`. With `suspend`, a call that has to wait stores the history as
        the run's checkpoint and ends the turn.

        `messages` itself is changed where the API would refuse it: a whole response gives way to
        its messages, and a call gets an id, valid arguments or the result that it lacks.
        """
        return drive(self._answer(messages, wait, suspend))

    async def aanswer(
        self, messages: list[Any], *, wait: float | None = None, suspend: bool = False
    ) -> Turn:
        return await adrive(self._answer(messages, wait, suspend))

    @staticmethod
    def restore(state: Any) -> list[Any]:
        """The history in a checkpoint. Pass it to `answer` to go on from where the run paused."""
        return checkpoint.restore(state)

    def _answer(self, messages: list[Any], wait: float | None, suspend: bool) -> Flow[Turn]:
        until(wait)
        history = History(messages, self._format, self.run.gate.tools, self._past)
        self._past = history.past()
        promises = self._promises_so_far(history)
        outcomes: list[Outcome] = []
        results: list[CallResult] = []
        overtaken, suspended, cut_off = [], False, history.cut_off
        for turn, calls in history.open_turns():
            if cut_off and turn is history.turns[-1]:
                answers: Answers = {call.id: replies.cut_off_text(cut_off) for call in calls}
            elif turn.results_end < len(messages):
                answers = yield from self._stored(history, turn, calls, _OVERTAKEN)
            else:
                answers = yield from self._propose(history, turn, calls, wait, suspend)
                suspended = suspend and any(map(_holds_turn, answers.values()))
            # Check again, since the customer may have written during the wait.
            if turn.results_end < len(messages):
                overtaken.append((turn.results_end, self._results(calls, answers, history)))
            else:
                results = self._results(calls, answers, history)
            outcomes += [a for call in calls if isinstance(a := answers[call.id], Outcome)]

        stops = [] if suspended else [o.user_message for o in outcomes if o.stop]
        last_words = replies.GIVING_UP if self._gives_up(history) else next(iter(stops), None)
        user_spoke = bool(history.turns) and history.turns[-1].results_end < len(messages)
        interrupted = bool(cut_off or last_words or user_spoke)
        # News has to wait while the API is in the middle of a reply.
        deliver = interrupted or not any(promises.values()) or history.takes_words
        earlier, news = yield from self._late(promises, outcomes, deliver=deliver)

        notices = [content.notice(self.run, self._format, outcome) for outcome in news]
        if cut_off and not history.turns[-1].calls:
            notices.insert(0, Content(replies.cut_off_text(cut_off)))
        added = self._format.messages(results, notices)
        said = history.text(history.turns[-1]) if results or history.model_spoke_last else ""
        goes_on = added or not history.model_spoke_last or history.turns[-1].calls or history.paused
        done = suspended or bool(last_words) or not goes_on
        if last_words:
            added.append({"role": "assistant", "content": last_words})
        history.close_last_reply(interrupted=interrupted)
        for position, missing in reversed(overtaken):
            messages[position:position] = self._format.messages(missing, ())

        waiting = list({o.id: o for o in (*earlier, *outcomes) if not o.settled}.values())
        if suspend and not suspended:
            suspended = self._keep_checkpoint([*messages, *added], waiting, done, bool(news))
        holding = (o.holding_message for o in outcomes if suspended and o.holding_message)
        return Turn(
            messages=added,
            done=done,
            text="\n\n".join(filter(None, [said, last_words or next(holding, None)])),
            outcomes=outcomes,
            late=news,
            waiting=waiting,
            stop=bool(stops),
            cut_off=cut_off,
            suspended=suspended,
        )

    def _gives_up(self, history: History) -> bool:
        """Count the replies in a row that were cut off."""
        if history.cut_off:
            self._cut_off_replies = (self._cut_off_replies + 1) % replies.CUT_OFF_LIMIT
            return not self._cut_off_replies
        if history.model_spoke_last:
            self._cut_off_replies = 0
        return False

    def _late(
        self, promises: late_results.Promises, outcomes: list[Outcome], *, deliver: bool
    ) -> Flow[tuple[list[Outcome], list[Outcome]]]:
        """The earlier calls that the model waits for, and those of them that it now hears of."""
        answered = {outcome.id for outcome in outcomes}
        owed = [id for id, heard in promises.items() if heard and id not in answered]
        earlier = yield from late_results.follow_up(self.run, owed, deliver=deliver)
        news = [o for o in earlier if deliver and o.settled and o.status != promises[o.id]]
        for outcome in (*outcomes, *news):
            if late_results.provisional(outcome) or outcome.id in promises:
                promises[outcome.id] = outcome.status if late_results.provisional(outcome) else None
        self._promises = promises
        return earlier, news

    def _results(
        self, calls: list[ModelCall], answers: Answers, history: History
    ) -> list[CallResult]:
        results = []
        for call in calls:
            answer = answers[call.id]
            if isinstance(answer, str):
                results.append(CallResult(call, Content(answer), failed=True))
            else:
                promised = bool(history.promises.get(answer.id))
                told = content.result(self.run, self._format, answer, promised=promised)
                failed = answer.status in FINAL and answer.status is not Status.SUCCEEDED
                results.append(CallResult(call, told, failed))
        return results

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
            lambda: self._offered.samples(sample(before)), ignore=self._sample_ignores
        )
        requests = [replace(self._offered.request(call, said), samples=samples) for call in calls]
        key, state = self._key(history, turn), None
        if suspend:
            owed = [id for id, heard in self._promises_so_far(history).items() if heard]
            state = checkpoint.checkpoint(self.run, self._format, history.items, key, owed)
        outcomes = yield from self.run.turn_flow(
            requests, whole_turn=True, context=history.items, turn=key, wait=wait, checkpoint=state
        )
        return answers | {call.id: outcome for call, outcome in zip(calls, outcomes, strict=True)}

    def _stored(
        self, history: History, turn: ModelTurn, calls: list[ModelCall], otherwise: str
    ) -> Flow[Answers]:
        """Answer from the actions that the turn already has, and propose nothing."""
        key, answers = key_of(self._key(history, turn)), Answers()
        actions = self.run.gate.service.ask(ListTurn(self.run.id, key, self.run.tenant))
        own = {action.call_id: action for action in actions if action.turn == key}
        joined = [action for action in actions if action.turn != key]
        for call in turn.calls:
            action = own.get(call.id) or own.get(alias(call.id))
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
