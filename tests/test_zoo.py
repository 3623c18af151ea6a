from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from toy_jobs import KINDS, fresh, mean_auc, reloaded, toy_job

from textstack.base.errors import TextstackError
from textstack.base.progress import Deadline, OutOfTime
from textstack.base.stored import Inconsistent
from textstack.members.protocol import Unsuited
from textstack.members.zoo.export import Skops, export
from textstack.members.zoo.fitting import TrainingData, by_epochs, by_trees
from textstack.members.zoo.member import ZOO, estimator_member, zoo_member
from textstack.members.zoo.models import fit_gaussian
from textstack.validation.splits import Split


def sample(classes, seed=0):
    random = np.random.default_rng(seed)
    dense = (random.random((120, 12)) * (random.random((120, 12)) < 0.4)).astype(np.float32)
    return sparse.csr_matrix(dense), (dense[:, :classes] + random.random((120, classes)) / 3).argmax(axis=1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "estimator",
    [
        DecisionTreeClassifier(),
        RandomForestClassifier(5, max_leaf_nodes=9, class_weight="balanced"),
        ExtraTreesClassifier(5),
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=8),
        GradientBoostingClassifier(n_estimators=5),
        MultinomialNB(),
        LogisticRegression(),
        MLPClassifier((6, 5), max_iter=5),
        MLPClassifier((6,), "logistic", max_iter=5),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_plain_arrays_give_scikit_learns_probabilities(estimator, classes):
    model = reloaded(export(estimator.fit(*sample(classes))))
    new, _ = sample(classes, seed=1)
    assert not isinstance(model, Skops)
    assert special.softmax(model.scores(new), axis=1) == pytest.approx(estimator.predict_proba(new), abs=5e-4)


@pytest.mark.parametrize("estimator", [LinearSVC(), RidgeClassifier()], ids=repr)
def test_plain_arrays_give_scikit_learns_margins(estimator):
    matrix, labels = sample(2)
    scores = export(estimator.fit(matrix, labels)).scores(matrix)
    assert np.diff(scores).ravel() == pytest.approx(estimator.decision_function(matrix), abs=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_support_vectors_give_scikit_learns_pairwise_margins(kernel, classes):
    machine = SVC(kernel=kernel, coef0=0.5, decision_function_shape="ovo").fit(*sample(classes))
    new, _ = sample(classes, seed=1)
    margins = reloaded(export(machine)).margins(new)
    found = margins[:, 1, 0] if classes == 2 else margins[:, *np.triu_indices(classes, 1)]
    assert found == pytest.approx(machine.decision_function(new), abs=1e-5)


@pytest.mark.parametrize(
    ("part", "place", "value"), [(1, 0, 12), (1, 0, -1), (2, 0, 1), (2, 1, 9999), (2, -1, 9999)]
)
def test_support_vectors_that_would_mislead_scipy_are_refused(part, place, value):
    machine = export(SVC().fit(*sample(2)))
    reloaded(machine).check_use(columns=12, width=2)
    machine.vectors[part][place] = value
    with pytest.raises(Inconsistent, match="the vectors"):
        reloaded(machine).check_use(columns=12, width=2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "member",
    [
        estimator_member(LinearSVC(fit_intercept=False)),
        estimator_member(RidgeClassifier(fit_intercept=False)),
        estimator_member(GradientBoostingClassifier(n_estimators=2, init="zero")),
        zoo_member("decision-tree", {"min_samples_split": 1000}),
        zoo_member("naive-bayes", {"distribution": "gaussian"}),
        zoo_member("random", {"random_state": None}),
    ],
    ids=["no-intercept", "ridge", "no-start", "lone-leaves", "gaussian", "no-seed"],
)
def test_an_unusual_model_passes_the_checks_on_loading(member, kind):
    job = toy_job(kind, folds=2)
    reloaded(member.fit(job).scorer).check_use(job.features.layout, job.task.width)


def test_a_forest_on_several_labels_gives_each_ones_probability():
    matrix, labels = sample(3)
    forest = RandomForestClassifier(5).fit(matrix, np.eye(3, dtype=int)[labels])
    expected = np.column_stack([probabilities[:, 1] for probabilities in forest.predict_proba(matrix)])
    assert special.expit(export(forest).scores(matrix)) == pytest.approx(expected, abs=5e-4)


def test_sparse_gaussian_bayes_equals_the_dense_one():
    matrix, labels = sample(3)
    dense = matrix.toarray().astype(float)
    found = special.softmax(fit_gaussian(matrix, labels, 1e-3).scores(matrix), axis=1)
    assert found == pytest.approx(
        GaussianNB(var_smoothing=1e-3).fit(dense, labels).predict_proba(dense), abs=5e-4
    )


def test_a_time_limit_changes_a_forest_only_once_it_is_reached():
    matrix, labels = sample(2)
    unlimited, roomy, late = (
        by_trees(
            RandomForestClassifier(10, random_state=0),
            TrainingData(matrix, labels, None, Deadline.after(seconds)),
        )
        for seconds in (None, 3600, -1)
    )
    assert np.array_equal(unlimited.scores(matrix), roomy.scores(matrix))
    assert 0 < len(late.forest.roots) < 10
    with pytest.raises(OutOfTime):
        zoo_member("svm", {}).fit(replace(toy_job(), deadline=Deadline.after(-1)))


def test_a_network_keeps_the_epoch_that_is_best_on_its_stopping_rows():
    matrix, labels = sample(2)
    rows = np.arange(120)
    # The stopping rows contradict the others, so each epoch is worse on them than the one before.
    problem = TrainingData(
        matrix[np.tile(rows, 2)], np.append(labels, 1 - labels), Split(rows, rows + 120), Deadline()
    )
    network = MLPClassifier((4,), early_stopping=True, learning_rate_init=0.05, random_state=0)
    kept = by_epochs(network, problem)
    assert len(network.loss_curve_) < network.max_iter
    assert np.mean(kept.scores(matrix).argmax(axis=1) == labels) < network.score(matrix, labels) - 0.1


def test_settings_reach_the_estimator_and_the_features():
    assert zoo_member("adaboost", {"max_depth": 5}).estimator().estimator.max_depth == 5
    assert isinstance(zoo_member("naive-bayes", {"distribution": "gaussian"}).estimator(), GaussianNB)
    member = zoo_member("naive-bayes", {"tfidf": "chars", "longest": 3, "columns": ["text"]})
    (vocabulary,) = member.fit(toy_job()).scorer.parts[0].vocabularies
    assert [(b.source.column, b.source.unit, b.source.longest) for b in vocabulary.blocks] == [
        ("text", "chars", 3)
    ]


@pytest.mark.parametrize(
    ("name", "settings", "said"),
    [
        ("random-forrest", {}, 'Did you mean "random-forest"'),
        ("random-forest", {"n_estimator": 5}, 'Did you mean "n_estimators"'),
        ("random-forest", {"n_estimators": "many"}, "n_estimators"),
        ("adaboost", {"max_depth": 0}, "max_depth"),
        ("naive-bayes", {"distribution": "gausian"}, 'Did you mean "gaussian"'),
        ("svm", {"tfidf": "char"}, 'Did you mean "chars"'),
        ("svm", {"longest": 9}, "from 1 to 6"),
    ],
)
def test_a_wrong_setting_is_refused(name, settings, said):
    with pytest.raises(TextstackError, match=said):
        zoo_member(name, settings)


@pytest.mark.parametrize("name", ZOO)
def test_a_member_that_cannot_finish_says_so_before_it_starts(name):
    job = toy_job()
    zoo_member(name, {}).check(job)
    with pytest.raises(Unsuited, match="150 rows and 3 splits"):
        zoo_member(name, {"max_hours": 1e-9}).check(job)


def test_a_split_with_one_class_scores_that_class():
    job = toy_job()
    job = replace(job, labels=(np.arange(150) == 0).astype(np.int32))
    assert np.all(zoo_member("svm", {}).fit(job).oof_scores[job.cv.folds == 0] < -5)


@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsClassifier(),
        LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5),
        CalibratedClassifierCV(cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_classifier_is_a_member_and_is_saved(estimator):
    job = toy_job(folds=2)
    fitted = estimator_member(estimator).fit(job)
    assert mean_auc(job, fitted.oof_scores) > 0.8
    assert not job.reporter.warnings
    assert not hasattr(estimator, "classes_")
    assert np.array_equal(
        reloaded(fitted.scorer).scores(fresh(job.features)), fitted.scorer.scores(job.features)
    )


class HomeMade(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_ = LogisticRegression().fit(X, y)
        self.classes_ = self.inner_.classes_
        return self

    def predict(self, X):
        return self.inner_.predict(X)


def test_a_classifier_that_cannot_be_saved_safely_predicts_and_says_so():
    job = toy_job("multiclass", folds=2)
    fitted = estimator_member(HomeMade()).fit(job)
    assert mean_auc(job, fitted.scorer.scores(fresh(job.features))) > 0.9
    assert "HomeMade can predict but cannot be saved safely" in job.reporter.warnings[0]
    with pytest.raises(TypeError):
        reloaded(fitted.scorer)


def test_a_skops_file_loads_only_trusted_types_and_its_own_version():
    import skops.io

    matrix, labels = sample(2)
    saved = export(KNeighborsClassifier().fit(matrix, labels))
    with pytest.raises(TextstackError, match="altered"):
        replace(saved, data=skops.io.dumps(HomeMade())).scores(matrix)
    with pytest.raises(TextstackError, match=r"scikit-learn==0\.1"):
        replace(saved, version="0.1").scores(matrix)


def test_a_regressor_is_refused():
    with pytest.raises(TextstackError, match="classifier"):
        estimator_member(LinearRegression())
