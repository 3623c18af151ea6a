"""From a path to the bytes of one table, whatever its name says and however it is packed."""

import codecs
import gzip
import io
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

import numpy as np

from textstack.base import limits
from textstack.base.errors import TextstackError, listed
from textstack.base.progress import Reporter
from textstack.io import unsupported

File = Path | IO[bytes]
Kind = Literal["text", "parquet", "arrow", "arrow stream", "workbook"]
BLOCK_BYTES = 4 << 20
"""How much is read and parsed at once. Larger blocks need fewer calls, and more memory."""
_MAGIC_BYTES = 8
"""Enough for the longest key of `_MAGIC`."""
_MAGIC: dict[bytes, Kind | Literal["gzip", "zip"]] = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"PAR1\x15": "parquet",
    b"ARROW1\0\0": "arrow",
    b"\xff\xff\xff\xff": "arrow stream",
    b"\xd0\xcf\x11\xe0\xa1\xb1": "workbook",
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_NOT_TABLES = (".md", ".pdf", ".html", ".png", ".jpg")
_MOST_LAYERS = 3
"""Two archives and the table inside them. Without a bound, an archive that holds itself would never end."""
_CONTEXT_BYTES = 1024
"""How much of the text before the first byte beyond ASCII is used to detect the encoding."""
_SAMPLE_BYTES = 1 << 18
"""A little more than chardet examines."""
_SEVEN_BIT = (
    *("ascii", "utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le"),
    *("iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext", "iso2022_kr"),
)
"""What bytes below 128 may be. UTF-7 and HZ are left out: plain text such as +AB12CD34- passes for them."""
_TERMINAL_CODES = (b"\x1b(B\x1b[", b"\x1b[", b"\x1b]", b"\a", b"\b")
"""Logs are full of these, and chardet takes text with many control characters for binary data."""


@dataclass(frozen=True)
class Source:
    """Text as a stream of blocks, or any other kind of file as a path."""

    kind: Kind
    blocks: Iterator[bytes]
    path: Path


@contextmanager
def opened(file: File, where: str) -> Iterator[Source]:
    """Open a file, or standard input for "-", and unwrap gzip and zip."""
    try:
        with ExitStack() as stack:
            stream = _stream(file, stack)
            on_disk = file if isinstance(file, Path) and str(file) != "-" and stream.seekable() else None
            yield _unwrapped(stream, on_disk, where, stack)
    except FileNotFoundError:
        raise TextstackError(f"There is no file {where}. Check the name and the current folder.") from None
    except (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile) as error:
        raise TextstackError(f"{where} is a damaged archive ({error}). Get a new copy of it.") from error
    except OSError as error:
        raise TextstackError(f"Cannot read {where}: {error.strerror or error}.") from error


@contextmanager
def rereadable(path: Path, where: str) -> Iterator[File]:
    """`path`, or a temporary copy if it can be read only once, like standard input or a pipe."""
    if str(path) != "-" and (os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path)):
        yield path
        return
    with ExitStack() as stack:
        copy = stack.enter_context(tempfile.SpooledTemporaryFile(BLOCK_BYTES))
        try:
            shutil.copyfileobj(_stream(path, stack), copy, BLOCK_BYTES)
            copy.flush()
        except OSError as error:
            raise TextstackError(
                f"Cannot copy {where} to a temporary file: {error.strerror or error}. "
                "Give the table as a file, or set TMPDIR to a folder with room for it."
            ) from error
        yield copy


def _stream(file: File, stack: ExitStack) -> IO[bytes]:
    if isinstance(file, Path):
        return sys.stdin.buffer if str(file) == "-" else stack.enter_context(file.open("rb"))
    file.seek(0)
    return file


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
        kind = next((kind for magic, kind in _MAGIC.items() if stream.head.startswith(magic)), None)
        if kind is None:
            first = stream.read(BLOCK_BYTES)
            unsupported.check_bytes(first, where)
            rest = iter(partial(stream.read, BLOCK_BYTES), b"")
            return Source("text", chain([first] if first else [], rest), Path())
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
            return Source(kind, iter(()), path)
        archive = stack.enter_context(zipfile.ZipFile(path))
        check_size(sum(member.file_size for member in archive.infolist()))
        unsupported.check_zip(archive, where)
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
        raise TextstackError(f"{where} holds {contents}. Unpack it and give the table, or the folder.")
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


def whole_lines(blocks: Iterator[bytes], where: str) -> Iterator[tuple[int, bytes]]:
    """The blocks, cut again at the ends of lines, each with the number of its first line."""
    data, line = next(blocks), 1
    for following in chain(filter(None, blocks), [b""]):
        data = data if b"\n" in data else data.replace(b"\r", b"\n")
        cut = data.rfind(b"\n") + 1 if following else len(data)
        if data[:cut].strip():
            yield line, data[:cut]
        line += data.count(b"\n", 0, cut)
        limits.check_row(len(data) - cut, where)
        data = data[cut:] + following


def _detect(block: bytes, where: str, reporter: Reporter) -> str | None:
    import chardet

    # Start just before the first byte beyond ASCII, on a boundary that suits UTF-16 and UTF-32.
    beyond_ascii = int(np.argmax(np.frombuffer(block, np.uint8) > 127))
    start = max(0, beyond_ascii // 4 * 4 - _CONTEXT_BYTES)
    sample = block[start : start + _SAMPLE_BYTES]
    for code in _TERMINAL_CODES:
        # Looking for one byte is much quicker than looking for several.
        if code[0] in sample:
            sample = sample.replace(code, b" " * len(code))
    seven_bit = block.isascii()
    encoding = chardet.detect(
        sample,
        prefer_superset=not seven_bit,
        include_encodings=_SEVEN_BIT if seven_bit else None,
        no_match_encoding="ascii" if seven_bit else "cp1252",
    )["encoding"]
    if encoding is None:
        raise TextstackError(
            f"{where} is not a table. textstack reads CSV, TSV, Excel, Parquet, Arrow, JSON and fastText, "
            "also inside gzip or zip. If it is text in a rare encoding, give --encoding."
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
