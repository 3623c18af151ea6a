"""Run the members: side by side where they are light, and by gain per second under a time limit."""

import re
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from textstack.base.errors import TextstackError, listed
from textstack.base.progress import Deadline, OutOfTime, Reporter
from textstack.members.catalog import build_members
from textstack.members.linear.blend import LinearStacker
from textstack.members.protocol import FitResult, Job, Member, Unsuited, check_member, second_level
from textstack.tasks.weights import weighed
from textstack.training.resume import Checkpoints
from textstack.validation.folds import k_fold

_HOLDOUT_GAIN = 0.03
"""The share of the log loss that a member must remove to be worth a stack of fewer rows."""
_AT_ONCE = 64
"""The default cap on members that run at once: high enough to leave the choice to the number of workers."""
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|bad[_ ]alloc|out of memory|memory ran out|not enough memory|can't start new thread"
    r"|(cannot|can't|failed to|unable to) allocate",
    re.IGNORECASE,
)
"""LightGBM, torch and ONNX Runtime raise errors of their own, and a child process's arrive only as text."""

_LIGHT_START = 0.5
"""A light member starts only if this share of the quickest one's time is left."""
_SECONDS_TO_PLAN = 0.3
_SECONDS_TO_START = 0.1
"""With no more time than this left, trying members on a sample, or starting one, would only overrun."""
_CHEAP_SHARE = 0.25
"""Time is kept back for the later members that each need less than this share of what is left."""
_ASSURED_OF_NEED = 0.5
_ASSURED_OF_LEFT = 0.25
"""Whatever is kept back for later ones, a member gets these shares of its need and of the time, summed."""

_UNTRIED_GAIN = 0.01
"""The least gain assumed of a member without a trial, so that it can rank above those that gained nothing."""
_LEAST_GAIN = 1e-3
"""Smaller gains count as this one, so that such members are ranked by their cost and not by noise."""
_OVERHEAD_SECONDS = 0.1
"""Added to each cost in the ranking, so that a cost near zero does not outweigh every gain."""

_TRIAL_ROWS = 1500
_FEWEST_TRIAL_ROWS = 60
_TRIAL_PARTS = 6
"""A trial takes one part in this many of the rows, within those bounds. More rank better, and cost time."""
_SAMPLE_FOLDS = 3
"""Few, because a job on a sample has to be quick."""
_BASE_MEMBERS = 2
"""A gain is measured over this many of the first members. More are nearer the real stack, and cost time."""
_TRIAL_SHARE = 0.04
"""The most of the time left that one member's trial may be expected to take."""
_TRIAL_DEADLINE = 2
_TRIAL_CUT_SHORT = 1.5
"""In budgets of a trial: when it must end, and past which it may have shrunk, so that its gain is unknown."""
_COST_EXPONENT = 0.6
"""Much of a small run's time is fixed cost, so the cost grows more slowly than the rows."""


@dataclass(frozen=True)
class Step:
    name: str
    seconds: float
    gain: float | None
    """The share of the log loss that the member removed on a sample. None if a trial cost too much."""

    def describe(self) -> str:
        trial = "not tried" if self.gain is None else f"{self.gain:.1%} less log loss"
        return f"{self.name}: about {self.seconds:,.0f} s, {trial} on a sample"


class Runner:
    """Fits members, and goes on without one that is unsuited, late or at fault.

    A fault in one of the `required` stops the run. So does want of memory in any, because the model would
    then depend on the machine.
    """

    def __init__(
        self,
        job: Job,
        members: dict[str, Member],
        checkpoints: Checkpoints | None = None,
        at_once: int = _AT_ONCE,
        required: Collection[str] = (),
    ) -> None:
        self.job, self.members, self.checkpoints, self.at_once = job, members, checkpoints, at_once
        self.required = required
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

    def announce_costs(self) -> None:
        """Say how long the slow members will take. Under a time limit, the plan says that."""
        if self.job.deadline.limited:
            return
        for name, member in self.members.items():
            # If it cannot be timed, fitting it says why.
            with suppress(Exception):
                if member.slow:
                    check_member(member, self.job)
                    self.job.reporter.note(f'"{name}" will take about {_duration(member.seconds(self.job))}.')

    def _run_all(self, names: list[str]) -> None:
        light = [name for name in names if self.members[name].light]
        together = min(self.job.workers.slots, self.at_once)
        with self.job.reporter.task("Members", len(names)) as advance:

            def fit(name: str) -> None:
                self._fit(name, self.job.deadline)
                advance(1)

            def fit_beside_others(name: str) -> None:
                # It is tried again below, with the memory to itself.
                with suppress(MemoryError):
                    fit(name)

            if together > 1 and len(light) > 1:
                drivers = ThreadPoolExecutor(together)
                try:
                    list(drivers.map(fit_beside_others, light))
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
            elif job.deadline.left > _LIGHT_START * min(self.seconds.values()):
                self._fit(name, job.deadline)
            else:
                self._failed(name, OutOfTime())
        steps = self._plan([name for name in names if name not in light])
        with job.reporter.task("Members", len(steps)) as advance:
            for position, step in enumerate(steps):
                left = job.deadline.left
                shrinks = self.members[step.name].shrinks
                if left <= _SECONDS_TO_START:
                    self._failed(step.name, OutOfTime())
                elif step.seconds > left and not shrinks:
                    self._failed(
                        step.name, OutOfTime(f"it needs about {step.seconds:,.0f} s, with {left:,.0f} s left")
                    )
                else:
                    self._fit(step.name, Deadline.after(_allowance(step, steps[position + 1 :], left)))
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
        oof = {name: member.oof_scores for name, member in self.fitted.items()}
        whole = {name: scores for name, scores in oof.items() if not np.isnan(scores[:, 0]).any()}
        partial = [name for name in oof if name not in whole]
        if not whole or not partial:
            return
        without = _blend_losses(self.job, whole)
        for name in partial:
            entries = np.flatnonzero(~np.isnan(oof[name][:, 0]))
            losses = _blend_losses(self.job, whole | {name: oof[name]}, entries)
            if losses.mean() > (1 - _HOLDOUT_GAIN) * without[entries].mean():
                del self.fitted[name]
                self._failed(name, Unsuited("it had time for only some folds, and added too little there"))

    def _plan(self, names: list[str]) -> list[Step]:
        if not names or self.job.deadline.left <= _SECONDS_TO_PLAN:
            return [Step(name, 0.0, None) for name in names]
        with self.job.reporter.task("Planning", 0):
            base = {name: self.members[name] for name in list(self.fitted)[:_BASE_MEMBERS]}
            trials = _Trials(self.job, base)
            steps = [trials.step(name, self.members[name]) for name in names]
        steps = _by_gain_per_second(steps)
        lines = [f"Plan for the {self.job.deadline.left:,.0f} s left:"]
        lines += [f"  {number}. {step.describe()}" for number, step in enumerate(steps, 1)]
        self.job.reporter.note("\n".join(lines))
        return steps

    def _fit(self, name: str, deadline: Deadline) -> None:
        member, started = self.members[name], time.perf_counter()
        try:
            fitted = self.checkpoints.load(member) if self.checkpoints else None
            if fitted is not None:
                self.job.reporter.note(f'"{name}" is taken from an interrupted run.')
            else:
                fitted = member.fit(replace(self.job, deadline=deadline))
                oof = fitted.oof_scores
                if np.isinf(oof).any() or np.isnan(oof[:, 0]).all():
                    raise Unsuited("its scores are not finite")
                if self.checkpoints:
                    self.checkpoints.keep(member, fitted, time.perf_counter() - started)
            self.fitted[name] = fitted
        except (Unsuited, OutOfTime) as reason:
            self._failed(name, reason)
        except Exception as error:  # A member may be a user's own classifier, which can raise anything.
            if _is_out_of_memory(error):
                raise MemoryError(
                    f'The member "{name}" seems to have run out of memory: {_reason(error)}'
                ) from error
            if name in self.required:
                raise TextstackError(
                    f'The member "{name}" failed: {_reason(error)}. Mend that, or train without it.'
                ) from error
            self._failed(name, error)
        self.seconds[name] = time.perf_counter() - started

    def _failed(self, name: str, error: Exception) -> None:
        self.failures[name] = error
        if not _is_late(error):
            self.job.reporter.warn(f'The member "{name}" is left out: {_reason(error)}.')


def _duration(seconds: float | None) -> str:
    seconds = max(seconds or 0, 1)
    return (
        f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} minutes. --time-limit would cut that"
    )


def _by_gain_per_second(steps: list[Step]) -> list[Step]:
    """The best first. A member without a trial is taken to gain as much as the others' mean."""
    known = [step.gain for step in steps if step.gain is not None]
    assumed = max(float(np.mean(known)), _UNTRIED_GAIN) if known else _UNTRIED_GAIN

    def gain_per_second(step: Step) -> float:
        gain = assumed if step.gain is None else step.gain
        return max(gain, _LEAST_GAIN) / (step.seconds + _OVERHEAD_SECONDS)

    return sorted(steps, key=lambda step: -gain_per_second(step))


def _allowance(step: Step, later: list[Step], left: float) -> float:
    """The seconds that a member may take of the `left`."""
    reserved = sum(other.seconds for other in later if other.seconds < _CHEAP_SHARE * left)
    assured = _ASSURED_OF_NEED * min(left, step.seconds) + _ASSURED_OF_LEFT * left
    return max(left - reserved, assured)


def _is_late(error: Exception) -> bool:
    """Out of time with nothing more to say. Such members are named together."""
    return isinstance(error, OutOfTime) and not str(error)


def _is_out_of_memory(error: BaseException | None) -> bool:
    """Whether the error says so, or one that it was raised from."""
    if error is None:
        return False
    return (
        isinstance(error, MemoryError)
        or _OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}") is not None
        or _is_out_of_memory(error.__cause__ or error.__context__)
    )


def _reason(error: Exception) -> str:
    if isinstance(error, OutOfTime):
        return str(error) or "the time limit was reached"
    return (str(error) if isinstance(error, Unsuited | TextstackError) else repr(error)).rstrip(".")


def _blend_losses(job: Job, scores: dict[str, np.ndarray], entries: np.ndarray | None = None) -> np.ndarray:
    """Each entry's log loss, times its weight, under the cross-fitted linear stacker."""
    second = second_level(job, scores, entries)
    blended = LinearStacker().fit(second).oof_scores
    return weighed(job.task.losses(second.labels, job.task.link.probabilities(blended)), second.weights)


def sample_job(job: Job, rows: int) -> Job:
    """A small job on some of the rows, with its own cache and folds, that says nothing."""
    chosen = np.sort(np.random.default_rng(job.seed).permutation(len(job.labels))[:rows])
    features = job.features.sample(chosen)
    groups = job.cv.groups[chosen]
    groups = groups if groups.min() < groups.max() else np.arange(len(chosen))
    cv = k_fold(job.task.strata(job.labels[chosen]), groups, _SAMPLE_FOLDS, job.seed)
    return replace(job, features=features, labels=job.labels[chosen], cv=cv, reporter=Reporter())


def _total_train_rows(job: Job) -> int:
    return sum(len(split.train_rows) for split in job.cv.splits)


class _Trials:
    """Each member's cost and gain, from a run on a sample beside the first linear members."""

    def __init__(self, job: Job, base: dict[str, Member]) -> None:
        self.job = job
        rows = min(_TRIAL_ROWS, max(len(job.labels) // _TRIAL_PARTS, _FEWEST_TRIAL_ROWS))
        self.sample = sample_job(job, rows)
        self.base = {name: member.fit(self.sample).oof_scores for name, member in base.items()}
        self.growth = _total_train_rows(job) / _total_train_rows(self.sample)

    def step(self, name: str, member: Member) -> Step:
        budget = _TRIAL_SHARE * self.job.deadline.left
        started = time.perf_counter()
        seconds = gain = None
        try:
            seconds = member.seconds(self.job)
            if seconds is not None and seconds * len(self.sample.labels) / len(self.job.labels) > budget:
                return Step(name, seconds, None)
            started = time.perf_counter()
            trial = replace(self.sample, deadline=Deadline.after(_TRIAL_DEADLINE * budget))
            oof = member.fit(trial).oof_scores
            cut_short = time.perf_counter() - started > _TRIAL_CUT_SHORT * budget
            if not cut_short and not np.isnan(oof).any():
                gain = 1 - self._loss({name: oof}) / self._loss({})
        except Exception:  # The real run reports it, if it happens there too.
            pass
        if seconds is None:
            seconds = (time.perf_counter() - started) * self.growth**_COST_EXPONENT
        return Step(name, seconds, gain)

    def _loss(self, extra: dict[str, np.ndarray]) -> float:
        scores = self.base | extra
        if not scores:
            # Constant scores leave the stacker with the classes' shares alone.
            scores = {"": np.zeros((len(self.sample.labels), self.sample.task.width), np.float32)}
        return float(_blend_losses(self.sample, scores).mean())
