"""What every member and combiner promises. The neural ones have their own tests."""

from dataclasses import dataclass, replace

import made_up
import numpy as np
import pytest
from toy_jobs import EVERY_KIND, fresh, mean_auc, reloaded, toy_job, with_member_scores

from textstack import TextClassifier
from textstack.base.stored import Inconsistent
from textstack.features.store import Layout
from textstack.features.tabular.wide import FAMILIES
from textstack.members.catalog import MEMBERS, ZOO, build_members
from textstack.members.linear.svm import Linear
from textstack.members.protocol import Unsuited, check_member
from textstack.members.zoo.member import ZOO as TABLE
from textstack.stacking.catalog import COMBINERS, build_combiner
from textstack.stacking.head import Head
from textstack.stacking.trees import TreeStacker
from textstack.tasks.binary import Binary
from textstack.training.plan import Runner
from textstack.training.tuning import Tuned

NEURAL = {"encoder", "finetune", "textcnn", "word-vectors"}
NAMES = [name for name in (*MEMBERS, *ZOO) if name not in NEURAL]
SMALL = {
    **{
        name: {"n_estimators": 8}
        for name in ("random-forest", "extra-trees", "adaboost", "gradient-boosting")
    },
    **{name: {"max_iter": 50, "columns": ["text"]} for name in ("mlp", "softmax")},
}
BLIND = {"random", "columns"}
"""The toy table's label is in its text, which these do not use."""


def keeps_its_promises(member, job, informed=True):
    check_member(member, job)
    fitted = member.fit(job)
    assert fitted.oof_scores.shape == (len(job.labels), job.task.width)
    assert fitted.oof_scores.dtype == np.float32
    assert np.isfinite(fitted.oof_scores).all()
    assert (mean_auc(job, fitted.oof_scores) > 0.62) == informed

    scores = fitted.scorer.scores(job.features)
    loaded = reloaded(fitted.scorer)
    loaded.check_use(job.features.layout, job.task.width)
    with pytest.raises(Inconsistent):
        loaded.check_use(job.features.layout, job.task.width + 1)
    assert np.array_equal(loaded.scores(fresh(job.features)), scores)
    for rows in ([7], [9, 3, 3], []):
        assert loaded.scores(fresh(job.features, rows)) == pytest.approx(scores[rows], abs=1e-5)
    return loaded


@pytest.mark.parametrize("kind", EVERY_KIND)
@pytest.mark.parametrize("name", NAMES)
def test_a_member_fits_saves_loads_and_predicts_the_same(name, kind):
    (member,) = build_members(({"name": name, **SMALL.get(name, {})},)).values()
    job = toy_job(kind, folds=2)
    if name in ZOO and kind == "regression":
        with pytest.raises(Unsuited, match="it cannot learn a regression label"):
            check_member(member, job)
        return
    scorer = keeps_its_promises(member, job, name not in BLIND)
    with pytest.raises(Inconsistent):
        scorer.check_use(Layout(texts=("other",)), job.task.width)


@pytest.mark.parametrize("kind", EVERY_KIND)
@pytest.mark.parametrize("name", COMBINERS)
def test_a_combiner_fits_saves_loads_and_predicts_the_same(name, kind):
    keeps_its_promises(build_combiner(name)[1], with_member_scores(toy_job(kind, folds=2)))


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_tuned_stacker_with_every_wide_feature_does_too(kind):
    stacker = TreeStacker(FAMILIES, grams=("text",), early_stopping_rounds=3, min_child_samples=5)
    keeps_its_promises(Tuned(stacker, 1), with_member_scores(toy_job(kind, folds=2)))


@pytest.mark.parametrize(
    "combiner",
    [
        *(build_combiner(name)[1] for name in COMBINERS),
        TreeStacker(from_blend=False),
        Tuned(TreeStacker(), 1),
    ],
    ids=[*COMBINERS, "without-blend", "tuned"],
)
def test_a_head_must_be_given_the_members_that_its_steps_read(combiner):
    job = with_member_scores(toy_job(folds=2))
    scorer = combiner.fit(job).scorer
    head = Head(("x", "y"), (scorer,), job.task.plain_decision())
    reloaded(head)
    for change in ({"members": ("x",)}, {"steps": (scorer, scorer)}, {"steps": ()}):
        with pytest.raises(Inconsistent):
            reloaded(replace(head, **change))


@dataclass(frozen=True)
class OnlyBinary(Linear):
    tasks = (Binary,)


@pytest.mark.parametrize("member", [OnlyBinary(), Tuned(OnlyBinary(), 0)], ids=["plain", "tuned"])
@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_member_is_left_out_of_a_task_that_it_does_not_support(kind, member):
    job = toy_job(kind, folds=2)
    fitted = Runner(job, {"picky": member, "any": Linear()}).run()
    if kind == "binary":
        assert (list(fitted), job.reporter.warnings) == (["picky", "any"], [])
    else:
        assert list(fitted) == ["any"]
        assert job.reporter.warnings == [f'The member "picky" is left out: it cannot learn a {kind} label.']


def test_the_catalog_lists_the_whole_zoo():
    assert set(ZOO) == set(TABLE)


def test_a_combiner_that_cannot_learn_the_task_is_left_out(monkeypatch):
    monkeypatch.setattr("textstack.stacking.vote.SoftVote.tasks", ())
    fitted = TextClassifier(preset="fast", combiner="vote").fit(made_up.reviews(100), "label")
    assert fitted.warnings_ == ['The combiner "vote" is left out: it cannot learn a binary label.']
    assert fitted.cv_score_ > 0.8
