"""The routes. Bodies are read here under a limit, and parsed in `rows`, because columns may have any name."""

import asyncio
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from textstack.base.errors import TextstackError
from textstack.base.limits import MEGABYTE
from textstack.model.model import Model
from textstack.server import answers, rows
from textstack.server.batcher import Batcher
from textstack.server.openapi import document

_SMALL_BYTES = 8_000
_LONG_AT_ONCE = 2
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
        return (
            _refusal(request, answer) if isinstance(answer, Exception) else Response(answer, 200, None, _JSON)
        )

    async def explain(request: Request) -> Response:
        body = await _body(request, rows.EXPLAINED_BYTES)
        as_html = request.headers.get("accept") == "text/html"
        answer = await asyncio.wrap_future(long.submit(answers.explanations, model, body, as_html))
        return Response(answer, 200, _PAGE_HEADERS, "text/html" if as_html else _JSON)

    app.add_route("/predict", predict, ["POST"])
    app.add_route("/explain", explain, ["POST"])
    here = files(__package__)
    for path, content, kind in (
        ("/health", answers.encoded(_health(model)), _JSON),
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
    return Response(content, 200, _PAGE_HEADERS, kind)


def _health(model: Model) -> dict[str, Any]:
    return {
        "status": "ok",
        "label": model.task.label,
        "kind": model.task.kind,
        "classes": model.classes,
        "columns": [{"name": name, "role": model.columns[name]} for name in model.schema.features],
    }


async def _body(request: Request, most: int) -> bytes:
    """The stated length allows a quick refusal. The bytes are counted too, as it may be absent or wrong."""
    stated = request.headers.get("content-length", "")
    if not (stated.isdecimal() and float(stated) > most):
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    break
            else:
                return bytes(body)
        except ClientDisconnect:
            raise TextstackError("The connection closed before the body was whole.") from None
    raise rows.TooLarge(f"The body is over the limit of {most // MEGABYTE} MB. Send fewer rows at a time.")


def _refusal(request: Request, error: Exception) -> Response:
    status = 413 if isinstance(error, rows.TooLarge) else 422
    return Response(answers.encoded({"detail": str(error)}), status, None, _JSON)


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
        detail = f'This server does not answer to "{name[:100]}". Start it with --allow-host and that name.'
        await Response(answers.encoded({"detail": detail}), 421, None, _JSON)(scope, receive, send)
