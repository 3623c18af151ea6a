"""Finding a GPU, and what to do when it is full or fails."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from textstack.encoders.errors import DeviceFailed, first_line

_DEVICE_WORDS = ("cuda", "cublas", "cudnn", "mps", "metal", "hip")


def usable_device(asked: str) -> str:
    """The device that was `asked` for, or else a GPU if torch has one, after a trial product on it."""
    found = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = asked or found
    try:
        ones = torch.ones(8, 8, device=device)
        float((ones @ ones).sum())
    # A build of torch without that kind of GPU raises an AssertionError.
    except (RuntimeError, AssertionError) as error:
        raise DeviceFailed(first_line(error).partition(". ")[0]) from None
    return device


def is_full(error: BaseException) -> bool:
    """Whether a smaller batch may help. MPS has no error class of its own for it."""
    return isinstance(error, torch.OutOfMemoryError) or "MPS backend out of memory" in str(error)


@contextmanager
def device_errors(device: str) -> Iterator[None]:
    """Report a failure of the GPU as `DeviceFailed`."""
    try:
        yield
    except RuntimeError as error:
        if device != "cpu" and is_full(error):
            raise DeviceFailed("its memory is full") from None
        if device != "cpu" and any(word in str(error).lower() for word in _DEVICE_WORDS):
            raise DeviceFailed(first_line(error)) from None
        raise
