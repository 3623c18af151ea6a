"""From a run's members, stack and scores to the model that is saved."""

import platform
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from textstack import __version__
from textstack.base.options import Options
from textstack.features.store import Features
from textstack.members.protocol import FitResult, Job
from textstack.model.fallbacks import Fallback, choose_heads
from textstack.model.model import Model
from textstack.model.profile import Profile
from textstack.model.seen import remember_texts
from textstack.schema.columns import Schema
from textstack.stacking.head import STACK
from textstack.stacking.outcomes import Outcome, Stack
from textstack.tasks.sweep import Sweep, class_sweep, confidence_sweep
from textstack.tasks.weights import total_weight
from textstack.training.scores import Scores

_LIBRARIES = ("numpy", "numba", "polars", "lightgbm", "sklearn", "optuna")
"""A model records the versions of those that the run imported."""


def with_fallbacks(stack: Stack, profile: Profile, features: Features) -> Stack:
    """The final results as the saved model would give them: from a fallback for the rows that need one."""
    heads, final = choose_heads(features.frame, features.layout, profile, list(stack.fallbacks)), stack.final
    for number, outcome in enumerate(stack.fallbacks.values(), 1):
        entries = np.flatnonzero(heads[stack.rows] == number)
        if len(entries):
            final = final.with_results(entries, outcome.take(entries))
    return replace(stack, final=final)


def run_facts(
    options: Options,
    job: Job,
    fitted: dict[str, FitResult],
    seconds: dict[str, float],
    stack: Stack,
    scores: Scores,
) -> dict[str, Any]:
    def described(name: str, result: FitResult | Outcome) -> dict[str, Any]:
        score = scores.by_outcome[name]
        timing = {"seconds": round(seconds[name], 3)} if name in fitted else {}
        return {
            "score": score.value,
            "spread": score.spread,
            **timing,
            "importance": result.importance,
            **result.details,
        }

    text_only = scores.by_outcome.get(job.features.layout.texts)
    versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {
        "rows": len(job.labels),
        "preset": options.preset,
        **scores.facts(),
        "text_only_score": text_only and text_only.value,
        "chosen": stack.chosen,
        "members": {name: described(name, result) for name, result in fitted.items()},
        "combiners": {name: described(name, outcome) for name, outcome in stack.combiners.items()},
        "versions": {"textstack": __version__, "python": platform.python_version(), **versions},
    }


def assemble(
    job: Job,
    schema: Schema,
    fitted: dict[str, FitResult],
    stack: Stack,
    scores: Scores,
    profile: Profile,
    facts: dict[str, Any],
) -> Model:
    task, labels = job.task, job.labels[stack.rows]

    def sweeps(outcome: Outcome) -> tuple[Sweep, Sweep]:
        return (
            class_sweep(task, labels, outcome.probabilities, stack.weights),
            confidence_sweep(task, labels, outcome.probabilities, outcome.predicted, stack.weights),
        )

    heads = {name: outcome.head for name, outcome in (stack.members | stack.combiners).items()}
    sweep, confidences = sweeps(stack.final)
    return Model(
        schema=schema,
        layout=job.features.layout,
        task=task,
        metric=job.metric,
        scorers={name: member.scorer for name, member in fitted.items()},
        heads={STACK: stack.final.head, **heads},
        shares=task.class_counts(job.labels, job.weights) / total_weight(job.weights, len(job.labels)),
        sweep=sweep,
        confidences=confidences,
        facts=facts,
        fallbacks=tuple(
            Fallback(columns, outcome.head, scores.by_outcome[columns].value, *sweeps(outcome))
            for columns, outcome in stack.fallbacks.items()
        ),
        profile=profile,
        seen=remember_texts(job.features),
    )
