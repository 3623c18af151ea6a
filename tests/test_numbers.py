"""Labels that are numbers or grades: the tasks, and their report, explanations, audit and server."""

import json
import re

import browser
import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from scipy import sparse, stats
from sklearn import metrics
from sklearn.linear_model import Ridge

import textstack
from textstack.features.sparse.rows import Sparse
from textstack.kernels.lanes import LANES, lane_array
from textstack.members.linear.solver import BIAS_SCALE, solve
from textstack.server.app import make_app
from textstack.tasks.learn import learn_task

browse = browser.browse

WORTH = {"rusty": -300, "dented": -150, "plain": 0, "polished": 150, "golden": 300}
FILLERS = [
    f"{first}{second}" for first in ("ba", "ko", "mi", "tu", "ze") for second in ("lan", "rek", "sto", "vix")
]
GRADES = ["very low", "low", "medium", "high", "very high"]


def lamps(rows=500, seed=0):
    """Two words set the price. Dearer lamps have several times the noise of cheap ones."""
    random = np.random.default_rng(seed)
    words = random.choice(list(WORTH), (rows, 2))
    worth = 1000 + np.vectorize(WORTH.get)(words).sum(axis=1)
    texts = [
        f"a {first} lamp {' '.join(random.choice(FILLERS, 5))} with a {second} foot"
        for first, second in words
    ]
    return pl.DataFrame({"text": texts, "price": (worth + random.normal(0, (worth - 300) / 12)).round(2)})


def graded(rows=500):
    table = lamps(rows)
    grades = np.array(GRADES)[np.searchsorted([700, 900, 1100, 1300], table["price"])]
    return table.select("text", grade=pl.Series(grades))


@pytest.fixture
def train(command, tmp_path):
    """Gives the saved model, opened again, with what the command printed as `train.said`."""

    def run(table, *options, label="price", status=0):
        table.write_csv(tmp_path / "t.csv")
        fixed = ["--preset", "fast", "--out", "m", "--threads", "1"]
        done = command("train", "t.csv", "--label", label, *fixed, *options, status=status)
        run.said = done.stdout + done.stderr
        assert "could not be" not in run.said
        return None if status else textstack.load(tmp_path / "m")

    return run


# The tasks


def test_metrics_equal_those_of_scikit_learn_and_scipy():
    random = np.random.default_rng(0)
    true = random.integers(0, 5, 300)
    given = (true + random.integers(-2, 2, 300)).clip(0, 4)
    expected = {
        "rmse": metrics.root_mean_squared_error(true, given),
        "mae": metrics.mean_absolute_error(true, given),
        "spearman": stats.spearmanr(true, given).statistic,
        "qwk": metrics.cohen_kappa_score(true, given, weights="quadratic"),
    }
    for kind, names in (("regression", ["rmse", "mae", "spearman"]), ("ordinal", list(expected))):
        task = learn_task(pl.Series("y", true), kind=kind)
        labels, predicted = (task.encode(pl.Series(each)).labels for each in (true, given))
        for name in names:
            assert task.score(name, labels, task.truth(predicted), predicted) == pytest.approx(expected[name])


def test_every_lane_equals_ridge():
    random = np.random.default_rng(0)
    matrix = sparse.random(60, 25, 0.3, "csr", np.float32, random_state=0)
    numbers = matrix @ random.normal(size=25) + random.normal(0, 0.3, 60)
    signs, targets, costs = lane_array(60), lane_array(60), np.geomspace(0.02, 2, LANES)
    for lane in range(LANES):
        seen = np.arange(60) % 4 != lane % 4
        # Centred, so that the bias starts at 0, where Ridge's penalty pulls it.
        signs[:, lane], targets[:, lane] = seen, seen * (numbers - numbers[seen].mean())
    edges = matrix.indptr.astype(np.int64)
    rows = Sparse(edges[:-1], edges[1:], matrix.indices.astype(np.uint32), matrix.data, 25)
    orders = [random.permutation(60) for _ in range(400)]
    found = solve(rows, signs, costs, None, orders, targets=targets).margins(rows)
    inputs = np.column_stack([matrix.toarray(), np.full(60, BIAS_SCALE**0.5)])
    for lane in range(LANES):
        seen = signs[:, lane] != 0
        reference = Ridge(0.5 / costs[lane], fit_intercept=False).fit(inputs[seen], targets[seen, lane])
        np.testing.assert_allclose(found[:, lane], reference.predict(inputs), atol=1e-3)


def test_intervals_cover_their_share_and_follow_uneven_noise(train):
    model, new = train(lamps(3000), "--no-report"), lamps(4000, seed=1)
    low, high = model.predict_interval(new, 0.9).T
    prices, predicted = new["price"].to_numpy(), model.predict(new)
    assert 0.88 <= ((low <= prices) & (prices <= high)).mean() <= 0.92
    assert (high - low)[predicted > 1250].mean() > 1.5 * (high - low)[predicted < 750].mean()


def test_a_model_saved_again_predicts_the_same(train, tmp_path):
    model, new = train(lamps()), lamps(200, seed=1)
    model.save(tmp_path / "again")
    again = textstack.load(tmp_path / "again")
    np.testing.assert_array_equal(again.predict(new), model.predict(new))
    np.testing.assert_array_equal(again.predict_interval(new), model.predict_interval(new))
    assert again.evaluate(new)["score"] < new["price"].std() / 2


def test_an_outlier_does_not_sway_a_model_for_mae(train):
    table, new = lamps(), lamps(300, seed=1)
    clean = train(table, "--metric", "mae").evaluate(new)["score"]
    table[7, "price"] = 1e7
    assert train(table, "--metric", "mae").evaluate(new)["score"] < 1.1 * clean


@pytest.mark.parametrize(
    "spelling", [lambda text: text.replace(".", ","), "${}".format, "{} €".format, "{} USD".format]
)
def test_numbers_are_read_as_people_write_them(spelling):
    prices = lamps(100)["price"]
    cells = pl.Series("price", [spelling(f"{price:.2f}") for price in prices])
    task = learn_task(cells)
    assert not task.classes
    np.testing.assert_allclose(task.encode(cells).labels, prices)


def test_a_stray_word_among_numbers_is_named(train):
    table = lamps(200).cast({"price": pl.String})
    table[5, "price"] = "ask Bob"
    train(table, status=2)
    assert "ask Bob" in train.said


def test_grades_in_words_keep_their_order(train):
    model = train(graded(), "--task", "ordinal", label="grade")
    assert model.classes == GRADES
    assert model.facts["cv_score"] > 0.8
    texts = [f"a {word} lamp balan with a {word} foot" for word in ("rusty", "plain", "golden")]
    assert model.predict(texts).tolist() == ["very low", "medium", "very high"]


# The summary and the report


@pytest.mark.parametrize(("table", "options"), [(lamps, []), (graded, ["--metric", "qwk"])])
def test_the_summary_of_splits_has_only_what_applies(train, table, options):
    table = table()
    model = train(table, "--repeats", "2", *options, label=table.columns[1])
    assert re.search(rf"^split +{model.metric}$", train.said, re.MULTILINE)
    assert "AUC" not in train.said
    assert "nan" not in train.said
    assert ("precision" in train.said) == bool(model.classes)


def test_thresholds_refuses_a_number(train, command):
    train(lamps(100))
    assert "predicts a number" in command("thresholds", "m", status=2).stderr


def test_the_report_of_a_number(train, browse, tmp_path):
    table = lamps()
    table[11, "price"], table[11, "text"] = 2500, "a rusty lamp <b id=injected> with a rusty foot"
    train(table)
    oof = pl.read_csv(tmp_path / "m/oof.csv")
    rmse = metrics.root_mean_squared_error(oof["price"], oof["predicted"])
    with browse(tmp_path / "m/report.html") as page:
        assert float(page.inner_text("#score")) == pytest.approx(rmse, rel=1e-3)
        assert "Better than guessing" in page.inner_text("#verdict")
        assert page.get_attribute("#scatter .dots", "d").count("M") == 500
        assert 0 < float(page.inner_text("#width")) < 4 * rmse
        assert "<b id=injected>" in page.locator("#mistakes tbody tr").first.inner_text()
        low, high = page.locator("#phrases tr").all_inner_texts()
        assert "rusty" in low
        assert "golden" not in low
        assert "golden" in high
        assert not re.search(r"\b(class|classes|grades?|Precision|nan)\b", page.inner_text("body"))


@pytest.mark.parametrize(("rows", "metric"), [(12, "rmse"), (60, "spearman")])
def test_a_small_table_gets_a_report(train, tmp_path, rows, metric):
    train(lamps(rows), "--metric", metric)
    assert ("too few rows for a 90% interval" in (tmp_path / "m/report.html").read_text()) == (rows < 19)


def test_the_report_and_the_summary_weigh_their_scores(train, tmp_path):
    model = train(
        lamps().with_columns(w=pl.when(pl.col("price") > 1200).then(5).otherwise(1)), "--weight", "w"
    )
    score, page = model.facts["cv_score"], (tmp_path / "m/report.html").read_text()
    assert float(re.search(r"<dt>RMSE<dd>([\d.]+)", page)[1]) == pytest.approx(score, rel=1e-3)
    assert re.search(rf"^price +{score:.4f}", train.said, re.MULTILINE)


def test_the_report_of_grades(train, browse, tmp_path):
    train(graded(), "--metric", "qwk", label="grade")
    with browse(tmp_path / "m/report.html") as page:
        assert page.locator(".matrix tbody th").all_inner_texts() == GRADES
        cells = [int(cell.strip() or 0) for cell in page.locator(".matrix tbody td").all_inner_texts()]
        matrix = np.reshape(cells, (5, 5))
        lines = dict(line.split("\t")[:2] for line in page.locator("#distances tbody tr").all_inner_texts())
        assert [int(lines[name]) for name in ("1 too low", "Right", "1 too high")] == [
            matrix.trace(step) for step in (-1, 0, 1)
        ]


# Explanations


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_weights_are_in_the_labels_units_and_add_up(train, metric):
    model, rows = train(lamps(), "--metric", metric), lamps(30, seed=1)
    for found, predicted in zip(textstack.explain(model, rows), model.predict(rows), strict=True):
        assert (found.of, found.probability, found.score) == ("price", None, pytest.approx(predicted))
        assert found.base + sum(part.weight for part in found.columns) == pytest.approx(predicted, rel=1e-4)
    for method in ("exact", "occlusion"):
        [found] = textstack.explain(model, "a golden lamp balan korek misto with a rusty foot", method=method)
        [(_, up)], [(_, down)] = found.strongest(1), found.strongest(1, against=True)
        assert (up.text, down.text) == ("golden", "rusty")
        assert 100 < up.weight < 600
        assert -600 < down.weight < -100


def test_the_command_explains_a_number_in_its_own_words(train, command):
    train(lamps())
    done = command("explain", "m", "a golden lamp with a rusty foot")
    assert 'Raises: "golden" +' in done.stdout
    assert "log-odds" not in done.stdout + done.stderr
    assert "predicts a number" in command("explain", "m", "a lamp", "--class", "high", status=2).stderr


def test_a_grade_is_explained_with_those_above_it(train):
    model, text = train(graded(), "--metric", "qwk", label="grade"), "a polished lamp balan with a plain foot"
    [shares] = model.predict_proba([text])
    for grade, name, share in [
        ("high", "high or higher", shares[3:].sum()),
        ("very low", "very low", shares[0]),
    ]:
        [found] = textstack.explain(model, text, grade)
        assert (found.of, found.probability) == (name, pytest.approx(share, abs=1e-4))
        assert found.base + found.columns[0].weight == pytest.approx(found.score, abs=1e-2)


# The audit and leaks


def test_the_audit_of_a_number(command, tmp_path):
    table, slips = lamps(), [3, 50, 400]
    for row in slips:
        table[row, "price"] = table[row, "price"] * 3
    twins = table[[10, 20]].with_columns(pl.col("price") + pl.Series([5, 600]))
    table.vstack(twins).write_csv(tmp_path / "t.csv")
    lamps(300, seed=1).with_columns(pl.col("price") + 400).write_csv(tmp_path / "new.csv")
    arguments = ["audit", "t.csv", "--label", "price", "--test", "new.csv", "--duplicates", "d.csv"]
    found = json.loads(command(*arguments, "--json").stdout)
    assert {each["row"] for each in found["wrong_labels"]["first"][:4]} == {*slips, 501}
    assert found["wrong_labels"]["likely"] < 15
    assert [each["rows"] for each in found["conflicts"]["first"]] == [[20, 501]]
    assert [(each["column"], each["measure"]) for each in found["test"]["drift"]["shifts"]] == [
        ("price", "labels")
    ]
    assert "the median is" in command(*arguments).stdout


def test_a_near_copy_of_the_number_is_a_leak_and_a_correlated_column_is_not(train):
    table, random = lamps(), np.random.default_rng(1)
    table = table.with_columns(
        with_tax=pl.col("price") * 1.2 + random.normal(0, 5, 500),
        estimate=pl.col("price") + random.normal(0, 80, 500),
    )
    assert train(table).schema.features == ("text", "estimate")


def test_textstacks_own_numbers_are_never_features(train):
    table, random = lamps(), np.random.default_rng(1)
    guess = pl.col("price") + random.normal(0, 150, 500)
    model = train(table.with_columns(predicted=guess, low=guess - 200, high=guess + 200))
    assert model.schema.features == ("text",)
    assert train(table.with_columns(low=guess)).schema.features == ("text", "low")


# The server


def test_the_server_gives_numbers_and_intervals(train):
    model, rows = train(lamps()), lamps(3, seed=1).select("text")
    client, body = TestClient(make_app(model)), {"rows": rows.to_dicts()}
    assert client.post("/predict", json=body).json()["predictions"] == [
        {"label": pytest.approx(number)} for number in model.predict(rows)
    ]
    found = client.post("/predict", json=body | {"interval": 0.8}).json()["predictions"]
    np.testing.assert_allclose(
        [[each["low"], each["high"]] for each in found], model.predict_interval(rows, 0.8)
    )
    for interval in (90, "0.9", True, 0.9999):
        assert client.post("/predict", json=body | {"interval": interval}).status_code == 422
    explanation = client.post("/explain", json=body).json()["explanations"][0]
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["Prediction"]["properties"].keys() == found[0].keys()
    assert schemas["Explanation"]["properties"].keys() == explanation.keys()


def test_the_server_has_no_interval_for_grades(train):
    client = TestClient(make_app(train(graded(), "--metric", "qwk", label="grade")))
    body = {"rows": [{"text": "a golden lamp with a golden foot"}]}
    assert list(client.post("/predict", json=body).json()["predictions"][0]["probabilities"]) == GRADES
    assert "predicts a number" in client.post("/predict", json=body | {"interval": 0.9}).json()["detail"]


@pytest.mark.parametrize("coverage", [0.8, 0.9])
def test_intervals_are_no_wider_than_asked_where_labels_crowd_at_a_ceiling(coverage):
    from textstack.tasks.intervals import Errors

    random = np.random.default_rng(0)
    signal = random.normal(4.6, 1, 40_000)
    labels = np.clip(np.round(signal + random.normal(0, 0.8, len(signal))), 1, 5)
    predicted = np.clip(0.7 * signal + 1, 1, 4.95)
    low, high = Errors.of(labels[:10_000], predicted[:10_000]).interval(predicted[10_000:], coverage).T
    assert np.mean((low <= labels[10_000:]) & (labels[10_000:] <= high)) == pytest.approx(coverage, abs=0.015)
