"""The zoo: scikit-learn's classifiers as members, on TF-IDF. A new one is a line in `ZOO`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from textstack.base.errors import TextstackError, unknown
from textstack.features.sparse.matrix import View, Vocabulary, learn_vocabulary
from textstack.features.store import Layout
from textstack.members.protocol import FitResult, Job, Member, Unsuited
from textstack.members.zoo import costs, fitting
from textstack.members.zoo.export import takes_sparse
from textstack.members.zoo.models import ZooModel
from textstack.members.zoo.splits import EstimatorSetup, fit_estimator, joined_tfidf

SHARED_SETTINGS: dict[str, Any] = {
    "tfidf": "words",
    "longest": 1,
    "min_rows": 2,
    "columns": None,
    "max_hours": 1.0,
}
"""What every zoo member takes besides its estimator's own parameters."""
_MANAGED = {"estimator", "n_jobs", "oob_score", "probability", "validation_fraction", "verbose", "warm_start"}
"""Parameters of the estimators that a user may not set."""
_MOST_DENSE_BYTES = 2 << 30
"""For an estimator that takes no sparse matrix. Each split that is running has its own copy."""


@dataclass(frozen=True)
class ZooEntry:
    """A line of the zoo's table."""

    path: str
    """The estimator's class, under `sklearn`."""
    fit: Callable[[Any, fitting.TrainingData], ZooModel]
    cost: Callable[[Any, costs.Size], float]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    space: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Its `search_space`."""
    joint: bool = False
    """It learns all the labels of a multi-label target at once."""


_FOREST_SPACE = {"min_samples_split": (2, 64), "min_samples_leaf": (1, 8), "max_features": (0.001, 0.05)}
_NETWORK_SPACE = {"alpha": (1e-5, 1.0), "learning_rate_init": (5e-4, 0.03)}
_STOPS_EARLY = {"early_stopping": True, "n_iter_no_change": 2}

ZOO = {
    "svm": ZooEntry("svm.SVC", fitting.at_once, costs.svm, space={"C": (0.1, 30.0), "gamma": (0.05, 3.0)}),
    "random-forest": ZooEntry(
        "ensemble.RandomForestClassifier", fitting.by_trees, costs.forest, space=_FOREST_SPACE, joint=True
    ),
    "extra-trees": ZooEntry(
        "ensemble.ExtraTreesClassifier", fitting.by_trees, costs.forest, space=_FOREST_SPACE, joint=True
    ),
    "adaboost": ZooEntry(
        "ensemble.AdaBoostClassifier",
        fitting.at_once,
        costs.adaboost,
        defaults={"n_estimators": 100, "max_depth": 3},
        space={"learning_rate": (0.1, 1.5), "max_depth": (1, 8)},
    ),
    "decision-tree": ZooEntry(
        "tree.DecisionTreeClassifier",
        fitting.at_once,
        costs.tree,
        space={"min_samples_split": (2, 256), "min_samples_leaf": (1, 32)},
        joint=True,
    ),
    "gradient-boosting": ZooEntry(
        "ensemble.GradientBoostingClassifier",
        fitting.by_rounds,
        costs.gradient_boosting,
        space={"learning_rate": (0.03, 0.6), "max_depth": (2, 10), "subsample": (0.5, 1.0)},
    ),
    "naive-bayes": ZooEntry(
        "naive_bayes.MultinomialNB", fitting.at_once, costs.counting, space={"alpha": (0.01, 3.0)}
    ),
    "mlp": ZooEntry(
        "neural_network.MLPClassifier",
        fitting.by_epochs,
        costs.network,
        defaults={**_STOPS_EARLY, "learning_rate_init": 0.003},
        space=_NETWORK_SPACE,
        joint=True,
    ),
    "softmax": ZooEntry(
        "neural_network.MLPClassifier",
        fitting.by_epochs,
        costs.network,
        defaults={
            **_STOPS_EARLY,
            "hidden_layer_sizes": (32,),
            "activation": "logistic",
            "learning_rate_init": 0.01,
        },
        space=_NETWORK_SPACE,
        joint=True,
    ),
    "random": ZooEntry("dummy.DummyClassifier", fitting.guess, costs.counting),
}
_DISTRIBUTIONS = {
    "multinomial": ZOO["naive-bayes"],
    "gaussian": ZooEntry(
        "naive_bayes.GaussianNB", fitting.gaussian, costs.counting, space={"var_smoothing": (1e-9, 1.0)}
    ),
}


@dataclass(frozen=True)
class Zoo(Member):
    """A model from `ZOO`. `settings` holds its estimator's parameters and any of `SHARED_SETTINGS`."""

    model: str
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def shrinks(self) -> bool:  # type: ignore[override]
        return self._entry.fit in (fitting.by_trees, fitting.by_rounds, fitting.by_epochs)

    def check(self, job: Job) -> None:
        seconds = self._core_seconds(job)
        limit = self._shared("max_hours")
        if seconds > 3600 * limit:
            raise Unsuited(
                f"{self.model} would need about {seconds / 3600:,.1f} hours of one core for "
                f"{len(job.labels):,} rows and {len(job.cv.splits)} splits, over its limit of "
                f"{limit:g}. Use fewer rows or splits, or raise its setting max_hours"
            )

    def seconds(self, job: Job) -> float | None:
        return self._core_seconds(job) / min(job.workers.slots, len(job.cv.splits))

    def reads_columns(self, layout: Layout) -> set[str]:
        chosen = self._shared("columns")
        return set(layout.columns if chosen is None else chosen or layout.texts)

    def search_space(self) -> dict[str, tuple[float, float]]:
        return dict(self._entry.space)

    def fit(self, job: Job) -> FitResult:
        entry = self._entry
        vocabularies = _vocabularies(job, self.settings)
        setup = EstimatorSetup(self.estimator(job.seed), entry.fit, entry.joint, vocabularies)
        return fit_estimator(job, setup)

    def estimator(self, seed: int = 0) -> Any:
        """The unfitted scikit-learn estimator. A wrong setting raises `TextstackError`."""
        entry = self._entry
        module, name = entry.path.split(".")
        estimator = getattr(import_module(f"sklearn.{module}"), name)()
        own = set(estimator.get_params()) - _MANAGED if self.model != "random" else {"random_state"}
        valid = [*sorted(own | set(entry.defaults)), *SHARED_SETTINGS]
        if self.model == "naive-bayes":
            valid.append("distribution")
        for setting in self.settings.keys() - set(valid):
            raise unknown("setting", setting, valid, f'the member "{self.model}"')
        values = {"random_state": seed, **entry.defaults, **self.settings}
        estimator.set_params(**{setting: value for setting, value in values.items() if setting in own})
        if self.model == "adaboost":
            estimator.estimator = Zoo("decision-tree", {"max_depth": values["max_depth"]}).estimator(seed)
        try:
            estimator._validate_params()
        except ValueError as error:
            raise TextstackError(f'The member "{self.model}" has a wrong setting. {error}') from None
        return estimator

    @property
    def _entry(self) -> ZooEntry:
        if self.model not in ZOO:
            raise unknown("zoo member", self.model, ZOO)
        if self.model != "naive-bayes":
            return ZOO[self.model]
        distribution = str(self.settings.get("distribution", "multinomial"))
        if distribution not in _DISTRIBUTIONS:
            raise unknown("distribution", distribution, _DISTRIBUTIONS, 'the member "naive-bayes"')
        return _DISTRIBUTIONS[distribution]

    def _shared(self, setting: str) -> Any:
        return self.settings.get(setting, SHARED_SETTINGS[setting])

    def _core_seconds(self, job: Job) -> float:
        entry, estimator = self._entry, self.estimator()
        matrix = job.features.get(joined_tfidf, _vocabularies(job, self.settings))
        separate = not job.task.one_class_a_row and not entry.joint
        classes, models = (2, job.task.width) if separate else (len(job.task.classes), 1)
        rows = [len(split.train_rows) for split in job.cv.splits]
        sizes = [costs.Size(n, matrix.shape[1], matrix.nnz * n / matrix.shape[0], classes) for n in rows]
        return models * math.fsum(entry.cost(estimator, size) for size in sizes)


@dataclass(frozen=True, eq=False)
class CustomEstimator(Member):
    """A scikit-learn classifier given from Python, on the zoo's default TF-IDF."""

    estimator: Any

    def check(self, job: Job) -> None:
        rows, columns = job.features.get(joined_tfidf, _vocabularies(job, {})).shape
        dense_bytes = 8 * rows * columns
        if not takes_sparse(self.estimator) and dense_bytes > _MOST_DENSE_BYTES:
            raise Unsuited(
                f"{type(self.estimator).__name__} needs a dense matrix, and {rows:,} rows by "
                f"{columns:,} columns take {dense_bytes / 2**30:.1f} GiB, over the limit of "
                f"{_MOST_DENSE_BYTES >> 30}. Put it in a pipeline after TruncatedSVD"
            )

    def reads_columns(self, layout: Layout) -> set[str]:
        return set(layout.columns)

    def fit(self, job: Job) -> FitResult:
        from sklearn.base import clone

        estimator = clone(self.estimator)
        settings = estimator.get_params()
        unseeded = [name for name in settings if name.endswith("random_state") and settings[name] is None]
        estimator.set_params(**dict.fromkeys(unseeded, job.seed))
        setup = EstimatorSetup(estimator, fitting.at_once, joint=False, vocabularies=_vocabularies(job, {}))
        return fit_estimator(job, setup)


def zoo_member(name: str, settings: Mapping[str, Any]) -> Member:
    """The zoo's member of this name, with its settings checked."""
    member = Zoo(name, dict(settings))
    member.estimator()
    shared: dict[str, Any] = {**SHARED_SETTINGS, **settings}
    if shared["tfidf"] not in ("words", "chars"):
        raise unknown("kind of TF-IDF", str(shared["tfidf"]), ("words", "chars"), f'the member "{name}"')
    rules = {
        "longest": (
            type(shared["longest"]) is int and 1 <= shared["longest"] <= 6,
            "a whole number from 1 to 6",
        ),
        "min_rows": (type(shared["min_rows"]) is int and shared["min_rows"] >= 1, "a whole number from 1 up"),
        "columns": (
            isinstance(shared["columns"], list | tuple | None),
            'a list of text columns, such as ["review"]',
        ),
        "max_hours": (
            type(shared["max_hours"]) in (int, float) and shared["max_hours"] > 0,
            "a number above 0",
        ),
    }
    for setting, (holds, wanted) in rules.items():
        if not holds:
            raise TextstackError(
                f'The setting "{setting}" of "{name}" must be {wanted}, not {shared[setting]!r}.'
            )
    return member


def estimator_member(estimator: Any) -> Member:
    """Any scikit-learn classifier as a member. It is cloned for each split, and never changed."""
    from sklearn.base import BaseEstimator, is_classifier

    if not (isinstance(estimator, BaseEstimator) and is_classifier(estimator)):
        raise TextstackError(
            f"A member must be a name or a scikit-learn classifier, such as SVC(), not {estimator!r}."
        )
    return CustomEstimator(estimator)


def _vocabularies(job: Job, settings: Mapping[str, Any]) -> tuple[Vocabulary, ...]:
    shared: dict[str, Any] = {**SHARED_SETTINGS, **settings}
    texts, chosen = job.features.layout.texts, shared["columns"]
    for column in chosen or ():
        if column not in texts:
            raise unknown("text column", str(column), texts, 'the setting "columns"')
    views = [View(shared["tfidf"], tuple(chosen or texts), shared["longest"])]
    if chosen is None:
        views.append(View("columns"))
    for min_rows in (shared["min_rows"], 1):
        vocabularies = [job.features.learn(learn_vocabulary, view, min_rows) for view in views]
        if found := tuple(vocabulary for vocabulary in vocabularies if vocabulary.width):
            return found
    raise Unsuited("the table has no words to make a TF-IDF matrix from")
