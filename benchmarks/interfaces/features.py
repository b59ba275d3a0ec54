"""Each feature from end to end, written once for every interface."""

from benchmarks.interfaces.people import EDITED_AMOUNT
from benchmarks.shop import REASONING, Items, refund
from benchmarks.timing import effects
from sayso import Staged, Status


def _stage(order_id: str, amount: int, items: Items = None):
    return Staged("Staged.", before={"refunded": 0}, after={"refunded": amount})


class Features:
    """With a `loop`, the agent uses the async methods."""

    def __init__(self, gate, person, loop=None):
        self.gate, self.person, self.loop = gate, person, loop
        gate.tool(refund, name="credit", tier="auto")
        gate.tool(refund, name="close", tier="human_only")
        gate.tool(refund, name="stage", tier="approve", shadow=_stage)
        gate.on_resume(lambda run, checkpoint, outcomes: self._woken.append(run.id))
        self._woken = []

    def _do(self, owner, method, *arguments, **options):
        if self.loop is None:
            return getattr(owner, method)(*arguments, **options)
        return self.loop.run_until_complete(getattr(owner, f"a{method}")(*arguments, **options))

    def _call(self, tool, given, key, **options):
        options |= {"context": given.conversation(key), "reasoning": REASONING, "wait": 0}
        return self._do(self.gate.run(key), "call", tool, given.arguments(key), **options)

    def _decided(self, tool, decide, given, key):
        id = self._call(tool, given, key).id
        decide(id)
        return self._do(self.gate, "resume", id, 0)

    def read(self, given, key):
        self._call("look_up", given, key)

    def write(self, given, key):
        self._call("credit", given, key)

    def assess(self, given, key):
        run, context = self.gate.run(key), given.conversation(key)
        if self._do(run, "assess", "refund", given.arguments(key), context=context):
            effects.append(key)

    def approve(self, given, key):
        self._decided("refund", self.person.approve, given, key)

    def edit(self, given, key):
        if (
            self._decided("refund", self.person.edit, given, key).arguments["amount"]
            != EDITED_AMOUNT
        ):
            raise RuntimeError("The edit was lost.")

    def hand_off(self, given, key):
        if self._decided("close", self.person.complete, given, key).status is Status.SUCCEEDED:
            effects.append(key)

    def shadow(self, given, key):
        self._decided("stage", self.person.approve, given, key)

    def plan(self, given, key):
        steps = [{"name": "refund", "arguments": given.arguments(key)}]
        options = {"context": given.conversation(key), "wait": 0}
        self.person.approve(self._do(self.gate.run(key), "propose_plan", steps, **options).id)
        self._call("refund", given, key)

    def suspend(self, given, key):
        self._woken.clear()
        self.person.approve(self._call("refund", given, key, checkpoint=given.conversation(key)).id)
        self.gate.worker().drain()
        if self._woken != [key]:
            raise RuntimeError("The run was not woken once.")


WITHOUT_A_PERSON = {
    "read-only call": Features.read,
    "auto call": Features.write,
    "assess": Features.assess,
}
WITH_A_PERSON = {
    "approval cycle": Features.approve,
    "edit": Features.edit,
    "hand-off": Features.hand_off,
    "plan and its step": Features.plan,
    "shadow": Features.shadow,
    "suspend and wake": Features.suspend,
}
