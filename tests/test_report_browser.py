"""The report as a reader sees it, in headless Chromium."""

import browser
import made_up
import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from textstack import TextClassifier

browse = browser.browse
MARKUP = "</script></title><img src=x onerror=alert(1)><b id=injected>\"'&amp; {{ 7 * 7 }} <!--"


def fitted(table, label="label", **options):
    return TextClassifier(preset="fast", threads=1, **options).fit(table, label)


def saved(classifier, folder):
    classifier.report().save(folder / "report.html")
    return folder / "report.html"


def counts(page):
    return [int(page.inner_text(f"#{name}").replace(",", "")) for name in ("tn", "fp", "fn", "tp")]


def curve(page, chart):
    points = page.get_attribute(f"#{chart} .curve", "points").replace(" ", ",").split(",")
    across, down = np.array(points, float).reshape(-1, 2).T
    return across / 240, 1 - down / 200


def slide(page, slider, threshold):
    page.focus(f"#{slider}")
    page.keyboard.press("Home")
    while page.inner_text(f"#{slider}-value") != threshold:
        page.keyboard.press("ArrowRight")


@pytest.mark.parametrize("positive", ["green", "red"])
def test_the_slider_and_the_curves_match_scikit_learn(browse, tmp_path, positive):
    classifier = fitted(made_up.reviews(500, noise=0.4), metric="f1", positive=positive)
    oof = classifier.out_of_fold()
    truth, probabilities = (oof["label"] == positive).to_numpy(), oof[f"p_{positive}"].to_numpy()

    def expected(threshold):
        return metrics.confusion_matrix(truth, probabilities >= threshold).ravel().tolist()

    with browse(saved(classifier, tmp_path)) as page:
        assert page.inner_text("#score") == f"{classifier.cv_score_:.3f}"
        tuned = expected(classifier.model_.head().decision.thresholds[0])
        assert counts(page) == tuned
        slide(page, "threshold", "0.15")
        assert counts(page) == expected(0.15) != tuned
        page.click("#reset")
        assert counts(page) == tuned

        assert metrics.auc(*curve(page, "roc")) == pytest.approx(
            metrics.roc_auc_score(truth, probabilities), abs=0.005
        )
        average = metrics.average_precision_score(truth, probabilities)
        assert metrics.auc(*curve(page, "pr")) == pytest.approx(average, abs=0.02)
        observed, predicted = calibration_curve(truth, probabilities, n_bins=10)
        np.testing.assert_allclose(curve(page, "calibration"), [predicted, observed], atol=0.005)


def test_each_of_several_labels_has_its_own_threshold(browse, tmp_path):
    classifier = fitted(made_up.tagged(), label_separator="|")
    oof = classifier.out_of_fold()
    with browse(saved(classifier, tmp_path)) as page:
        assert sum(counts(page)) == 4 * 200
        page.select_option("#series", label="red")
        given = oof["p_red"] >= classifier.model_.head().decision.describe()["thresholds"]["red"]
        assert (
            counts(page) == metrics.confusion_matrix(oof["label"].str.contains("red"), given).ravel().tolist()
        )
        page.press("#confidence", "Home")
        assert page.inner_text("#answered").startswith("200 rows (100.0%)")


@pytest.mark.parametrize(
    ("table", "heading", "green"),
    [
        (made_up.reviews(), "Better than guessing", True),
        (made_up.reviews(noise=1), "No better than guessing", False),
        (made_up.reviews(4, classes=4, noise=0), "No score", False),
    ],
    ids=["signal", "noise", "one row a class"],
)
def test_only_a_model_that_beats_guessing_looks_green(browse, tmp_path, table, heading, green):
    with browse(saved(fitted(table, text=["text"]), tmp_path)) as page:
        title = page.locator("#verdict h2")
        colour = title.evaluate("title => getComputedStyle(title).color.match(/\\d+/g).map(Number)")
        assert (title.inner_text(), colour[1] == max(colour)) == (heading, green)


def test_markup_is_displayed_as_text(browse, tmp_path):
    table = made_up.mixed().with_columns(pl.col("text", "label", "shop") + MARKUP)
    table = table.with_columns(id=pl.col("id").cast(pl.String) + MARKUP)
    table[0, "label"] = MARKUP
    table = table.rename(lambda name: name + MARKUP)
    classifier = fitted(table, "label" + MARKUP, id="id" + MARKUP, category=["shop" + MARKUP])
    with browse(saved(classifier, tmp_path)) as page:
        assert page.locator("#injected, img").count() == 0
        assert page.locator("script").count() == 2
        assert MARKUP in page.title()
        parts = "h1 #verdict #latest #confusion #classes #phrases #importance #slices #warnings .text .id"
        for part in [*parts.split(), "#other-scores"]:
            assert MARKUP in page.locator(part).first.text_content(), part
        assert MARKUP in page.locator("#series option").all_text_contents()
        assert sum(counts(page)) == 3 * 300


def test_many_classes_in_many_scripts_fit_a_phone(browse, tmp_path):
    random = np.random.default_rng(0)
    stems = ["a_very_long_class_name_without_any_spaces_in_it_", "שאלה על ", "退款问题", "ปัญหาการชำระเงิน"]
    codes = np.arange(77).repeat(6)
    cued = np.where(random.random(len(codes)) < 0.1, random.permutation(codes), codes)
    table = pl.DataFrame(
        {
            "text": [f"مرحبا cue{code} {made_up.sentence(random)} {'x' * 90}" for code in cued],
            "label": [f"{stems[code % 4]}{code}" for code in codes],
        }
    )
    with browse(saved(fitted(table, members=["words-idf"], folds=2), tmp_path), width=360) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator(".matrix tbody tr").count() == page.locator("#classes tbody tr").count() == 77
        assert page.locator(".text p").first.evaluate("text => getComputedStyle(text).direction") == "rtl"

        def scores():
            return [float(cell) for cell in page.locator("#classes td.bar:visible").all_inner_texts()]

        weakest_first = scores()
        assert weakest_first == sorted(weakest_first)
        page.dblclick("#classes th:last-child")
        assert scores() == weakest_first[::-1]
        page.fill("#classes input", "退款")
        assert len(scores()) == 19


def test_a_cut_word_is_finished(browse, tmp_path):
    random = np.random.default_rng(0)
    filler = ["今天", "我们", "这个", "东西", "觉得", "已经"]
    cues = ["电影", "水果", "电视", "水果", "电影", "水果"] * 30
    texts = ["".join(random.permutation([cue, *random.choice(filler, 4)])) for cue in cues]
    classifier = fitted(pl.DataFrame({"text": texts, "label": ["a", "b"] * 90}), text=["text"])
    with browse(saved(classifier, tmp_path)) as page:
        first = page.locator(".chips bdi").first
        assert (first.inner_text(), first.locator(".rest").last.inner_text()) == ("电影", "影")


def test_it_works_in_a_notebook_frame_and_cannot_reach_the_notebook(browse, tmp_path):
    report = fitted(made_up.reviews()).report()
    (tmp_path / "notebook.html").write_text('<meta charset="utf-8">' + report._repr_html_(), "utf-8")
    with browse(tmp_path / "notebook.html") as page:
        frame = page.frames[1]
        frame.wait_for_selector("#tp:not(:empty)")
        frame.click("nav a:last-child")
        assert sum(counts(frame)) == 200
        assert frame.evaluate("scrollY") > 0
        assert frame.evaluate("origin") == "null"
