"""The work behind each request. It runs in threads, never on the event loop."""

import json
from typing import Any

import polars as pl

from textstack.base.errors import TextstackError
from textstack.explanations import Explainer
from textstack.explanations.render import fragment
from textstack.model.model import Model
from textstack.server import rows

_SAMPLE = {"text": "Warm up, 预热.", "category": "a", "number": 1, "date": "2024-12-31"}
_WARM_UP_ROWS = (1, 100)
"""A lone row and a batch, in case a member treats them differently."""


def encoded(value: Any) -> bytes:
    # Escaped to ASCII, because a message may quote half of a surrogate pair from the request.
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def predictions(model: Model, bodies: list[bytes]) -> list[bytes | TextstackError]:
    """Each request's answer or refusal. Their rows are scored together, which costs little more than one."""
    parts = [_prepared(model, body) for body in bodies]
    frames = [part for part in parts if isinstance(part, pl.DataFrame) and part.height]
    scored = iter(_scored(model, pl.concat(frames, rechunk=True)) if frames else [])
    answers: list[bytes | TextstackError] = []
    for part in parts:
        if isinstance(part, TextstackError):
            answers.append(part)
        else:
            answers.append(encoded({"predictions": [next(scored) for _ in range(part.height)]}))
    return answers


def _prepared(model: Model, body: bytes) -> pl.DataFrame | TextstackError:
    try:
        return rows.prepare(model, rows.parse(body, rows.most_rows(model))["rows"])
    except TextstackError as refusal:
        return refusal


def _scored(model: Model, prepared: pl.DataFrame) -> list[dict[str, Any]]:
    answers = model.answer(prepared)
    probabilities, labels = answers.probabilities, model.task.decode(answers.predicted).to_list()
    return [
        {"label": label, "probabilities": dict(zip(model.task.classes, row, strict=True))}
        for label, row in zip(labels, model.task.per_class(probabilities).tolist(), strict=True)
    ]


def explanations(model: Model, body: bytes, as_html: bool) -> bytes:
    request = rows.parse(body, rows.EXPLAINED_ROWS)
    found = Explainer(model, request.get("class")).rows(rows.prepare(model, request["rows"]))
    if as_html:
        return fragment(found).encode()
    return encoded({"explanations": [explanation.to_dict() for explanation in found]})


def sample_row(model: Model) -> dict[str, Any]:
    return {name: _SAMPLE[model.columns[name]] for name in model.schema.features}


def warm(model: Model) -> None:
    """Load the kernels, build the look-up tables and start any encoder, so that no request waits for them."""
    row = sample_row(model)
    predictions(model, [encoded({"rows": [row] * count}) for count in _WARM_UP_ROWS])
    explanations(model, encoded({"rows": [row]}), as_html=True)
