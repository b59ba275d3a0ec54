"""A Claude Agent SDK agent whose every tool call goes through a sayso server.

pip install ".[claude]"
export SAYSO_URL=http://127.0.0.1:8420 SAYSO_TOKEN=...   # from `sayso token create`
python examples/claude_agent.py "Deploy the site."
"""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

from sayso.adapters.claude import hooks


async def main(prompt: str) -> None:
    options = ClaudeAgentOptions(hooks=hooks(wait="10m"))
    async for message in query(prompt=prompt, options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
