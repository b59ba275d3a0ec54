"""Each chat is a file. In your app it is a row, and the lock is that row's."""

import fcntl
import json
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

FOLDER = Path("chats")
PROMPT = "You are the support agent of a hotel site. Look a booking up before you act on it."


@dataclass
class Chat:
    id: str
    messages: list
    """For the model. They hold what sayso tells it, so the page never shows them."""
    answered: int = 0
    """How many of them have been through the gate, so that no reply is shown twice."""
    lines: list = field(default_factory=list)
    """For the page."""
    waiting: list = field(default_factory=list)
    """The ids of the calls that are open."""


def load(id: str) -> Chat:
    if (path := FOLDER / f"{id}.json").exists():
        return Chat(**json.loads(path.read_text()))
    return Chat(id, [{"role": "system", "content": PROMPT}])


def save(chat: Chat) -> None:
    draft = FOLDER / f"{chat.id}.new"
    draft.write_text(json.dumps(asdict(chat)))
    draft.replace(FOLDER / f"{chat.id}.json")


@contextmanager
def locked(id: str):
    """One process at a time works on a chat. The lock ends if that process dies."""
    FOLDER.mkdir(exist_ok=True)
    with open(FOLDER / f"{id}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield load(id)
