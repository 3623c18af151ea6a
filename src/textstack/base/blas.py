"""BLAS threads would fight the workers for the cores, and make sums depend on their number."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _controller(scipy_loaded: bool) -> ThreadpoolController:
    """Finding the libraries is slow, so it is done again only when SciPy has brought its own."""
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    return _controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")
