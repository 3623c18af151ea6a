"""Put the figures into the template."""

import base64
import hashlib
import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import jinja2

from textstack.base.blas import one_blas_thread
from textstack.base.cache import cache_folder
from textstack.report import figures, grades, numbers, slices
from textstack.report.out_of_fold import OutOfFold
from textstack.report.phrases import telling_phrases
from textstack.tasks.metrics import METRICS
from textstack.training.run import Run

_HERE = Path(__file__).parent


def render(run: Run) -> str:
    """The whole page. The same run gives the same text."""
    model = run.model
    return _template().render(
        run=run,
        facts=model.facts,
        cascade=model.describe_cascade(),
        task=model.task,
        metric=METRICS[model.metric].title,
        higher_is_better=METRICS[model.metric].higher_is_better,
        source=", ".join(PurePath(path).name for path in run.options.data),
        verdict=run.scores.verdict,
        # The rows that leave the score undefined would make every other figure mislead.
        **({} if run.scores.verdict is None else _figures(OutOfFold(run))),
    )


def _figures(oof: OutOfFold) -> dict[str, Any]:
    return {
        **(_of_classes(oof) if oof.task.classes else {"number": numbers.figures(oof)}),
        "entries": len(oof),
        "few_classes": figures.FEW_CLASSES,
        "folds": figures.folds(oof),
        "importance": figures.importance(oof),
        "phrases": telling_phrases(oof),
        "lengths": slices.by_length(oof),
        "categories": slices.by_category(oof),
        "latest": slices.latest(oof),
    }


def _of_classes(oof: OutOfFold) -> dict[str, Any]:
    with one_blas_thread():
        confusion = figures.confusion(oof)
    return {
        "right": float(oof.right.mean()),
        "confusion": confusion,
        "classes": figures.classes(oof),
        "curves": figures.curves(oof),
        "mistakes": figures.mistakes(oof),
        "distances": grades.distances(oof) if oof.task.ordered else None,
    }


def _number(value: float | None, digits: int = 4) -> str:
    """With at least this many significant digits, whatever the label's units."""
    if isinstance(value, int):
        return f"{value:,}"
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}" if value else "0"


@jinja2.pass_context
def _score(context: jinja2.runtime.Context, value: float | None) -> str:
    """An error in the label's units can be of any size."""
    if value is None or not (context["task"].classes or context["higher_is_better"]):
        return _number(value)
    return f"{value:.3f}"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        bytecode_cache=_compiled_templates(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "score": _score,
        "number": _number,
        "share": "{:.1%}".format,
        "whole": "{:,}".format,
    }
    style, script = ((_HERE / name).read_text("utf-8") for name in ("report.css", "report.js"))
    # The page's security policy lets only this script run.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(
        "report.html", globals={"style": style, "script": script, "digest": digest}
    )


def _compiled_templates() -> jinja2.BytecodeCache | None:
    """Compiling the template takes about as long as all the figures together."""
    folder = cache_folder() / "templates"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return jinja2.FileSystemBytecodeCache(str(folder)) if os.access(folder, os.W_OK) else None
