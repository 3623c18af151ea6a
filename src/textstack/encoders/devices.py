"""Where encoders run: on a GPU through torch if there is a usable one, and otherwise on the CPU."""

import os
import platform
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from typing import TypeVar

from textstack.base.errors import TextstackError
from textstack.base.progress import Deadline, Reporter
from textstack.encoders import process
from textstack.encoders.checkpoint import Arrays, Checkpoint
from textstack.encoders.errors import DeviceFailed, require_encoder
from textstack.encoders.protocol import Encoder, Pooling, Receiver
from textstack.encoders.tokens import Tokens

Result = TypeVar("Result")

_SETTING = "TEXTSTACK_DEVICE"
_DEVICES = re.compile(r"cpu|mps|cuda(:\d+)?")
_KEPT_ENCODERS = 4
"""Two encoders of one model, and those of another. Each saves starting a session, and holds its weights."""

_chosen: dict[str, str] = {}
"""The device for each value of the setting. A GPU that has failed is not tried again."""


def on_device(work: Callable[[str], Result], reporter: Reporter) -> Result:
    """`work(device)`. If the GPU turns out to be full or unusable, that is said, and the CPU does it."""
    asked = os.environ.get(_SETTING, "")
    try:
        if asked not in _chosen:
            _chosen[asked] = _choose(asked)
        return work(_chosen[asked])
    except DeviceFailed as error:
        reporter.warn(f"The GPU cannot be used ({error}), so the encoder runs on the CPU.")
        _chosen[asked] = "cpu"
        # An error can leave a GPU's context broken for the rest of its process.
        process.stop()
    return work("cpu")


def _choose(asked: str) -> str:
    if asked and not _DEVICES.fullmatch(asked):
        raise TextstackError(f'{_SETTING} is cpu, mps, cuda or cuda:NUMBER, not "{asked}".')
    if asked == "cpu" or not (asked or _may_have_gpu()):
        return "cpu"
    if not _has_torch():
        raise DeviceFailed("it needs the deep extra")
    return process.call("gpu:usable_device", asked)


def _has_torch() -> bool:
    return all(map(find_spec, ("torch", "transformers")))


def _may_have_gpu() -> bool:
    """Asking torch takes seconds, which a machine without a GPU's driver is spared."""
    is_apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return (is_apple or any(map(shutil.which, ("nvidia-smi", "rocm-smi")))) and _has_torch()


def encoder_on(device: str, checkpoint: Checkpoint, taps: list[int], variants: list[Arrays]) -> Encoder:
    """It pools the states at `taps` for each variant in turn. A variant replaces some of the weights."""
    if device != "cpu":
        return GpuEncoder(checkpoint, device, taps, variants)
    require_encoder()
    from textstack.encoders.graphs.encoder import GraphEncoder

    return GraphEncoder(checkpoint, taps, variants)


@lru_cache(maxsize=_KEPT_ENCODERS)
def frozen_encoder(checkpoint: Checkpoint, device: str) -> Encoder:
    return encoder_on(device, checkpoint, checkpoint.taps, [{}])


@dataclass(frozen=True)
class GpuEncoder:
    """An `Encoder` in the child process, which runs the rounded weights in float32."""

    checkpoint: Checkpoint
    device: str
    taps: list[int]
    variants: list[Arrays]

    def encode(
        self, tokens: list[Tokens], pooling: Pooling, threads: int, deadline: Deadline, receive: Receiver
    ) -> None:
        network = self.checkpoint, self.device, self.taps, self.variants
        process.call("frozen:encode", *network, tokens, pooling, deadline, each=receive)
