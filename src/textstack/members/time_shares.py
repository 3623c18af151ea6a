"""Sharing a time limit between splits, so that the first ones leave time for the last."""

import math

from textstack.base.progress import Deadline
from textstack.members.protocol import Job

_FITTING_SHARE = 0.8
"""The rest is for the last step to end, and for scoring the validation rows."""


def seconds_a_split(job: Job) -> float:
    waves = math.ceil(len(job.cv.splits) / job.workers.slots)
    return _FITTING_SHARE * job.deadline.left / waves


def within(deadline: Deadline, seconds: float) -> Deadline:
    """`seconds` from now, or `deadline` if that is sooner."""
    return Deadline(min(deadline.at, Deadline.after(seconds).at))
