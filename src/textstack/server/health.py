"""What the server says of its model: on `/health`, and in the terminal at its start."""

from typing import Any

from textstack.base.errors import listed
from textstack.base.progress import Reporter
from textstack.model.model import Model


def health(model: Model) -> dict[str, Any]:
    facts, roles = model.facts, model.columns
    return {
        "status": "ok",
        "label": model.task.label,
        "kind": model.task.kind,
        "classes": model.classes,
        "columns": [
            {"name": name, "role": roles[name], "required": name not in model.side_columns}
            for name in model.schema.features
        ],
        "metric": model.metric,
        "cv_score": facts["cv_score"],
        "cv_interval": facts.get("cv_interval"),
        "beats_guessing": facts.get("beats_guessing"),
        "fallbacks": [{"columns": list(each.columns), "score": each.score} for each in model.fallbacks],
        "warnings": facts.get("warnings", []),
    }


def announce(model: Model, reporter: Reporter) -> None:
    """Whoever serves a model may not have seen it trained."""
    found = health(model)
    line = f"Cross-validated {model.metric}: {_shown(found['cv_score'])}"
    if found["cv_interval"]:
        low, high = found["cv_interval"]
        verdict = "better" if found["beats_guessing"] else "no better"
        line += f" (95% interval {low:.4f} to {high:.4f}), {verdict} than guessing"
    reporter.note(line)
    for fallback in model.fallbacks:
        reporter.note(f"From {listed(fallback.columns)} alone: {_shown(fallback.score)}")
    if found["warnings"]:
        reporter.note("When this model was trained:")
    for warning in found["warnings"]:
        reporter.warn(warning)


def _shown(score: float | None) -> str:
    return "undefined" if score is None else f"{score:.4f}"
