"""The work behind each request. It runs in threads, never on the event loop."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.explanations import Explainer
from textstack.explanations.render import fragment
from textstack.model.answers import Answers
from textstack.model.model import Model
from textstack.model.surprises import Surprises
from textstack.schema.frames import without
from textstack.server import rows

_SAMPLE = {"text": "Warm up, 预热.", "category": "a", "number": 1, "date": "2024-12-31"}
_WARM_UP_ROWS = (1, 100)
"""A lone row and a batch, in case a member treats them differently."""


def encoded(value: Any) -> bytes:
    # Escaped to ASCII, because a message may quote half of a surrogate pair from the request.
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def predictions(model: Model, bodies: list[bytes]) -> list[bytes | TextstackError]:
    """Each request's answer or refusal. Their rows are scored together, which costs little more than one."""
    parts = [_read(model, body) for body in bodies]
    requests = [part for part in parts if isinstance(part, rows.Rows)]
    responses = iter(_responses(model, requests) if requests else [])
    return [part if isinstance(part, TextstackError) else next(responses) for part in parts]


def _read(model: Model, body: bytes) -> rows.Rows | TextstackError:
    try:
        request = rows.parse(body, rows.most_rows(model))
        return replace(rows.read(model, request["rows"]), interval=rows.interval(model, request))
    except TextstackError as refusal:
        return refusal


def _responses(model: Model, requests: list[rows.Rows]) -> list[bytes]:
    task, answers = model.task, _answer(model, requests)
    found = [{"label": label} for label in task.decode(answers.predicted).to_list()]
    if task.classes:
        for prediction, row in zip(found, task.per_class(answers.probabilities).tolist(), strict=True):
            prediction["probabilities"] = dict(zip(task.classes, row, strict=True))
    responses, start = [], 0
    for request in requests:
        own = slice(start, start + request.prepared.height)
        if request.interval is not None:
            part = Answers(
                request.prepared, answers.probabilities[own], answers.predicted[own], answers.heads[own]
            )
            bounds = model.intervals(part, request.interval).tolist()
            for prediction, (low, high) in zip(found[own], bounds, strict=True):
                prediction |= {"low": low, "high": high}
        warnings = _warnings(model, request, answers.heads[own])
        responses.append(encoded({"predictions": found[own], "warnings": warnings}))
        start = own.stop
    return responses


def explanations(model: Model, body: bytes, as_html: bool) -> bytes:
    parsed = rows.parse(body, rows.EXPLAINED_ROWS)
    explainer, request = Explainer(model, parsed.get("class")), rows.read(model, parsed["rows"])
    answers = _answer(model, [request])
    found = explainer.answered(answers)
    if as_html:
        return fragment(found).encode()
    warnings = _warnings(model, request, answers.heads)
    return encoded({"explanations": [explanation.to_dict() for explanation in found], "warnings": warnings})


def _answer(model: Model, requests: list[rows.Rows]) -> Answers:
    """All their rows in order, each answered as in a table that has only the columns that the row gave."""
    prepared = pl.concat([request.prepared for request in requests], rechunk=True)
    if not any(request.left_out for request in requests):
        return model.answer(prepared)
    first_heads = np.concatenate([_first_heads(model, request) for request in requests])
    places, parts = [], []
    for number, columns in enumerate([model.layout.columns, *(each.columns for each in model.fallbacks)]):
        own = np.flatnonzero(first_heads == number)
        if len(own):
            table = without(prepared, *(name for name in prepared.columns if name not in columns))
            places.append(own)
            parts.append(model.answer(table if len(own) == table.height else table[own]))
    order = np.argsort(np.concatenate(places))
    return Answers(
        prepared,
        probabilities=np.concatenate([part.probabilities for part in parts])[order],
        predicted=np.concatenate([part.predicted for part in parts])[order],
        heads=np.concatenate([part.heads for part in parts])[order],
    )


def _first_heads(model: Model, request: rows.Rows) -> np.ndarray:
    """For each row, 0, or the number of the first fallback that reads no column that the row left out."""
    heads = np.zeros(request.prepared.height, np.int64)
    for name, numbers in request.left_out.items():
        first = 1 + sum(name in fallback.columns for fallback in model.fallbacks)
        heads[numbers] = np.maximum(heads[numbers], first)
    return heads


def _warnings(model: Model, request: rows.Rows, heads: np.ndarray) -> list[str]:
    surprises = Surprises.of(request.frame, request.prepared, model.layout, model.profile, heads)
    for name, numbers in request.left_out.items():
        surprises.empty[name] -= len(numbers)
        surprises.absent[name] += len(numbers)
    model.warn_of(surprises, request.reporter)
    return request.reporter.warnings


def sample_row(model: Model) -> dict[str, Any]:
    return {name: _SAMPLE[model.columns[name]] for name in model.schema.features}


def warm(model: Model) -> None:
    """Load the kernels, build the look-up tables and start any encoder, so that no request waits for them."""
    sample = sample_row(model)
    for columns in (model.layout.columns, *(fallback.columns for fallback in model.fallbacks)):
        row = {name: sample[name] for name in columns}
        for count in _WARM_UP_ROWS:
            predictions(model, [encoded({"rows": [row] * count})])
        explanations(model, encoded({"rows": [row]}), as_html=True)
