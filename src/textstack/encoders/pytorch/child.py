"""The child process's side of `process.call`."""

import os
import pickle
import queue
import signal
import threading
import traceback
from collections.abc import Callable, Generator
from importlib import import_module
from typing import IO, Any

from textstack.encoders.checkpoint import Checkpoint, Resident


def serve() -> None:
    """Answer requests until the parent goes."""
    # Ctrl-C reaches the whole process group, and what it means is the parent's to decide.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Libraries print and prompt, so the pipes move off the standard streams.
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(source, requests), daemon=True).start()

    def reply(kind: str, value: Any) -> None:
        sink.write(pickle.dumps((kind, value), pickle.HIGHEST_PROTOCOL))
        sink.flush()

    residents: dict[str, Checkpoint] = {}
    while True:
        function, arguments, keep = requests.get()
        residents |= {item.identity: item for item in arguments if isinstance(item, Checkpoint)}
        arguments = [residents[item.identity] if isinstance(item, Resident) else item for item in arguments]
        residents = {identity: residents[identity] for identity in keep}
        try:
            reply("result", _run(function, arguments, reply))
        except Exception as error:
            reply("error", _portable(error))


def _listen(source: IO[bytes], requests: queue.SimpleQueue[Any]) -> None:
    """The pipe closes however the parent ends, and then this process ends too, even in mid-call."""
    try:
        while True:
            requests.put(pickle.load(source))
    finally:
        os._exit(0)


def _run(function: str, arguments: list[Any], reply: Callable[[str, Any], None]) -> Any:
    module, _, name = function.partition(":")
    result = getattr(import_module(f"textstack.encoders.pytorch.{module}"), name)(*arguments)
    if not isinstance(result, Generator):
        return result
    while True:
        try:
            reply("item", next(result))
        except StopIteration as end:
            return end.value


def _portable(error: Exception) -> Exception:
    """Unpickling one of torch's errors would import torch into the parent."""
    if type(error).__module__.startswith("textstack."):
        return error
    portable = RuntimeError(f"{type(error).__name__}: {error}")
    portable.add_note("".join(traceback.format_exception(error)))
    return portable
