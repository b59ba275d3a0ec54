"""Exits while a refund waits. `sayso work durable_agent:gate` finishes it after the decision."""

import os
import sys

from openai import OpenAI
from support_tools import gate

from sayso import ChatTools


def converse(run, messages):
    tools, complete = ChatTools(run), OpenAI().chat.completions.create
    while not (turn := tools.answer(messages, suspend=True)).done:
        messages += turn.messages
        reply = complete(model=os.environ["MODEL"], messages=messages, tools=tools.schemas)
        messages.append(reply)
    print(turn.text, flush=True)


@gate.on_resume
def pick_up(run, checkpoint, outcomes):
    converse(run, ChatTools.restore(checkpoint))


if __name__ == "__main__":
    converse(gate.run(), [{"role": "user", "content": sys.argv[1]}])
