"""The planner, failing members, resuming and distillation. The clock here is a made-up one."""

import errno
import os
import time
from dataclasses import dataclass, replace

import made_up
import numpy as np
import polars as pl
import pytest
from toy_jobs import toy_job

from textstack import TextClassifier, TextstackError
from textstack.base.progress import Deadline, OutOfTime
from textstack.base.workers import Workers
from textstack.encoders import process
from textstack.encoders.training_plan import FoldResult
from textstack.members import catalog
from textstack.members.linear.scorer import LinearScorer
from textstack.members.linear.svm import Linear
from textstack.members.pretrained import folds as finetune_folds
from textstack.members.protocol import Member, Unsuited
from textstack.training import budget, resume
from textstack.training.plan import Runner

CALLS = []


class Clock:
    now = 1e9


@dataclass(frozen=True)
class Slow(Member):
    """A linear member that takes `cost` made-up seconds for 600 rows."""

    unit: str = "words"
    cost: float = 0.0
    fault: str = ""
    one_fold: bool = False

    def seconds(self, job):
        return self.cost

    def fit(self, job):
        Clock.now += self.cost * len(job.labels) / 600
        if len(job.labels) == 600:
            CALLS.append(self)
        if self.fault:
            raise {"memory": MemoryError, "interrupt": KeyboardInterrupt}[self.fault]
        fitted = Linear(self.unit).fit(replace(job, deadline=Deadline()))
        fitted.oof_scores[(job.cv.folds > 0) & self.one_fold] = np.nan
        return fitted


@pytest.fixture(autouse=True)
def slow_members(monkeypatch):
    CALLS.clear()
    real = catalog._imported
    monkeypatch.setitem(catalog.MEMBERS, "slow", ("slow", {}))
    monkeypatch.setattr(catalog, "_imported", lambda path: Slow if path == "slow" else real(path))


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: Clock.now)


def slow(name, **settings):
    return {"name": name, "kind": "slow", **settings}


def fit(members, table=None, **options):
    table = made_up.mixed(600) if table is None else table
    return TextClassifier(preset="fast", members=members, **options).fit(table, "label")


@pytest.mark.usefixtures("clock")
def test_members_run_by_gain_per_second_within_the_limit():
    members = [
        "columns",
        slow("useless", unit="columns", cost=10),
        slow("dear", cost=500),
        slow("good", cost=10),
    ]
    started = Clock.now
    fitted = fit(members, time_limit=100)
    assert Clock.now - started <= 100
    assert [member.unit for member in CALLS] == ["words", "columns"]
    assert set(fitted.member_scores_) == {"columns", "useless", "good"}
    assert any("Plan for" in line and "1. good" in line for line in fitted.run_.log)
    assert any('"dear" is left out: it needs about 500 s' in warning for warning in fitted.warnings_)


@pytest.mark.parametrize("members", [None, [slow("dear", cost=500)]])
def test_any_limit_ends_with_a_usable_model(members):
    fitted = TextClassifier(members=members, time_limit=1e-6).fit(made_up.reviews(), "label")
    assert len(fitted.member_scores_) == 1
    assert fitted.predict(["ruby", "olive"]).tolist() == ["red", "green"]


@pytest.mark.usefixtures("clock")
@pytest.mark.parametrize(
    ("first", "unit", "entries"), [("columns", "words", 120), ("words-nb", "words", 600)]
)
def test_a_member_with_one_holdout_stays_only_if_it_pays(first, unit, entries):
    fitted = fit([first, slow("short", unit=unit, one_fold=True)], time_limit=100)
    assert ("short" in fitted.member_scores_) == (entries == 120)
    assert fitted.out_of_fold().height == entries


def test_rows_are_sampled_when_no_member_would_fit(monkeypatch):
    monkeypatch.setattr(budget, "_SAMPLE_CHARACTERS", 2000)
    fitted = fit(None, made_up.reviews(600), time_limit=1e-6)
    oof = fitted.out_of_fold()
    assert oof.height == 100
    assert (oof["row"] == oof["id"]).all()
    assert any("only 100 of the 600 rows" in warning for warning in fitted.warnings_)


@dataclass(frozen=True)
class Failing(Member):
    """A linear member that first raises each of `faults` in turn."""

    faults: list
    light = True

    def fit(self, job):
        if self.faults:
            raise self.faults.pop(0)
        return Linear().fit(job)


def test_a_failing_member_is_reported_and_the_rest_give_a_model():
    job = toy_job(folds=2)
    assert list(Runner(job, {"good": Linear(), "broken": Failing([ZeroDivisionError()])}).run()) == ["good"]
    assert job.reporter.warnings == ['The member "broken" is left out: ZeroDivisionError().']
    with pytest.raises(TextstackError, match="No member could be trained"):
        Runner(job, {"broken": Failing([ZeroDivisionError()])}).run()


@pytest.mark.parametrize("threads", [1, 2])
def test_a_required_member_may_be_unsuited_but_may_not_fail(threads):
    job = replace(toy_job(folds=2), workers=Workers(threads))

    def run(fault):
        return Runner(job, {"good": Linear(), "named": Failing([fault])}, required={"named"}).run()

    assert list(run(Unsuited("no"))) == list(run(OutOfTime())) == ["good"]
    with pytest.raises(TextstackError, match='"named" failed: ZeroDivisionError'):
        run(ZeroDivisionError())


def wrapped(error):
    outer = ValueError("the fit failed")
    outer.__cause__ = error
    return outer


@pytest.mark.parametrize("time_limit", [None, 100])
@pytest.mark.parametrize(
    "fault",
    [
        MemoryError(),
        wrapped(MemoryError()),
        OSError(errno.ENOMEM, "Cannot allocate memory"),
        Exception("std::bad_alloc"),
        RuntimeError("MemoryError: "),
        RuntimeError(
            "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes."
        ),
        TextstackError("The encoder is unusable: OutOfMemoryError: CUDA out of memory."),
    ],
    ids=repr,
)
def test_a_member_that_runs_out_of_memory_stops_the_run(fault, time_limit):
    job = replace(toy_job(folds=2), workers=Workers(2), deadline=Deadline.after(time_limit))
    with pytest.raises(MemoryError, match='"large" seems to have run out of memory'):
        Runner(job, {"good": Linear(), "large": Failing([fault, fault])}).run()


@pytest.mark.skipif(os.name != "posix", reason="signals")
def test_a_torch_process_that_the_system_kills_stops_the_run(monkeypatch):
    monkeypatch.setattr(process, "_START", "import os; os.kill(os.getpid(), 9)")
    monkeypatch.setattr(Failing, "fit", lambda self, job: process.call("loading:describe"))
    process.stop()
    with pytest.raises(MemoryError, match="status -9"):
        Runner(toy_job(folds=2), {"good": Linear(), "encoder": Failing([])}).run()


def test_a_member_that_lacks_memory_beside_others_is_fitted_again_alone():
    job = replace(toy_job(folds=2), workers=Workers(2))
    assert list(Runner(job, {"large": Failing([MemoryError()]), "good": Linear()}).run()) == ["large", "good"]
    assert not job.reporter.warnings


def test_a_run_that_ran_out_of_memory_resumes(monkeypatch):
    monkeypatch.setattr(resume, "WORTH_KEEPING", 0)
    with pytest.raises(MemoryError):
        fit([slow("first"), slow("large", fault="memory")])
    CALLS.clear()
    assert list(fit([slow("first")]).member_scores_) == ["first"]
    assert not CALLS


def test_an_interrupted_run_resumes_from_its_finished_members(monkeypatch):
    monkeypatch.setattr(resume, "WORTH_KEEPING", 0)
    first, second = slow("first"), slow("second", unit="chars")

    def interrupted():
        with pytest.raises(KeyboardInterrupt):
            fit([first, second | {"fault": "interrupt"}])
        CALLS.clear()

    interrupted()
    resumed = fit([first, second])
    assert [member.unit for member in CALLS] == ["chars"]
    fresh = fit([first, second])
    assert len(CALLS) == 3, "a finished run leaves no checkpoint"
    np.testing.assert_array_equal(
        resumed.predict_proba(made_up.mixed()), fresh.predict_proba(made_up.mixed())
    )
    interrupted()
    fit([first, second], made_up.mixed(600).with_columns(pl.col("label").reverse()))
    assert len(CALLS) == 2, "other labels must not find the checkpoint"


def test_distillation_learns_words_that_only_unlabelled_rows_have(tmp_path):
    labelled, extra = made_up.reviews(200, noise=0), made_up.reviews(400, seed=1, noise=0)
    hint = pl.when(pl.col("label") == "red").then(pl.lit(" qqq")).otherwise(pl.lit(" zzz"))
    extra.select(pl.col("text") + hint).write_csv(tmp_path / "extra.csv")
    student = fit(["network"], labelled, distill=str(tmp_path / "extra.csv"))
    assert all(isinstance(scorer, LinearScorer) for scorer in student.model_.scorers.values())
    assert student.predict(["qqq", "zzz"]).tolist() == ["red", "green"]
    assert student.out_of_fold().height == 200


def test_a_teacher_never_sees_the_rows_that_score_its_student(tmp_path):
    """The unlabelled rows are near copies, so a teacher that knew the validation labels would leak them."""
    table = made_up.reviews(400).with_columns(
        pl.col("label").shuffle(0), pl.col("text") + " key" + pl.col("id").cast(str)
    )
    pl.concat([table.select(pl.col("text") + tail) for tail in (" a", " b")]).write_csv(
        tmp_path / "extra.csv"
    )
    teacher = [{"name": "words-idf", "c": 10.0, "min_rows": 1}]
    assert fit(teacher, table, metric="auc", distill=str(tmp_path / "extra.csv")).cv_score_ < 0.57


def test_a_fold_that_ran_out_of_time_at_once_is_neither_scored_nor_shipped(monkeypatch):
    job = toy_job("binary")
    splits = job.cv.splits
    results = [
        FoldResult(
            np.ones((len(split.validation_rows), 1), np.float32),
            {"fold": number},
            0.02 if number == 1 else 0.6,
        )
        for number, split in enumerate(splits)
    ]
    monkeypatch.setattr(finetune_folds.process, "call", lambda *_, **__: results)
    oof, shipped, _ = finetune_folds.train_in_child(
        job, "", "", (), finetune_folds.plan_of(job, 1, 8, 0.1, np.arange(len(job.labels)), "cpu")
    )
    assert np.array_equal(np.isnan(oof[:, 0]), job.cv.folds == 1)
    assert [weights["fold"] for weights in shipped] == [0, *range(2, len(splits))]
