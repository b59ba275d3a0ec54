"""The inbox: pages that show actions and pass decisions to the service. They hold no policy."""

from typing import Any

from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from sayso.server.inbox import (  # noqa: F401 - each registers its pages
    audit,
    batches,
    controls_page,
    decision_forms,
    delivery,
    edit_form,
    filters,
    frame,
    list_page,
    runs,
    stats,
    views,
)
from sayso.server.web import templates


class _Kept(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["cache-control"] = "public, max-age=31536000, immutable"
        return response


filters.install(templates)
templates.globals["frame_of"] = frame.frame_of
templates.globals["batch_outcome"] = batches.outcome
templates.filters["counted"] = frame.counted
templates.tests["batchable"] = batches.batchable

static = Mount("/static/{version}", _Kept(directory=filters.STATIC))
