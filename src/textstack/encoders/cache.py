"""Embeddings on disk, so that a second training run does not encode the same texts again."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress

import numpy as np

from textstack.base.cache import cache_folder
from textstack.base.errors import TextstackError

_DEFAULT_MEGABYTES = 2048
"""Trades disk space against encoding texts again. TEXTSTACK_CACHE_MB changes it."""
_KEY_BYTES = 16
"""Enough that two texts never share a key in practice."""
_OVERHEAD = 1280
"""The most bytes that a vector takes beyond its own: its key, index entries, and the rest of a page."""
_SCHEMA = """
PRAGMA page_size = 1024;
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, used REAL NOT NULL, size INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS by_use ON uses (used);
"""
"""With `auto_vacuum`, the file shrinks when vectors go."""


def cache_keys(recipe: str, tokens: Iterable[np.ndarray]) -> list[bytes]:
    """Hashes, so that the cache holds no text."""
    return [hashlib.sha256(recipe.encode() + item.tobytes()).digest()[:_KEY_BYTES] for item in tokens]


class Cache:
    """The least recently used vectors go first. A cache that cannot be used is empty, and has a `problem`."""

    def __init__(self, enabled: bool) -> None:
        self.path = cache_folder() / "embeddings.db"
        self.most = _most_bytes() if enabled else 0
        self.problem: str | None = None
        self._database: sqlite3.Connection | None = None
        if self.most:
            try:
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._database = sqlite3.connect(self.path)
                self._database.executescript(_SCHEMA)
                if not _pragma(self._database, "auto_vacuum"):
                    # A file that was made without it takes the setting only when it is written anew.
                    self._database.executescript("DELETE FROM vectors; DELETE FROM uses; VACUUM;")
            except (OSError, sqlite3.Error) as error:
                self._fail(error)

    def read(self, keys: Sequence[bytes]) -> Iterator[tuple[int, np.ndarray]]:
        """The position and the flat float16 vector of each key that is there."""
        if self._database is None:
            return
        try:
            for position, key in enumerate(keys):
                for (vector,) in self._database.execute("SELECT vector FROM vectors WHERE key = ?", (key,)):
                    yield position, np.frombuffer(vector, np.float16)
            with self._database as database:
                now = time.time()
                database.executemany("UPDATE uses SET used = ? WHERE key = ?", ((now, key) for key in keys))
        except sqlite3.Error as error:
            self._fail(error)

    def write(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        if self._database is None or not len(keys):
            return
        size = vectors[0].nbytes + _OVERHEAD
        kept = slice(self.most // size)
        uses = [(key, time.time(), vectors[0].nbytes) for key in keys[kept]]
        rows = zip(keys[kept], (vector.tobytes() for vector in vectors[kept]), strict=True)
        try:
            _shrink(self._database, self.most - size * len(uses))
            with self._database as database:
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
                database.executemany("INSERT OR REPLACE INTO uses VALUES (?, ?, ?)", uses)
        except sqlite3.Error as error:
            self._fail(error)

    def close(self) -> None:
        if self._database is not None:
            with suppress(sqlite3.Error):
                self._database.close()
        self._database = None

    def _fail(self, error: Exception) -> None:
        self.problem = (
            f"The embedding cache {self.path} cannot be used ({error}), so the next run encodes again. "
            "Delete it, or set TEXTSTACK_CACHE to another folder."
        )
        self.close()


def _shrink(database: sqlite3.Connection, most: int) -> None:
    """Drop the vectors used longest ago until the file has at most this many bytes, or no vector."""
    while (excess := _pragma(database, "page_count") * _pragma(database, "page_size") - most) > 0:
        stale = []
        with closing(database.execute("SELECT key, size FROM uses ORDER BY used")) as oldest:
            for key, size in oldest:
                stale.append((key,))
                if (excess := excess - size) <= 0:
                    break
        if not stale:
            return
        with database:
            database.executemany("DELETE FROM vectors WHERE key = ?", stale)
            database.executemany("DELETE FROM uses WHERE key = ?", stale)


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return database.execute(f"PRAGMA {name}").fetchone()[0]


def _most_bytes() -> int:
    setting = os.environ.get("TEXTSTACK_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not setting.isdecimal():
        raise TextstackError(f'TEXTSTACK_CACHE_MB is a whole number, or 0 for no cache, not "{setting}".')
    return int(setting) << 20
