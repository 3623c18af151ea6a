"""Calibrate the members, combine them and choose. Each choice is made again without the scored fold."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from textstack.base.progress import Deadline, OutOfTime
from textstack.members.linear.blend import LinearStacker, Unchanged
from textstack.members.protocol import FitResult, Job, Member, Unsuited, check_member, second_level
from textstack.stacking.cascade import FEWEST_ROWS, cascaded
from textstack.stacking.head import PREVIOUS_STEP, Head
from textstack.stacking.outcomes import Columns, Outcome, Stack
from textstack.tasks.protocol import Decision
from textstack.tasks.weights import weighed

_SECONDS_TO_START = 0.2
"""A combiner cannot be interrupted in its first steps, so it is not started with less time than this."""
_LOSS_DECIMALS = 3
"""Summed losses that agree to this many decimals tie, so that rounding errors do not choose."""


def build_stack(
    job: Job,
    fitted: dict[str, FitResult],
    combiners: dict[str, Member],
    forced: bool,
    fallback_members: dict[Columns, list[str]],
    cascade: bool = False,
) -> Stack:
    """With `forced`, the one combiner ships even if a single member is better.

    `fallback_members` names, for some sets of columns, the members that read no other column.
    """
    scored = np.logical_and.reduce([~np.isnan(member.oof_scores[:, 0]) for member in fitted.values()])
    entries = None if scored.all() else np.flatnonzero(scored)
    second = second_level(job, {name: member.oof_scores for name, member in fitted.items()}, entries)
    judge = _Judge(second)

    linear = LinearStacker()
    runs: list[tuple[Member, list[str]]] = [
        (Unchanged() if member.calibrated else linear, [name]) for name, member in fitted.items()
    ]
    blended = {columns: names for columns, names in fallback_members.items() if len(names) > 1}
    runs += [(linear, names) for names in blended.values()]
    # A light combiner of one member would only calibrate it again.
    useful = {
        name: combiner
        for name, combiner in combiners.items()
        if (forced or len(fitted) > 1 or not combiner.light) and _suits(name, combiner, second)
    }
    light = [name for name, combiner in useful.items() if combiner.light]
    runs += [(useful[name], list(fitted)) for name in light]
    # The longest runs are last in the list, so they start first.
    outcomes = reversed(job.workers.each(lambda run: judge.run(*run), reversed(runs)))
    members = {name: next(outcomes) for name in fitted}
    blends = {columns: next(outcomes) for columns in blended}
    combined = {name: next(outcomes) for name in light}
    for name in [name for name in useful if name not in light]:
        try:
            Deadline(job.deadline.at - _SECONDS_TO_START).check()
            with job.reporter.task(f"{name} stacker", 0):
                combined[name] = judge.run(useful[name], list(fitted))
        except (Unsuited, OutOfTime) as reason:
            _left_out(name, str(reason) or "the time limit was reached", job)

    chosen, final = judge.choose(combined if forced and combined else members | combined)
    quick = [name for name, member in fitted.items() if not member.scorer.costly]
    # A number comes with no measure of how sure it is.
    can_cut = job.task.link.yes_or_no and len(second.labels) >= FEWEST_ROWS
    if cascade and can_cut and quick and not set(final.head.members) <= set(quick):
        # A combiner that the user named may itself read an encoder.
        simple: list[Member] = [linear] if forced else [useful[name] for name in combined]
        final = judge.cascade(simple, {name: members[name] for name in quick}, final)
    fallbacks = {}
    for columns, names in fallback_members.items():
        candidates = {"": blends[columns]} if columns in blends else {}
        fallbacks[columns] = judge.choose(candidates | {name: members[name] for name in names})[1]
    return Stack(
        rows=job.cv.rows[scored],
        folds=job.cv.folds[scored],
        recurring=job.cv.recurring[scored],
        fair=judge.fair,
        members=members,
        combiners=combined,
        chosen=chosen,
        final=final,
        fallbacks=fallbacks,
        weights=second.weights,
    )


def _suits(name: str, combiner: Member, job: Job) -> bool:
    try:
        check_member(combiner, job)
    except Unsuited as reason:
        _left_out(name, str(reason), job)
        return False
    return True


def _left_out(name: str, reason: str, job: Job) -> None:
    job.reporter.warn(f'The combiner "{name}" is left out: {reason}.')


class _Judge:
    """Cross-fits and compares combiners on one second-level job."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.splits = job.cv.splits
        self.fair = np.ones(len(job.labels), bool) if job.coverage is None else job.coverage.fair

    def run(self, combiner: Member, names: list[str]) -> Outcome:
        job = self.job
        reading = job.reading({name: job.features.scores[name] for name in names})
        first = last = combiner.fit(reading)
        steps = [first.scorer]
        if not first.calibrated:
            last = LinearStacker().fit(job.reading({PREVIOUS_STEP: first.oof_scores}))
            steps.append(last.scorer)
        probabilities = job.task.link.probabilities(last.oof_scores)
        decision, predicted = self._decide(probabilities)
        return Outcome(
            head=Head(first.scorer.reads(names), tuple(steps), decision),
            probabilities=probabilities,
            predicted=predicted,
            losses=job.task.losses(job.labels, probabilities),
            importance=first.importance,
            details=first.details,
        )

    def cascade(self, combiners: list[Member], quick: dict[str, Outcome], full: Outcome) -> Outcome:
        """`full` behind the best head of the `quick` members, if that spares the others enough rows."""
        candidates = dict(quick)
        for number, combiner in enumerate(combiners if len(quick) > 1 else ()):
            with suppress(Unsuited, OutOfTime):
                candidates[f" {number}"] = self.run(combiner, list(quick))
        found = cascaded(self.job, self.choose(candidates)[1], full)
        if found is full:
            return full
        decision, predicted = self._decide(found.probabilities)
        return replace(found, head=replace(found.head, decision=decision), predicted=predicted)

    def _decide(self, probabilities: np.ndarray) -> tuple[Decision, np.ndarray]:
        """The rule that ships, and each entry's label under a rule that was tuned without it."""
        job = self.job
        subsets = [np.arange(len(probabilities)), *(split.train_rows for split in self.splits)]
        decision, *split_decisions = job.task.tune_decisions(
            job.metric,
            job.labels,
            probabilities,
            subsets,
            every_class_measured=job.coverage is None,
            weights=job.weights,
        )
        parts = [
            rule.apply(probabilities.take(split.validation_rows, 0))
            for rule, split in zip(split_decisions, self.splits, strict=True)
        ]
        return decision, job.cv.gather(parts)

    def choose(self, candidates: dict[str, Outcome]) -> tuple[str, Outcome]:
        """By log loss, which ranks close candidates with less noise than F1 does. Ties go to the first."""

        # A row whose class its split never saw would favour the candidate that is least sure of anything.
        fair_losses = {
            name: weighed(outcome.losses * self.fair, self.job.weights)
            for name, outcome in candidates.items()
        }

        def best(rows: np.ndarray | slice) -> str:
            return min(
                candidates,
                key=lambda name: round(fair_losses[name][rows].sum(dtype=np.float64), _LOSS_DECIMALS),
            )

        name = best(slice(None))
        chosen = candidates[name]
        picks = [candidates[best(split.train_rows)] for split in self.splits]
        if all(pick is chosen for pick in picks):
            return name, chosen
        probabilities = self._each_from_its_split([pick.probabilities for pick in picks])
        predicted = self._each_from_its_split([pick.predicted for pick in picks])
        losses = self._each_from_its_split([pick.losses for pick in picks])
        return name, replace(
            chosen,
            probabilities=probabilities,
            predicted=predicted,
            losses=losses,
        )

    def _each_from_its_split(self, arrays: list[np.ndarray]) -> np.ndarray:
        """Given an array of all entries for each split, each entry's value in that of its own split."""
        parts = [array[split.validation_rows] for array, split in zip(arrays, self.splits, strict=True)]
        return self.job.cv.gather(parts)
