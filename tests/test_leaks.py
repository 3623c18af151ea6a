"""A column that is known only after the label is left out, and one that only helps is not."""

import json

import made_up
import numpy as np
import polars as pl
import pytest

from textstack import TextClassifier, TextstackError
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.training.dataset import make_dataset

NAMES = np.array(["red", "green", "blue", "yellow", "pink", "brown"])


@pytest.fixture(params=[0, 1, 2])
def random(request):
    return np.random.default_rng(request.param)


def table(rows, **columns):
    texts = [f"a sentence of several words that is number {row}" for row in range(rows)]
    return pl.DataFrame({"body": texts, **columns})


def dataset(frame, labels, **options):
    reporter = Reporter()
    return make_dataset(frame, pl.Series("y", labels), Options.of(options), reporter), reporter.warnings


def leaks(frame, labels, **options):
    return {leak.column: leak.message for leak in dataset(frame, labels, **options)[0].leaks}


def only(rows, values, otherwise=None):
    return [str(value) if wanted else otherwise for wanted, value in zip(rows, values, strict=True)]


def noisy(random, labels, kept):
    return np.where(random.random(len(labels)) < kept, labels, random.permutation(labels))


def honest(random, labels):
    """Useful columns, which no leak beside them may take along."""
    first = labels == labels[0]
    return {
        "hint": noisy(random, labels, 0.5),
        "size": random.normal(size=len(labels)) + first,
        "coupon": only(
            random.random(len(labels)) < np.where(first, 0.7, 0.3), random.integers(1, 9, len(labels))
        ),
    }


def about(random, labels, kept):
    return [
        made_up.sentence(random, random.choice(made_up.CUES[name])) for name in noisy(random, labels, kept)
    ]


def votes(random, rows, classes):
    """Counts `[rows, classes]`, and the winner of each row, by lot if there is a tie."""
    favoured = np.eye(classes)[random.integers(classes, size=rows)]
    counts = random.multinomial(random.choice([4, 5, 9], rows), 0.6 * favoured + 0.4 / classes)
    return counts, NAMES[(counts + random.random(counts.shape) / 2).argmax(axis=1)]


@pytest.mark.parametrize("rows", [400, 5000])
@pytest.mark.parametrize("share", [0.5, 0.03])
def test_only_columns_that_leak_the_label_are_found(rows, share):
    rng = np.random.default_rng(0)
    labels = (rng.random(rows) < share).astype(int)
    frame = table(
        rows,
        finer=[f"{'ab'[label]} {rng.integers(2)}" for label in labels],
        score=labels + rng.random(rows),
        refund=[rng.random() if label else None for label in labels],
        useful=np.where(rng.random(rows) < 0.85, labels, 1 - labels),
        shop=[f"shop {n}" for n in rng.integers(0, rows // 2, rows)],
        noise=rng.random(rows),
    )
    assert list(leaks(frame, labels)) == ["finer", "score", "refund"]
    assert '--category "finer"' in leaks(frame, labels)["finer"]
    assert "finer" not in leaks(frame, labels, category=["finer"])


def test_repeated_rows_do_not_make_a_leak():
    rng = np.random.default_rng(0)
    frame = table(100, price=rng.random(100), shop=[f"shop {n}" for n in range(100)])
    assert not leaks(pl.concat([frame] * 6), np.tile(rng.integers(0, 2, 100), 6))


def test_a_leak_is_found_beside_a_few_stock_texts(random):
    labels = random.choice(NAMES[:3], 300)
    texts = [f"the same few words, in form {form}" for form in random.integers(8, size=300)]
    frame = pl.DataFrame({"body": texts, "why": only(labels == "red", random.choice(["a", "b", "c"], 300))})
    assert list(leaks(frame, labels, task="multiclass")) == ["why"]


@pytest.mark.parametrize("blank", [None, "0", "N/A", "-", "false", "-1"])
@pytest.mark.parametrize("share", [1, 0.4])
def test_a_column_that_is_filled_for_one_class_is_found(random, blank, share):
    labels = random.choice(NAMES[:3], 400)
    paid = (labels == "red") & (random.random(400) < (max(share, 0.7) if blank == "-1" else share))
    frame = table(400, paid=only(paid, random.integers(1, 50, 400), blank), **honest(random, labels))
    assert list(leaks(frame, labels)) == ["paid"]


def test_the_warning_gives_the_column_the_figure_and_the_option():
    labels = np.resize(NAMES[:3], 300)
    frame = table(300, paid=only((labels == "red") & (np.arange(300) < 240), np.arange(300) % 7 + 1))
    found, warnings = dataset(frame, labels)
    assert warnings == [
        'The column "paid" is filled in 80.0% of the rows labelled "red" and in 0.0% of the others, so it is '
        'left out. If it is known before the label is, keep it with --number "paid".'
    ]
    assert found.prepared.columns == ["body"]
    assert not leaks(frame, labels, number="paid")


def test_a_reason_and_its_confidence_are_found_though_some_labels_were_changed(random):
    earlier = random.choice(NAMES[:3], 2000, p=[0.6, 0.25, 0.15])
    sureness = np.where(earlier == "red", random.uniform(0.3, 1, 2000), random.choice([0, np.nan], 2000))
    frame = table(2000, why=only(earlier == "red", random.choice(["late", "rude"], 2000)), sure=sureness)
    assert list(leaks(frame, noisy(random, earlier, 0.985))) == ["why", "sure"]


def test_a_column_that_is_cleared_for_one_class_is_found(random):
    labels = random.choice(NAMES[:4], 400)
    cleared = (labels == "red") & (random.random(400) < 0.7)
    assert list(leaks(table(400, owner=only(~cleared, random.choice(["a", "b"], 400))), labels)) == ["owner"]


def test_small_parts_of_a_class_count_together(random):
    labels, part = random.choice(NAMES[:3], 1500), random.integers(12, size=1500)
    parts = {f"p{n}": only((labels == "red") & (part == n), random.integers(1, 9, 1500)) for n in range(5)}
    assert list(leaks(table(1500, **parts), labels)) == list(parts)
    assert not leaks(table(1500, p0=parts["p0"]), labels)


def test_among_many_classes_luck_is_no_leak(random):
    labels = random.integers(77, size=1500)
    gaps = {f"g{n}": only(random.random(1500) < 0.05 * n, random.integers(1, 9, 1500)) for n in range(1, 20)}
    frame = table(1500, why=only(labels < 2, random.integers(1, 9, 1500)), **gaps)
    assert list(leaks(frame, labels, task="multiclass")) == ["why"]


def test_a_value_that_gives_one_class_is_found(random):
    labels = random.choice(NAMES[:4], 800)
    status, red = random.choice(["open", "held", "shut"], 800), labels == "red"
    frame = table(
        800,
        status=np.where(red, "paid", status),
        mostly=np.where(red & (random.random(800) < 0.85), "paid", status),
        hours=random.uniform(1, 9, 800) + np.where(red, 10, random.choice([0, 20], 800)),
        checked=only(random.random(800) < 0.5, labels),
        **honest(random, labels),
    )
    assert list(leaks(frame, labels)) == ["status", "mostly", "hours", "checked"]


def test_each_of_several_labels_is_judged(random):
    has = random.random((600, 4)) < 0.3
    frame = table(
        600,
        why=only(has[:, 0] & (random.random(600) < 0.6), random.integers(1, 9, 600)),
        either=only(has[:, 1] | has[:, 2], random.integers(1, 9, 600)),
        score=has[:, 3] + random.random(600),
        useful=2 * has[:, 3] + random.normal(size=600),
    )
    found = leaks(frame, [NAMES[:4][row].tolist() for row in has])
    assert list(found) == ["why", "either", "score"]
    assert 'labelled "red"' in found["why"]


@pytest.mark.parametrize("classes", [2, 3, 6])
def test_votes_are_found_without_their_total(random, classes):
    counts, labels = votes(random, 150, classes)
    columns = {f"n{place}": column for place, column in enumerate(counts.T)}
    frame = table(150, total=counts.sum(axis=1), **columns, **honest(random, labels))
    assert list(leaks(frame, labels)) == list(columns)


def test_votes_are_found_beside_their_shares(random):
    counts, labels = votes(random, 400, 4)
    columns = {f"n{place}": column for place, column in enumerate(counts.T)}
    columns |= {f"share{place}": column / counts.sum(axis=1) for place, column in enumerate(counts.T)}
    assert list(leaks(table(400, **columns), labels)) == list(columns)


@pytest.mark.parametrize("names", [NAMES[:2], np.arange(2)])
def test_voters_are_found(random, names):
    truth = random.integers(2, size=500)
    cast = np.array([noisy(random, truth, 0.5) for _ in range(3)])
    labels, columns = names[np.median(cast, axis=0).astype(int)], dict(zip("abc", names[cast], strict=True))
    assert list(leaks(table(500, **columns, **honest(random, labels)), labels)) == list(columns)


@pytest.mark.parametrize("rule", ["difference", "equal", "table", "sum"])
def test_columns_from_which_a_class_was_worked_out_are_found(random, rule):
    a, b, c = random.integers(0, 4 if rule in ("equal", "table") else 200, (3, 600))
    columns, member = {
        "difference": ({"a": a, "b": a + b // 10}, b >= 120),
        "equal": ({"a": NAMES[a % 4], "b": NAMES[b % 4]}, a == b),
        "table": ({"a": NAMES[a % 4], "b": b}, (a + b) % 2 == 0),
        "sum": ({"a": a, "b": b, "c": c}, a + b + c > 330),
    }[rule]
    labels = np.where(member, "x", random.choice(["y", "z"], 600))
    assert list(leaks(table(600, **columns, **honest(random, labels)), labels)) == list(columns)


def test_strong_columns_that_are_all_but_certain_together_are_honest(random):
    labels = random.integers(2, size=1000)
    columns = {f"x{n}": random.normal(size=1000) + 2 * labels for n in range(7)}
    assert np.mean((np.mean(list(columns.values()), axis=0) > 1) == labels) > 0.99
    guesses = {f"g{n}": noisy(random, labels, 0.75) for n in range(7)}
    assert not leaks(table(1000, **columns, **guesses), labels)


def test_customers_who_keep_to_their_label_are_no_leak(random):
    labels = noisy(random, np.repeat(random.integers(2, size=150), 6), 0.93)
    assert not leaks(table(900, who=[f"C{row // 6}" for row in range(900)]), labels)


@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize("kept", [0.5, 1])
def test_a_note_that_names_the_class_is_found_even_if_it_is_the_longer_text(random, padding, kept):
    labels = random.choice(NAMES[:3], 300)
    notes = [
        " ".join(
            [f"We filed this one under {name} today.", *(made_up.sentence(random) for _ in range(padding))]
        )
        for name in labels
    ]
    found = leaks(pl.DataFrame({"a": notes, "b": about(random, labels, kept)}), labels)
    assert list(found) == ["a"]
    assert '--text "a"' in found["a"]


@pytest.mark.parametrize(
    "replies",
    [
        ["Your money is on its way back to you", "A new one is in the post for you", "Please try again now"],
        ["Your money is on its way back to you", *["Thank you for writing to us about it"] * 2],
        [
            "款项已经退回到您的账户请注意查收谢谢",
            "新的商品已经寄出请耐心等待快递送达",
            "请重新设置密码之后再次尝试登录系统",
        ],
    ],
)
def test_stock_replies_are_found(random, replies):
    codes = random.integers(3, size=300)
    notes = [f"{replies[code]} {random.integers(999)}" for code in codes]
    assert list(leaks(pl.DataFrame({"a": about(random, NAMES[codes], 0.5), "b": notes}), NAMES[codes])) == [
        "b"
    ]


def test_a_long_text_that_only_one_class_has_is_found(random):
    labels = random.choice(NAMES[:3], 300)
    remarks = [" ".join(made_up.sentence(random) for _ in range(9)) for _ in labels]
    frame = pl.DataFrame({"a": only(labels == "red", remarks), "b": about(random, labels, 0.5)})
    assert list(leaks(frame, labels)) == ["a"]


@pytest.mark.parametrize(("short", "long"), [(1, 1), (0.3, 1), (0.85, 0.5)])
def test_honest_texts_stay(random, short, long):
    labels = random.choice(NAMES[:3], 500)
    longer = [f"{text} {made_up.sentence(random)}" for text in about(random, labels, long)]
    assert not leaks(pl.DataFrame({"a": about(random, labels, short), "b": longer}), labels)


def test_a_subject_that_a_thread_shares_is_no_leak(random):
    labels = np.repeat(random.integers(2, size=100), 4)
    subjects = [f"about the case with key k{row // 4}x" for row in range(400)]
    assert not leaks(table(400, subject=subjects), labels)


@pytest.mark.parametrize("kind", ["reason", "refund", "two columns", "votes", "note"])
def test_the_score_holds_on_new_rows_whose_later_columns_are_empty(random, kind):
    counts, labels = votes(random, 1600, 3)
    red, coin = labels == "red", random.random(1600) < 0.7
    later = {
        "reason": {"why": only(red, random.choice(["faded", "torn"], 1600))},
        "refund": {"paid": only(red & coin, random.integers(1, 50, 1600))},
        "two columns": {"paid": only(red & coin, coin * 5), "sent": only(red & ~coin, ["2024-05-06"] * 1600)},
        "votes": dict(zip("abc", counts.T, strict=True)),
        "note": {"wrap_up": [f"We have filed this one under {name} for now" for name in labels]},
    }[kind]
    frame = pl.DataFrame({"words": about(random, labels, 0.6), **later, "label": labels})
    fitted = TextClassifier(preset="fast", metric="accuracy").fit(frame[:800], "label")
    assert all(f'"{name}"' in " ".join(fitted.warnings_) for name in later)
    new = frame[800:].with_columns(pl.lit(None).alias(name) for name in later)
    assert fitted.cv_score_ == pytest.approx(0.73, abs=0.07)
    assert fitted.evaluate(new)["score"] == pytest.approx(0.73, abs=0.07)


def test_own_predictions_are_never_features(command):
    made_up.reviews(noise=0.6).write_csv("train.csv")
    new = made_up.reviews(seed=1, noise=0.6)
    new.drop("label").write_csv("new.csv")
    command("train", "train.csv", "--label", "label", "--preset", "fast", "--no-report", "--out", "m")
    command("predict", "m", "new.csv", "--keep", "--proba", "--confidence", "--top", "2", "--out", "out.csv")
    written = pl.read_csv("out.csv").drop("label")
    p_value = np.random.default_rng(0).random(200)
    frame = written.with_columns(pl.col("p_red").alias("chars-nb:p_red"), p_value=p_value)
    found, warnings = dataset(frame, new["label"])
    assert found.schema.features == ("text", "p_value")
    assert ['"confidence"' in warning and '"top_2_p"' in warning for warning in warnings] == [True]
    assert "confidence" in dataset(frame, new["label"], number="confidence")[0].schema.features
    renamed = written.select("text", "p_red", "p_green")
    assert dataset(renamed, new["label"].str.head(1))[0].schema.features == ("text",)


def test_the_audits_columns_are_never_features(random):
    labels, sure = random.choice(NAMES[:2], 100), random.random(100)
    own = {"suggested": noisy(random, labels, 0.3), "p_label": sure, "p_suggested": 1 - sure}
    frame = table(100, row=random.permutation(900)[:100], **own, likely_wrong=sure < 0.2)
    assert dataset(frame, labels)[0].schema.features == ("body",)


def test_columns_that_only_share_a_name_with_ours_stay(random):
    frame = table(
        100,
        confidence=random.choice(["low", "high"], 100),
        top_1=random.choice(["shirt", "coat"], 100),
        p_red=random.integers(900, size=100),
        row=random.integers(9, size=100),
    )
    assert list(dataset(frame, random.choice(NAMES[:2], 100))[0].schema.features) == frame.columns


def test_use_names_the_only_features(command):
    frame = made_up.mixed().with_columns(verdict="was " + pl.col("label"), order_id=pl.col("id") * 7 + 5)
    frame.write_csv("train.csv")
    options = (
        "--use",
        "Text",
        "--use",
        "verdict",
        "--use",
        "order_id",
        "--number",
        "price",
        "--preset",
        "fast",
    )
    found = json.loads(command("train", "train.csv", "--label", "label", *options, "--json").stdout)
    unused = dict.fromkeys(["shop", "price", "day"], "ignored")
    roles = {"id": "id", "text": "text", "verdict": "category", "order_id": "number", **unused}
    assert found["columns"] == roles | {"label": "label"}
    fitted = TextClassifier(preset="fast", use=["text", "verdict", "order_id"]).fit(frame, "label")
    assert fitted.columns_ == roles


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use": "bdoy"}, 'Did you mean "body"'),
        ({"use": "y"}, "is the label"),
        ({"use": ["body", "x"], "ignore": "x"}, "both --use and --ignore"),
        ({"use": "x", "id": "x"}, "both --use and --id"),
    ],
)
def test_a_mistake_in_use_is_refused(options, message):
    with pytest.raises(TextstackError, match=message):
        dataset(table(20, x=np.arange(20) % 3), np.arange(20) % 2, **options)


def ending_with(*last):
    rows = [(f"the text of row {row}", str(row % 3), str(row % 2)) for row in range(20)] + list(last)
    frame = pl.DataFrame(rows, ["body", "amount", "y"], orient="row")
    return dataset(frame.drop("y"), frame["y"])


@pytest.mark.parametrize(
    "total",
    [(None, "19", "Total"), (None, None, "Total: 600"), ("Total", "19", "10"), ("Total", None, "0.5")],
)
def test_a_row_of_totals_is_no_class(total):
    found, warnings = ending_with(total)
    assert (found.task.classes, found.frame.height) == (("0", "1"), 20)
    assert ["Row 21 is a row of totals" in warning for warning in warnings] == [True]
    found, _ = ending_with(total, ("a real row below it", "1", "1"))
    assert found.rows.tolist() == [*range(20), 21]


@pytest.mark.parametrize(
    "last",
    [
        [("Total", "19", "1")],
        [("sum", None, "7")],
        [("what do I owe", "2", "total")],
        [("what do I owe", "2", "total"), ("12.50", "2", "total")],
    ],
)
def test_a_real_last_row_stays(last):
    assert len(ending_with(*last)[0].rows) == 20 + len(last)


def test_one_row_a_class_is_enough():
    texts = ["the parcel never came", "my password is wrong"]
    assert TextClassifier(preset="fast").fit(texts, ["a", "b"]).predict(texts).tolist() == ["a", "b"]


def test_a_table_of_measurements_alone_keeps_them_all():
    from sklearn.datasets import load_iris

    from textstack import TextClassifier

    X, y = load_iris(return_X_y=True, as_frame=True)
    assert TextClassifier(preset="fast").fit(X, y).score(X, y) > 0.9
