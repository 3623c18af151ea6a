"""Write the fixture for the current model format. Never run it again for a format that has been released."""

import json
import sys
from pathlib import Path

import polars as pl

from textstack import TextClassifier
from textstack.model.folder import FORMAT

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))
import made_up  # noqa: E402
from stored_types import stored_types  # noqa: E402

MEMBERS = [
    *("words-nb", "chars-idf", "columns", "pair-overlap", "pair-masks", "wide"),
    {"name": "network", "units": 1},
    {"name": "sequence", "units": 1},
    {"name": "trees", "rounds": 3},
    {"name": "random-forest", "n_estimators": 2},
    *("softmax", "naive-bayes", "svm", "random"),
]

table = made_up.mixed(40).with_columns(pl.col("text").str.slice(0, 14))
table = table.with_columns(echo=pl.col("text").str.slice(0, 10) + " 好")
model = TextClassifier(members=MEMBERS, folds=2, text=["text", "echo"]).fit(table, "label").model_
folder = HERE / f"format-{FORMAT}"
model.save(folder)
if not (HERE / "rows.csv").exists():
    table.head(4).write_csv(HERE / "rows.csv")
rows = pl.read_csv(HERE / "rows.csv")
expected = {name: model.predict_proba(rows, name).round(7).tolist() for name in model.heads}
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
(folder / "types.json").write_text(json.dumps(stored_types(), indent=1) + "\n")
