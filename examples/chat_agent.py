"""Talk to a support agent that runs on any OpenAI-compatible endpoint. Ask about order 88213.

    pip install openai
    OPENAI_BASE_URL=http://localhost:11434/v1 OPENAI_API_KEY=none python chat_agent.py MODEL

A call that needs a person prints the command that reviews it. Run that in another terminal.
"""

import argparse
import sys

from openai import OpenAI, OpenAIError
from support_tools import gate

from sayso import ChatTools

PROMPT = "You are the support agent of a web shop. Look an order up before you act on it."


def chat(client: OpenAI, model: str) -> None:
    tools = ChatTools(gate.run(on_hold=print))
    messages = [{"role": "system", "content": PROMPT}]
    print("Type a message. Ctrl-D ends the chat.", flush=True)
    for line in filter(str.strip, sys.stdin):
        messages.append({"role": "user", "content": line.strip()})
        while True:
            reply = client.chat.completions.create(
                model=model, messages=messages, tools=tools.schemas
            )
            messages.append(reply)  # `answer` reads how it ended, and leaves its message here
            turn = tools.answer(messages)  # proposes the whole turn, waits, runs
            messages += turn.messages
            if turn.text:
                print(f"agent: {turn.text}", flush=True)
            if turn.done:
                break


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="the name of a model that can call tools")
    model = parser.parse_args().model
    try:
        chat(OpenAI(), model)
    except OpenAIError as error:
        sys.exit(f"The model did not answer; check OPENAI_BASE_URL and OPENAI_API_KEY. {error}")
