"""Freeze release 0.1.0: the model folders in `format-1`, and the table of runs in `runs-1`.

It must be run with the release, commit 55f6308, and its `deep` extra:

    PYTHONPATH=RELEASE/src python tests/models/make.py [NAME ...]

The fixtures stand for files that users hold, so they are never regenerated: a folder that exists is left
alone. If a test of them fails, mend the code. `format-1/types.json`, and the model, rows and probabilities in
`format-1/first`, came with the release.

Beside each model:

    rows.csv       the rows to predict
    expected.json  `predict_proba` for the stack, and for each member and combiner
    labels.json    `predict` for the same
    outputs.json   what `textstack predict` prints, by its options
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC, NuSVC

import textstack

HERE = Path(__file__).resolve().parent
RELEASE = Path(textstack.__file__).parents[2]
sys.path.insert(0, str(RELEASE / "tests"))
import made_up  # noqa: E402
import tiny_encoders  # noqa: E402

NEW_ROWS = 6
TREES = {"n_estimators": 4, "min_child_samples": 4, "early_stopping_rounds": 0, "reg_lambda": 1.0}
FAMILIES = [
    "statistics",
    "lengths",
    "substrings",
    "overlap",
    "textrank",
    "svd",
    "keywords",
    "rates",
    "columns",
]
HEAD = {"landmarks": 12, "penalty": 0.01}
TUNING = {"epochs": 12, "batch": 8, "learning_rate": 0.004}


def command(*arguments):
    line = [sys.executable, "-m", "textstack", *arguments]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def member(kind, name=None, **settings):
    return {"name": name or kind, "kind": kind, **settings}


def fit(table, **options):
    """Save `model`, trained on all but the first rows. Returns those, with gaps and unseen values."""
    classifier = textstack.TextClassifier(**{"folds": 2, "threads": 1, **options})
    classifier.fit(table[NEW_ROWS:], "label").save("model")
    for warning in classifier.warnings_:
        assert "left out" not in warning, warning
    return new_rows(table, classifier.columns_)


def new_rows(table, roles):
    rows = table.drop("label").head(NEW_ROWS).to_dicts()
    texts = [name for name, role in roles.items() if role == "text"]
    unseen = {name: "elsewhere" for name, role in roles.items() if role == "category"}
    rows.append(rows[0] | {name: None for name, role in roles.items() if role != "id"} | {texts[0]: "ruby"})
    rows.append(rows[1] | unseen | {texts[0]: "Navy ＲＵＢＹ, café 42! 质量很好 배송 สวัสดีครับ 🙂?"})
    return pl.DataFrame(rows)


def in_scripts(table):
    """With words in other scripts, which are cut and hashed in their own ways."""
    spellings = {"ruby": "质量很好", "olive": "배송", "baran": "สวัสดีครับ", "kopo": "Café 42!"}
    return table.with_columns(pl.col("text").str.replace_many(spellings))


def in_tokens(table):
    """With each word as one token of the tiny encoders."""
    tokens = {word: f"word{number}" for number, word in enumerate(made_up.FILLER)}
    for topic, cues in enumerate(made_up.CUES.values()):
        tokens |= {cue: f"cue{topic}x{number}" for number, cue in enumerate(cues)}
    return table.with_columns(pl.col(pl.String).exclude("label").str.replace_many(tokens))


def with_echo(table, words):
    """With a second text that repeats the start of the first: a pair that is not symmetric."""
    return table.with_columns(echo=pl.col("text").str.split(" ").list.head(words).list.join(" "))


def encoder(kind):
    """A random encoder, smaller even than the tests' own. torch must not share a process with LightGBM."""
    subprocess.run([sys.executable, __file__, "--encoder", kind], check=True)
    return f"tiny-{kind}"


def build_encoder(kind):
    import torch
    import transformers

    torch.manual_seed(0)
    shape = tiny_encoders.SHAPE | {"hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.2}
    settings = tiny_encoders.ARCHITECTURES[kind] | {"intermediate_size": 16}
    folder = Path(f"tiny-{kind}")
    config = transformers.AutoConfig.for_model(kind, **shape, **settings)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tiny_encoders._tokenizer().save(str(folder / "tokenizer.json"))
    description = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]"}
    (folder / "tokenizer_config.json").write_text(json.dumps(description))


def vectors_file():
    random = np.random.default_rng(0)
    words = [*made_up.FILLER, *(cue for cues in made_up.CUES.values() for cue in cues)]
    lines = [" ".join([word, *map(str, random.normal(size=6).round(3))]) for word in words]
    Path("vectors.txt").write_text("\n".join(lines) + "\n")
    return "vectors.txt"


def binary():
    """The command's `standard` preset, with an id and side columns: decimal commas and day-first dates."""
    table = made_up.mixed(90).with_columns(
        pl.col("price").cast(pl.String).str.replace(".", ",", literal=True),
        pl.col("day").dt.strftime("%d/%m/%Y"),
        pl.col("text").str.slice(0, 24),
        sent=pl.col("day").reverse().dt.strftime("%m/%d/%Y"),
        note=pl.lit("none"),
    )
    table[NEW_ROWS:].write_csv("train.csv")
    options = "--label label --positive green --metric f1 --category shop --folds 2 --threads 1"
    command("train", "train.csv", *options.split(), "--out", "model", "--no-report")
    return new_rows(table, textstack.load("model").columns)


def multiclass():
    """Unbalanced integer classes, the networks, word vectors, and trees that start from the blend."""
    table = in_scripts(made_up.reviews(160, classes=3, noise=0.4))
    table = table.filter((pl.col("label") == "red") | (pl.col("id") % 5 < 2))
    table = table.with_columns(pl.col("label").replace_strict({"red": 2, "green": 10, "blue": -1}))
    members = [
        *("chars-idf", "words-idf", "words-presence"),
        member("network", units=2),
        member("sequence", units=2),
        member("trees", rounds=4, min_rows_in_leaf=4),
        member("wide", families=["keywords", "statistics"], **TREES),
        member("word-vectors", path=vectors_file(), **HEAD),
    ]
    return fit(table, members=members, combiner={"name": "lightgbm", **TREES}, metric="macro-f1")


def multilabel():
    """Joined labels, the zoo's models that fit all labels at once or one by one, and the vote."""
    members = [
        *("words-nb", "naive-bayes", "decision-tree"),
        member("sequence", units=2),
        member("trees", rounds=3, min_rows_in_leaf=4),
        member("wide", families=["keywords", "svd"], **TREES),
        member("mlp", hidden_layer_sizes=[3]),
        member("extra-trees", n_estimators=2),
    ]
    return fit(made_up.tagged(160), members=members, combiner="vote", label_separator="|")


def label_lists():
    """Labels as lists, one of them too rare to be in every split, and trees that start from nothing."""
    table = made_up.tagged(60).with_columns(pl.col("label").str.split("|"))
    table = pl.concat([table, pl.DataFrame({"text": ["violet kopo"], "label": [["purple"]]})])
    members = ["words-nb", "naive-bayes", member("network", units=2)]
    return fit(table, members=members, combiner={"name": "lightgbm", "from_blend": False, **TREES})


def symmetric_pair():
    """Boolean labels, and two texts that may be swapped."""
    table = made_up.pairs(70).with_columns(pl.col("label").cast(pl.Boolean))
    members = [
        *("words-nb", "pair-changes", "pair-overlap", "pair-masks"),
        member("sequence", units=2),
        member("trees", rounds=4, min_rows_in_leaf=4),
        member("word-vectors", path=vectors_file(), **HEAD),
    ]
    return fit(table, members=members, combiner="linear", metric="auc")


def uneven_pair():
    """Float labels, a text many times the other's length, and every wide family."""
    table = with_echo(made_up.mixed(70), 1).with_columns(
        pl.col("text") + " " + pl.col("text").str.slice(0, 22),
        pl.col("label").replace_strict({"red": 0.5, "green": 1.5}),
    )
    members = ["words-nb", "columns", member("wide", grams=["echo"], **TREES)]
    combiner = {"name": "lightgbm", "families": FAMILIES, "from_blend": False, **TREES}
    return fit(table, members=members, combiner=combiner, text=["text", "echo"], date=["day"])


def zoo():
    """Each model of the zoo with each kernel and activation, and own estimators that are saved as arrays."""
    members = [
        *("svm", "decision-tree", "naive-bayes", "random"),
        *(
            member("svm", f"svm-{kernel}", kernel=kernel, coef0=0.5)
            for kernel in ("linear", "poly", "sigmoid")
        ),
        *(member(kind, n_estimators=3) for kind in ("random-forest", "adaboost", "gradient-boosting")),
        member("extra-trees", n_estimators=2, tfidf="chars", longest=2, columns=["text"]),
        member("naive-bayes", "gaussian", distribution="gaussian", var_smoothing=0.1),
        member("softmax", hidden_layer_sizes=[3]),
        member("mlp", hidden_layer_sizes=[6, 4]),
        member("mlp", "mlp-tanh", hidden_layer_sizes=[3], activation="tanh"),
        *(LogisticRegression(), LinearSVC(), RidgeClassifier(), NuSVC()),
    ]
    return fit(made_up.reviews(66, classes=3), members=members, combiner="vote")


def own_estimator():
    """Estimators that are saved by skops."""
    members = ["words-nb", KNeighborsClassifier(3), CalibratedClassifierCV(LinearSVC(), cv=2, ensemble=False)]
    return fit(made_up.reviews(50), members=members, combiner="vote")


def tuned():
    """Each split has its own settings, and the splits are random ones."""
    members = ["naive-bayes", member("wide", families=["keywords"], **TREES)]
    return fit(made_up.reviews(90), members=members, combiner="linear", tune=2, folds=5, repeats=2)


def distilled():
    made_up.reviews(40, seed=1).drop("label").write_csv("unlabelled.csv")
    table = made_up.reviews(50).with_columns(pl.col("text").str.slice(0, 24))
    return fit(table, members=["naive-bayes"], distill="unlabelled.csv")


def exported():
    """Its blend names a member that the export has dropped."""
    rows = fit(made_up.reviews(70), members=["words-nb", "words-presence", "random"], combiner="linear")
    export()
    return rows


def export():
    command("export", "model", "shipped")
    shutil.rmtree("model")
    os.rename("shipped", "model")


def encoder_single():
    """Every member that reads an encoder, on one text and three classes."""
    members = [
        member("encoder", **HEAD),
        member("encoder", "encoder-float32", precision="float32", layers=1, **HEAD),
        member("finetune", trained_layers=1, **TUNING),
        member("textcnn", filters=2, **TUNING),
        member("word-vectors", **HEAD),
    ]
    table = in_tokens(made_up.reviews(600, classes=3, noise=0))
    return fit(table, members=members, combiner="vote", encoder=encoder("bert"))


def encoder_symmetric_pair():
    """The joined reading, a cross-encoder with every layer trained, and similarities for the stacker."""
    name = encoder("bert")
    members = [
        member("encoder", **HEAD),
        member("finetune", **TUNING),
        member("textcnn", filters=2, **TUNING),
    ]
    combiner = {"name": "lightgbm", "similarities": name, **TREES}
    table = made_up.pairs(600)
    # A random encoder cannot learn to compare texts from so few rows, and would be left out.
    cue = pl.when(pl.col("label") == 1).then(pl.lit(" ruby")).otherwise(pl.lit(" navy"))
    cue = pl.when(pl.int_range(pl.len()) % 2 == 0).then(cue).otherwise(pl.lit(""))
    table = table.with_columns(pl.col("first", "second") + cue)
    return fit(in_tokens(table), members=members, combiner=combiner, encoder=name)


def encoder_exported():
    """Multi-label, on a pair that is not symmetric, with another architecture."""
    members = [member("encoder", **HEAD), member("finetune", trained_layers=1, **TUNING)]
    table = with_echo(in_tokens(made_up.tagged(600)), 4)
    rows = fit(table, members=members, combiner="vote", encoder=encoder("mpnet"), label_separator="|")
    export()
    return rows


MODELS = [
    *(binary, multiclass, multilabel, label_lists, symmetric_pair, uneven_pair, zoo, own_estimator, tuned),
    *(distilled, exported, encoder_single, encoder_symmetric_pair, encoder_exported),
]


def freeze_model(make, folder):
    rows = make()
    folder.mkdir()
    for name in [
        "model.json",
        "weights.safetensors",
        *(["config.toml", "oof.csv"] if make is binary else []),
    ]:
        shutil.copy(Path("model", name), folder)
    rows.write_csv(folder / "rows.csv")
    model, rows = textstack.load(folder), pl.read_csv(folder / "rows.csv")
    chances = {name: model.predict_proba(rows, name).round(7).tolist() for name in model.heads}
    write_json(folder / "expected.json", chances)


def freeze_answers(folder):
    model, rows = textstack.load(folder), pl.read_csv(folder / "rows.csv")
    write_json(folder / "labels.json", {name: model.predict(rows, name).tolist() for name in model.heads})
    options = ["--proba --confidence"]
    options += [] if model.target.kind == "multilabel" else ["--abstain 0.7"]
    options += [] if model.target.kind == "multiclass" else ["--min-recall 0.9"]
    outputs = {each: command("predict", folder, folder / "rows.csv", *each.split()) for each in options}
    write_json(folder / "outputs.json", outputs)


def write_json(path, entries):
    lines = [f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in entries.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def freeze_runs(folder):
    """Three runs, outside a repository and in one. The first has a leaderboard score that was replaced."""
    made_up.reviews(60).write_csv("reviews.csv")
    made_up.tagged(60).write_csv("标签.csv")
    train = "train", "--label", "label", "--folds", "2", "--no-report"
    command(*train, "reviews.csv", "--preset", "fast")
    command("runs", "--leaderboard", "1", "0.5")
    git = "git", "-c", "user.name=textstack", "-c", "user.email=textstack@example.com"
    for step in ("init -q", "add reviews.csv", "commit -qm Start"):
        subprocess.run([*git, *step.split()], check=True)
    command(*train, "reviews.csv", "--members", "words-nb,svm", "--metric", "logloss", "--out", "second")
    made_up.reviews(70).write_csv("reviews.csv")
    command(*train, "标签.csv", "--preset", "fast", "--label-separator", "|", "--out", "tags")
    command("runs", "--leaderboard", "3", "0.75")
    command("runs", "--leaderboard", "1", "0.8658")
    folder.mkdir()
    # Git ignores the table under its own name.
    shutil.copy("textstack-runs.jsonl", folder / "table.jsonl")
    (folder / "expected.json").write_text(command("runs", "--json"), "utf-8")
    (folder / "expected.txt").write_text(command("runs"), "utf-8")
    command("runs", "--csv", folder / "expected.csv")


def main(names):
    assert textstack.__version__ == "0.1.0", "Only the release may write these."
    makers = {make.__name__.replace("_", "-"): make for make in MODELS}
    for name in names or ["first", *makers, "runs-1"]:
        print(name, flush=True)
        folder = HERE / name if name == "runs-1" else HERE / "format-1" / name
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            if not folder.exists():
                freeze_runs(folder) if name == "runs-1" else freeze_model(makers[name], folder)
            if name != "runs-1" and not (folder / "outputs.json").exists():
                freeze_answers(folder)


if __name__ == "__main__":
    os.environ |= {"TEXTSTACK_DEVICE": "cpu", "TEXTSTACK_CACHE_MB": "0", "HF_HUB_OFFLINE": "1"}
    build_encoder(sys.argv[2]) if sys.argv[1:2] == ["--encoder"] else main(sys.argv[1:])
