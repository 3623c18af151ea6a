"""A folder as a table: of Parquet or Arrow files, or of text files in a subfolder for each class."""

import os
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from textstack.base import limits
from textstack.base.errors import TextstackError, listed
from textstack.base.progress import Reporter
from textstack.io.grid import Request
from textstack.io.source import BLOCK_BYTES, as_utf8, decoding, opened

_COLUMNAR = (".parquet", ".pq", ".parq", ".arrow", ".feather", ".ipc")
_TEXT = ("", ".txt", ".text", ".md", ".eml")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx", "icon\r")
_SPLITS = {"train", "test", "dev", "val", "valid", "validation"}


def visible_files(folder: Path) -> list[Path]:
    """The files under a folder, relative to it and in name order, without those that systems leave there."""

    def visible(name: str) -> bool:
        return not name.startswith((".", "~$")) and name.lower() not in _SYSTEM_FILES

    def refuse(error: OSError) -> None:
        raise TextstackError(f"Cannot read {error.filename}: {error.strerror}.")

    files, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [f for f in folders if visible(f) and os.path.realpath(Path(parent, f)) not in seen]
        paths = [Path(parent, name) for name in names if visible(name)]
        files += [path.relative_to(folder) for path in paths if path.is_file()]
    return sorted(files)


def columnar_files(files: list[Path]) -> list[Path]:
    """The Parquet and Arrow files, without Spark's own, whose names begin with an underscore."""
    return [
        file
        for file in files
        if file.suffix.lower() in _COLUMNAR and not any(part.startswith("_") for part in file.parts)
    ]


def read_texts(folder: Path, files: list[Path], request: Request) -> Iterator[pl.DataFrame]:
    """A row for each text file: its name as `id`, its `text`, and its subfolder, if any, as `label`."""
    texts = _text_files(files, request)
    labelled = any(len(file.parts) > 1 for file in texts)
    names_differ = len({file.name for file in texts}) == len(texts)
    rows, size, decoded = [], 0, Reporter()
    for file in texts:
        text = _text(folder / file, request.options.encoding, decoded)
        name = file.name if names_differ else file.as_posix()
        rows.append((_printable(name), text or None, _printable(file.parts[0]) if file.parts[1:] else None))
        size += len(text)
        if size >= BLOCK_BYTES or file is texts[-1]:
            frame = pl.DataFrame(rows, dict.fromkeys(("id", "text", "label"), pl.String), orient="row")
            yield frame if labelled else frame.drop("label")
            rows, size = [], 0
    if decoded.log:
        request.reporter.note(f"Files that are not Unicode: {len(decoded.log):,}. {decoded.log[0]}")


def _text_files(files: list[Path], request: Request) -> list[Path]:
    texts, others = [], []
    for file in files:
        if len(file.parts) == 1 and file.name.lower().startswith(("readme", "licen")):
            others.append(file.as_posix())
            continue
        suffix = Path(file.name.lower().removesuffix(".gz")).suffix
        if suffix in _TEXT or suffix[1:].isdecimal():
            texts.append(file)
        else:
            others.append(file.as_posix())
    if not texts:
        found = f" It has: {listed(others, 8)}." if others else ""
        raise TextstackError(
            f"{request.where} is a folder without text, Parquet or Arrow files.{found} Give the file to read."
        )
    splits = sorted({file.parts[0] for file in texts if file.parts[2:] and file.parts[0].lower() in _SPLITS})
    if splits:
        raise TextstackError(
            f"The folders in {request.where} are splits ({listed(splits)}), not classes. "
            f"Give one of them, such as {Path(request.where, splits[-1])}."
        )
    if others:
        request.reporter.warn(f"Files skipped in {request.where}: {len(others):,} ({listed(others, 3)}).")
    return texts


def _text(path: Path, encoding: str | None, reporter: Reporter) -> str:
    where, data = str(path), b""
    with opened(path, where) as source:
        if source.kind != "text":
            raise TextstackError(f"{where} is not a text file. Move it out of the folder.")
        for block in as_utf8(source.blocks, encoding, where, reporter):
            data += block
            limits.check_cell(len(data), where)
    with decoding(where):
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n").strip()


def _printable(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return name.encode(errors="replace").decode()
