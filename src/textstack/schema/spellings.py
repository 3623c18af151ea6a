"""Settle, once for a whole file, how each column spells what could be read two ways."""

from dataclasses import dataclass

from textstack.base.errors import TextstackError
from textstack.schema.evidence import COMMA, DAY_FIRST, MONTH_FIRST, POINT, Evidence

_SPELLINGS = {"number": (POINT, COMMA), "date": (DAY_FIRST, MONTH_FIRST)}


@dataclass(frozen=True)
class Spelt:
    """What is known of the spelling of one number or date column in one file."""

    name: str
    role: str
    evidence: Evidence
    trained: str | None = None
    """Its spelling in training."""
    dotted: bool = False
    """Whether its dates had dots in training, which then suggest no other order."""

    @property
    def likely(self) -> str | None:
        return None if self.dotted else self.evidence.likely

    def is_like(self, other: "Spelt") -> bool:
        """Whether the two can be expected to share a spelling."""
        return self.role == other.role and len({self.trained, other.trained} - {None}) < 2

    def doubt(self, where: str = "") -> str:
        """Why the spelling is not settled, and the fix."""
        cell = str(self.evidence.ambiguous)
        if self.role == "date":
            doubt, example = f"{cell} could have the day or the month first", "2024-12-31"
        else:
            digits = "".join(filter(str.isdecimal, cell))
            doubt = f"{cell} could be {digits} or a fraction"
            example = f"{digits}, or with four decimals as {digits[:-3]}.{digits[-3:]}0"
        cause = f"no other {self.role} settles it"
        if self.likely and self.trained not in (None, self.likely):
            cause = f"the column looks as if it has {self.likely}, but training had {self.trained}"
        return f"In {_place(self.name, where)}, {doubt}: {cause}. Write the {self.role}s as {example}."

    def change(self, spelling: str, where: str = "") -> str:
        """That the column is not read as in training."""
        cell = self.evidence.shown.get(spelling)
        cause = f"as {cell} shows" if cell else f"like the other {self.role}s there"
        return (
            f"All of {_place(self.name, where)} is read with {spelling}, {cause}. "
            f"Training had {self.trained}."
        )


def possible_spellings(columns: list[Spelt], where: str = "") -> dict[str, set[str]]:
    """For each column, the spellings that something speaks for. If there is just one, it is settled.

    A column's own cells decide. If they show nothing, the file's other columns do, and then training.
    """
    for column in columns:
        if len(column.evidence.shown) > 1:
            raise _conflict(column, where)
    showing = [column for column in columns if column.evidence.shown]
    possible = {column.name: set(column.evidence.shown) for column in showing}
    for column in columns:
        if column.name not in possible:
            found = {each for other in showing if other.is_like(column) for each in other.evidence.shown}
            if not found and column.trained:
                found.add(column.trained)
            if column.likely:
                found.add(column.likely)
            possible[column.name] = found
    return possible


def _conflict(column: Spelt, where: str) -> TextstackError:
    shown = column.evidence.shown
    cells = ", but ".join(f"{shown[spelling]} has {spelling}" for spelling in _SPELLINGS[column.role])
    example = "1234.5" if column.role == "number" else "2024-12-31"
    return TextstackError(
        f"In {_place(column.name, where)}, {cells}. Write all its {column.role}s one way, such as {example}, "
        f'or train with --ignore "{column.name}".'
    )


def _place(name: str, where: str) -> str:
    return f'"{name}" of {where}' if where else f'"{name}"'
