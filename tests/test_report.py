"""The report's figures, against scikit-learn and against tables with a known signal."""

import re
import subprocess
import sys
from dataclasses import replace

import made_up
import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from textstack import TextClassifier
from textstack.report import figures, out_of_fold, phrases, render, slices
from textstack.report.out_of_fold import OutOfFold
from textstack.training.dataset import FEWEST_ROWS
from textstack.validation.verdict import SHARED_TRAINING


def trained(table, **options):
    options = {"preset": "fast", "members": ["words-nb"], "threads": 1} | options
    return TextClassifier(**options).fit(table, "label").run_


def reference(metric, labels, probabilities, predicted):
    if metric == "auc":
        multiclass = labels.ndim == 1 and probabilities.shape[1] > 1
        truth = np.eye(probabilities.shape[1])[labels] if multiclass else labels
        return metrics.roc_auc_score(truth, probabilities.squeeze())
    if metric == "logloss":
        return metrics.log_loss(labels, probabilities.squeeze())
    if metric == "accuracy":
        return metrics.accuracy_score(labels, predicted)
    return metrics.f1_score(
        labels, predicted, average="binary" if metric == "f1" else "macro", zero_division=0
    )


def check_page(run):
    page = render(run)
    assert ("confidence interval" in page) == (run.scores.verdict is not None)
    assert not re.search(r"\b(nan|inf|None)\b", page[page.index("<main>") : page.index("</main>")])


def noisy_tags(rows):
    table = made_up.tagged(rows)
    return table.with_columns(text=pl.concat([table["text"][:-90], table["text"][-90:].reverse()]))


@pytest.mark.parametrize(
    ("classes", "metric"),
    [
        (2, "f1"),
        (2, "auc"),
        (2, "logloss"),
        (3, "macro-f1"),
        (3, "accuracy"),
        (3, "auc"),
        ("tags", "macro-f1"),
    ],
)
def test_the_interval_is_a_plain_bootstraps_widened_for_shared_training(classes, metric):
    if classes == "tags":
        run = trained(noisy_tags(700), metric=metric, label_separator="|")
    else:
        run = trained(
            made_up.reviews(700, classes, noise=0.4), metric=metric, positive=None if classes > 2 else "red"
        )
    final, random = run.stack.final, np.random.default_rng(0)
    draws = (random.integers(0, 700, 700) for _ in range(80))
    scores = [reference(metric, run.labels[d], final.probabilities[d], final.predicted[d]) for d in draws]
    found = run.scores.verdict
    assert found.low < found.score < found.high
    assert found.high - found.low == pytest.approx(SHARED_TRAINING * 2 * 1.96 * np.std(scores), rel=0.25)
    assert found.finding == "better"


@pytest.mark.parametrize("copies", ["texts", "splits", "groups"])
def test_copies_of_rows_do_not_narrow_the_interval(copies):
    table = made_up.reviews(200, noise=0.4).drop("id")
    once = trained(table, metric="accuracy").scores.verdict
    if copies == "splits":
        run = trained(table, metric="accuracy", repeats=12, holdout=0.5)
    elif copies == "texts":
        run = trained(pl.concat([table] * 5), metric="accuracy")
    else:
        numbered = table.with_row_index("who")
        variants = [numbered.with_columns(pl.col("text") + " " + "z" * n) for n in range(1, 6)]
        run = trained(pl.concat(variants), metric="accuracy", group="who")
    again = run.scores.verdict
    assert again.high - again.low > 0.7 * (once.high - once.low)


def test_a_perfect_score_on_few_rows_is_not_certain():
    found = trained(made_up.reviews(60, noise=0), metric="accuracy").scores.verdict
    assert (found.score, found.low) == (1, pytest.approx(0.95))


@pytest.mark.parametrize("metric", ["macro-f1", "f1", "accuracy", "auc", "logloss"])
def test_a_model_of_noise_is_not_called_better(metric):
    labels = np.random.default_rng(1).choice(["common", "rare"], 400, p=[0.7, 0.3])
    run = trained(made_up.reviews(400).with_columns(label=labels), metric=metric)
    found = run.scores.verdict
    assert found.finding != "better"
    assert "<h2>No better than guessing</h2>" in render(run)
    assert any("no better than guessing" in warning for warning in run.warnings)
    always = np.zeros(400, int), np.full((400, 1), run.labels.mean())
    assert found.guesses[0].label == "common"
    assert found.guesses[0].score == pytest.approx(reference(metric, run.labels, always[1], always[0]))


@pytest.mark.parametrize("metric", ["macro-f1", "accuracy"])
def test_guessing_with_several_labels(metric):
    run = trained(made_up.tagged(), metric=metric, label_separator="|")
    commonest = np.zeros_like(run.labels)
    commonest[:, run.labels.sum(axis=0).argmax()] = 1
    guesses = run.scores.verdict.guesses
    assert guesses[0].score == pytest.approx(reference(metric, run.labels, None, commonest))
    constant = [np.tile([(bits >> at) & 1 for at in range(4)], (200, 1)) for bits in range(16)]
    assert guesses[-1].score == pytest.approx(max(reference(metric, run.labels, None, c) for c in constant))


def test_the_confusion_matrix_and_the_folds_match_scikit_learn(monkeypatch):
    run = trained(made_up.reviews(300, 4, noise=0.4))
    predicted = run.stack.final.predicted
    expected = metrics.confusion_matrix(run.labels, predicted)
    assert figures.confusion(OutOfFold(run)).cells == expected.tolist()
    for fold, line in enumerate(figures.folds(OutOfFold(run))):
        own = run.stack.folds == fold
        figured = metrics.precision_recall_fscore_support(run.labels[own], predicted[own], average="macro")
        assert (line["precision"], line["recall"], line["score"]) == pytest.approx(figured[:3])

    monkeypatch.setattr(figures, "MOST_IN_MATRIX", 2)
    cut = figures.confusion(OutOfFold(run))
    kept = [run.model.classes.index(name) for name in cut.names]
    assert cut.cells == expected[np.ix_(kept, kept)].tolist()
    assert len(kept) == 2


def test_confusion_of_several_labels_pairs_missed_with_wrongly_given():
    run = trained(noisy_tags(300), label_separator="|")
    expected = np.zeros((4, 4), int)
    for has, given in zip(run.labels, run.stack.final.predicted, strict=True):
        for a, b in np.ndindex(4, 4):
            expected[a, b] += (has[a] and given[a]) if a == b else (has[a] > given[a] and given[b] > has[b])
    assert figures.confusion(OutOfFold(run)).cells == expected.tolist()


def test_mistakes_name_the_rows_of_the_users_table():
    table = made_up.reviews(200, noise=0).with_columns(pl.col("id") + 1000)
    table[0, "label"] = None
    table[17, "label"] = "red" if table[17, "label"] == "green" else "green"
    first, *rest = figures.mistakes(OutOfFold(trained(table, repeats=8, holdout=0.5)))
    assert (first["row"], first["id"], first["label"]) == (17, 1017, [table[17, "label"]])
    assert first["texts"] == [("text", table[17, "text"])]
    assert 17 not in [each["row"] for each in rest]


def test_scores_by_category_length_and_date():
    table = made_up.mixed()
    run = trained(table, metric="accuracy")
    table = table.with_columns(right=run.labels == run.stack.final.predicted)
    for part in slices.by_category(OutOfFold(run))["shop"]:
        assert part.score == pytest.approx(table.filter(shop=part.name)["right"].mean())
    lengths = slices.by_length(OutOfFold(run))
    assert sum(part.rows for part in lengths) == 300
    for part in lengths:
        inside = table.filter(pl.col("text").str.len_chars().is_between(*map(int, part.name.split(" to "))))
        assert part.score == pytest.approx(inside["right"].mean())
    latest = slices.latest(OutOfFold(run))
    recent = table.filter(pl.col("day").cast(pl.String) >= latest.part.name)
    assert 60 <= latest.part.rows == recent.height < 66
    assert latest.part.score == pytest.approx(recent["right"].mean())
    assert "not a forecast" in render(run)

    ordered = trained(table.drop("right"), order_by="day")
    assert slices.latest(OutOfFold(ordered)).part.score == pytest.approx(ordered.per_fold()[-1]["score"])
    assert "not a forecast" not in render(ordered)


def test_a_part_is_not_marked_down_for_classes_that_it_lacks():
    run = trained(made_up.reviews(300, 4, noise=0.3))
    own = np.flatnonzero(run.labels < 2)
    expected = metrics.f1_score(
        run.labels[own], run.stack.final.predicted[own], labels=[0, 1], average="macro"
    )
    assert OutOfFold(run).part("", own).score == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cues", "filler", "space"),
    [
        (["didn't", "credit card"], "the of was and it so very my", " "),
        (["物超所值", "垃圾"], "今天 我们 这个 东西 觉得 已经 非常 朋友", ""),
        (["อร่อยมาก", "แพงเกินไป"], "วันนี้ ร้าน อาหาร เพื่อน กิน ที่นี่ เรา บ้าน", ""),
        (["ممتاز", "سيئ جدا"], "هذا كان في من على اليوم الطلب نحن", " "),
    ],
)
def test_phrases_are_whole_in_any_script(cues, filler, space):
    random = np.random.default_rng(0)
    texts = [
        space.join(random.permutation([cues[n % 2], *random.choice(filler.split(), 5)])) for n in range(200)
    ]
    run = trained(pl.DataFrame({"text": texts, "label": ["a", "b"] * 100}), text=["text"])
    found = phrases.telling_phrases(OutOfFold(run))
    best = [found[name]["text"][0] for name in "ab"]
    assert [(each.text, each.inside, each.outside) for each in best] == [(cue, 1, 0) for cue in cues]


def test_phrases_need_no_linear_member_and_survive_sampling(monkeypatch):
    table = made_up.reviews(900, 3, noise=0)
    table = pl.concat([table.filter(pl.col("label") != "blue"), table.filter(label="blue").head(30)])
    monkeypatch.setattr(phrases, "_BYTES", 6000)
    monkeypatch.setattr(phrases, "_BYTES_PER_CLASS", 0)
    found = phrases.telling_phrases(OutOfFold(trained(table, members=["trees"], folds=2)))
    for name in ("red", "green", "blue"):
        assert {phrase.text for phrase in found[name]["text"][:3]} == set(made_up.CUES[name])


def test_a_large_part_is_scored_on_a_sample(monkeypatch):
    run = trained(made_up.reviews(600, noise=0.3), metric="auc")
    monkeypatch.setattr(out_of_fold, "MOST_ENTRIES", 300)
    sampled = OutOfFold(run).score(np.arange(600), "auc")
    assert 0 < abs(sampled - run.scores.final.value) < 0.06


@pytest.mark.parametrize(
    "columns",
    [
        {"text": ["a b", "c d", "a e", "c f"], "label": [0, 1, 0, 1]},
        {"text": ["", "", "", "x", "", ""], "label": list("abcabd")},
        {"size": [1.5, 2.5, None, 4.5, 1.0, 3.0], "label": [True, False] * 3},
        {"*": ["one", "two"] * 4, "^x$": list("aabbaabb"), "label": [["a"], [], ["a", "b"], ["b"]] * 2},
    ],
)
@pytest.mark.parametrize("metric", ["macro-f1", "auc", "accuracy", "logloss"])
def test_odd_tables_get_a_report(columns, metric):
    text = [name for name in columns if name in ("text", "*")]
    check_page(trained(pl.DataFrame(columns), metric=metric, members=None, text=text, folds=2))


@pytest.mark.parametrize("rows", range(FEWEST_ROWS, 11))
@pytest.mark.parametrize("classes", [2, 3, 10])
def test_tiny_tables_get_a_report(rows, classes):
    table = made_up.mixed(rows).with_columns(label=np.arange(rows) % classes)
    check_page(trained(table, members=None, text=["text"]))


def test_an_undefined_score_is_said_and_no_figure_stands_in_for_it():
    page = render(trained(made_up.reviews(4, classes=4, noise=0), text=["text"]))
    assert "<h2>No score</h2>" in page
    assert not re.search(r"\d\.\d{3}|%", page[page.index("<main>") : page.index("</main>")])


def other_scores(run):
    """By their titles, without markup."""
    tiles = re.search(r'id="other-scores".*?</dl>', render(run), re.DOTALL)
    found = re.findall(r"<dt>(.*?)<dd>(.*?)</div>", tiles[0]) if tiles else []
    return {re.sub("<.*?>", "", title): score for title, score in found}


def test_a_plain_table_has_one_score_and_side_columns_add_the_fallbacks():
    assert other_scores(trained(made_up.reviews())) == {}
    run = trained(made_up.mixed(), members=None)
    assert other_scores(run) == {"From text alone": f"{run.model.fallbacks[0].score:.3f}"}


def test_recurring_texts_are_scored_beside_unseen_ones():
    table = made_up.reviews(30, noise=1).drop("id")
    run = trained(pl.concat([table] * 10), text=["text"])
    assert other_scores(run) == {
        "On unseen texts": f"{run.scores.final.value:.3f}",
        "On texts that recur": f"{run.scores.recurring:.3f}",
    }
    assert "<h2>No better than guessing on unseen texts</h2>" in render(run)


def test_the_score_for_unseen_customers_is_shown():
    run = trained(made_up.reviews())
    run = replace(run, scores=replace(run.scores, unseen_values={"customer": 0.5124}))
    assert other_scores(run) == {"For a customer that training has not seen": "0.512"}


def test_the_verdict_names_the_columns_left_out_as_leaks():
    table = made_up.reviews(noise=0.5)
    assert 'id="leaks"' not in render(trained(table))
    page = render(trained(table.with_columns(queue=pl.col("label") + " team")))
    assert re.search(r'id="leaks">[^<]*<q><bdi>queue</bdi></q>', page)


def test_the_page_depends_on_the_run_alone():
    run = trained(made_up.mixed())
    assert render(run) == render(replace(run))


def test_train_writes_the_report_unless_told_not_to(command, tmp_path):
    made_up.reviews().write_csv(tmp_path / "train.csv")
    train = ["train", "train.csv", "--label", "label", "--preset", "fast", "--out"]
    command(*train, "without", "--no-report")
    assert not (tmp_path / "without/report.html").exists()

    code = "import atexit, sys, textstack.cli as c; atexit.register(lambda: print(*sys.modules)); c.main()"
    done = subprocess.run(
        [sys.executable, "-c", code, *train, "with"], capture_output=True, text=True, check=True
    )
    modules = done.stdout.split()
    assert "jinja2" in modules
    assert not {"sklearn", "lightgbm", "scipy.sparse", "scipy.stats"} & set(modules)
    assert "Better than guessing" in (tmp_path / "with/report.html").read_text("utf-8")
