"""Errors that no handler caught: JSON for programs, and a page for browsers."""

from msgspec import json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from sayso.core.errors import SaysoError
from sayso.core.text import one_line
from sayso.requests import wire
from sayso.server.api import bodies
from sayso.server.web import Visit


def refuse(request: Request, error: Exception) -> Response:
    visit, headers = Visit(request), {}
    if isinstance(error, SaysoError):
        status, problem = wire.status_of(error), wire.problem_of(error)
        headers = bodies.error_headers(error)
    elif isinstance(error, HTTPException):
        status, headers = error.status_code, dict(error.headers or {})
        asked = f"{request.method} {one_line(request.scope['path'], 100)}"
        cause = f"This server has no {asked}." if status in (404, 405) else error.detail
        problem = wire.Problem("NO_ROUTE", cause)
    else:
        status, problem = 500, wire.Problem("ERROR", "The server failed. Its log says why.")
    if visit.here.startswith(f"{wire.API}/"):
        response = bodies.response(json.encode(problem), status)
    elif "text/html" in request.headers.get("accept", ""):
        response = visit.refuse(status, problem.message)
    else:
        response = Response(json.encode(problem), status, media_type="application/json")
    response.headers.update(headers)
    return response
