"""Train a model on a table that is already in memory."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from textstack.base.blas import one_blas_thread
from textstack.base.options import Options
from textstack.base.progress import Deadline, Reporter
from textstack.base.workers import Workers
from textstack.features.store import Features
from textstack.members.catalog import build_members, reads_encoder
from textstack.members.protocol import Job, Unsuited, check_member
from textstack.model.profile import learn_profile
from textstack.stacking.head import Cascade
from textstack.tasks.protocol import Task
from textstack.training import budget
from textstack.training.assemble import assemble, run_facts, with_fallbacks
from textstack.training.dataset import Dataset, describe
from textstack.training.entities import score_unseen_values
from textstack.training.nested import needs_nesting, nested
from textstack.training.plan import Runner
from textstack.training.presets import choose_combiners, choose_members
from textstack.training.recipe import Recipe
from textstack.training.resume import Checkpoints
from textstack.training.run import Run
from textstack.training.scores import score_stack, warn_of_scores
from textstack.training.splits import check_coverage, make_splits
from textstack.validation.coverage import shipping_every_class
from textstack.validation.recurring import with_recurring

_NESTING_COST = 6
"""Nested folds, or a run with other groups, may take this many times as long as the first fit."""


def train(
    dataset: Dataset, options: Options, reporter: Reporter, workers: Workers, deadline: Deadline
) -> Run:
    features = dataset.features(workers)
    recipe = _recipe(options, features, dataset.task)
    describe(dataset, options, reporter)
    _check_encoder_is_used(options, reporter)
    metric = _metric(dataset, options, reporter)
    at_once = budget.check_memory(features, dataset.task.width, len(recipe.members))
    splitting = make_splits(dataset, features, options, reporter)
    job = Job(
        features,
        dataset.task,
        dataset.labels,
        splitting.cv,
        metric,
        options.seed,
        workers,
        reporter,
        deadline,
    )
    repeats = splitting.repeats
    del features
    _check_combiners(job, recipe)
    with one_blas_thread():
        job, rows = budget.affordable(job, next(iter(recipe.members.values())))
        if rows is not None:
            dataset = replace(
                dataset,
                rows=dataset.rows[rows],
                prepared=job.features.frame,
                labels=job.labels,
                weights=job.weights,
            )
            repeats = None if repeats is None else repeats[rows]
        if repeats is not None:
            job = replace(job, cv=with_recurring(job.cv, repeats, job.seed))
        job, recipe = _for_coverage(job, recipe, options)

        started = time.perf_counter()
        members_deadline, stack_deadline = budget.deadlines(job, len(recipe.members))
        members_job, job = replace(job, deadline=members_deadline), replace(job, deadline=stack_deadline)
        if options.distill:
            recipe = _students(members_job, dataset, options, recipe)
        checkpoints = Checkpoints(job, options.time_limit)
        runner = Runner(members_job, recipe.members, checkpoints, at_once, _named_members(options, recipe))
        runner.announce_costs()
        fitted = runner.run()
        reporter.note(f"Members: {', '.join(f'{name} ({runner.seconds[name]:.1f} s)' for name in fitted)}.")
        recipe = replace(recipe, members={name: runner.members[name] for name in fitted})
        stack = recipe.stack(job, fitted)

        # A student is tied to its teacher's splits, so it cannot be fitted on others.
        can_refit = not options.distill and job.deadline.left > _NESTING_COST * (
            time.perf_counter() - started
        )
        if can_refit and needs_nesting(job, stack):
            reporter.note("The signal is weak for so few rows, so the score comes from nested folds.")
            stack = nested(job, recipe, stack, repeats)
        if isinstance(stack.final.head, Cascade):
            reporter.note(
                f"Cascade: the encoder will read the least sure {stack.final.head.share:.0%} of the rows. "
                "With --no-cascade it reads all."
            )
        profile = learn_profile(job.features, job.task.truth(job.labels))
        stack, scores = score_stack(job, with_fallbacks(stack, profile, job.features), splitting.common_texts)
        warn_of_scores(job, scores)
        unseen_values = score_unseen_values(job, dataset, recipe if can_refit else None, scores, repeats)
        scores = replace(scores, unseen_values=unseen_values)
    checkpoints.discard()
    facts = run_facts(options, job, fitted, runner.seconds, stack, scores)
    model = assemble(job, dataset.schema, fitted, stack, scores, profile, facts)
    return Run(model, options, dataset, stack, scores, splitting.fold_names, reporter.log, reporter.warnings)


def _recipe(options: Options, features: Features, task: Task) -> Recipe:
    members, combiners = choose_members(options, features, task), choose_combiners(options, task)
    return Recipe(members, combiners, forced=options.combiner != "auto", cascade=not options.no_cascade)


def _check_encoder_is_used(options: Options, reporter: Reporter) -> None:
    if options.encoder and options.members:
        named = build_members(options.members).values()
        if not any(reads_encoder(member) for member in named):
            reporter.warn('No member uses --encoder. Add "encoder" to --members.')


def _named_members(options: Options, recipe: Recipe) -> Collection[str]:
    """Those that the user asked for, and that the run must not succeed without."""
    if options.members:
        return recipe.members
    return ["encoder"] if options.encoder else []


def _check_combiners(job: Job, recipe: Recipe) -> None:
    """A wrong setting must stop the run before the members have taken their time."""
    for combiner in recipe.combiners.values():
        with suppress(Unsuited):
            check_member(combiner, job)


def _for_coverage(job: Job, recipe: Recipe, options: Options) -> tuple[Job, Recipe]:
    """Where the splits miss classes, the job and the recipe that still give a working model."""
    coverage = check_coverage(job, options)
    job = replace(job, cv=shipping_every_class(job.cv, coverage))
    if coverage is not None and not coverage.fair.any():
        # Nothing can be compared, so the members that need the fewest rows get equal weights.
        recipe = _recipe(replace(options, preset="fast", combiner="linear", tune=0), job.features, job.task)
    return job, recipe


def _students(job: Job, dataset: Dataset, options: Options, teachers: Recipe) -> Recipe:
    from textstack.training.distill import students

    combiners = choose_combiners(replace(options, preset="fast", combiner="auto", tune=0), job.task)
    return Recipe(students(job, dataset, options, teachers), combiners, forced=False)


def _metric(dataset: Dataset, options: Options, reporter: Reporter) -> str:
    metric = dataset.task.choose_metric(options.metric, dataset.labels, dataset.weights)
    origin = " (the default for this label)" if options.metric is None else ""
    reporter.note(f"Metric: {metric}{origin}. {dataset.task.describe_metric(metric)}".rstrip())
    return metric
