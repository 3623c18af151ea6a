"""Open the port and run the application on Uvicorn."""

import errno
import ipaddress
import signal
import socket
from contextlib import suppress

import uvicorn

from textstack.base.errors import TextstackError
from textstack.base.progress import Reporter
from textstack.kernels.compile import compile_notice
from textstack.model.model import Model
from textstack.server.app import make_app
from textstack.server.health import announce

_GRACE_SECONDS = 10
"""How long requests in progress may delay the end of the server."""
_BACKLOG = 2048
"""Connections that may wait to be accepted, as in Uvicorn's own default."""


def run(model: Model, host: str, port: int, names: list[str], reporter: Reporter) -> None:
    """Serve until interrupted. A client that connects early waits until the model is warm."""
    with listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        private = ipaddress.ip_address(address).is_loopback
        announce(model, reporter)
        with compile_notice(reporter):
            app = make_app(model, ["localhost", address, host, *names] if private else None)
        if not private:
            reporter.warn("Anyone who can reach this address can use the model: the server has no login.")
        shown = f"[{address}]" if ":" in address else address
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=_GRACE_SECONDS
        )
        # Once it has stopped, Uvicorn raises the signal again. For a server that is the normal end.
        with suppress(KeyboardInterrupt):
            reporter.note(f"Serving on http://{shown}:{port} until Ctrl-C.")
            try:
                uvicorn.Server(config).run([listener])
            except SystemExit as stop:
                if stop.code != 128 + signal.SIGTERM:
                    raise


def listening(host: str, port: int) -> socket.socket:
    # An empty host would mean every address, which an unset shell variable must not bring about.
    if not host.strip():
        raise TextstackError("--host is empty. Give an address, such as 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise TextstackError(
                f"Port {port} on {host} is in use. Stop what is using it, or choose another with --port."
            ) from error
        raise TextstackError(
            f"Cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}. "
            "Give an address of this machine with --host, and a port from 1024 with --port."
        ) from error
    # asyncio leaves this off on a socket that it did not make, and each answer then waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
