"""The helpers for plain loops, against a loop that calls the function itself."""

import json
from functools import partial

from benchmarks.conversations import asking
from benchmarks.shop import look_up
from sayso import AnthropicTools, ChatTools, ResponsesTools


def _responses_turn(key, name, arguments):
    encoded = json.dumps(arguments)
    return {"type": "function_call", "call_id": key, "name": name, "arguments": encoded}


def _anthropic_turn(key, name, arguments):
    use = {"type": "tool_use", "id": key, "name": name, "input": arguments}
    return {"role": "assistant", "content": [use]}


def _loop(helper, turn, arguments_of, lab, gate):
    def step(given, *keys):
        messages, tools = given.conversation(keys[0]), gate and helper(gate.run(keys[0]))
        for key in keys:
            messages.append(turn(key, "look_up", given.arguments(key)))
            if tools:
                messages += tools.answer(messages).messages
            else:
                look_up(**arguments_of(messages[-1]))

    return step


chat = partial(
    _loop,
    ChatTools,
    asking,
    lambda turn: json.loads(turn["tool_calls"][0]["function"]["arguments"]),
)
responses = partial(
    _loop, ResponsesTools, _responses_turn, lambda turn: json.loads(turn["arguments"])
)
anthropic = partial(
    _loop, AnthropicTools, _anthropic_turn, lambda turn: turn["content"][0]["input"]
)
