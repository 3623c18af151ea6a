"""A whole weight is so many repeats of its row, 0 leaves the row out, and other weights have no scale."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from test_deep_members import MEMBERS as DEEP_MEMBERS
from tiny_encoders import encoders, needs_deep  # noqa: F401
from toy_jobs import EVERY_KIND, fresh, reloaded, toy_job, with_member_scores

from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.progress import Deadline, Reporter
from textstack.base.workers import Workers
from textstack.features.store import Features
from textstack.members.catalog import ZOO, build_members
from textstack.members.linear import svm
from textstack.members.pretrained.head import fit_head
from textstack.stacking.catalog import COMBINERS, build_combiner
from textstack.tasks.sweep import class_sweep, confidence_sweep
from textstack.training.dataset import make_dataset
from textstack.training.train import train
from textstack.training.tuning import Tuned
from textstack.validation.splits import CrossValidation, Split
from textstack.validation.verdict import Validated, verdict


def whole_weights(rows):
    return np.random.default_rng(3).integers(1, 5, rows)


def weighted(job, weights):
    features = Features(job.features.frame, job.features.layout, job.workers, True, weights)
    return replace(job, features=features.take(None, job.features.scores))


def repeated(job, weights):
    """With the same folds."""
    rows = np.repeat(np.arange(len(weights)), weights)
    splits = tuple(
        Split(*(np.flatnonzero(np.isin(rows, side)) for side in (split.train_rows, split.validation_rows)))
        for split in job.cv.splits
    )
    features = fresh(job.features, rows)
    return replace(job, features=features, labels=job.labels[rows], cv=CrossValidation(splits, rows))


def noisy(kind):
    """A third of the labels are from other rows, so that it matters which rows weigh most."""
    job = toy_job(kind)
    labels = job.labels.copy()
    labels[1::3] = labels[1::3][::-1]
    return replace(job, labels=labels)


def member_of(spec):
    return next(iter(build_members((spec,)).values()))


def assert_same_as_repeats(member, job, tolerance):
    weights = whole_weights(len(job.labels))
    jobs = weighted(job, weights), repeated(job, weights), job
    found, expected, plain = (member.fit(each).scorer.scores(fresh(job.features)) for each in jobs)
    assert np.abs(found - expected).max() < tolerance
    assert np.abs(plain - expected).max() > 5 * tolerance


@pytest.mark.parametrize("kind", EVERY_KIND)
@pytest.mark.parametrize("name", ["chars-nb", "words-idf", "words-presence", "columns"])
def test_the_solver_converges_to_the_model_of_the_repeated_rows(name, kind, monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 0.0)
    assert_same_as_repeats(member_of({"name": name, "epochs": 60, "c": 0.2}), noisy(kind), 0.01)


@pytest.mark.parametrize("kind", EVERY_KIND)
@pytest.mark.parametrize("name", ["linear", "vote"])
def test_a_blend_is_that_of_the_repeated_rows(name, kind):
    assert_same_as_repeats(build_combiner(name)[1], with_member_scores(toy_job(kind)), 1e-3)


@pytest.mark.parametrize(
    "spec",
    [
        "naive-bayes",
        {"name": "naive-bayes", "distribution": "gaussian", "var_smoothing": 0.5},
        make_pipeline(MaxAbsScaler(), LogisticRegression(tol=1e-7)),
    ],
    ids=["multinomial", "gaussian", "pipeline"],
)
def test_an_estimator_gets_the_weights(spec):
    assert_same_as_repeats(member_of(spec), noisy("binary"), 0.01)


def test_an_estimator_that_takes_no_weights_says_so():
    job = weighted(toy_job(), whole_weights(150))
    member_of(KNeighborsClassifier()).fit(job)
    assert "KNeighborsClassifier takes no sample_weight" in job.reporter.warnings[0]


def contradicted(job):
    """The job with half its labels flipped, and weights that favour the true half, then the other."""
    is_true = np.arange(len(job.labels)) % 4 < 2
    job = replace(job, labels=np.where(is_true, job.labels, 1 - job.labels))
    return weighted(job, np.where(is_true, 1.9, 0.1)), weighted(job, np.where(is_true, 0.1, 1.9))


def assert_follows_the_heavy_rows(oof_scores, job):
    trusting, doubting = (
        metrics.roc_auc_score(job.labels, oof_scores(each)[:, 0]) for each in contradicted(job)
    )
    assert trusting > 0.6
    assert doubting < 0.4


SMALL = {
    **{name: {"n_estimators": 8} for name in ("random-forest", "adaboost", "gradient-boosting")},
    **{name: {"max_iter": 50, "columns": ["text"]} for name in ("mlp", "softmax")},
    "decision-tree": {"max_depth": 3},
    # Fully grown, a leaf has one row whatever it weighs.
    "extra-trees": {"n_estimators": 8, "min_samples_leaf": 10},
    "trees": {"rounds": 20},
    "sequence": {"epochs": 8},
}


@pytest.mark.parametrize("name", ["chars-nb", "network", "sequence", "trees", "wide", *ZOO[:-1]])
def test_a_member_follows_the_heavy_rows(name):
    member = member_of({"name": name, **SMALL.get(name, {})})
    assert_follows_the_heavy_rows(lambda job: member.fit(job).oof_scores, toy_job(rows=400, folds=2))


def test_the_kernel_head_follows_the_heavy_rows():
    job = toy_job(rows=200, folds=2)
    vectors = np.random.default_rng(0).normal(job.labels[:, None], 0.5, (200, 3))
    assert_follows_the_heavy_rows(
        lambda each: fit_head(each, lambda rows: [(vectors[rows], 1.0)], None, 0.25, 50)[0], job
    )


@needs_deep
@pytest.mark.parametrize("name", ["finetune", "textcnn"])
def test_a_deep_network_follows_the_heavy_rows(encoders, name):  # noqa: F811
    member = DEEP_MEMBERS[name](str(encoders / "bert"))
    assert_follows_the_heavy_rows(lambda job: member.fit(job).oof_scores, toy_job(rows=400, folds=2))


@needs_deep
@pytest.mark.parametrize("name", ["finetune", "textcnn"])
def test_a_deep_network_learns_a_weighted_number(encoders, name):  # noqa: F811
    job = weighted(toy_job("regression", rows=240, folds=2), whole_weights(240))
    oof_scores = DEEP_MEMBERS[name](str(encoders / "bert")).fit(job).oof_scores
    assert np.corrcoef(oof_scores[:, 0], job.labels)[0, 1] > 0.6


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_every_combiner_takes_weights_of_any_kind(kind):
    job = with_member_scores(toy_job(kind, folds=2))
    combiners = [build_combiner(name)[1] for name in COMBINERS]
    for weights in (whole_weights(150), whole_weights(150) / 2.5):
        for combiner in (*combiners, Tuned(combiners[-1], 1)):
            assert np.isfinite(combiner.fit(weighted(job, weights)).oof_scores).all()


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_rules_scores_intervals_guesses_and_sweeps_are_those_of_the_repeated_rows(kind):
    job = with_member_scores(toy_job(kind, rows=300))
    task, weights = job.task, whole_weights(300)
    probabilities = task.link.probabilities(job.features.scores["x"])

    def results(metric, rows, weights):
        labels, own = job.labels[rows], probabilities[rows]
        (rule,) = task.tune_decisions(metric, labels, own, [np.arange(len(rows))], weights=weights)
        oof = Validated(task, metric, labels, own, rule.apply(own), weights)
        judged = verdict(oof, oof.score(), rows, 0)
        sweeps = (
            class_sweep(task, labels, own, weights),
            confidence_sweep(task, labels, own, oof.predicted, weights),
        )
        found = [
            [judged.score, judged.low, judged.high, *(guess.score for guess in judged.guesses)],
            rule.apply(probabilities),
            *(
                counts
                for sweep in map(reloaded, sweeps)
                for counts in (sweep.true_positives, sweep.predicted)
            ),
            [] if task.classes else rule.interval(probabilities, 0.9),
        ]
        return np.concatenate([np.ravel(each) for each in found])

    every = np.arange(300)
    for metric in task.metrics:
        expected = results(metric, np.repeat(every, weights), None)
        assert results(metric, every, weights) == pytest.approx(expected, abs=1e-5)
        assert results(metric, every, weights.astype(float)) == pytest.approx(expected, abs=1e-5)


def test_rows_that_all_weigh_little_still_give_an_interval():
    job = toy_job("regression")
    truth, weights = job.task.truth(job.labels), np.full(150, 1e-4)
    (rule,) = job.task.tune_decisions("rmse", job.labels, truth / 2, [np.arange(150)], weights=weights)
    assert rule.errors.rows == 150


def test_scores_with_small_weights_agree_with_scikit_learn():
    job = with_member_scores(toy_job())
    weights = np.random.default_rng(0).random(150) / 500
    probabilities = job.task.link.probabilities(job.features.scores["x"].astype(float))
    predicted = job.task.plain_decision().apply(probabilities)
    references = {
        "auc": (metrics.roc_auc_score, probabilities),
        "logloss": (metrics.log_loss, probabilities),
        "accuracy": (metrics.accuracy_score, predicted),
        "f1": (metrics.f1_score, predicted),
    }
    for metric, (reference, answers) in references.items():
        expected = reference(job.labels, answers, sample_weight=weights)
        assert job.task.score(metric, job.labels, probabilities, predicted, weights) == pytest.approx(
            expected
        )


def table(kind="binary"):
    job = noisy(kind)
    return pl.DataFrame({"text": job.features.frame["text"], "fold": np.arange(150) % 3, "label": job.labels})


def trained(frame, **options):
    options, reporter = Options.of({"preset": "fast", "fold_column": "fold", **options}), Reporter()
    dataset = make_dataset(frame.drop("label"), frame["label"], options, reporter)
    return train(dataset, options, reporter, Workers(1), Deadline())


def answers(run):
    return run.model.answer_table(table().select("text")).probabilities


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_a_run_with_whole_weights_is_that_of_the_repeated_rows(kind, monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 0.0)
    # Nested folds are dealt afresh, so the two tables would get different ones.
    monkeypatch.setattr("textstack.training.train.needs_nesting", lambda *_: False)
    frame, weights = table(kind), whole_weights(150)
    members = [{"name": name, "epochs": 60} for name in ("chars-nb", "words-idf")]
    found = trained(frame.with_columns(w=weights), weight="w", members=members)
    expected = trained(frame[np.repeat(np.arange(150), weights)], members=members)
    gap = np.abs(answers(found) - answers(expected)).mean()
    assert gap < 1e-3
    assert np.abs(answers(trained(frame, members=members)) - answers(expected)).mean() > 0.01
    assert found.scores.final.value == pytest.approx(expected.scores.final.value, rel=1e-3)


def test_a_row_of_weight_0_is_left_out_with_its_class_and_the_others_keep_their_numbers():
    frame = table().with_columns(w=whole_weights(150) - 1)
    frame = frame.with_columns(label=pl.when(pl.col("w") == 0).then(7).otherwise("label"))
    found, expected = trained(frame, weight="w"), trained(frame.filter(pl.col("w") > 0), weight="w")
    assert found.model.task.classes == ("0", "1")
    assert np.array_equal(answers(found), answers(expected))
    assert found.scores.facts() == expected.scores.facts()
    assert pl.concat(found.out_of_fold())["row"].to_list() == np.flatnonzero(frame["w"]).tolist()
    assert not len(found.dataset.unlabelled)
    assert found.model.columns["w"] == "ignored"


def test_the_scale_of_survey_weights_changes_nothing():
    large, small = (
        trained(table().with_columns(w=whole_weights(150) * scale), weight="w") for scale in (1000, 0.001)
    )
    assert large.dataset.weights.mean() == pytest.approx(1)
    assert answers(large) == pytest.approx(answers(small), abs=1e-4)
    assert large.scores.facts()["cv_interval"] == pytest.approx(small.scores.facts()["cv_interval"])
    assert np.array_equal(
        answers(trained(table().with_columns(w=500), weight="w")), answers(trained(table()))
    )


def dataset_of(weights, labels=("a", "b", "a", "b"), **options):
    frame = pl.DataFrame({"text": ["red car", "blue sky", "red bus", "blue sea"], "w": weights})
    options = Options.of({"weight": "w", "text": "text", **options})
    return make_dataset(frame, pl.Series("label", labels), options, Reporter())


@pytest.mark.parametrize("cells", [["0,5", "1,5", "1", "1"], ["1.250", "3.750", "2.500", "2.500"]])
def test_weights_are_read_as_they_are_spelt(cells):
    assert dataset_of(cells).weights == pytest.approx([0.5, 1.5, 1, 1])


def test_an_unlabelled_row_needs_no_weight():
    dataset = dataset_of([1, 2, None, 3], ["a", "b", None, "b"])
    assert (dataset.weights.tolist(), dataset.unlabelled.tolist()) == ([1, 2, 3], [2])


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        ([1, 0, -2, 1], {}, "row 3 has '-2'"),
        ([1, None, 2, 1], {}, "row 2 has none"),
        ([1, np.inf, np.nan, 1], {}, "row 2 .* 1 more"),
        (["1", "heavy", "2", "1"], {}, "row 2 has 'heavy'"),
        ([0, 0, 0, 0], {}, "Every weight .* is zero"),
        ([1, 2, 1, 2], {"number": "w"}, "both --weight and --number"),
        ([1, 2, 1, 2], {"weight": "label"}, "is the label"),
        ([1, 2, 1, 2], {"weight": "mass"}, 'No column "mass"'),
    ],
)
def test_wrong_weights_are_refused(weights, options, message):
    with pytest.raises(TextstackError, match=message):
        dataset_of(pl.Series(weights, strict=False), **options)
