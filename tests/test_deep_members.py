"""The four members that use pretrained vectors, on a tiny random encoder."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from tiny_encoders import WORDS, encoders, needs_deep  # noqa: F401
from toy_jobs import KINDS, fresh, mean_auc, reloaded, toy_job

from textstack.base.errors import TextstackError
from textstack.base.progress import Deadline, OutOfTime
from textstack.base.stored import Inconsistent
from textstack.encoders import process
from textstack.features.dense.vectors import mean_vectors
from textstack.features.dense.vectors_file import read_vectors
from textstack.features.store import Features, Pair
from textstack.members.pretrained import finetune
from textstack.members.pretrained import frozen as encoder
from textstack.members.pretrained.choice import load_table
from textstack.members.pretrained.finetune import FineTune
from textstack.members.pretrained.frozen import EncoderHead
from textstack.members.pretrained.head import fit_head
from textstack.members.pretrained.similarities import similarities
from textstack.members.pretrained.textcnn import TextCNN
from textstack.members.pretrained.word_vectors import WordVectors
from textstack.members.protocol import Unsuited
from textstack.model.format.tree import pack

# ruff: noqa: F811
MEMBERS = {
    "encoder": EncoderHead,
    "finetune": lambda name, **more: FineTune(
        name, **{"trained_layers": 1, "epochs": 4, "learning_rate": 5e-3, **more}
    ),
    "textcnn": lambda name: TextCNN(name, filters=16, epochs=4, batch=16, learning_rate=5e-3),
    "word-vectors": WordVectors,
}


def laid_out(job, **layout):
    features = Features(job.features.frame, replace(job.features.layout, **layout), job.workers, True)
    return replace(job, features=features)


@needs_deep
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", MEMBERS)
def test_a_member_learns_and_its_saved_form_predicts_alone(encoders, tmp_path, name, kind):
    folder = shutil.copytree(encoders / "bert", tmp_path / "bert")
    job, member = toy_job(kind, rows=240, folds=2), MEMBERS[name](str(folder))
    member.check(job)
    fitted = member.fit(job)
    assert fitted.oof_scores.shape == (240, job.task.width)
    assert fitted.oof_scores.dtype == np.float32
    assert mean_auc(job, fitted.oof_scores) > 0.7

    scores = fitted.scorer.scores(job.features)
    assert mean_auc(job, scores) > 0.7
    shutil.rmtree(folder)
    loaded = reloaded(fitted.scorer)
    for rows in ([7], [9, 3, 3], []):
        assert loaded.scores(fresh(job.features, rows)) == pytest.approx(scores[rows], abs=1e-4)

    layout, width = job.features.layout, job.task.width
    loaded.check_use(layout, width)
    with pytest.raises(Inconsistent, match="scores"):
        loaded.check_use(layout, width + 1)
    with pytest.raises(Inconsistent):
        loaded.check_use(replace(layout, texts=("other",), pairs=()), width)


@needs_deep
@pytest.mark.parametrize("name", MEMBERS)
def test_oof_scores_depend_on_neither_their_own_labels_nor_the_threads(encoders, monkeypatch, name):
    monkeypatch.setenv("TEXTSTACK_CACHE_MB", "0")
    member = MEMBERS[name](str(encoders / "bert"))
    job, other = toy_job(rows=120, folds=2), toy_job(rows=120, folds=2, threads=3)
    validation_rows = job.cv.splits[0].validation_rows
    other.labels[validation_rows] = 1 - other.labels[validation_rows]
    assert np.array_equal(
        member.fit(job).oof_scores[validation_rows], member.fit(other).oof_scores[validation_rows]
    )


@needs_deep
@pytest.mark.parametrize("kind", ["mpnet", "albert", "modernbert", "t5"])
def test_other_architectures_fine_tune_on_one_text(encoders, monkeypatch, kind):
    job = toy_job(rows=120, folds=2)
    fitted = MEMBERS["finetune"](str(encoders / kind), columns=("text",), learning_rate=2e-3).fit(job)
    assert mean_auc(job, fitted.scorer.scores(job.features)) > 0.7
    assert_predicts_as_in_training(job, fitted, monkeypatch)


def assert_predicts_as_in_training(job, fitted, monkeypatch):
    """Without torch, the first fold's weights give the scores that torch gave its validation rows."""
    monkeypatch.setattr(process, "call", lambda *_, **__: pytest.fail("torch was asked"))
    first, rows = (
        reloaded(replace(fitted.scorer, folds=fitted.scorer.folds[:1])),
        job.cv.splits[0].validation_rows,
    )
    expected = fitted.oof_scores[rows]
    assert np.abs(first.scores(fresh(job.features, rows)) - expected).mean() < 0.03 * expected.std()


@needs_deep
@pytest.mark.parametrize("name", ["finetune", "textcnn"])
def test_a_trained_network_predicts_without_torch(encoders, monkeypatch, name):
    job = toy_job(rows=120, folds=2)
    assert_predicts_as_in_training(job, MEMBERS[name](str(encoders / "bert")).fit(job), monkeypatch)


@needs_deep
@pytest.mark.parametrize("name", ["encoder", "word-vectors"])
def test_swapping_a_symmetric_pair_changes_nothing(encoders, name):
    job = laid_out(toy_job(rows=60), pairs=(Pair("text", "reply", True),))
    scorer = MEMBERS[name](str(encoders / "bert")).fit(job).scorer
    swapped = Features(job.features.frame.rename({"text": "reply", "reply": "text"}), job.features.layout)
    assert scorer.scores(swapped) == pytest.approx(scorer.scores(job.features), abs=1e-5)


@needs_deep
def test_similarities_share_the_members_encoder(encoders):
    job, folder = toy_job(rows=40), str(encoders / "bert")
    scorer = EncoderHead(folder, layers=2).fit(job).scorer
    made = similarities(job)
    assert len(pack((scorer, made))[1]) == len(pack(scorer)[1])
    values = reloaded(made).values(fresh(job.features))
    assert values.shape == (40, len(made.names))
    assert (values < 0.99).all()
    echoed = job.features.frame.with_columns(reply="text")
    assert made.values(Features(echoed, job.features.layout)) == pytest.approx(1, abs=1e-5)
    assert similarities(laid_out(job, pairs=())).values(job.features).shape == (40, 0)


@needs_deep
def test_estimates_time_an_encoder_once_and_count_computed_vectors_as_free(encoders, monkeypatch):
    monkeypatch.setenv("TEXTSTACK_CACHE_MB", "0")
    timings = []
    monkeypatch.setattr(encoder, "_seconds_per_token", lambda *_: timings.append("frozen") or 1.0)
    monkeypatch.setattr(finetune, "_speeds", lambda *_: timings.append("tuned") or (1.0, 1.0))
    job, frozen, tuned = (
        toy_job(rows=40),
        EncoderHead(str(encoders / "bert")),
        FineTune(str(encoders / "bert")),
    )
    later = replace(job, features=job.features.take(None), deadline=Deadline.after(1e6))
    assert frozen.seconds(job) == frozen.seconds(later) > 500
    assert tuned.seconds(job) == tuned.seconds(later) > 500
    assert timings == ["frozen", "tuned"]
    frozen.fit(job)
    assert frozen.seconds(later) < 1
    assert replace(frozen, layers=1).seconds(later) > 500


@needs_deep
def test_fine_tuned_weights_must_be_those_of_the_trained_layers(encoders):
    job = toy_job(rows=240, folds=2)
    scorer = MEMBERS["finetune"](str(encoders / "bert")).fit(job).scorer
    name, weights = next(iter(scorer.folds[0].items()))
    with pytest.raises(Inconsistent, match=name):
        reloaded(replace(scorer, folds=[scorer.folds[0] | {name: weights[:1]}]))


@needs_deep
def test_a_token_without_a_vector_is_refused(encoders):
    table = load_table(str(encoders / "bert"))
    with pytest.raises(TextstackError, match="vectors for only 20"):
        mean_vectors(toy_job().features, reloaded(replace(table, vectors=table.vectors[:20])), "text")


@needs_deep
def test_a_collapsed_run_is_left_out(encoders):
    job = toy_job(rows=60)
    job = replace(job, features=Features(job.features.frame[[0] * 60], job.features.layout))
    with pytest.raises(Unsuited, match="collapsed to one class"):
        FineTune(str(encoders / "bert")).fit(job)


@needs_deep
def test_short_of_time_the_encoder_gives_up_layers(encoders, monkeypatch):
    member = EncoderHead(str(encoders / "bert"))
    assert member.seconds(toy_job(rows=40)) > 0
    monkeypatch.setattr(encoder, "_encoding_seconds", lambda *given, **named: 3000)
    fitted = member.fit(replace(toy_job(rows=40), deadline=Deadline.after(2000)))
    assert fitted.details["encoders"][0]["layers"] == 1
    with pytest.raises(OutOfTime):
        member.fit(replace(toy_job(rows=40), deadline=Deadline.after(500)))


@needs_deep
def test_short_of_time_fine_tuning_gives_up_layers_and_then_folds(encoders, monkeypatch):
    job, member = toy_job(rows=240, folds=5), MEMBERS["finetune"](str(encoders / "bert"), trained_layers=3)
    assert member.seconds(job) > 0
    assert MEMBERS["textcnn"](str(encoders / "bert")).seconds(job) > 0
    # An epoch of one layer in one fold costs about 2,000 s.
    monkeypatch.setattr(FineTune, "_costs", lambda *given: finetune._Costs(0, 10, np.ones(240)))
    for seconds, layers_and_runs in {60_000: (3, 5), 32_000: (3, 3), 21_000: (2, 3), 7000: (1, 3)}.items():
        fitted = member.fit(replace(job, deadline=Deadline.after(seconds)))
        assert (fitted.details["trained_layers"], len(fitted.details["epochs"])) == layers_and_runs
        assert mean_auc(job, fitted.oof_scores) > 0.7
    holdout = member.fit(replace(job, deadline=Deadline.after(2500)))
    assert np.array_equal(np.isnan(holdout.oof_scores[:, 0]), job.cv.folds != 0)
    with pytest.raises(OutOfTime):
        member.fit(replace(job, deadline=Deadline.after(500)))


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (FineTune(columns=("txt",)), 'Did you mean "text"'),
        (FineTune(columns=("text", "text")), "two different"),
        (EncoderHead(layers=0), "above 0"),
        (WordVectors(path="nowhere.vec"), "No file"),
    ],
)
def test_bad_settings_are_refused(member, message):
    with pytest.raises(TextstackError, match=message):
        member.check(toy_job())


def test_the_head_is_logistic_regression_on_the_kernel():
    from sklearn.decomposition import KernelPCA
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    job = toy_job(rows=200)
    values = (np.random.default_rng(0).normal(size=(200, 20)) + 0.4 * job.labels[:, None]).astype("f4")
    oof_scores, head, _ = fit_head(job, lambda rows: [(values[rows], 1.0)], 0.1, 0.5, 200)
    mapped = KernelPCA(kernel="rbf", gamma=0.5 / 20).fit_transform(scale(values.astype(float)))
    models = [
        LogisticRegression(C=10, tol=1e-6).fit(mapped[split.train_rows], job.labels[split.train_rows])
        for split in job.cv.splits
    ]
    expected = np.array([model.decision_function(mapped) for model in models])
    assert oof_scores[:, 0] == pytest.approx(expected[job.cv.folds, np.arange(200)], abs=0.05)
    assert head.scores(lambda rows: [(values[rows], 1.0)], 200)[:, 0] == pytest.approx(
        expected.mean(0), abs=0.05
    )


@pytest.mark.parametrize("header", ["", f"{len(WORDS)} 24\n"])
def test_word_vectors_come_from_a_text_file(tmp_path, header):
    vectors = np.random.default_rng(0).normal(size=(len(WORDS), 24)).round(3)
    lines = [f"{word.upper()} {' '.join(map(str, row))} \n" for word, row in zip(WORDS, vectors, strict=True)]
    (tmp_path / "own.vec").write_text(header + "".join(lines))
    job = toy_job()
    fitted = WordVectors(path=str(tmp_path / "own.vec")).fit(job)
    assert mean_auc(job, fitted.oof_scores) > 0.7
    expected = vectors[[WORDS.index(word) for word in job.features.frame["text"][0].split()]].mean(0)
    means = mean_vectors(job.features, reloaded(fitted.scorer).table, "text")
    assert means[0] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1 2\nb 1\n", "Line 2"),
        (b"a 1 nan\n", "Line 1"),
        (b"2 2\n\xff\xfe", "UTF-8"),
        (b"", "no word vectors"),
    ],
)
def test_a_bad_vector_file_is_refused(tmp_path, content, message):
    (tmp_path / "bad.vec").write_bytes(content)
    with pytest.raises(TextstackError, match=message):
        read_vectors(tmp_path / "bad.vec", (), Deadline())
