"""Choose the class and the method, and put each row's explanation together."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, unknown
from textstack.explanations.exact import LinearForm
from textstack.explanations.notebook import Explanations, ShownExplanation
from textstack.explanations.occlusion import Occlusion, stand_ins
from textstack.explanations.result import Explanation, Part, Span
from textstack.features.store import Features
from textstack.model.answers import Answers
from textstack.model.model import Model
from textstack.stacking.head import STACK
from textstack.tasks.labels import class_key
from textstack.tasks.links import SIGMOID
from textstack.tasks.protocol import Task

METHODS = ("auto", "exact", "occlusion")
MOST_CHARACTERS = 200_000
"""In the texts of one row. It bounds the time and memory that one row can take."""
_ROWS_AT_ONCE = 64
"""More rows share the cost of computing their features. Fewer give the first explanation sooner."""
_SECONDS_A_DAY = 86_400


def explain(
    model: Model, X: Any, of: Any = None, *, member: str | None = None, method: str = "auto"
) -> Explanations:
    """Which spans and columns of each row pushed its prediction, or pushed towards the class `of`.

    `X` is as for `predict`, with the same warnings, or one string. `method` is "exact", "occlusion", or
    "auto" for exact where what answers the row is linear: the stack, a fallback, or the chosen `member`.
    """
    explainer = Explainer(model, of, member, method)
    return Explanations(explainer.answered(model.answer_table([X] if isinstance(X, str) else X, member)))


class Explainer:
    """Each row is explained by the head that answered it, so the method can differ between rows."""

    def __init__(self, model: Model, of: Any = None, member: str | None = None, method: str = "auto") -> None:
        if method not in METHODS:
            raise unknown("method", str(method), METHODS)
        self.model, self.member, self.only_exact = model, member, method == "exact"
        heads = [model.numbered_head(number, member) for number in range(1 + len(model.fallbacks))]
        self.forms = [None if method == "occlusion" else LinearForm.of(model, head) for head in heads]
        """By the head's number. None where occlusion explains it."""
        self.method = "occlusion" if self.forms[0] is None else "exact"
        """For the rows that need no fallback."""
        self.chosen = None if of is None else _position(model, of)
        self.unit = 1.0 if model.classes else _spread(model.task)

    def rows(self, prepared: pl.DataFrame, numbers: Sequence[int] | None = None) -> Iterator[Explanation]:
        """The explanations of prepared rows, which are known by `numbers`."""
        return self.answered(self.model.answer(prepared, self.member), numbers)

    def answered(self, answers: Answers, numbers: Sequence[int] | None = None) -> Iterator[Explanation]:
        """The explanations of the answers that the model, or the chosen member, has given."""
        model, task = self.model, self.model.task
        complete = model.completed(answers.prepared)
        numbers = range(complete.height) if numbers is None else numbers
        self._check_method(answers.heads, numbers)
        _check_lengths(Features(complete, model.layout), numbers)
        for start in range(0, complete.height, _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            features = Features(complete[some], model.layout)
            probabilities, predicted = answers.probabilities[some], answers.predicted[some]
            labels = task.decode(predicted).to_list()
            main_classes = task.main_class(predicted, probabilities)
            for row, head in enumerate(answers.heads[some].tolist()):
                of = int(main_classes[row]) if self.chosen is None else self.chosen
                score = float(task.log_odds(probabilities[row : row + 1], of)[0])
                form = self.forms[head]
                if form is None:
                    base, parts = None, self._occluded(head, features, row, of, score)
                else:
                    base, parts = self._exact(form, features, row, of, probabilities[row])
                yield ShownExplanation(
                    row=numbers[start + row],
                    label=labels[row],
                    of=task.explained(of),
                    probability=_probability(task, probabilities[row : row + 1], of, score),
                    score=score,
                    method="occlusion" if form is None else "exact",
                    base=base,
                    columns=parts,
                    given=tuple(task.classes[c] for c in np.flatnonzero(task.class_counts(predicted[[row]]))),
                    unit=self.unit,
                )

    def _check_method(self, heads: np.ndarray, numbers: Sequence[int]) -> None:
        not_linear = np.array([form is None for form in self.forms])[heads]
        if not self.only_exact or not not_linear.any():
            return
        model, row = self.model, int(not_linear.argmax())
        if heads[row]:
            raise TextstackError(
                f"Row {numbers[row]:,} lacks a column, and the fallback that answers it is not linear, so it "
                "has no exact explanation. Use occlusion."
            )
        linear = [name for name, head in model.heads.items() if LinearForm.of(model, head)]
        other = f", or choose a linear member: {', '.join(linear)}" if linear else ""
        raise TextstackError(
            f'"{self.member or STACK}" is not linear, so it has no exact explanation. Use occlusion{other}.'
        )

    def _exact(
        self, form: LinearForm, features: Features, row: int, of: int, probabilities: np.ndarray
    ) -> tuple[float, tuple[Part, ...]]:
        direction, constant = self.model.task.log_odds_form(probabilities, of)
        shares, layout = form.shares(features, row, direction), features.layout
        spans = {column: shares.spans(column) for column in layout.texts}
        weights = {column: float(sum(span.weight for span in found)) for column, found in spans.items()}
        weights |= {column: shares.cells[column] for column in layout.others}
        overlaps = [Part(f"{p.first} ~ {p.second}", "overlap", None, shares.cells[p]) for p in layout.pairs]
        base = float(form.bias @ direction + constant)
        return base, (*self._parts(features, row, weights, spans), *overlaps)

    def _occluded(self, head: int, features: Features, row: int, of: int, score: float) -> tuple[Part, ...]:
        # The copies stay with the row's head. Otherwise emptying a column would measure a change of head.
        model, heads = self.model, [self.model.numbered_head(head, self.member)]

        def lost(rows: pl.DataFrame) -> np.ndarray:
            return score - model.task.log_odds(model.probabilities_of(rows, heads)[0], of)

        occlusion = Occlusion(features.frame.slice(row, 1), lost)
        weights = occlusion.columns(stand_ins(model))
        return self._parts(features, row, weights, occlusion.spans(features.layout.texts))

    def _parts(
        self, features: Features, row: int, weights: dict[str, float], spans: dict[str, tuple[Span, ...]]
    ) -> tuple[Part, ...]:
        parts = []
        for name, role in self.model.columns.items():
            if name in weights:
                value = features.column(name)[row]
                if role == "date" and value is not None:
                    value = str(np.datetime64(round(value * _SECONDS_A_DAY), "s")).removesuffix("T00:00:00")
                parts.append(Part(name, role, value, weights[name], spans.get(name, ())))
        return tuple(parts)


def _probability(task: Task, probabilities: np.ndarray, of: int, score: float) -> float | None:
    if not task.classes:
        return None
    # A grade is explained together with the grades above it.
    return float(
        SIGMOID.probabilities(np.array(score)) if task.ordered else task.per_class(probabilities)[0, of]
    )


def _spread(task: Task) -> float:
    """About one standard deviation of a number."""
    low, high = task.log_odds(np.array([[-1.0], [1.0]]), 0)
    return float(high - low) / 2 or 1.0


def _position(model: Model, wanted: Any) -> int:
    if not model.classes:
        raise TextstackError(
            "This model predicts a number, so it has no class to explain. Leave the class out."
        )
    positions = {class_key(name): position for position, name in enumerate(model.classes)}
    if class_key(str(wanted)) not in positions:
        raise unknown("class", str(wanted), model.classes, "this model")
    return positions[class_key(str(wanted))]


def _check_lengths(features: Features, numbers: Sequence[int]) -> None:
    lengths = np.zeros(len(features), np.int64)
    for column in features.layout.texts:
        lengths += features.column(column).str.len_chars().to_numpy()
    if lengths.max(initial=0) > MOST_CHARACTERS:
        raise TextstackError(
            f"Row {numbers[int(lengths.argmax())]:,} has {lengths.max():,} characters, over the limit of "
            f"{MOST_CHARACTERS:,} for an explanation. Explain a part of it."
        )
