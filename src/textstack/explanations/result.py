"""What an explanation holds.

A weight is in log-odds of the explained class: above 0 is for it. For a number, it is in the label's units.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Span:
    """`text` is `value[start:end]` of its column, counted in code points."""

    start: int
    end: int
    text: str
    weight: float


@dataclass(frozen=True)
class Part:
    """One column of a row, or the overlap of a pair of columns."""

    column: str
    role: str
    value: str | float | None
    weight: float
    spans: tuple[Span, ...] = ()


@dataclass(frozen=True)
class Explanation:
    row: int
    label: Any
    """What `predict` answers."""
    of: str
    """The class that is explained, grades such as "4 or higher", or the name of a number."""
    probability: float | None
    """None for a number."""
    score: float
    """The log-odds of `probability`, or the number."""
    method: str
    base: float | None
    """With the exact method, `score` is this plus the columns' weights."""
    columns: tuple[Part, ...]
    given: tuple[str, ...] = ()
    """The names of the classes in `label`, whatever its form."""
    unit: float = 1.0
    """The size of a strong weight, which sets the colours and the decimals that are shown."""

    def strongest(self, count: int = 5, against: bool = False) -> list[tuple[str, Span]]:
        """The spans that push most for the class, or against it, each with the name of its column."""
        sign = -1 if against else 1
        found = [(p.column, span) for p in self.columns for span in p.spans if sign * span.weight > 0]
        return sorted(found, key=lambda item: -abs(item[1].weight))[:count]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        columns = [{**vars(part), "spans": [dict(vars(s)) for s in part.spans]} for part in self.columns]
        fields = {"class" if name == "of" else name: value for name, value in vars(self).items()}
        del fields["given"], fields["unit"]
        return {**fields, "columns": columns}
