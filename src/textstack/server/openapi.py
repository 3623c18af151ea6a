"""The OpenAPI document, made from the model's columns and classes.

It is plain data, because FastAPI's generator drops or misreads property names such as "_sales" and "$ref".
"""

from typing import Any

from textstack import __version__
from textstack.explanations.explainer import METHODS
from textstack.model.model import Model
from textstack.server import answers, rows

JsonSchema = dict[str, Any]

_STRING = {"type": "string"}
_NUMBER = {"type": "number"}
_INTEGER = {"type": "integer"}
_SCORE = {"type": ["number", "null"], "description": "Null where it is undefined."}
_INTERVAL = {
    "type": "number",
    "exclusiveMinimum": 0,
    "exclusiveMaximum": 1,
    "description": "Also give low and high, between which this share of the true numbers lie.",
}
_CELLS = {
    "text": ["string", "null"],
    "category": ["string", "number", "boolean", "null"],
    "number": ["number", "string", "null"],
    "date": ["string", "null"],
}


def document(model: Model) -> JsonSchema:
    refusals = {
        "413": _response("The body or the number of rows is over the limit.", _named("Refusal")),
        "422": _response("A row cannot be read.", _named("Refusal")),
    }

    def post(name: str, summary: str, body: JsonSchema, key: str, item: str) -> JsonSchema:
        content = {"schema": body, "example": {"rows": [answers.sample_row(model)]}}
        found = _response(
            "One for each row, in order, and what is unusual about these rows.",
            _object({key: _array(_named(item)), "warnings": _array(_STRING)}),
        )
        return {
            "post": {
                "operationId": name,
                "summary": summary,
                "requestBody": {"required": True, "content": {"application/json": content}},
                "responses": {"200": found, **refusals},
            }
        }

    to_predict = _object({"rows": _array(_named("Row"), maxItems=rows.most_rows(model))})
    to_explain = _object({"rows": _array(_named("Row"), maxItems=rows.EXPLAINED_ROWS)})
    if model.classes:
        to_explain["properties"]["class"] = {"enum": model.classes, "description": "Default: the predicted."}
    else:
        to_predict["properties"]["interval"] = _INTERVAL
    given = "Labels and probabilities" if model.classes else "Numbers and their intervals"
    ready = _response("The model is ready.", _named("Health"))
    return {
        "openapi": "3.1.0",
        "info": {"title": f"textstack: {model.task.label}", "version": __version__},
        "paths": {
            "/predict": post("predict", given, to_predict, "predictions", "Prediction"),
            "/explain": post(
                "explain", "What pushed each prediction", to_explain, "explanations", "Explanation"
            ),
            "/health": {"get": {"operationId": "health", "responses": {"200": ready}}},
        },
        "components": {"schemas": _schemas(model)},
    }


def _schemas(model: Model) -> JsonSchema:
    task, roles = model.task, model.columns
    label = task.json_schema()
    span = _object({"start": _INTEGER, "end": _INTEGER, "text": _STRING, "weight": _NUMBER})
    value = {"type": ["string", "number", "null"]}
    part = {"column": _STRING, "role": _STRING, "value": value, "weight": _NUMBER, "spans": _array(span)}
    cells = {
        name: {"type": _CELLS[roles[name]], "description": roles[name]} for name in model.schema.features
    }
    if task.classes:
        prediction = _object({"label": label, "probabilities": _object(dict.fromkeys(task.classes, _NUMBER))})
    else:
        prediction = _object({"label": label, "low": _NUMBER, "high": _NUMBER}, optional=("low", "high"))
    return {
        "Row": _object(cells, optional=model.side_columns),
        "Prediction": prediction,
        "Explanation": _object(
            {
                "row": _INTEGER,
                "label": label,
                "class": _STRING,
                "probability": _NUMBER if task.classes else {"type": "null"},
                "score": _NUMBER,
                "method": {"enum": [method for method in METHODS if method != "auto"]},
                "base": {"type": ["number", "null"]},
                "columns": _array(_object(part)),
            }
        ),
        "Health": _object(
            {
                "status": {"const": "ok"},
                "label": _STRING,
                "kind": _STRING,
                "classes": _array(_STRING),
                "columns": _array(
                    _object({"name": _STRING, "role": _STRING, "required": {"type": "boolean"}})
                ),
                "metric": _STRING,
                "cv_score": _SCORE,
                "cv_interval": {"type": ["array", "null"], "items": _NUMBER, "minItems": 2, "maxItems": 2},
                "beats_guessing": {"type": ["boolean", "null"]},
                "fallbacks": _array(_object({"columns": _array(_STRING), "score": _SCORE})),
                "warnings": _array(_STRING),
            }
        ),
        "Refusal": _object({"detail": _STRING}),
    }


def _object(properties: JsonSchema, optional: tuple[str, ...] = ()) -> JsonSchema:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def _array(items: JsonSchema, **limits: int) -> JsonSchema:
    return {"type": "array", "items": items, **limits}


def _named(name: str) -> JsonSchema:
    return {"$ref": f"#/components/schemas/{name}"}


def _response(description: str, schema: JsonSchema) -> JsonSchema:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
