"""fastText's lines: `__label__billing __label__urgent the text`."""

import re
from collections.abc import Iterator

import polars as pl

from textstack.io.grid import Request
from textstack.io.source import decoding, whole_lines
from textstack.schema.exports import as_choices
from textstack.schema.frames import as_frame

_LABEL = re.compile(r"(?<!\S)__label__(\S+)[ \t]*")


def is_fasttext(start: bytes, request: Request) -> bool:
    """Whether the first line has a label as a word of its own, and no option says that it is a table."""
    numbered = not request.options.header and any(name.isdecimal() for name in request.expect)
    if request.options.separator or numbered:
        return False
    return re.match(rb'\s*+(?:[^\r\n]*?[ \t])?__label__[^\s,;|"]+(?!\S)', start) is not None


def read_fasttext(blocks: Iterator[bytes], request: Request) -> Iterator[pl.DataFrame]:
    """The columns `label` and `text`, a frame for each block. Blank lines are no rows."""
    for _, data in whole_lines(blocks, request.where):
        with decoding(request.where):
            # A byte order mark is left within a file that was joined from several.
            lines = [line.strip("\ufeff \t\r\x1a") for line in data.decode().split("\n")]
        lines = [line for line in lines if line]
        labels = as_choices([list(dict.fromkeys(_LABEL.findall(line))) or None for line in lines])
        yield as_frame({"label": labels, "text": [_LABEL.sub("", line).strip() or None for line in lines]})
