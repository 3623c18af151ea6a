"""Train a model on a table that is already in memory."""

import platform
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from textstack import __version__
from textstack.base.blas import one_blas_thread
from textstack.base.options import Options
from textstack.base.progress import Deadline, Reporter
from textstack.base.workers import Workers
from textstack.members.catalog import build_members, reads_encoder
from textstack.members.protocol import FitResult, Job
from textstack.model.model import Model
from textstack.stacking.head import STACK
from textstack.stacking.stack import Stack, build_stack
from textstack.tasks.sweep import class_sweep, confidence_sweep
from textstack.training import budget
from textstack.training.dataset import Dataset, describe
from textstack.training.plan import Runner
from textstack.training.presets import choose_combiners, choose_members
from textstack.training.resume import Checkpoints
from textstack.training.run import Run
from textstack.training.splits import make_validation

_LIBRARIES = ("numpy", "numba", "polars", "lightgbm", "sklearn", "optuna")
"""A model records the versions of those that the run imported."""
_CHANCE_AUC = 0.5


def train(
    dataset: Dataset, options: Options, reporter: Reporter, workers: Workers, deadline: Deadline
) -> Run:
    layout, task = dataset.layout, dataset.task
    features = dataset.features(workers)
    members, combiners = choose_members(options, features, task), choose_combiners(options, task)
    describe(dataset, options, reporter)
    if options.encoder and options.members:
        named = build_members(options.members).values()
        if not any(reads_encoder(member) for member in named):
            reporter.warn('No member uses --encoder. Add "encoder" to --members.')
    metric = _metric(dataset, options, reporter)
    at_once = budget.check_memory(features, task.width, len(members))
    cv, fold_names = make_validation(dataset, features, options, reporter)
    job = Job(features, task, dataset.labels, cv, metric, options.seed, workers, reporter, deadline)
    forced = options.combiner != "auto"
    del features

    with one_blas_thread():
        job, rows = budget.affordable(job, next(iter(members.values())))
        if rows is not None:
            dataset = replace(
                dataset, rows=dataset.rows[rows], prepared=job.features.frame, labels=job.labels
            )
        members_deadline, stack_deadline = budget.deadlines(job, len(members))
        members_job = replace(job, deadline=members_deadline)
        job = replace(job, deadline=stack_deadline)
        if options.distill:
            from textstack.training.distill import students

            members = students(members_job, dataset, options, members, combiners)
            forced = False
            combiners = choose_combiners(replace(options, preset="fast", combiner="auto", tune=0), task)
        checkpoints = Checkpoints(job, options.time_limit)
        runner = Runner(members_job, members, checkpoints, at_once)
        fitted = runner.run()
        timings = ", ".join(f"{name} ({runner.seconds[name]:.1f} s)" for name in fitted)
        reporter.note(f"Members: {timings}.")
        text_only = [name for name in fitted if runner.members[name].text_only(layout)]
        stack = build_stack(job, fitted, combiners, forced, text_only)
    checkpoints.discard()
    model = _model(dataset, metric, fitted, stack, _facts(options, runner, fitted, stack))
    return Run(model, options, dataset, stack, fold_names, reporter.log, reporter.warnings)


def _metric(dataset: Dataset, options: Options, reporter: Reporter) -> str:
    metric = dataset.task.choose_metric(options.metric, dataset.labels)
    origin = " (the default for this label)" if options.metric is None else ""
    reporter.note(f"Metric: {metric}{origin}. {dataset.task.describe_metric(metric)}".rstrip())
    return metric


def _facts(options: Options, runner: Runner, fitted: dict[str, FitResult], stack: Stack) -> dict[str, Any]:
    members = {
        name: {
            "score": _finite(outcome.score),
            "spread": outcome.spread,
            "seconds": round(runner.seconds[name], 3),
            "importance": fitted[name].importance,
            **fitted[name].details,
        }
        for name, outcome in stack.members.items()
    }
    combiners = {
        name: {
            "score": _finite(each.score),
            "spread": each.spread,
            "importance": each.importance,
            **each.details,
        }
        for name, each in stack.combiners.items()
    }
    versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {
        "rows": len(runner.job.labels),
        "preset": options.preset,
        "cv_score": _finite(stack.final.score),
        "cv_spread": stack.final.spread,
        "text_only_score": _finite(stack.text_only.score) if stack.text_only else None,
        "chosen": stack.chosen,
        "members": members,
        "combiners": combiners,
        "versions": {"textstack": __version__, "python": platform.python_version(), **versions},
    }


def _finite(score: float) -> float:
    """An AUC with one class among the validation rows is undefined: no better than chance is known."""
    return score if np.isfinite(score) else _CHANCE_AUC


def _model(
    dataset: Dataset, metric: str, fitted: dict[str, FitResult], stack: Stack, facts: dict[str, Any]
) -> Model:
    task, final, labels = dataset.task, stack.final, dataset.labels[stack.rows]
    heads = {name: outcome.head for name, outcome in (stack.members | stack.combiners).items()}
    return Model(
        dataset.schema,
        dataset.layout,
        task,
        metric,
        {name: member.scorer for name, member in fitted.items()},
        {STACK: final.head, **heads},
        task.class_counts(dataset.labels) / len(dataset.labels),
        class_sweep(task, labels, final.probabilities),
        confidence_sweep(task, labels, final.probabilities, final.predicted),
        facts,
    )
