"""The only way to torch: a child process that runs the functions of `encoders.pytorch`.

torch and LightGBM each bring an OpenMP runtime, and on macOS the two crash in one process. The child is a
fresh interpreter and not a `multiprocessing` one, so it never runs the user's script again.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from textstack.base.errors import TextstackError
from textstack.encoders.checkpoint import Checkpoint, Resident

_RESIDENTS = 3
"""Checkpoints that the child keeps. Each costs it memory, and saves sending the weights again."""
_START = "import sys; sys.path[:] = sys.argv[1:]; from textstack.encoders.pytorch.child import serve; serve()"
# Work is shared out between threads that each compute alone, so that results do not depend on their number.
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "PYTORCH_ENABLE_MPS_FALLBACK": "1"}


def call(function: str, *arguments: Any, each: Callable[[Any], object] = lambda item: None) -> Any:
    """Run "module:function" of `encoders.pytorch` in the child, and return its result or raise its error.

    If the function is a generator, `each` receives what it yields. Calls run one at a time.
    """
    global _child
    with _lock:
        if _child is None or _child.process.poll() is not None:
            stop()
            _child = _Child()
        try:
            kind, value = _child.ask(function, arguments, each)
        except BaseException:
            # After an interrupt the child is still at work, and its answer would go to the next call.
            stop()
            raise
    if kind == "error":
        raise value
    return value


@atexit.register
def stop() -> None:
    """End the child and free its memory. The next call starts another."""
    global _child
    child, _child = _child, None
    if child is not None:
        with suppress(OSError), child.process:
            child.process.kill()


class _Child:
    def __init__(self) -> None:
        self.process: Any = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT,
        )
        self.residents: list[str] = []
        """The identities of the checkpoints that the child holds, the last used last."""

    def ask(self, function: str, arguments: tuple[Any, ...], each: Callable[[Any], object]) -> Any:
        sent = [self._sent(argument) for argument in arguments]
        del self.residents[:-_RESIDENTS]
        try:
            pickle.dump((function, sent, self.residents), self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()
            while (reply := pickle.load(self.process.stdout))[0] == "item":
                each(reply[1])
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.process.kill()
            raise TextstackError(
                f"The process that runs torch ended with status {self.process.wait()}. "
                "If memory ran out, choose a smaller --encoder or fewer --threads."
            ) from None
        return reply

    def _sent(self, argument: Any) -> Any:
        """A checkpoint's weights cross the pipe once."""
        if not isinstance(argument, Checkpoint):
            return argument
        identity = argument.identity
        known = identity in self.residents
        self.residents = [other for other in self.residents if other != identity] + [identity]
        return Resident(identity) if known else argument


def _disown() -> None:
    """In a fork, let go of the pipes: the child ends when the last copy of its input closes."""
    global _child, _lock
    if _child is not None:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), _child.process.stdin.fileno())
        _child.process.returncode = 0
    _child, _lock = None, threading.Lock()


_child: _Child | None = None
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
