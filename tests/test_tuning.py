from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from toy_jobs import fresh, mean_auc, toy_job, with_member_scores

from textstack.base.progress import Deadline
from textstack.features.tabular.wide import FAMILIES
from textstack.members.linear.blend import LinearStacker
from textstack.members.linear.svm import Linear
from textstack.members.protocol import FitResult, MeanScorer, Member, second_level
from textstack.members.trees.wide import Wide
from textstack.members.zoo.member import zoo_member
from textstack.stacking.trees import TreeStacker
from textstack.stacking.vote import SoftVote
from textstack.training.tuning import Tuned
from textstack.validation.splits import CrossValidation, Split


@dataclass(frozen=True)
class Dial(Member):
    """Its scores are the noisier the further `position` is from 10."""

    position: float = 1000.0
    calls: list = field(default_factory=list)

    def search_space(self):
        return {"position": (0.01, 1000.0)}

    def fit(self, job):
        self.calls.append(self.position)
        noise = np.random.default_rng(0).normal(size=len(job.labels)) * (
            0.5 + abs(np.log10(self.position) - 1)
        )
        return FitResult((job.labels + noise)[job.cv.rows, None].astype(np.float32), MeanScorer([]))


def test_tuning_finds_the_best_setting_and_prunes_poor_trials():
    member = Dial()
    fitted = Tuned(member, 20).fit(toy_job(folds=2))
    assert fitted.details["trials"] == 20
    assert all(3 < settings["position"] < 30 for settings in fitted.details["tuned"])
    _, steps = np.unique(member.calls, return_counts=True)
    assert {1, 3} <= set(steps)


def test_the_given_settings_are_kept_unless_a_trial_beats_them():
    assert Tuned(Dial(10.0), 4).fit(toy_job(folds=2)).details["tuned"] == [{}, {}]


@pytest.mark.parametrize(
    "member", [zoo_member("naive-bayes", {}), Linear("words"), TreeStacker(min_child_samples=5)], ids=type
)
def test_the_result_does_not_depend_on_the_threads(member):
    one, two = (Tuned(member, 10).fit(with_member_scores(toy_job(folds=2, threads=n))) for n in (1, 2))
    assert one.details == two.details
    assert np.array_equal(one.oof_scores, two.oof_scores)


def test_a_split_is_tuned_without_its_validation_labels():
    job = toy_job(folds=2)
    validation_rows = job.cv.splits[0].validation_rows
    labels = job.labels.copy()
    labels[validation_rows] = np.random.default_rng(0).permutation(labels[validation_rows])
    tuned = Tuned(zoo_member("decision-tree", {}), 6)
    first, second = tuned.fit(job), tuned.fit(replace(job, labels=labels))
    assert first.details["tuned"][0] == second.details["tuned"][0]
    assert first.details["tuned"][1] != second.details["tuned"][1]
    assert np.array_equal(first.oof_scores[validation_rows], second.oof_scores[validation_rows])


def test_a_final_fit_on_all_rows_is_tuned_too():
    job = toy_job()
    every = np.arange(150)
    splits = (Split(every[:100], every[100:], ships=False), Split(every, every[:0]))
    fitted = Tuned(Linear("words"), 2).fit(replace(job, cv=CrossValidation(splits, every)))
    assert fitted.oof_scores.shape == (50, 1)
    assert mean_auc(job, fitted.scorer.scores(fresh(job.features))) > 0.9


def test_without_time_to_tune_the_untuned_member_is_kept():
    job = replace(toy_job(), deadline=Deadline.after(-1))
    member = Dial()
    Tuned(member, 1000).fit(job)
    assert member.calls == [1000.0]
    assert "no time to tune" in job.reporter.log[0]


def test_shuffled_labels_score_at_chance_with_everything_that_sees_labels_switched_on():
    job = toy_job(rows=900, shuffled=True)
    members = {
        "wide": Tuned(Wide(("keywords", "rates"), early_stopping_rounds=5), 2),
        "bayes": Tuned(zoo_member("naive-bayes", {}), 8),
        "softmax": zoo_member("softmax", {}),
        "linear": Tuned(Linear("words", "nb"), 4),
    }
    scores = {name: member.fit(job).oof_scores for name, member in members.items()}
    stacked = second_level(job, scores)
    combiners = {
        "vote": SoftVote(),
        "blend": LinearStacker(),
        "trees": Tuned(TreeStacker(FAMILIES, early_stopping_rounds=5), 2),
        "trees alone": TreeStacker(
            FAMILIES, from_blend=False, class_weight="balanced", early_stopping_rounds=5
        ),
    }
    scores |= {name: combiner.fit(stacked).oof_scores for name, combiner in combiners.items()}
    # Chance has a standard error of 0.02 here.
    assert {name: auc for name, oof in scores.items() if (auc := mean_auc(job, oof)) > 0.55} == {}
