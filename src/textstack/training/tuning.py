"""Tuning that cannot inflate the score: each split has its own study, which sees only its fitted rows."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from textstack.base.blas import one_blas_thread
from textstack.base.progress import Deadline, OutOfTime, Reporter
from textstack.features.store import Layout
from textstack.members.protocol import FitResult, Job, MeanScorer, Member
from textstack.stacking.trees import blend_of
from textstack.tasks.protocol import Task
from textstack.validation.splits import CrossValidation, Split

Settings = dict[str, float]

_BATCH = 4
"""Trials are proposed this many at a time, whatever the number of workers, so the result is the same."""
_STEPS = 3
"""A trial is scored on this many inner splits, and may be pruned after each."""
_INNER_SHARE = 0.25


@dataclass(frozen=True)
class Tuned(Member):
    """`member` with the settings of its `search_space` chosen by Optuna's TPE.

    The member as it was given competes with the trials, and is kept unless one of them beats it.
    """

    member: Member
    trials: int

    @property
    def shrinks(self) -> bool:  # type: ignore[override]
        return self.member.shrinks

    def supports(self, task: Task) -> bool:
        return self.member.supports(task)

    def check(self, job: Job) -> None:
        self.member.check(job)

    def seconds(self, job: Job) -> float | None:
        """The untuned cost: the search takes only the time that is left over."""
        return self.member.seconds(job)

    def text_only(self, layout: Layout) -> bool:
        return self.member.text_only(layout)

    def fit(self, job: Job) -> FitResult:
        if not (self.trials and self.member.search_space()):
            return self.member.fit(job)
        # The trials are what runs in parallel.
        with one_blas_thread():
            return self._fit_in_time(job) if job.deadline.limited else self._fit(job, job.deadline)

    def _fit_in_time(self, job: Job) -> FitResult:
        """The untuned member is fitted first: it is the fallback, and it shows how long a fit takes."""
        began = time.time()
        untuned = self.member.fit(job)
        try:
            return self._fit(job, Deadline(job.deadline.at - 3 * (time.time() - began)))
        except OutOfTime:
            job.reporter.note("There was no time to tune, so the given settings are kept.")
            return untuned

    def _fit(self, job: Job, search_deadline: Deadline) -> FitResult:
        splits = job.cv.splits
        chosen, trials = _search(self.member, replace(job, deadline=search_deadline), self.trials)
        results = job.workers.map(_fit_split, (self.member, job), zip(splits, chosen, strict=True))
        job.deadline.check()
        shipped = [fitted for fitted, split in zip(results, splits, strict=True) if split.ships]
        names = dict.fromkeys(name for fitted in shipped for name in fitted.importance)
        return FitResult(
            job.cv.gather([fitted.oof_scores for fitted in results]),
            MeanScorer([fitted.scorer for fitted in shipped]),
            {name: float(np.mean([fitted.importance.get(name, 0) for fitted in shipped])) for name in names},
            {"trials": trials, "tuned": chosen},
        )


def _search(member: Member, job: Job, most_trials: int) -> tuple[list[Settings], int]:
    """Each split's best settings, and the number of trials that each study ran.

    The studies advance together, so that a deadline leaves them equally far on.
    """
    folds = range(len(job.cv.splits))
    given = _losses(member, job, [(fold, step, {}) for fold in folds for step in range(_STEPS)])
    best: list[tuple[float, Settings]] = [(loss, {}) for loss in np.reshape(given, (-1, _STEPS)).mean(axis=1)]
    studies = [_study(job.seed + fold) for fold in folds]
    done = 0
    with job.reporter.task("Tuning", most_trials) as advance:
        while done < most_trials:
            size = min(_BATCH, most_trials - done)
            try:
                finished = _run_batch(member, job, studies, size)
            except OutOfTime:
                if not done:
                    raise
                job.reporter.note(f"The time limit ended tuning after {done} of {most_trials} trials.")
                break
            for fold, loss, settings in finished:
                if loss < best[fold][0]:
                    best[fold] = loss, settings
            done += size
            advance(size)
    return [settings for _, settings in best], done


def _study(seed: int) -> Any:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(
            sampler=optuna.samplers.TPESampler(
                seed=seed % 2**32, n_startup_trials=2 * _BATCH, constant_liar=True
            ),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=_BATCH),
        )
    finally:
        optuna.logging.set_verbosity(verbosity)


def _run_batch(member: Member, job: Job, studies: list[Any], size: int) -> list[tuple[int, float, Settings]]:
    """Run `size` trials of each study. Returns the fold, loss and settings of those that were not pruned."""
    from optuna.distributions import FloatDistribution, IntDistribution
    from optuna.trial import TrialState

    space = {
        name: IntDistribution(low, int(high), log=True)
        if isinstance(low, int)
        else FloatDistribution(low, high, log=True)
        for name, (low, high) in member.search_space().items()
    }
    alive = [(fold, study.ask(space), 0.0) for fold, study in enumerate(studies) for _ in range(size)]
    for step in range(_STEPS):
        losses = _losses(member, job, [(fold, step, trial.params) for fold, trial, _ in alive])
        survivors = []
        for (fold, trial, mean), loss in zip(alive, losses, strict=True):
            mean += (loss - mean) / (step + 1)
            # Optuna judges a trial by its least value so far. Scaled like this, that is its latest.
            trial.report(mean * (_STEPS - step), step)
            if step < _STEPS - 1 and trial.should_prune():
                studies[fold].tell(trial, state=TrialState.PRUNED)
            else:
                survivors.append((fold, trial, mean))
        alive = survivors
    finished = [(fold, mean, trial.params) for fold, trial, mean in alive]
    for fold, trial, mean in alive:
        studies[fold].tell(trial, mean)
    return finished


def _losses(member: Member, job: Job, tasks: list[tuple[int, int, Settings]]) -> list[float]:
    losses = job.workers.map(_loss, (member, job), tasks)
    # A fit that the deadline cut short says nothing about its settings.
    job.deadline.check()
    return losses


def _loss(shared: tuple[Member, Job], work: tuple[int, int, Settings]) -> float:
    """The log loss on one inner split, once calibrated: a member is free to get its scale wrong."""
    (member, job), (fold, step, settings) = shared, work
    job.deadline.check()
    inner = job.cv.inner(job.cv.splits[fold].train_rows, _INNER_SHARE, job.seed + 1 + step)
    if not len(inner.validation_rows):
        return 0.0
    scores = _with(member, settings).fit(_only(replace(job, reporter=Reporter()), inner)).oof_scores
    held = job.features.take(inner.validation_rows, {"trial": scores})
    calibrated = blend_of(job, inner.validation_rows, held).scores(held).astype(np.float64)
    labels = job.labels[inner.validation_rows]
    return float(job.task.losses(labels, job.task.link.probabilities(calibrated)).mean())


def _fit_split(shared: tuple[Member, Job], work: tuple[Split, Settings]) -> FitResult:
    (member, job), (split, settings) = shared, work
    if len(split.validation_rows):
        return _with(member, settings).fit(_only(job, replace(split, ships=True)))
    # A member may need some held rows, to blend its penalties for example.
    inner = replace(job.cv.inner(split.train_rows, _INNER_SHARE, job.seed), ships=False)
    fitted = _with(member, settings).fit(_only(job, inner, split))
    return replace(fitted, oof_scores=fitted.oof_scores[:0])


def _only(job: Job, *splits: Split) -> Job:
    return replace(job, cv=CrossValidation(splits, job.cv.groups))


def _with(member: Any, settings: Settings) -> Member:
    """A zoo member keeps its settings in one field. Any other has a field for each."""
    if isinstance(getattr(member, "settings", None), dict):
        return replace(member, settings={**member.settings, **settings})
    return replace(member, **settings)
