"""From a path to the bytes of one table, whatever its name says and however it is packed."""

import codecs
import gzip
import io
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

import numpy as np

from textstack.base import limits
from textstack.base.errors import TextstackError, listed
from textstack.base.progress import Reporter

BLOCK_BYTES = 4 << 20
"""How much is read and parsed at once. Larger blocks need fewer calls, and more memory."""
_MAGIC_BYTES = 8
"""Enough for the longest key of `_MAGIC`."""
_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"PAR1\x15": "parquet",
    b"\xd0\xcf\x11\xe0\xa1\xb1": "workbook",
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_NOT_TABLES = (".md", ".pdf", ".html", ".png", ".jpg")
_MOST_LAYERS = 3
"""Two archives and the table inside them. Without a bound, an archive that holds itself would never end."""
_CONTEXT_BYTES = 1024
"""How much of the text before the first byte beyond ASCII is used to detect the encoding."""


@dataclass(frozen=True)
class Source:
    """Text as a stream of blocks, or a Parquet file or a workbook as a path."""

    kind: Literal["text", "parquet", "workbook"]
    blocks: Iterator[bytes]
    path: Path


@contextmanager
def opened(path: str | Path, where: str) -> Iterator[Source]:
    """Open a file, or standard input for "-", and unwrap gzip and zip."""
    try:
        with ExitStack() as stack:
            stream = sys.stdin.buffer if str(path) == "-" else stack.enter_context(open(path, "rb"))
            on_disk = Path(path) if str(path) != "-" and stream.seekable() else None
            yield _unwrapped(stream, on_disk, where, stack)
    except FileNotFoundError:
        raise TextstackError(f"There is no file {where}. Check the name and the current folder.") from None
    except (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile) as error:
        raise TextstackError(f"{where} is a damaged archive ({error}). Get a new copy of it.") from error
    except OSError as error:
        raise TextstackError(f"Cannot read {where}: {error.strerror or error}.") from error


class _Counted(io.RawIOBase):
    """A stream with its first bytes put back, which passes its count of bytes read to `check_size`."""

    def __init__(self, stream: Any, check_size: Callable[[int], None] = lambda size: None) -> None:
        self.stream, self.check_size, self.bytes_read = stream, check_size, 0
        self.head: bytes = stream.read(_MAGIC_BYTES)

    def read(self, size: int = -1) -> bytes:
        first, self.head = self.head[:size], self.head[size:]
        data = first + self.stream.read(size - len(first))
        self.bytes_read += len(data)
        self.check_size(self.bytes_read)
        return data


def _unwrapped(raw: IO[bytes], path: Path | None, where: str, stack: ExitStack) -> Source:
    outermost = stream = _Counted(raw)

    def check_size(unpacked: int) -> None:
        limits.check_expansion(outermost.bytes_read, unpacked, where)

    for _ in range(_MOST_LAYERS):
        kind = next((kind for magic, kind in _MAGIC.items() if stream.head.startswith(magic)), "text")
        if kind == "text":
            return Source("text", iter(lambda: stream.read(BLOCK_BYTES), b""), Path())  # noqa: B023
        if kind == "gzip":
            stream, path = _Counted(gzip.GzipFile(fileobj=stream, mode="rb"), check_size), None
            continue
        if path is None:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table"
            with path.open("wb") as copy:
                shutil.copyfileobj(stream, copy, BLOCK_BYTES)
        else:
            outermost.bytes_read = path.stat().st_size
        if kind != "zip":
            return Source("parquet" if kind == "parquet" else "workbook", iter(()), path)
        archive = stack.enter_context(zipfile.ZipFile(path))
        check_size(sum(member.file_size for member in archive.infolist()))
        if _WORKBOOK_PARTS.intersection(archive.namelist()):
            return Source("workbook", iter(()), path)
        stream, path = _Counted(stack.enter_context(_only_table(archive, where)), check_size), None
    raise TextstackError(f"{where} holds archives within archives. Unpack it and give the table.")


def _only_table(archive: zipfile.ZipFile, where: str) -> IO[bytes]:
    def may_be_table(name: str) -> bool:
        base = PurePosixPath(name).name.lower()
        return not (name.endswith(("/", *_NOT_TABLES)) or base.startswith((".", "readme", "licen")))

    names = [name for name in archive.namelist() if may_be_table(name)]
    if len(names) != 1:
        contents = f"{len(names)} files ({listed(names, 8)})" if names else "no table"
        raise TextstackError(f"{where} holds {contents}. Unpack it and give the one table to read.")
    try:
        return archive.open(names[0])
    except RuntimeError as error:
        raise TextstackError(
            f"{where} has a password or an unknown compression. Unpack it and give the table."
        ) from error


def as_utf8(blocks: Iterator[bytes], encoding: str | None, where: str, reporter: Reporter) -> Iterator[bytes]:
    """The blocks in UTF-8. Those that already claim to be are left for the parser to validate."""
    decoder = None
    for block in blocks:
        # ASCII says nothing of the rest of the file, so the question stays open until a block is not ASCII.
        encoding = encoding or _detect(block, where, reporter)
        if encoding is None or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
            yield block
            continue
        decoder = decoder or codecs.getincrementaldecoder(encoding)()
        with decoding(where):
            yield decoder.decode(block).encode()
    if decoder:
        with decoding(where):
            yield decoder.decode(b"", final=True).encode()


def _detect(block: bytes, where: str, reporter: Reporter) -> str | None:
    import chardet

    # Start just before the first byte beyond ASCII, on a boundary that suits UTF-16 and UTF-32.
    beyond_ascii = int(np.argmax(np.frombuffer(block, np.uint8) > 127))
    start = max(0, beyond_ascii // 4 * 4 - _CONTEXT_BYTES)
    encoding = chardet.detect(block[start:], prefer_superset=not block.isascii())["encoding"]
    if encoding is None:
        raise TextstackError(
            f"{where} is not a table. textstack reads CSV, TSV, Excel, Parquet and JSON Lines, also inside "
            "gzip or zip. If it is text in a rare encoding, give --encoding."
        )
    if not encoding.lower().startswith(("utf", "ascii")):
        reporter.note(f"Read {where} as {encoding}. If its letters look wrong, give --encoding.")
    return None if encoding == "ascii" else encoding


@contextmanager
def decoding(where: str) -> Iterator[None]:
    """Turn a failure to decode into a message that shows the place."""
    try:
        yield
    except UnicodeError as error:
        place = "text in that encoding"
        if isinstance(error, UnicodeDecodeError):
            before = error.object[max(0, error.start - 40) : error.start].decode("utf-8", "ignore")
            place = f"{error.encoding}: byte 0x{error.object[error.start]:02X} follows {before!r}"
        raise TextstackError(
            f"{where} is not valid {place}. Give its encoding with --encoding, or save it as UTF-8."
        ) from error
