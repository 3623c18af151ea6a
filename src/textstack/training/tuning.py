"""Tuning that cannot inflate the score: each split has its own study, which sees only its train rows."""

import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from textstack.base.blas import one_blas_thread
from textstack.base.progress import Deadline, OutOfTime, Reporter
from textstack.features.store import Layout
from textstack.members.protocol import FitResult, Job, MeanScorer, Member
from textstack.stacking.trees import blend_of
from textstack.tasks.protocol import Task
from textstack.tasks.weights import weighted_mean
from textstack.validation.splits import CrossValidation, Split

Settings = dict[str, float]

_BATCH = 4
"""Trials are proposed this many at a time, whatever the number of workers, so the result is the same."""
_STEPS = 3
"""A trial is scored on this many inner splits, and may be pruned after each."""
_INNER_SHARE = 0.25
"""Of a split's train rows, for scoring a trial. More steady its loss, and leave fewer to train on."""
_RANDOM_TRIALS = 2 * _BATCH
"""TPE draws these at random before it models the losses. More explore, and leave fewer to exploit."""
_RESERVED_FITS = 3
"""The search ends this many untuned fits before the deadline, since the tuned settings may be slower."""


class _Evaluation(NamedTuple):
    """Settings to score on one inner split of one fold."""

    fold: int
    step: int
    settings: Settings


class _RunningTrial(NamedTuple):
    fold: int
    trial: Any
    mean_loss: float
    """Over the inner splits so far."""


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

    def reads_columns(self, layout: Layout) -> set[str]:
        return self.member.reads_columns(layout)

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
            return self._fit(job, Deadline(job.deadline.at - _RESERVED_FITS * (time.time() - began)))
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
    given = _losses(member, job, [_Evaluation(fold, step, {}) for fold in folds for step in range(_STEPS)])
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
                seed=seed % 2**32, n_startup_trials=_RANDOM_TRIALS, constant_liar=True
            ),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=_BATCH),
        )
    finally:
        optuna.logging.set_verbosity(verbosity)


def _run_batch(member: Member, job: Job, studies: list[Any], size: int) -> list[tuple[int, float, Settings]]:
    """Run `size` trials of each study. Returns the fold, loss and settings of those that were not pruned."""
    from optuna.distributions import FloatDistribution, IntDistribution
    from optuna.trial import TrialState

    space: dict[str, Any] = {}
    for name, (low, high) in member.search_space().items():
        if isinstance(low, int):
            space[name] = IntDistribution(low, int(high), log=True)
        else:
            space[name] = FloatDistribution(low, high, log=True)
    running = [
        _RunningTrial(fold, study.ask(space), 0.0) for fold, study in enumerate(studies) for _ in range(size)
    ]
    for step in range(_STEPS):
        losses = _losses(member, job, [_Evaluation(each.fold, step, each.trial.params) for each in running])
        survivors = []
        for (fold, trial, mean_loss), loss in zip(running, losses, strict=True):
            mean_loss += (loss - mean_loss) / (step + 1)
            # Optuna judges a trial by its least value so far. Scaled like this, that is its latest.
            trial.report(mean_loss * (_STEPS - step), step)
            if step < _STEPS - 1 and trial.should_prune():
                studies[fold].tell(trial, state=TrialState.PRUNED)
            else:
                survivors.append(_RunningTrial(fold, trial, mean_loss))
        running = survivors
    finished = [(fold, mean_loss, trial.params) for fold, trial, mean_loss in running]
    for fold, trial, mean_loss in running:
        studies[fold].tell(trial, mean_loss)
    return finished


def _losses(member: Member, job: Job, evaluations: list[_Evaluation]) -> list[float]:
    losses = job.workers.map(_loss, (member, job), evaluations)
    # A fit that the deadline cut short says nothing about its settings.
    job.deadline.check()
    return losses


def _loss(shared: tuple[Member, Job], evaluation: _Evaluation) -> float:
    """The log loss on one inner split, once calibrated: a member is free to get its scale wrong."""
    member, job = shared
    fold, step, settings = evaluation
    job.deadline.check()
    inner = job.cv.inner(job.cv.splits[fold].train_rows, _INNER_SHARE, job.seed + 1 + step)
    if not len(inner.validation_rows):
        return 0.0
    scores = (
        _with_settings(member, settings)
        .fit(_with_splits(replace(job, reporter=Reporter()), inner))
        .oof_scores
    )
    features = job.features.take(inner.validation_rows, {"trial": scores})
    calibrated = blend_of(job, inner.validation_rows, features).scores(features).astype(np.float64)
    labels = job.labels[inner.validation_rows]
    losses = job.task.losses(labels, job.task.link.probabilities(calibrated))
    return float(weighted_mean(losses, features.weights))


def _fit_split(shared: tuple[Member, Job], work: tuple[Split, Settings]) -> FitResult:
    member, job = shared
    split, settings = work
    if len(split.validation_rows):
        return _with_settings(member, settings).fit(_with_splits(job, replace(split, ships=True)))
    # A member may need some validation rows, to blend its penalties for example.
    inner = replace(job.cv.inner(split.train_rows, _INNER_SHARE, job.seed), ships=False)
    fitted = _with_settings(member, settings).fit(_with_splits(job, inner, split))
    return replace(fitted, oof_scores=fitted.oof_scores[:0])


def _with_splits(job: Job, *splits: Split) -> Job:
    return replace(job, cv=CrossValidation(splits, job.cv.groups))


def _with_settings(member: Any, settings: Settings) -> Member:
    """A zoo member keeps its settings in one field. Any other has a field for each."""
    if isinstance(getattr(member, "settings", None), dict):
        return replace(member, settings={**member.settings, **settings})
    return replace(member, **settings)
