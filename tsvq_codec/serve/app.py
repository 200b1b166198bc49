"""The server's routes, and what every request passes through."""

from collections.abc import Callable, Sequence
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tsvq_codec.serve import retrieve
from tsvq_codec.serve.access import Guard, Log
from tsvq_codec.serve.holdings import Holdings
from tsvq_codec.serve.media import ROOT
from tsvq_codec.serve.search import INSTANCE, SERIES_LEVEL, STUDY, search

_STUDY = "/studies/{study}"
_SERIES = _STUDY + "/series/{series}"
_INSTANCE = _SERIES + "/instances/{instance}"
_SEARCHES = {
    "/studies": STUDY,
    "/series": SERIES_LEVEL,
    "/instances": INSTANCE,
    f"{_STUDY}/series": SERIES_LEVEL,
    f"{_STUDY}/instances": INSTANCE,
    f"{_SERIES}/instances": INSTANCE,
}


def make_app(
    holdings: Holdings,
    *,
    hosts: Sequence[str],
    origins: Sequence[str],
    token: bytes | None,
    log: Callable[[str], None],
) -> Starlette:
    routes = []

    def add(name: str, path: str, answer: Callable[..., Response], *arguments: object) -> None:
        routes.append(Route(ROOT + path, partial(answer, holdings, *arguments), name=name))

    frames = _INSTANCE + "/frames/{frames}"
    add("frames", frames, retrieve.retrieve_frames)
    add("bulkdata", _INSTANCE + "/bulkdata/{path:path}", retrieve.retrieve_bulk_data)
    for path, level in _SEARCHES.items():
        add("search", path, search, level)
    for path in (_STUDY, _SERIES, _INSTANCE):
        add("instances", path, retrieve.retrieve_instances)
        add("metadata", f"{path}/metadata", retrieve.retrieve_metadata)
    for path in (_STUDY, _SERIES, _INSTANCE, frames):
        add("rendered", f"{path}/rendered", _refuse_rendering)
        add("rendered", f"{path}/thumbnail", _refuse_rendering)
    layers = [Middleware(Log, log), Middleware(Guard, hosts, token)]
    if origins:  # A browser asks first, with no token, whether the page may send one.
        cors = Middleware(CORSMiddleware, origins, allow_headers=["*"], expose_headers=["Warning"])
        layers.insert(0, cors)
    app = Starlette(routes=routes, middleware=layers)
    app.router.redirect_slashes = False
    return app


def _refuse_rendering(holdings: Holdings, request: Request) -> Response:
    raise HTTPException(406, "this server renders no pictures: ask for frames")
