"""How often a made-up table loses an honest column, and how often a leaking one is left out."""

import argparse
from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl
from markdown_tables import table

from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.training.dataset import make_dataset

ROWS = (60, 100, 150, 300, 600, 1500, 5000)
CLASSES = (2, 2, 2, 3, 3, 4, 5, 6, 10, 20)
Columns = dict[str, list]


class Draw:
    """The labels and the messages of one table, to which columns are added."""

    def __init__(self, seed: list[int], rows: tuple[int, ...], classes: tuple[int, ...]) -> None:
        self.random = random = np.random.default_rng(seed)
        self.rows = int(random.choice(rows))
        self.count = int(random.choice([count for count in classes if 10 * count <= self.rows]))
        shares = np.arange(1.0, self.count + 1) ** -random.choice([0, 0, 1, 2 if self.count < 5 else 1])
        self.labels = random.choice(self.count, self.rows, p=shares / shares.sum())
        self.labels[: 2 * self.count] = np.arange(2 * self.count) % self.count
        words = list(dict.fromkeys("".join(random.choice(list("abdegiklmnoprstu"), 6)) for _ in range(900)))
        self.names = np.array(words[: self.count])
        self.topics = np.reshape(words[20 : 20 + 8 * self.count], (self.count, 8))
        self.filler = words[200 : 200 + int(random.choice([20, 150, 600]))]
        self.text_skill = random.uniform(0.3, 1)
        self.messages = self.texts(self.text_skill, 3, int(random.integers(6, 25)))

    def chance(self, share: float | np.ndarray) -> np.ndarray:
        return self.random.random(self.rows) < share

    def noisy_labels(self, kept: float) -> np.ndarray:
        """The label in this share of the rows, and any class in the others."""
        return np.where(self.chance(kept), self.labels, self.random.integers(self.count, size=self.rows))

    def by_class(self, low: float, high: float) -> np.ndarray:
        return self.random.uniform(low, high, self.count)[self.labels]

    def one_class(self) -> np.ndarray:
        """The rows of a class that has at least 20, or else of the largest."""
        sizes = np.bincount(self.labels)
        return self.labels == self.random.choice(np.flatnonzero(sizes >= min(20, sizes.max())))

    def pick(self, values: list) -> np.ndarray:
        return self.random.choice(values, self.rows)

    def texts(self, skill: float, topic_words: int, other_words: int) -> list[str]:
        picks = self.random.integers(8, size=(self.rows, topic_words))
        telling = self.topics[self.noisy_labels(skill)[:, None], picks]
        words = np.hstack([telling, self.random.choice(self.filler, (self.rows, other_words))])
        return [" ".join(row) for row in self.random.permuted(words, axis=1)]

    def dates(self, days: np.ndarray) -> np.ndarray:
        return (np.datetime64("2023-01-01") + days.astype(int)).astype(str)


def only(rows: np.ndarray, values: np.ndarray | list, otherwise: str | None = None) -> list:
    return [str(value) if wanted else otherwise for wanted, value in zip(rows, values, strict=True)]


def honest_column(draw: Draw, kind: str) -> np.ndarray | list:
    random, rows, labels = draw.random, draw.rows, draw.labels
    match kind:
        case "guess":
            return draw.names[draw.noisy_labels(random.uniform(0.2, 0.8))]
        case "channel":
            shares = random.dirichlet(np.full(random.integers(3, 12), random.uniform(0.7, 3)), draw.count)
            chosen = (shares.cumsum(axis=1)[labels] < random.random((rows, 1))).sum(axis=1)
            return [f"channel {value}" for value in chosen]
        case "size":
            return (random.normal(size=rows) + labels * random.uniform(0.3, 2.2)).round(2)
        case "signal":
            return (random.normal(size=rows) + draw.one_class() * random.uniform(0.5, 2.8)).round(2)
        case "amount":
            return (np.exp(random.normal(3, 1, rows) + draw.by_class(0, 2.5)) * draw.chance(0.8)).round(2)
        case "count":
            return random.poisson(draw.by_class(0.2, 5))
        case "flag":
            return draw.chance(draw.by_class(0.05, 0.9))
        case "optional":
            return only(draw.chance(draw.by_class(0.1, 0.9)), draw.pick(["web", "shop", "phone"]))
        case "rare":
            return only(draw.chance(draw.by_class(0.02, 0.15)), random.integers(1, 90, rows))
        case "day":
            return draw.dates(random.normal(300, 60, rows) + draw.by_class(0, 150))
        case "customer":
            habits, each = draw.noisy_labels(random.uniform(0.4, 0.8)), max(2, rows // (5 * draw.count))
            return [f"C{habit * each + random.integers(each)}" for habit in habits]
        case "subject":
            return draw.texts(draw.text_skill * random.uniform(0.5, 1), 2, int(random.integers(1, 6)))
    raise ValueError(kind)


HONEST = (
    *("guess", "channel", "size", "signal", "amount", "count"),
    *("flag", "optional", "rare", "day", "customer", "subject"),
)


def honest_columns(draw: Draw, most: int) -> Columns:
    columns = {}
    for place, kind in enumerate(draw.random.choice(HONEST, draw.random.integers(1, most + 1))):
        present = draw.chance(draw.random.choice([1, 1, 1, 0.9, 0.6]))
        values = honest_column(draw, kind)
        columns[f"{kind}{place}"] = only(present & [value is not None for value in values], values)
    return columns


def reason(draw: Draw) -> Columns:
    blank = draw.random.choice([None, None, "none", "N/A", "-", "not applicable"])
    return {"reason": only(draw.one_class(), draw.pick(["lost", "late", "torn"]), blank)}


def refund(draw: Draw) -> Columns:
    paid = draw.one_class() & draw.chance(draw.random.uniform(0.4, 0.9))
    return {"refund": only(paid, draw.random.integers(5, 90, draw.rows), draw.random.choice([None, "0"]))}


def corrected(draw: Draw) -> Columns:
    """The reason was given before one label in fifty was changed."""
    earlier = draw.noisy_labels(0.98) == draw.labels[draw.one_class()][0]
    return {"reason": only(earlier, draw.pick(["lost", "late", "torn"]))}


def cleared(draw: Draw) -> Columns:
    return {"owner": only(~draw.one_class(), draw.pick(["ann", "bo", "cy", "di"]))}


def parts(draw: Draw) -> Columns:
    rows, part = draw.one_class(), draw.random.integers(draw.random.integers(2, 5), size=draw.rows)
    cells = [draw.dates(draw.random.integers(300, size=draw.rows)), draw.pick(["V10", "V20"])]
    return {f"remedy{each}": only(rows & (part == each), cells[each % 2]) for each in np.unique(part)}


def status(draw: Draw) -> Columns:
    return {"status": np.where(draw.one_class(), "refunded", draw.pick(["open", "solved", "held"])).tolist()}


def hours(draw: Draw) -> Columns:
    return {"hours": (draw.random.uniform(1, 48, draw.rows) + 48 * draw.one_class()).round(1).tolist()}


def checked(draw: Draw) -> Columns:
    """A second copy of the label, for some of the rows."""
    return {"checked": only(draw.chance(draw.random.uniform(0.4, 0.9)), draw.names[draw.labels])}


def ballots(draw: Draw, voters: int) -> np.ndarray:
    """`[rows, voters]` classes. The labels become the commonest in each row, with ties settled by lot."""
    skill = draw.random.uniform(0.5, 0.8)
    cast = np.column_stack([draw.noisy_labels(skill) for _ in range(voters)])
    counts = (cast[:, :, None] == np.arange(draw.count)).sum(axis=1)
    draw.labels = (counts + draw.random.random(counts.shape) / 2).argmax(axis=1)
    return cast


def votes(draw: Draw) -> Columns:
    counts = (ballots(draw, 5)[:, :, None] == np.arange(draw.count)).sum(axis=1)
    counts *= draw.pick([1, 1, 2, 3])[:, None]
    total = {"total": counts.sum(axis=1).tolist()}
    return total | {f"n{place}": column.tolist() for place, column in enumerate(counts.T)}


def annotators(draw: Draw) -> Columns:
    cast = ballots(draw, int(draw.random.choice([3, 5])))
    return {f"rater{place}": draw.names[column].tolist() for place, column in enumerate(cast.T)}


def lateness(draw: Draw) -> Columns:
    opened, late = draw.random.integers(300, size=draw.rows), draw.one_class()
    taken = draw.random.integers(10, size=draw.rows) + 10 * late
    return {"opened": draw.dates(opened).tolist(), "closed": draw.dates(opened + taken).tolist()}


def agreement(draw: Draw) -> Columns:
    asked = draw.random.integers(4, size=draw.rows)
    given = np.where(draw.one_class(), asked, (asked + draw.random.integers(1, 4, draw.rows)) % 4)
    return {"asked": [f"size {size}" for size in asked], "sent": [f"size {size}" for size in given]}


def note(draw: Draw) -> Columns:
    forms = ["Passed to the {} team and closed by agent {}", "Filed under {} after a call, see case {}"]
    numbers = draw.random.integers(9999, size=draw.rows)
    notes = list(map(str.format, draw.pick(forms), draw.names[draw.labels], numbers))
    return {"extra": only(draw.chance(draw.random.choice([1, 1, 0.7])), notes)}


def long_note(draw: Draw) -> Columns:
    remarks = draw.texts(0, 0, 40)
    return {"extra": list(map("Filed under {} today. {}".format, draw.names[draw.labels], remarks))}


def stock_reply(draw: Draw) -> Columns:
    """Two replies to a class, neither of which names it."""
    replies = [[" ".join(draw.random.choice(draw.filler, 8)) for _ in range(2)] for _ in range(draw.count)]
    chosen = np.array(replies)[draw.labels, draw.random.integers(2, size=draw.rows)]
    return {"extra": [f"{reply} {draw.random.integers(9999)}" for reply in chosen]}


LEAKS: tuple[Callable[[Draw], Columns], ...] = (
    *(reason, refund, corrected, cleared, parts, status, hours, checked),
    *(votes, annotators, lateness, agreement, note, long_note, stock_reply),
)


def used_and_leaking(draw: Draw, columns: Columns) -> tuple[set[str], set[str]]:
    """A column may be in neither, such as one that is nearly empty."""
    frame = pl.DataFrame({"words": draw.messages, **columns})
    dataset = make_dataset(frame, pl.Series("label", draw.names[draw.labels]), Options(), Reporter())
    return set(dataset.schema.features), {leak.column for leak in dataset.leaks}


def honest_tables(count: int, seed: int) -> str:
    tables, losing = Counter[int](), Counter[int]()
    for number in range(count):
        draw = Draw([seed, number], ROWS, CLASSES)
        tables[draw.rows] += 1
        _, leaking = used_and_leaking(draw, honest_columns(draw, 8))
        losing[draw.rows] += bool(leaking)
    lines = [[f"{rows:,}", tables[rows], losing[rows]] for rows in ROWS]
    return table("Honest columns", ["Rows", "Tables", "Lost one"], [*lines, ["All", count, losing.total()]])


def leaky_tables(count: int, seed: int) -> str:
    sizes, lines = (150, 600, 3000), []
    for kind, leak in enumerate(LEAKS):
        found, innocent = Counter[int](), 0
        for rows in sizes:
            for number in range(count):
                draw = Draw([seed, kind, rows, number], (rows,), (2, 3, 4, 6))
                columns = leak(draw)
                guilty = set(columns) - {"total"}
                used, leaking = used_and_leaking(draw, honest_columns(draw, 3) | columns)
                found[rows] += not guilty & used
                innocent += bool(leaking - guilty)
        lines.append([leak.__name__.replace("_", " "), *(found[rows] for rows in sizes), innocent])
    header = ["Leak", *(f"{rows:,} rows" for rows in sizes), "Lost an honest column"]
    return table(f"Leaks wholly left out, of {count} tables of each size", header, lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--honest", type=int, default=1000, help="the number of tables without a leak")
    parser.add_argument("--leaky", type=int, default=20, help="the number for each leak and size")
    parser.add_argument("--seed", type=int, default=2)
    args = parser.parse_args()
    print(honest_tables(args.honest, args.seed), leaky_tables(args.leaky, args.seed), sep="\n")


if __name__ == "__main__":
    main()
