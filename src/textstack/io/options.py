"""What a user can say about a file when its contents are ambiguous."""

import codecs
from dataclasses import dataclass

from textstack.base.errors import TextstackError

_SPELT_SEPARATORS = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "bar": "|", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. None means that it is found from the file."""

    header: bool = True
    encoding: str | None = None
    separator: str | None = None
    quotes: bool = True
    sheet: str | None = None
    """A sheet's name, or its position counted from 1."""

    @classmethod
    def from_flags(
        cls, no_header: bool, encoding: str | None, separator: str | None, no_quotes: bool, sheet: str | None
    ) -> "ReadOptions":
        """From the command line's options."""
        return cls(not no_header, encoding, separator, not no_quotes, sheet)

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SPELT_SEPARATORS.get(self.separator.lower(), self.separator)
            if len(separator.encode()) != 1 or separator in '"\r\n':
                raise TextstackError(
                    f'--separator takes one ASCII character, such as ";", or "tab". Got "{self.separator}".'
                )
            object.__setattr__(self, "separator", separator)
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except (LookupError, ValueError):
                raise TextstackError(
                    f'--encoding takes a name such as utf-8, cp1252 or gb18030. Got "{self.encoding}".'
                ) from None
