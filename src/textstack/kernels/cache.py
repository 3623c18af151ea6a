"""The files that hold compiled kernels. No fault in them is an error, since a kernel can be compiled again.

A file is named by its key, and holds a checksum and then the data. There is no index, so processes can share
a folder without a lock.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from textstack.base.atomic import atomic_file
from textstack.base.cache import cache_folder
from textstack.base.errors import TextstackError

_MOST_FILES = 500
"""In a folder. More would take disk space, and fewer would make versions that share it evict each other."""
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def read(key: str) -> bytes | None:
    """The data of the first undamaged file with this key."""
    for folder in _folders():
        path = folder / key
        try:
            content = path.read_bytes()
        except OSError:
            continue
        checksum, data = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum == _checksum(key, data):
            with suppress(OSError):
                os.utime(path)
            return data
    return None


def write(key: str, data: bytes) -> None:
    """Keep the data in the first folder that takes it, if any does."""
    for folder in _folders():
        try:
            with atomic_file(folder / key) as draft:
                draft.write_bytes(_checksum(key, data) + data)
        except TextstackError:
            continue
        _remove_least_recently_used(folder)
        return


def _folders() -> Iterator[Path]:
    """The package's own folder is first, so that it serves every user and goes with its environment."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen) / "textstack-kernels"
    else:
        yield Path(__file__).parent / "__pycache__" / "compiled"
    with suppress(RuntimeError):  # The user may have no home folder.
        yield cache_folder() / "kernels"


def _checksum(key: str, data: bytes) -> bytes:
    """It covers the key, so that one kernel's file cannot pass for another's."""
    return hashlib.sha256(key.encode() + data).digest()


def _remove_least_recently_used(folder: Path) -> None:
    # Another process may be removing the same files. The next write then removes what is left.
    with suppress(OSError):
        newest_first = sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime, reverse=True)
        for path in newest_first[_MOST_FILES:]:
            path.unlink()
