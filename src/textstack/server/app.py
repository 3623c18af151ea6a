"""The routes. Bodies are read here under a limit, and parsed in `rows`, because columns may have any name."""

import asyncio
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from textstack.base.errors import TextstackError
from textstack.base.limits import MEGABYTE
from textstack.model.model import Model
from textstack.server import answers, rows
from textstack.server.batcher import Batcher
from textstack.server.health import health
from textstack.server.openapi import document

_SMALL_BYTES = 8_000
"""A body up to this size is batched with others. A larger one would keep the rest of its batch waiting."""
_LONG_AT_ONCE = 2
"""Large predictions and explanations in progress. More would take cores and memory from the small ones."""
_QUOTED_CHARACTERS = 100
"""Of an unknown host's name in the refusal, since the client chooses its length."""
_JSON = "application/json"
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def make_app(model: Model, hosts: Collection[str] | None = None) -> FastAPI:
    """An ASGI application with the model already warm. With `hosts`, it answers to those names only."""
    answers.warm(model)
    # FastAPI's own documentation pages fetch their scripts from the network.
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None)
    small = Batcher(partial(answers.predictions, model))
    # Long work has threads of its own, so that small predictions never queue behind it.
    long = ThreadPoolExecutor(_LONG_AT_ONCE, "textstack-requests")

    async def predict(request: Request) -> Response:
        body = await _body(request, rows.BODY_BYTES)
        if len(body) <= _SMALL_BYTES:
            answer = await small.submit(body)
        else:
            [answer] = await asyncio.wrap_future(long.submit(answers.predictions, model, [body]))
        if isinstance(answer, Exception):
            return _refusal(request, answer)
        return Response(answer, media_type=_JSON)

    async def explain(request: Request) -> Response:
        body = await _body(request, rows.EXPLAINED_BYTES)
        as_html = request.headers.get("accept") == "text/html"
        answer = await asyncio.wrap_future(long.submit(answers.explanations, model, body, as_html))
        return Response(answer, headers=_PAGE_HEADERS, media_type="text/html" if as_html else _JSON)

    app.add_route("/predict", predict, ["POST"])
    app.add_route("/explain", explain, ["POST"])
    here = files(__package__)
    for path, content, kind in (
        ("/health", answers.encoded(health(model)), _JSON),
        ("/openapi.json", answers.encoded(document(model)), _JSON),
        ("/", (here / "page.html").read_bytes(), "text/html"),
        ("/page.js", (here / "page.js").read_bytes(), "text/javascript"),
    ):
        app.add_route(path, partial(_fixed, content, kind), ["GET"])
    app.add_exception_handler(TextstackError, _refused)
    if hosts is not None:
        app.add_middleware(_KnownHosts, hosts)
    return app


async def _fixed(content: bytes, kind: str, request: Request) -> Response:
    return Response(content, headers=_PAGE_HEADERS, media_type=kind)


async def _body(request: Request, most: int) -> bytes:
    """The stated length allows a quick refusal. The bytes are counted too, as it may be absent or wrong."""
    too_large = f"The body is over the limit of {most // MEGABYTE} MB. Send fewer rows at a time."
    stated = request.headers.get("content-length", "")
    if stated.isdecimal() and float(stated) > most:
        raise rows.TooLarge(too_large)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                raise rows.TooLarge(too_large)
    except ClientDisconnect:
        raise TextstackError("The connection closed before the body was whole.") from None
    return bytes(body)


def _refusal(request: Request, error: Exception) -> Response:
    status = 413 if isinstance(error, rows.TooLarge) else 422
    return Response(answers.encoded({"detail": str(error)}), status, media_type=_JSON)


async def _refused(request: Request, error: Exception) -> Response:
    return _refusal(request, error)


class _KnownHosts:
    """Without this, any web page could reach a loopback server by pointing its own name at 127.0.0.1."""

    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        self.app, self.hosts = app, {host.lower().strip("[]") for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope.get("headers", ())).get(b"host", b"").decode("latin-1")
        name = re.sub(r":\d*$", "", given).lower().strip("[]")
        if not name or name in self.hosts:
            await self.app(scope, receive, send)
            return
        shown = name[:_QUOTED_CHARACTERS]
        detail = f'This server does not answer to "{shown}". Start it with --allow-host and that name.'
        await Response(answers.encoded({"detail": detail}), 421, media_type=_JSON)(scope, receive, send)
