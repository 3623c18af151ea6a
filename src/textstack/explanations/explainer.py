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
from textstack.model.model import Model
from textstack.tasks.labels import class_key

METHODS = ("auto", "exact", "occlusion")
MOST_CHARACTERS = 200_000
"""In the texts of one row. It bounds the time and memory that one row can take."""
_ROWS_AT_ONCE = 64
"""More rows share the cost of a call to the model. Fewer give the first explanation sooner."""
_SECONDS_A_DAY = 86_400


def explain(
    model: Model, X: Any, of: Any = None, *, member: str | None = None, method: str = "auto"
) -> Explanations:
    """Which spans and columns of each row pushed its prediction, or pushed towards the class `of`.

    `X` is as for `predict`, or one string. `method` is "exact", "occlusion", or "auto" for exact where the
    stack, or the chosen `member`, is linear.
    """
    explainer = Explainer(model, of, member, method)
    return Explanations(explainer.rows(model.prepare([X] if isinstance(X, str) else X)))


class Explainer:
    def __init__(self, model: Model, of: Any = None, member: str | None = None, method: str = "auto") -> None:
        if method not in METHODS:
            raise unknown("method", str(method), METHODS)
        self.model, self.member, self.head = model, member, model.head(member)
        self.form = None if method == "occlusion" else LinearForm.of(model, self.head)
        if method == "exact" and self.form is None:
            linear = [name for name, head in model.heads.items() if LinearForm.of(model, head)]
            other = f", or choose a linear member: {', '.join(linear)}" if linear else ""
            raise TextstackError(
                f'"{member or "stack"}" is not linear, so it has no exact explanation. Use occlusion{other}.'
            )
        self.method = "occlusion" if self.form is None else "exact"
        self.chosen = None if of is None else _position(model, of)

    def rows(self, prepared: pl.DataFrame, numbers: Sequence[int] | None = None) -> Iterator[Explanation]:
        """The explanations of prepared rows, which are known by `numbers`."""
        model, task = self.model, self.model.task
        numbers = range(prepared.height) if numbers is None else numbers
        _check_lengths(Features(prepared, model.layout), numbers)
        for start in range(0, prepared.height, _ROWS_AT_ONCE):
            features = Features(prepared.slice(start, _ROWS_AT_ONCE), model.layout)
            scores = {name: model.scorers[name].scores(features) for name in self.head.members}
            probabilities = self.head.probabilities(features, scores)
            predicted = self.head.decision.apply(probabilities)
            labels, by_class = task.decode(predicted).to_list(), task.per_class(probabilities)
            main_classes = task.main_class(predicted, probabilities)
            for row in range(len(features)):
                of = int(main_classes[row]) if self.chosen is None else self.chosen
                score = float(task.log_odds(probabilities[row : row + 1], of)[0])
                if self.form is None:
                    base, parts = None, self._occluded(features, row, of, score)
                else:
                    base, parts = self._exact(self.form, features, row, of, probabilities[row])
                yield ShownExplanation(
                    row=numbers[start + row],
                    label=labels[row],
                    of=task.classes[of],
                    probability=float(by_class[row, of]),
                    score=score,
                    method=self.method,
                    base=base,
                    columns=parts,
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

    def _occluded(self, features: Features, row: int, of: int, score: float) -> tuple[Part, ...]:
        def lost(rows: pl.DataFrame) -> np.ndarray:
            return score - self.model.task.log_odds(self.model.probabilities_of(rows, [self.head])[0], of)

        occlusion = Occlusion(features.frame.slice(row, 1), lost)
        weights = occlusion.columns(stand_ins(self.model))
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


def _position(model: Model, wanted: Any) -> int:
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
