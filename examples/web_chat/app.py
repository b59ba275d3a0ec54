"""A chat page on which the customer confirms one call, and staff approve another.

docs/guides/web-app.md says how to run it.
"""

import hashlib
import os
import secrets
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import chats
import msgspec
from agent import converse, gate
from fastapi import Cookie, Depends, FastAPI, HTTPException
from fastapi.responses import FileResponse

from sayso import Reviewer, SaysoError

shop = Reviewer("shop", token=os.environ["APP_TOKEN"])


@asynccontextmanager
async def lifespan(app):
    with gate.start_worker():
        yield


app = FastAPI(lifespan=lifespan)


def signed_in(session: Annotated[str, Cookie(min_length=32)]) -> str:
    """Your own sign-in goes here. In this example, each browser is one customer."""
    return "user-" + hashlib.sha256(session.encode()).hexdigest()[:16]


Customer = Annotated[str, Depends(signed_in)]


@dataclass
class Message:
    text: str


@dataclass
class Answer:
    yes: bool
    revision: int


@app.get("/")
def page(session: Annotated[str | None, Cookie()] = None):
    response = FileResponse(Path(__file__).with_name("chat.html"))
    response.set_cookie("session", session or secrets.token_hex(), httponly=True, samesite="lax")
    return response


@app.post("/messages")
def send(message: Message, customer: Customer):
    converse(gate.run(f"chat-{customer}", on_behalf_of=customer), message.text)


@app.get("/chat")
def show(customer: Customer):
    chat = chats.load(f"chat-{customer}")
    still_open = [outcome for outcome in map(gate.get, chat.waiting) if not outcome.settled]
    return {
        "lines": chat.lines,
        "cards": [msgspec.to_builtins(one.card) for one in still_open if one.question],
        "waiting": any(not one.question for one in still_open),
    }


@app.post("/answers/{id}")
def pass_on(id: str, answer: Answer, customer: Customer):
    decide = shop.approve if answer.yes else shop.reject
    try:
        decide(id, acting_for=customer, revision=answer.revision)
    except SaysoError as error:
        if error.code not in ("CONFLICT", "FORBIDDEN", "NOT_FOUND"):
            raise
        raise HTTPException(409, "That is not waiting for you.") from None
