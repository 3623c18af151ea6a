"""The commands and snippets in the README and the manual run as written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *(f"docs/{name}.md" for name in ("predicting", "python", "model-folder"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, command):
    shutil.copytree(ROOT / "examples", "examples")
    lines = [part.strip() for block in blocks(page, "sh") for part in re.split("\n|&&", block)]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("textstack ")]
    runnable = [words for words in commands if words[0] != "serve" and "train.csv" not in words]
    for words in runnable:
        command(*words)
    for snippet in blocks(page, "python"):
        exec(snippet, {})
    assert runnable or blocks(page, "python")


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("[deb]*/*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text("utf-8"))
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_every_option_is_documented_and_reaches_each_front_end():
    from dataclasses import fields
    from inspect import signature

    from textstack import TextClassifier, TextRegressor
    from textstack.base.options import Options
    from textstack.cli.train import train

    names = {field.name for field in fields(Options)}
    assert set(signature(train).parameters) == names | {"as_json", "config"}
    of_classifier, of_regressor = TextClassifier().get_params(), TextRegressor().get_params()
    assert of_classifier.keys() - names == {"verbose", "pickle_rows"}
    assert of_regressor.items() <= of_classifier.items()
    assert of_classifier.keys() - of_regressor.keys() == {"task", "positive", "label_separator", "empty"}
    manual = (ROOT / "docs/options.md").read_text("utf-8")
    assert [name for name in names - {"data"} if f"--{name.replace('_', '-')}" not in manual] == []
