"""Trained objects that are saved as plain data, and the checks that they make on what a file gave them."""

import numpy as np


class Stored:
    """A dataclass that may be saved, once it has a line in `model/format/types.py`.

    Its fields may hold None, booleans, numbers, strings, bytes, NumPy arrays, other `Stored` objects, and
    lists, tuples and string-keyed dicts of those.
    """

    def check(self) -> None:
        """Raise `Inconsistent` unless the shapes, types and index ranges of the fields fit each other.

        Loading calls it, once the fields match their annotations and have passed their own checks. Kernels
        do not check bounds, so this is all that keeps an edited file from making one read past an array.
        """


class Inconsistent(ValueError):
    """A stored object cannot be what training made."""


def require(holds: object, what: str) -> None:
    """`what` says what should hold, such as "a weight for each column"."""
    if not holds:
        raise Inconsistent(f"expected {what}")


def require_array(name: str, array: np.ndarray, dtype: type, *shape: int | None) -> None:
    """`dtype` may be abstract, such as `np.floating`. None in `shape` allows any length."""
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    if not (fits and np.issubdtype(array.dtype, dtype)):
        wanted = ["any" if length is None else length for length in shape]
        raise Inconsistent(
            f"expected {name} of {dtype.__name__} {wanted}, found {array.dtype} {[*array.shape]}"
        )


def require_indices(name: str, indices: np.ndarray, stop: int) -> None:
    """Every value is from 0 to below `stop`."""
    require(not indices.size or (indices.min() >= 0 and indices.max() < stop), f"{name} from 0 to {stop - 1}")
