"""The official MCP client, through `sayso mcp`, against mcp-server-git on a scratch repository.

pip install ".[mcp]" mcp-server-git
python examples/mcp_git.py
"""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters

from sayso import Reviewer

POLICY = """
[tools.git_status]
read_only = true
"""


async def main(folder: Path) -> None:
    repository, store, policy = folder / "repository", folder / "sayso.db", folder / "git.toml"
    here = {"repo_path": str(repository)}

    def git(*words: str) -> str:
        return subprocess.check_output(["git", "-C", repository, *words], text=True).strip()

    def stage(name: str) -> None:
        (repository / name).write_text("Hello.\n")
        git("add", name)

    repository.mkdir()
    git("init", "--quiet")
    stage("first.txt")
    policy.write_text(POLICY)

    options = ["--url", str(store), "--policy", str(policy), "--wait", "1s"]
    server = [sys.executable, "-m", "mcp_server_git", "--repository", str(repository)]
    proxy = StdioServerParameters(
        command=sys.executable, args=["-m", "sayso", "mcp", *options, "--", *server]
    )
    async with Client(proxy) as client:
        reviewer = Reviewer("release-lead", url=store)

        async def call(tool: str, arguments: dict[str, str]) -> dict[str, str]:
            result = await client.call_tool(tool, arguments)
            action = result.meta["sayso/action"]
            print(f"{tool}: {action['status']}. {result.content[0].text.splitlines()[0]}")
            return action

        await call("git_status", here)

        commit = await call("git_commit", {**here, "message": "Add a file"})
        await call("git_commit", {**here, "message": "Add a file"})  # a retry joins it
        reviewer.approve(commit["id"])
        while commit["status"] in ("pending", "approved", "running"):
            commit = await call("sayso_result", {"id": commit["id"]})

        stage("second.txt")
        reset = await call("git_reset", here)
        reviewer.reject(reset["id"], reason="Keep the staged work.")
        await call("sayso_result", {"id": reset["id"]})

    print("Commits:", git("rev-list", "--count", "HEAD"))
    print("Still staged:", git("diff", "--cached", "--name-only"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
