"""Give each column a role from its values."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.progress import Reporter
from textstack.schema import values
from textstack.schema.bookkeeping import bookkeeping
from textstack.schema.columns import FEATURE_ROLES, SPELT_ROLES, Column, Role, Schema
from textstack.schema.evidence import MONTH_FIRST, POINT, find_evidence
from textstack.schema.frames import BARE_COLUMN, find_column, find_columns, lined_up
from textstack.schema.identifiers import are_keys, are_serial_numbers, name_says
from textstack.schema.spellings import Spelt, possible_spellings

_SAMPLE = 200
"""The cells of a column that the rules read. More make the shares surer, and slow down wide tables."""
_SAMPLE_CHARACTERS = 300
"""The start of a long cell is enough to show that it is text."""
_GOLDEN_RATIO = 0.6180339887
"""Steps of this share of the rows cover them evenly, and follow no period that the rows may have."""
_MOSTLY = 0.9
"""The share of cells that a rule must fit. It is below 1 so that a few odd cells do not change a role."""
_ROUNDING = 1e-9
"""Lets a share of exactly `_MOSTLY` pass, though 1 - 0.9 is a little under 0.1 in floating point."""
_FILLED_SHARE = 0.02
_FILLED_ROWS = 200
"""A column with values in under this share and under this many of the rows has too few to learn from."""
_SHORT_WORDS = 2.5
"""Cells of fewer words, on average, may be ids. They are a category even if few of them repeat."""
_SENTENCE_WORDS = 6
"""Cells of this many words are text even if they repeat, since new rows may word things differently."""
_VARIED = 0.5
"""Above this `variety`, a value fills under two rows on average, so the values are mostly distinct."""
_MANY_VALUES = 50
_VARIED_AMONG_MANY = 0.2
"""With over `_MANY_VALUES` phrases, the bound on `variety` is lower: words carry over to unseen phrases."""
_UNSPACED = ((0x0E00, 0x109F, 6), (0x1780, 0x17FF, 6), (0x3040, 0x30FF, 4), (0x3400, 0x9FFF, 3))
"""(first, last code point, characters to a word) in Thai to Myanmar, Khmer, kana, and the Han blocks."""


class _ColumnValues:
    """What is known of a column's values. Each figure is worked out only if a rule asks for it."""

    def __init__(self, column: pl.Series) -> None:
        self.name, self.dtype, self.rows = column.name, column.dtype, len(column)
        self.column = column
        cells = values.as_text(column)
        self.cells = cells.drop_nulls() if cells.has_nulls() else cells
        self.sample = self._sample()
        if not all(self.sample):
            self.cells = self.cells.filter(self.cells.str.strip_chars() != "")
            self.sample = self._sample()

    def _sample(self) -> list[str]:
        cells = self.cells
        if len(cells) > _SAMPLE:
            cells = cells[(np.arange(_SAMPLE) * _GOLDEN_RATIO % 1 * len(cells)).astype(np.int64)]
        return [cell[:_SAMPLE_CHARACTERS].strip() for cell in cells.to_list()]

    @cached_property
    def distinct(self) -> int:
        return self.cells.n_unique()

    @property
    def variety(self) -> float:
        """1 if no value repeats, and near 0 if a few values fill the column."""
        return self.distinct / max(1, len(self.cells))

    @cached_property
    def words(self) -> float:
        """The mean length of a cell in words, estimated from characters where a script has no spaces."""
        joined = " ".join(self.sample)
        words = float(len(joined.split()))
        if not joined.isascii():
            points = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
            unspaced = sum(((points >= low) & (points <= high)).sum() / size for low, high, size in _UNSPACED)
            words = max(words, words - len(self.sample) + unspaced)
        return words / max(1, len(self.sample))

    @cached_property
    def present(self) -> list[str]:
        """The sample without the likes of NA."""
        return [cell for cell in self.sample if not values.is_missing(cell)]

    def mostly(self, read: Callable[[str], float | None]) -> bool:
        """Whether `read` finds a value in most of the sample."""
        allowed_failures = (1 - _MOSTLY) * len(self.present) + _ROUNDING
        failures = 0
        for cell in self.present:
            if read(cell) is None:
                failures += 1
                if failures > allowed_failures:
                    return False
        return bool(self.present)

    @property
    def are_dates(self) -> bool:
        return self.dtype in (pl.Date, pl.Datetime) or self.mostly(values.days)


def infer_schema(
    frame: pl.DataFrame,
    *,
    text: Iterable[str] = (),
    category: Iterable[str] = (),
    number: Iterable[str] = (),
    date: Iterable[str] = (),
    ignore: Iterable[str] = (),
    id: str | None = None,
    test: pl.DataFrame | None = None,
    reporter: Reporter | None = None,
    whole: pl.DataFrame | None = None,
    label: str = "",
) -> Schema:
    """The role of each column of `frame`, which has no label column. The named columns get the named role.

    `whole` is the file that the rows of `frame` are from. All its rows have a say in the spellings.
    """
    reporter = reporter or Reporter()
    given: dict[Role, Iterable[str]] = {"text": text, "category": category, "number": number, "date": date}
    chosen = _chosen(given | {"ignored": ignore, "id": () if id is None else [id]}, frame.columns)
    profiles = {column.name: _ColumnValues(column) for column in frame.iter_columns()}
    test = None if test is None else lined_up(test, frame.columns)
    columns, lost_texts = [], []
    for name, (role, reason) in _roles(profiles, chosen, label).items():
        if (
            role in FEATURE_ROLES
            and test is not None
            and (missing := _missing_from_test(name, test, frame.width))
        ):
            if name in chosen:
                raise TextstackError(
                    f'The column "{name}" is {missing}. Add it there, or do not name it as a feature.'
                )
            if role == "text":
                lost_texts.append(f'"{name}" is {missing}')
            reporter.warn(f'The column "{name}" is not used, because it is {missing}.')
            role, reason = "ignored", missing
        columns.append(Column(name, role, reason, chosen=name in chosen))
    if lost_texts and not any(column.role == "text" for column in columns):
        raise TextstackError(
            f"The text column {lost_texts[0]}. Give it the same name there, or choose another with --text."
        )
    columns = _with_spellings(_with_text(columns, profiles), frame if whole is None else whole, reporter)
    for column in columns:
        if column.chosen and column.role in SPELT_ROLES:
            _check_readable(column, profiles[column.name].column)
    schema = Schema(tuple(columns), _main_id(columns, profiles))
    if not schema.features:
        found = listed(f'"{column.name}" is {column.role} ({column.reason})' for column in columns)
        raise TextstackError(
            f"There is no column to learn from: {found or 'the label is the only column'}. "
            "Name the text column with --text, or check --separator."
        )
    return schema


def identifying_columns(
    frames: Sequence[pl.DataFrame], text: Sequence[str], id: str | None
) -> tuple[str | None, list[str]]:
    """The id and the text columns of tables that are to be joined, unless `id` and `text` name them.

    They are those of the table with the most in it, since another may hold only a few corrections.
    """
    frame = max(frames, key=lambda frame: frame.estimated_size())
    profiles = {column.name: _ColumnValues(column) for column in frame.iter_columns()}
    columns = _with_text([Column(name, *role) for name, role in _roles(profiles, {}, "").items()], profiles)
    texts = list(text) or [column.name for column in columns if column.role == "text" and column.name != id]
    id = id or _main_id(columns, profiles)
    everywhere = [name for name in frame.columns if all(name in other.columns for other in frames)]
    shared_texts = [name for name in texts if name in everywhere]
    # A table of one row shows no roles. All its cells then stand for the text.
    return id, shared_texts or texts or [name for name in everywhere if name != id]


def reads_as_text(column: pl.Series) -> bool:
    """Whether its values alone would make it a text column."""
    return _guess(_ColumnValues(column))[0] == "text"


def sort_key(column: pl.Series, reporter: Reporter | None = None) -> np.ndarray:
    """A column of dates or numbers as Float64 that sorts in their order."""
    role: Role = "date" if _ColumnValues(column).are_dates else "number"
    (parser,) = _with_spellings(
        [Column(column.name, role, chosen=True)], column.to_frame(), reporter or Reporter()
    )
    key = parser.read(column)
    if key.has_nulls():
        row = int(np.argmax(key.is_null().to_numpy()))
        raise TextstackError(
            f'To order the rows by "{column.name}", each needs a date or a number there, but '
            f"{key.null_count():,} have none (row {row + 1:,} has {column[row] or ''!r}). Fill them in."
        )
    return key.to_numpy()


def _chosen(given: dict[Role, Iterable[str]], columns: list[str]) -> dict[str, Role]:
    chosen: dict[str, Role] = {}
    for role, names in given.items():
        for name in [names] if isinstance(names, str) else names:
            for found in find_columns(name, columns):
                if chosen.setdefault(found, role) != role:
                    raise TextstackError(
                        f'The column "{found}" cannot be both {chosen[found]} and {role}. Pick one.'
                    )
    return chosen


def _roles(
    profiles: dict[str, _ColumnValues], chosen: dict[str, Role], label: str
) -> dict[str, tuple[Role, str]]:
    """Each column's role and the reason for it."""
    roles = {
        name: (chosen[name], "as asked") if name in chosen else _guess(profile)
        for name, profile in profiles.items()
    }
    # The files of a folder may be named in whole sentences.
    if set(roles) == {"id", "text"} and roles["id"][0] == "text" and "id" not in chosen:
        roles["id"] = ("id", "named like an id")
    unwanted = bookkeeping(roles, label)
    has_text = any(role == "text" and name not in unwanted for name, (role, _) in roles.items())
    for name, (role, reason) in roles.items():
        if name in chosen:
            continue
        if name in unwanted and role in FEATURE_ROLES and (has_text or reason != "sentences"):
            roles[name] = ("ignored", unwanted[name])
        elif profiles[name].dtype == pl.Struct and any(other.startswith(f"{name}.") for other in roles):
            roles[name] = ("ignored", "an object, whose keys are columns")
    return roles


def _guess(profile: _ColumnValues) -> tuple[Role, str]:
    filled = len(profile.cells)
    if not filled:
        return "ignored", "empty"
    if filled < min(_FILLED_ROWS, max(2, _FILLED_SHARE * profile.rows)) and filled < profile.rows:
        return "ignored", f"nearly empty: {filled:,} of {profile.rows:,} rows have a value"
    if filled == profile.rows and len(set(profile.sample)) == 1 and profile.distinct == 1:
        return "ignored", "the same in every row"
    if profile.dtype == pl.Binary or (profile.dtype.is_nested() and profile.dtype.to_python() is not list):
        return "ignored", f"holds {profile.dtype.base_type()} values"
    if profile.dtype in (pl.List(pl.Float32), pl.List(pl.Float64), pl.Array):
        return "ignored", "holds lists of numbers"
    says = name_says(profile.name)
    short = profile.words < _SHORT_WORDS
    if short and _is_named_id(profile, says):
        return "id", "named like an id"
    if profile.are_dates:
        return "date", "dates"
    if profile.mostly(values.number):
        return _numeric_role(profile, says)
    if profile.words >= _SENTENCE_WORDS:
        return "text", "sentences"
    if profile.variety > _MOSTLY and are_keys(profile.sample):
        return "id", "a different key in each row"
    if short:
        most_variety = _MOSTLY
    elif profile.distinct > _MANY_VALUES:
        most_variety = _VARIED_AMONG_MANY
    else:
        most_variety = _VARIED
    if profile.variety <= most_variety:
        return "category", f"{profile.distinct:,} values"
    return "text", "short texts that vary"


def _is_named_id(profile: _ColumnValues, says: str | None) -> bool:
    if says in ("id", "row id") and profile.variety > _VARIED:
        return True
    # Rows may repeat with their ids. But a few words under "id" are more likely codes of something.
    return says == "row id" and (profile.mostly(values.number) or are_keys(profile.sample))


def _numeric_role(profile: _ColumnValues, says: str | None) -> tuple[Role, str]:
    if all(cell.isdecimal() for cell in profile.present):
        padded = any(len(cell) > 2 and cell[0] == "0" for cell in profile.present)
        may_be_id = profile.variety > _MOSTLY and says not in ("time", "quantity")
        if may_be_id and (padded or are_serial_numbers(profile.cells)):
            return "id", "numbers the rows"
        if padded or says in ("id", "code"):
            return "category", f"{profile.distinct:,} codes"
    return "number", "numbers"


def _missing_from_test(name: str, test: pl.DataFrame, width: int) -> str | None:
    """The way in which the test file lacks the column, or None if it has it."""
    try:
        column = test.get_column(find_column(name, test.columns))
    except TextstackError:
        return None if width == 1 and test.columns == [BARE_COLUMN] else "absent from the test file"
    return "empty in the test file" if test.height and not _ColumnValues(column).sample else None


def _with_text(columns: list[Column], profiles: dict[str, _ColumnValues]) -> list[Column]:
    """A table brought to a text classifier has a text, even if it is one word long or often repeats."""
    if any(column.role == "text" for column in columns):
        return columns
    # Web addresses and part numbers look like keys, but with nothing else to learn from they are the text.
    roles = ("category",) if any(column.role in FEATURE_ROLES for column in columns) else ("id",)
    candidates = [
        profiles[column.name]
        for column in columns
        if column.role in roles and not column.chosen and name_says(column.name) not in ("id", "row id")
    ]
    wordy = [p for p in candidates if p.dtype != pl.Boolean and re.search(r"[^\d\s.,-]", "".join(p.sample))]
    if not wordy:
        return columns
    best = max(wordy, key=lambda profile: profile.distinct * profile.words)
    names = {profile.name for profile in wordy if profile is best or profile.variety > _VARIED}
    return [replace(c, role="text", reason="the most like text") if c.name in names else c for c in columns]


def _with_spellings(columns: list[Column], frame: pl.DataFrame, reporter: Reporter) -> list[Column]:
    """Give each number and date column its spelling. One that could still be read two ways is not used."""
    spelt = {
        column.name: Spelt(
            column.name, column.role, find_evidence(frame.get_column(column.name), column.role)
        )
        for column in columns
        if column.role in SPELT_ROLES
    }
    possible = possible_spellings(list(spelt.values()))

    def with_spelling(column: Column) -> Column:
        evidence, spellings = spelt[column.name].evidence, possible[column.name]
        dtype = frame.get_column(column.name).dtype
        typed_fractions = column.role == "number" and (dtype.is_float() or dtype.is_decimal())
        if typed_fractions or (not spellings and evidence.has_three_decimals):
            return column.with_spelling(POINT)
        if len(spellings) == 1:
            (spelling,) = spellings
            dotted = bool(re.search(r"\d\. ?\d\d\.", evidence.shown.get(MONTH_FIRST, "")))
            return replace(column.with_spelling(spelling), dotted=dotted)
        if not evidence.ambiguous:
            return column
        doubt = spelt[column.name].doubt()
        if column.chosen:
            raise TextstackError(doubt)
        reporter.warn(f"{doubt} Until then, the column is not used.")
        return replace(column, role="ignored", reason="can be read two ways")

    return [with_spelling(column) if column.name in spelt else column for column in columns]


def _check_readable(column: Column, cells: pl.Series) -> None:
    if replace(column, settled=True).read(cells).null_count() == len(cells):
        raise TextstackError(f'No cell of "{column.name}" is a {column.role}. Give the column another role.')


def _main_id(columns: list[Column], profiles: dict[str, _ColumnValues]) -> str | None:
    def rank(column: Column) -> tuple[bool, bool, bool, float]:
        says = name_says(column.name)
        return column.chosen, says == "row id", says == "id", profiles[column.name].variety

    ids = [column for column in columns if column.role == "id"]
    return max(ids, key=rank).name if ids else None
