"""Each column's role and spelling, as found in training, and the preparing of new rows by them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.progress import Reporter
from textstack.base.stored import Stored, require
from textstack.schema import values
from textstack.schema.evidence import COMMA, DAY_FIRST, MONTH_FIRST, POINT, Evidence, find_evidence
from textstack.schema.frames import BARE_COLUMN, find_column, lined_up, loose
from textstack.schema.spellings import Spelt, possible_spellings

Role = Literal["text", "category", "number", "date", "id", "ignored"]
FEATURE_ROLES = ("text", "category", "number", "date")
SPELT_ROLES = ("number", "date")


@dataclass(frozen=True)
class Column(Stored):
    """One column of the training table."""

    name: str
    role: Role
    reason: str = ""
    decimal: str | None = None
    """For a number: the decimal mark. None if training had only whole numbers."""
    day_first: bool | None = None
    """For a date: whether 01/02/2024 is in February. None if training had no dates of that form."""
    chosen: bool = False
    """Whether the user gave the role."""
    dotted: bool = False
    """For a date: whether training had the month first and dots, as in 12.31.2024."""
    settled: bool = False
    """Whether the spelling is that of the file being read, so that its batches are not judged one by one."""

    def check(self) -> None:
        require(self.decimal in (".", ",", None), "a point or a comma as the decimal mark")
        require(not self.settled, "a spelling that a new file can overrule")

    @property
    def spelling(self) -> str | None:
        if self.role == "number":
            return {".": POINT, ",": COMMA, None: None}[self.decimal]
        return {True: DAY_FIRST, False: MONTH_FIRST, None: None}[self.day_first]

    def with_spelling(self, spelling: str) -> "Column":
        if self.role == "number":
            return replace(self, decimal="," if spelling == COMMA else ".")
        return replace(self, day_first=spelling == DAY_FIRST)

    def read(self, column: pl.Series) -> pl.Series:
        """The column's values, in the type of its role."""
        if self.role in SPELT_ROLES and not self.settled:
            (settled,) = Schema((self,)).settled({self.name: find_evidence(column, self.role)}).columns
            return settled.read(column)
        if self.role == "number":
            return values.numbers(column, self.decimal or ".")
        if self.role == "date":
            return values.dates(column, self.day_first is not False)
        cells = values.as_text(column)
        if self.role == "category":
            return values.each(cells, values.category, pl.String)
        return cells.fill_null("") if cells.has_nulls() else cells


@dataclass(frozen=True)
class Schema(Stored):
    """The columns of the training table, without the label."""

    columns: tuple[Column, ...]
    id: str | None = None
    """The id column that is written beside predictions."""

    def check(self) -> None:
        names = [column.name for column in self.columns]
        require(len(set(names)) == len(names), "distinct column names")
        require(self.id is None or self.id in names, "the id among the columns")

    @property
    def roles(self) -> dict[str, str]:
        return {column.name: column.role for column in self.columns}

    @property
    def features(self) -> tuple[str, ...]:
        """The columns that a table must have to be predicted."""
        return tuple(column.name for column in self.columns if column.role in FEATURE_ROLES)

    def named(self, role: str) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.role == role)

    def without(self, name: str, reason: str) -> "Schema":
        """The schema with one more column ignored."""
        columns = [replace(c, role="ignored", reason=reason) if c.name == name else c for c in self.columns]
        return Schema(tuple(columns), None if name == self.id else self.id)

    def ids(self, frame: pl.DataFrame) -> pl.Series | None:
        """The id column of `frame`, untouched and under its training name. None if it has none."""
        if self.id is None:
            return None
        frame = lined_up(frame, list(self.roles))
        try:
            return frame.get_column(find_column(self.id, frame.columns)).alias(self.id)
        except TextstackError:
            return None

    def prepare(
        self,
        frame: pl.DataFrame,
        where: str = "",
        reporter: Reporter | None = None,
        optional: Collection[str] = (),
    ) -> pl.DataFrame:
        """The feature columns of `frame`, under their training names and in the types of their roles.

        An `optional` one that it lacks is left out. Unless the schema is `settled`, `frame` is a whole file.
        """
        sources = self.sources(frame, where, optional)
        prepared = []
        for column in self.settled(self.evidence(sources), where, reporter).columns:
            if column.name in sources:
                given = sources[column.name]
                read = column.read(given)
                if reporter and column.role in SPELT_ROLES and read.null_count() > given.null_count():
                    _report_unread(column, given, read, reporter)
                prepared.append(read.alias(column.name))
        return pl.DataFrame(prepared)

    def sources(
        self, frame: pl.DataFrame, where: str = "", optional: Collection[str] = ()
    ) -> dict[str, pl.Series]:
        """By their training names, the feature columns of `frame` as they are."""
        given = dict(zip(lined_up(frame, list(self.roles)).columns, frame.get_columns(), strict=True))
        names = _sources(list(self.features), list(given), optional, where)
        return {name: given[source] for name, source in names.items()}

    def evidence(self, sources: Mapping[str, pl.Series]) -> dict[str, Evidence]:
        """What the cells show of each spelling that is still to be settled."""
        return {
            column.name: find_evidence(sources[column.name], column.role)
            for column in self.columns
            if column.role in SPELT_ROLES and not column.settled and column.name in sources
        }

    def settled(
        self, evidence: Mapping[str, Evidence], where: str = "", reporter: Reporter | None = None
    ) -> "Schema":
        """The schema that reads any rows of one file, given the evidence of all its rows."""
        if not evidence:
            return self
        columns = {column.name: column for column in self.columns}
        spelt = [
            Spelt(name, columns[name].role, found, columns[name].spelling, columns[name].dotted)
            for name, found in evidence.items()
        ]
        possible = possible_spellings(spelt, where)
        for each in spelt:
            column = replace(columns[each.name], settled=True)
            if len(possible[each.name]) == 1:
                (spelling,) = possible[each.name]
                column = column.with_spelling(spelling)
                matters = each.evidence.shown or each.evidence.ambiguous
                if reporter and matters and each.trained not in (None, spelling):
                    reporter.warn(each.change(spelling, where))
            elif each.evidence.ambiguous:
                raise TextstackError(each.doubt(where))
            columns[each.name] = column
        return Schema(tuple(columns.values()), self.id)

    def with_empty_columns(self, prepared: pl.DataFrame) -> pl.DataFrame:
        """`prepared` with the feature columns that it lacks, as if their cells were empty."""
        empty = pl.repeat(None, prepared.height, dtype=pl.String, eager=True)
        return pl.DataFrame(
            [
                prepared.get_column(column.name)
                if column.name in prepared
                else column.read(empty).alias(column.name)
                for column in self.columns
                if column.role in FEATURE_ROLES
            ]
        )


def _sources(wanted: list[str], names: list[str], optional: Collection[str], where: str) -> dict[str, str]:
    """For each wanted column that a table has, its name there."""
    needed = [name for name in wanted if name not in optional]
    # A lone column without a name of its own, here or in training, needs no name to match.
    if (
        len(needed) == len(names) == 1
        and names[0] not in optional
        and (names[0] in (BARE_COLUMN, "1") or wanted == [BARE_COLUMN])
    ):
        return {needed[0]: names[0]}
    present = {loose(name) for name in names} if optional else set()
    return {name: _needed(name, names, where) for name in wanted if name in needed or loose(name) in present}


def _needed(name: str, names: list[str], where: str) -> str:
    try:
        return find_column(name, names, where)
    except TextstackError as error:
        if len(names) == 1:
            otherwise = "give --no-header if the first line is a text"
        else:
            otherwise = f'train again with --ignore "{name}"'
        raise TextstackError(
            f"{error} The model needs that column: give it with its values, or {otherwise}."
        ) from None


def _report_unread(column: Column, given: pl.Series, read: pl.Series, reporter: Reporter) -> None:
    lost = values.as_text(given).filter(read.is_null()).drop_nulls().unique(maintain_order=True)
    example = next((cell for cell in lost if not values.is_missing(cell)), None)
    start = f'Cells of "{column.name}" that are not a {column.role} are read as missing'
    if example is not None and not any(warning.startswith(start) for warning in reporter.warnings):
        reporter.warn(f"{start}, such as {example[:40]!r}.")
