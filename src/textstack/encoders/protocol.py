"""What every way of running a frozen encoder does."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from textstack.base.progress import Deadline
from textstack.encoders.tokens import Tokens

Pooling = Callable[[list[np.ndarray], np.ndarray], np.ndarray]
"""From each tap's states `[texts, length, width]` and the tokens' sides `[texts, length]`, `[texts, ...]`."""

Receiver = Callable[[tuple[np.ndarray, np.ndarray]], object]
"""Takes the positions of some texts, with their pooled values."""


class Encoder(Protocol):
    def encode(
        self, tokens: list[Tokens], pooling: Pooling, threads: int, deadline: Deadline, receive: Receiver
    ) -> None:
        """Hand every text's values to `receive`, in any order. They do not depend on the other texts."""
