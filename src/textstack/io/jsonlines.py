"""JSON Lines, and a JSON array of objects."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain

import polars as pl

from textstack.base import limits
from textstack.base.errors import TextstackError
from textstack.io.grid import Request
from textstack.io.source import decoding
from textstack.schema.frames import as_frame, with_columns_named


def is_json(start: bytes) -> bool:
    """Whether a file begins with an object, perhaps under comments that the parser will then point out."""
    return (
        re.match(rb'(?:(?:#|//|```).*\n){0,9}\s*+(\[\s*+)?\{\s*("(?:[^"\\]|\\.)*"\s*:|\}\s*\n)', start)
        is not None
    )


def read_json(blocks: Iterator[bytes], request: Request) -> Iterator[pl.DataFrame]:
    """A frame for each block. A key that a block lacks, but an earlier one had, is all missing there."""
    data = next(blocks)
    if data.lstrip().startswith(b"["):
        yield as_frame(_loads(b"".join([data, *blocks]), 1, request.where))
        return
    seen: dict[str, None] = {}
    line = 1
    for following in chain(filter(None, blocks), [b""]):
        data = data if b"\n" in data else data.replace(b"\r", b"\n")
        cut = data.rfind(b"\n") + 1 if following else len(data)
        if data[:cut].strip():
            frame = _parse(data[:cut], line, request.where)
            seen |= dict.fromkeys(frame.columns)
            yield with_columns_named(frame, seen)
        line += data.count(b"\n", 0, cut)
        limits.check_row(len(data) - cut, request.where)
        data = data[cut:] + following


def _parse(data: bytes, first_line: int, where: str) -> pl.DataFrame:
    """Python's parser is slower than Polars', but it keeps mixed and very large values as they were typed."""
    rows = []
    keys: set[str] = set()
    for number, line in enumerate(io.BytesIO(data), first_line):
        if not line.strip():
            continue
        row = _loads(line, number, where)
        if not isinstance(row, dict):
            raise TextstackError(f'Line {number:,} of {where} is not an object such as {{"text": "..."}}.')
        keys.update(row)
        rows.append(row)
    limits.check_columns(len(keys), where)
    return as_frame(rows)


def _loads(data: bytes, line: int, where: str) -> object:
    with decoding(where):
        text = data.decode().rstrip()
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise TextstackError(
            f"Line {line + getattr(error, 'lineno', 1) - 1:,} of {where} is not valid JSON "
            f"({getattr(error, 'msg', 'too deep or too long')}). JSON Lines has one object on each line."
        ) from error
