"""Run the members: side by side where they are light, and by gain per second under a time limit."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from textstack.base.errors import TextstackError, listed
from textstack.base.progress import Deadline, OutOfTime, Reporter
from textstack.features.store import Features
from textstack.members.catalog import build_members
from textstack.members.linear.blend import LinearStacker
from textstack.members.protocol import FitResult, Job, Member, Unsuited, check_member, second_level
from textstack.training.resume import Checkpoints
from textstack.validation.folds import k_fold

_HOLDOUT_GAIN = 0.03
"""The share of the log loss that a member must remove to be worth a stack of fewer rows."""
_TRIAL_ROWS = 1500
_TRIAL_SHARE = 0.04
"""The most of the time left that one member's trial may be expected to take."""


@dataclass(frozen=True)
class Step:
    name: str
    seconds: float
    gain: float | None
    """The share of the log loss that the member removed on a sample. None if a trial cost too much."""


class Runner:
    """Fits members, and keeps going when one fails."""

    def __init__(
        self,
        job: Job,
        members: dict[str, Member],
        checkpoints: Checkpoints | None = None,
        at_once: int = 64,
    ) -> None:
        self.job, self.members, self.checkpoints, self.at_once = job, members, checkpoints, at_once
        self.fitted: dict[str, FitResult] = {}
        self.seconds: dict[str, float] = {}
        self.failures: dict[str, Exception] = {}

    def run(self) -> dict[str, FitResult]:
        """The members that finished, in the order in which they were given."""
        names = []
        for name, member in self.members.items():
            try:
                check_member(member, self.job)
                names.append(name)
            except Unsuited as reason:
                self._failed(name, reason)
        if self.job.deadline.limited and names:
            self._run_planned(names)
            self._drop_costly_holdouts()
        else:
            self._run_all(names)
        if not self.fitted:
            reasons = "; ".join(f"{name}: {_reason(error)}" for name, error in self.failures.items())
            raise TextstackError(f"No member could be trained ({reasons}). Choose others with --members.")
        return {name: self.fitted[name] for name in self.members if name in self.fitted}

    def _run_all(self, names: list[str]) -> None:
        light = [name for name in names if self.members[name].light]
        together = min(self.job.workers.slots, self.at_once)
        with self.job.reporter.task("Members", len(names)) as advance:

            def fit(name: str) -> None:
                self._fit(name, self.job.deadline)
                advance(1)

            if together > 1 and len(light) > 1:
                drivers = ThreadPoolExecutor(together)
                try:
                    list(drivers.map(fit, light))
                finally:
                    drivers.shutdown(wait=False, cancel_futures=True)
            for name in names:
                if name not in self.seconds:
                    fit(name)

    def _run_planned(self, names: list[str]) -> None:
        job = self.job
        light = [name for name in names if self.members[name].light]
        for name in light:
            # Without a first member there is no model, so that one may not give up.
            if not self.fitted:
                self._fit(name, Deadline())
            elif job.deadline.left > 0.5 * min(self.seconds.values()):
                self._fit(name, job.deadline)
            else:
                self._failed(name, OutOfTime())
        steps = self._plan([name for name in names if name not in light])
        with job.reporter.task("Members", len(steps)) as advance:
            for position, step in enumerate(steps):
                left = job.deadline.left
                later = sum(other.seconds for other in steps[position + 1 :] if other.seconds < left / 4)
                shrinks = self.members[step.name].shrinks
                if left <= 0.1:
                    self._failed(step.name, OutOfTime())
                elif step.seconds > left and not shrinks:
                    self._failed(
                        step.name, OutOfTime(f"it needs about {step.seconds:,.0f} s, with {left:,.0f} s left")
                    )
                else:
                    self._fit(
                        step.name, Deadline.after(max(left - later, min(left, step.seconds) / 2 + left / 4))
                    )
                advance(1)
        late = [f'"{name}"' for name, error in self.failures.items() if _is_late(error)]
        if late:
            job.reporter.warn(f"The time limit left out {listed(late)}.")
        if not self.fitted:
            job.reporter.warn("No member finished in time, so a linear one is trained instead.")
            self.members = build_members(("words-nb" if job.features.layout.texts else "columns",))
            self._fit(next(iter(self.members)), Deadline())

    def _drop_costly_holdouts(self) -> None:
        """A member that scored only some splits makes the stack learn from those alone, so it must pay."""
        held = {name: member.oof_scores for name, member in self.fitted.items()}
        whole = {name: scores for name, scores in held.items() if not np.isnan(scores[:, 0]).any()}
        partial = [name for name in held if name not in whole]
        if not whole or not partial:
            return
        without = _blend_losses(self.job, whole)
        for name in partial:
            entries = np.flatnonzero(~np.isnan(held[name][:, 0]))
            losses = _blend_losses(self.job, whole | {name: held[name]}, entries)
            if losses.mean() > (1 - _HOLDOUT_GAIN) * without[entries].mean():
                del self.fitted[name]
                self._failed(name, Unsuited("it had time for only some folds, and added too little there"))

    def _plan(self, names: list[str]) -> list[Step]:
        if not names or self.job.deadline.left <= 0.3:
            return [Step(name, 0.0, None) for name in names]
        with self.job.reporter.task("Planning", 0):
            trials = _Trials(self.job, {name: self.members[name] for name in list(self.fitted)[:2]})
            steps = [trials.step(name, self.members[name]) for name in names]
        known = [step.gain for step in steps if step.gain is not None]
        guess = max(float(np.mean(known)) if known else 0, 0.01)
        steps.sort(
            key=lambda step: -max(guess if step.gain is None else step.gain, 1e-3) / (step.seconds + 0.1)
        )
        lines = [
            f"  {number}. {step.name}: about {step.seconds:,.0f} s, "
            + ("not tried on a sample" if step.gain is None else f"{step.gain:.1%} less log loss on a sample")
            for number, step in enumerate(steps, 1)
        ]
        self.job.reporter.note("\n".join([f"Plan for the {self.job.deadline.left:,.0f} s left:", *lines]))
        return steps

    def _fit(self, name: str, deadline: Deadline) -> None:
        member, started = self.members[name], time.perf_counter()
        try:
            fitted = self.checkpoints.load(member) if self.checkpoints else None
            if fitted is not None:
                self.job.reporter.note(f'"{name}" is taken from an interrupted run.')
            else:
                fitted = member.fit(replace(self.job, deadline=deadline))
                held = fitted.oof_scores
                if np.isinf(held).any() or np.isnan(held[:, 0]).all():
                    raise Unsuited("its scores are not finite")
                if self.checkpoints:
                    self.checkpoints.keep(member, fitted, time.perf_counter() - started)
            self.fitted[name] = fitted
        except Exception as error:  # One member's fault, whatever it is, must not cost the others' work.
            self._failed(name, error)
        self.seconds[name] = time.perf_counter() - started

    def _failed(self, name: str, error: Exception) -> None:
        self.failures[name] = error
        if not _is_late(error):
            self.job.reporter.warn(f'The member "{name}" is left out: {_reason(error)}.')


def _is_late(error: Exception) -> bool:
    """Out of time with nothing more to say. Such members are named together."""
    return isinstance(error, OutOfTime) and not str(error)


def _reason(error: Exception) -> str:
    if isinstance(error, OutOfTime):
        return str(error) or "the time limit was reached"
    return (str(error) if isinstance(error, Unsuited | TextstackError) else repr(error)).rstrip(".")


def _blend_losses(job: Job, scores: dict[str, np.ndarray], entries: np.ndarray | None = None) -> np.ndarray:
    """Each entry's log loss under the cross-fitted linear stacker."""
    second = second_level(job, scores, entries)
    blended = LinearStacker().fit(second).oof_scores
    return job.task.losses(second.labels, job.task.link.probabilities(blended))


def sample_job(job: Job, rows: int) -> Job:
    """A small job on some of the rows, with its own cache and three folds, that says nothing."""
    chosen = np.sort(np.random.default_rng(job.seed).permutation(len(job.labels))[:rows])
    features = Features(job.features.frame[chosen], job.features.layout, job.workers, training=True)
    groups = job.cv.groups[chosen]
    groups = groups if groups.min() < groups.max() else np.arange(len(chosen))
    validation = k_fold(job.task.strata(job.labels[chosen]), groups, 3, job.seed)
    return replace(job, features=features, labels=job.labels[chosen], cv=validation, reporter=Reporter())


class _Trials:
    """Each member's cost and gain, from a run on a sample beside the first linear members."""

    def __init__(self, job: Job, base: dict[str, Member]) -> None:
        self.job = job
        self.sample = sample_job(job, min(_TRIAL_ROWS, max(len(job.labels) // 6, 60)))
        self.base = {name: member.fit(self.sample).oof_scores for name, member in base.items()}
        fits = [sum(len(split.train_rows) for split in each.cv.splits) for each in (job, self.sample)]
        self.growth = fits[0] / fits[1]

    def step(self, name: str, member: Member) -> Step:
        budget = _TRIAL_SHARE * self.job.deadline.left
        started, seconds = time.perf_counter(), None
        try:
            seconds = member.seconds(self.job)
            if seconds is not None and seconds * len(self.sample.labels) / len(self.job.labels) > budget:
                return Step(name, seconds, None)
            started = time.perf_counter()
            held = member.fit(replace(self.sample, deadline=Deadline.after(2 * budget))).oof_scores
            cut_short = time.perf_counter() - started > 1.5 * budget
            gain = (
                None if cut_short or np.isnan(held).any() else 1 - self._loss({name: held}) / self._loss({})
            )
        except Exception:  # The real run reports it, if it happens there too.
            gain = None
        # Much of a small run's time is fixed cost, so the cost grows more slowly than the rows.
        return Step(
            name, (time.perf_counter() - started) * self.growth**0.6 if seconds is None else seconds, gain
        )

    def _loss(self, extra: dict[str, np.ndarray]) -> float:
        task = self.sample.task
        scores = self.base | extra or {"": np.zeros((len(self.sample.labels), task.width), np.float32)}
        return float(_blend_losses(self.sample, scores).mean())
