"""LightGBM on the wide features."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from textstack.base.errors import TextstackError, unknown
from textstack.base.stored import Stored, require
from textstack.features.sparse.matrix import Vocabulary
from textstack.features.store import Features, Layout, Pair
from textstack.features.tabular.wide import (
    FAMILIES,
    LABEL_FAMILIES,
    NamedColumns,
    gram_presence,
    learn_grams,
    learn_wide,
)
from textstack.members.protocol import FitResult, Job, Member, Scorer, Unsuited, fit_splits
from textstack.members.time_shares import seconds_a_split, within
from textstack.members.trees.boosting import MISSING_VALUE, Boosted, boost
from textstack.members.trees.forest import Forest
from textstack.members.trees.wide_labels import LabelTable, label_columns, learn_table
from textstack.tasks.kinds import EVERY_KIND
from textstack.tasks.weights import Weights, tally, weighed
from textstack.validation.splits import Split

_STOPPING_SHARE = 0.15
"""Of a split's train rows. More tell better when to stop, and leave fewer to learn from."""
_MOST_SCORE = 15
"""LightGBM gives a class that it never saw a score of -35, which would sway the calibration."""
_SECONDS_A_CELL = 1e-9
"""Roughly what one row and column cost in one tree. It need only tell minutes from days."""
_USUAL_ROUNDS, _USUAL_COLUMNS = 100, 50
"""For that estimate: the rounds before it stops early, and the columns that do not grow with the classes."""
_MOST_HOURS = 2
"""Of one core. A longer fit is refused before it starts."""
_MOST_LEAVES = 131_072
"""LightGBM's limit."""
_BINS = 63
"""For each column. Fewer are quicker, and coarser."""
_LIGHTGBM_SETTINGS = (
    "learning_rate",
    "num_leaves",
    "max_depth",
    "min_child_samples",
    "subsample",
    "colsample_bytree",
    "reg_alpha",
    "reg_lambda",
)
"""Those of `Wide`'s settings that LightGBM takes as they are."""


@runtime_checkable
class ColumnSource(Protocol):
    """Features that are the same for every split."""

    def blocks(self, features: Features) -> Iterable[NamedColumns]: ...

    def width(self, layout: Layout) -> int: ...

    def check_use(self, layout: Layout) -> None: ...


class ScoreSource(Stored):
    """For a combiner: the scores of its members, a column for each score."""

    members: tuple[str, ...]

    def score_blocks(self, features: Features, width: int) -> Iterable[NamedColumns]:
        raise NotImplementedError


Source = ColumnSource | ScoreSource


@dataclass(frozen=True, eq=False)
class WidePart(Stored):
    """What one split learnt."""

    tables: list[LabelTable]
    start: Scorer | None
    """The scores that the trees correct. They are also the trees' last dense columns."""
    grams: Vocabulary | None
    forest: Forest

    def check_use(self, layout: Layout, common_columns: int, width: int) -> None:
        columns = common_columns
        for table in self.tables:
            table.check_use(layout)
            columns += len(table.names)
        if self.start:
            self.start.check_use(layout, width)
            columns += width
        if self.grams:
            self.grams.check_use(layout)
            columns += self.grams.width
        self.forest.check_use(columns, width)

    def scores(self, features: Features, common: np.ndarray) -> np.ndarray:
        start = [self.start.scores(features)] if self.start else []
        inputs = np.hstack([common, *(table.values(features) for table in self.tables), *start])
        sparse = features.get(gram_presence, self.grams) if self.grams else None
        totals = self.forest.totals(inputs, sparse, features.workers)
        return (np.clip(totals, -_MOST_SCORE, _MOST_SCORE) + sum(start)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class WideScorer(Scorer):
    sources: list[Source]
    parts: list[WidePart]

    def check(self) -> None:
        require(self.parts, "the trees of a split")

    def check_use(self, layout: Layout, width: int) -> None:
        common_columns = 0
        for source in self.sources:
            if isinstance(source, ScoreSource):
                common_columns += len(source.members) * width
            else:
                source.check_use(layout)
                common_columns += source.width(layout)
        for part in self.parts:
            part.check_use(layout, common_columns, width)

    def check_reads(self, given: Collection[str]) -> None:
        sources = [source for source in self.sources if isinstance(source, ScoreSource)]
        members = {member for source in sources for member in source.members}
        for part in self.parts:
            if part.start:
                # Its trees were fitted on blanks for the members that the start does without.
                part.start.check_reads(given)
            else:
                require(members <= set(given), "the scores of each member that the trees read")

    def scores(self, features: Features) -> np.ndarray:
        _, common = _side_by_side(self.sources, features, width=len(self.parts[0].forest.base))
        return np.mean([part.scores(features, common) for part in self.parts], axis=0)

    def reads(self, members: list[str]) -> tuple[str, ...]:
        used: set[str] = set()
        for part in self.parts:
            used.update(part.start.reads(members) if part.start else members)
        return tuple(name for name in members if name in used)


def _side_by_side(sources: list[Source], features: Features, width: int) -> NamedColumns:
    blocks: list[NamedColumns] = []
    for source in sources:
        if isinstance(source, ScoreSource):
            blocks += source.score_blocks(features, width)
        else:
            blocks += source.blocks(features)
    values = np.hstack([np.empty((len(features), 0)), *(values for _, values in blocks)], dtype=np.float32)
    return [name for names, _ in blocks for name in names], values


@dataclass(frozen=True)
class Wide(Member):
    """From `n_estimators` on, the settings have the names and meanings of `lightgbm.LGBMClassifier`'s."""

    families: tuple[str, ...] = FAMILIES
    pairs: tuple[tuple[str, str], ...] | None = None
    """The text columns to compare. By default, the pairs that were found in the data."""
    grams: tuple[str, ...] = ()
    """Text columns whose character n-grams the trees read too."""
    stop_on: Literal["logloss", "auc"] = "logloss"
    max_rows: int | None = None
    """Fit each split on a sample of about this many rows."""
    n_estimators: int = 500
    early_stopping_rounds: int = 30
    """0 fits all the trees, on all the split's rows."""
    learning_rate: float = 0.06
    num_leaves: int = 15
    max_depth: int = 15
    min_child_samples: int = 10
    subsample: float = 0.8
    colsample_bytree: float = 0.6
    reg_alpha: float = 0.0
    reg_lambda: float = 3.0
    class_weight: Literal["balanced"] | None = None

    tasks = EVERY_KIND
    shrinks = True
    libraries = ("lightgbm",)

    def check(self, job: Job) -> None:
        for family in self.families:
            if family not in FAMILIES:
                raise unknown("family of wide features", family, FAMILIES)
        self._pairs(job.features.layout)
        for column in self.grams:
            if column not in job.features.layout.texts:
                raise unknown("text column", column, job.features.layout.texts, 'the setting "grams"')
        rules = {
            "stop_on": (self.stop_on in ("logloss", "auc"), '"logloss" or "auc"'),
            "class_weight": (self.class_weight in (None, "balanced"), '"balanced", or left out'),
            "max_rows": (self.max_rows is None or self.max_rows >= 100, "100 or more"),
            "num_leaves": (2 <= self.num_leaves <= _MOST_LEAVES, f"from 2 to {_MOST_LEAVES}"),
            "n_estimators": (self.n_estimators > 0, "above 0"),
            "learning_rate": (self.learning_rate > 0, "above 0"),
            "subsample": (0 < self.subsample <= 1, "above 0, up to 1"),
            "colsample_bytree": (0 < self.colsample_bytree <= 1, "above 0, up to 1"),
            "early_stopping_rounds": (self.early_stopping_rounds >= 0, "0 or more"),
            "min_child_samples": (self.min_child_samples >= 0, "0 or more"),
            "reg_alpha": (self.reg_alpha >= 0, "0 or more"),
            "reg_lambda": (self.reg_lambda >= 0, "0 or more"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise TextstackError(f'The setting "{name}" must be {wanted}, not {getattr(self, name)!r}.')
        if not job.task.classes and (self.class_weight or self.stop_on == "auc"):
            raise TextstackError('"class_weight" and stopping on "auc" need classes. Leave them out.')
        hours = self._core_seconds(job) / 3600
        if hours > _MOST_HOURS:
            raise Unsuited(
                f"LightGBM would need about {hours:,.0f} hours of one core for {len(job.labels):,} rows and "
                f"{len(job.task.classes):,} classes, over the limit of {_MOST_HOURS}. Set max_rows"
            )

    def reads_columns(self, layout: Layout) -> set[str]:
        return set(layout.columns if {"columns", "rates"} & set(self.families) else layout.texts)

    def search_space(self) -> dict[str, tuple[float, float]]:
        return {
            "max_depth": (3, 16),
            "n_estimators": (100, 1000) if self.early_stopping_rounds else (10, 200),
            "learning_rate": (0.02, 0.2),
            "subsample": (0.5, 1.0),
            "num_leaves": (4, 48),
        }

    def fit(self, job: Job) -> FitResult:
        sources = self.sources(job)
        common = _side_by_side(sources, job.features, job.task.width)
        shared = self, job, common, seconds_a_split(job)
        oof_scores, fits = fit_splits(job, _fit_split, shared, self.refits)
        importance: dict[str, float] = defaultdict(float)
        for fit in fits:
            for name, share in fit.importance.items():
                importance[name] += share / len(fits)
        ranked = dict(sorted(importance.items(), key=lambda item: -item[1]))
        scorer = WideScorer(sources, [fit.part for fit in fits])
        return FitResult(oof_scores, scorer, ranked, {"trees": [fit.rounds for fit in fits]})

    @property
    def refits(self) -> bool:
        """Whether one fit on all rows ships, and not the mean of the splits."""
        return False

    def sources(self, job: Job) -> list[Source]:
        return [job.features.learn(learn_wide, tuple(self.families), self._pairs(job.features.layout))]

    def start(self, job: Job, rows: np.ndarray) -> Scorer | None:
        """The scores to boost from, learnt from `rows` alone."""
        return None

    def _pairs(self, layout: Layout) -> tuple[Pair, ...]:
        if self.pairs is None:
            return layout.pairs
        for pair in self.pairs:
            if isinstance(pair, str) or len(pair) != 2 or pair[0] == pair[1]:
                raise TextstackError(
                    f'Write the setting "pairs" as [["first", "second"]], not with {pair!r}.'
                )
            for column in pair:
                if column not in layout.texts:
                    raise unknown("text column", column, layout.texts, 'the setting "pairs"')
        found = {frozenset((pair.first, pair.second)): pair for pair in layout.pairs}
        return tuple(found.get(frozenset(pair), Pair(*pair, symmetric=False)) for pair in self.pairs)

    def _core_seconds(self, job: Job) -> float:
        rows = sum(min(len(split.train_rows), self.max_rows or len(job.labels)) for split in job.cv.splits)
        width = job.task.width
        columns = _USUAL_COLUMNS + len(LABEL_FAMILIES) * width
        return _SECONDS_A_CELL * rows * columns * width * min(self.n_estimators, _USUAL_ROUNDS)


class _WideFit(NamedTuple):
    part: WidePart
    importance: dict[str, float]
    rounds: int


def _fit_split(shared: tuple[Wide, Job, NamedColumns, float], split: Split) -> tuple[np.ndarray, _WideFit]:
    member, job, (names, common), seconds = shared
    job.deadline.check()
    job = replace(job, deadline=within(job.deadline, seconds))
    rows = split.train_rows
    if member.max_rows and len(rows) > member.max_rows:
        rows = np.sort(np.random.default_rng(job.seed).permutation(rows)[: member.max_rows])
    tables, columns, names = [], [common[rows]], list(names)
    for family in LABEL_FAMILIES:
        if family not in member.families:
            continue
        for column in job.features.learn(label_columns, family):
            table, values = learn_table(job, rows, family, column)
            tables.append(table)
            columns.append(values)
            names += table.names
    start, first_scores = member.start(job, rows), None
    if start:
        first_scores = start.scores(job.features.take(rows))
        unread = set(job.features.scores) - set(start.reads(list(job.features.scores)))
        # Blank, so that no tree needs a member that the blend can do without.
        columns[0][:, [name in unread for name in names[: common.shape[1]]]] = 0
        columns.append(first_scores)
        names += ["linear blend"] * job.task.width
    inputs, grams = np.hstack(columns), None
    if member.grams:
        from scipy.sparse import csr_matrix, hstack

        grams = job.features.learn(learn_grams, tuple(member.grams))
        sparse = job.features.get(gram_presence, grams)[rows].to_scipy()
        inputs = hstack([csr_matrix(np.nan_to_num(inputs, nan=MISSING_VALUE)), sparse], format="csr")
        names += [block.source.title for block in grams.blocks for _ in block.buckets]
    if not names:
        raise Unsuited(f"this table has no wide features of the families {list(member.families)}")
    boosted = _boost(member, job, rows, inputs, first_scores)
    shares: dict[str, float] = defaultdict(float)
    for name, gain in zip(names, boosted.gains / (boosted.gains.sum() or 1), strict=True):
        shares[name] += float(gain)
    part = WidePart(tables, start, grams, boosted.forest)
    scores = part.scores(job.features.take(split.validation_rows), common[split.validation_rows])
    return scores, _WideFit(part, shares, boosted.rounds)


def _boost(member: Wide, job: Job, rows: np.ndarray, inputs: Any, start: np.ndarray | None) -> Boosted:
    settings: dict[str, Any] = {name: getattr(member, name) for name in _LIGHTGBM_SETTINGS}
    settings |= {"subsample_freq": 1, "max_bin": _BINS}
    if member.stop_on == "auc":
        settings["metric"] = "auc_mu" if job.task.link.joint else "auc"
    stopping = np.isin(rows, job.cv.inner(rows, _STOPPING_SHARE, job.seed).validation_rows)
    labels, weights = job.labels[rows], job.weights_of(rows)
    return boost(
        inputs,
        labels,
        job.task,
        settings,
        member.n_estimators,
        stopping=stopping if member.early_stopping_rounds else None,
        patience=member.early_stopping_rounds,
        weights=balanced_weights(labels, weights) if member.class_weight else weights,
        start=start,
        seed=job.seed,
        deadline=job.deadline,
    )


def balanced_weights(labels: np.ndarray, weights: Weights = None) -> np.ndarray:
    """Weights that give each class, or each side of each label, the same total."""
    if labels.ndim == 2:
        return np.column_stack([balanced_weights(column, weights) for column in labels.T])
    position = np.unique(labels, return_inverse=True)[1]
    counts = tally(position, weights)
    return weighed(counts.sum() / len(counts) / counts[position], weights).astype(np.float32)
