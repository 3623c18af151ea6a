"""Texts as lists of words that a person would recognise, for the wide features."""

import polars as pl

from textstack.features.store import Features

_UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hiragana}\p{Katakana}"
_RUN = rf"\p{{Han}}+|[\w&&[{_UNSPACED}]]+|[\w--[\p{{Han}}{_UNSPACED}]]+"


def plain_text(features: Features, column: str) -> pl.Series:
    """NFKC, in lower case, without white space at the ends."""
    return features.column(column).str.normalize("NFKC").str.to_lowercase().str.strip_chars()


def words(features: Features, column: str) -> pl.Series:
    """A list of words for each row, without punctuation.

    Chinese is cut by jieba's dictionary. Other scripts with no spaces give overlapping pairs of characters.
    """
    runs = features.get(plain_text, column).str.extract_all(_RUN)
    distinct = flatten(runs)["word"].unique()
    chinese = distinct.filter(distinct.str.contains(r"^\p{Han}")).to_list()
    unspaced = distinct.filter(distinct.str.contains(f"^[{_UNSPACED}]")).to_list()
    cuts = {run: [run[at : at + 2] for at in range(max(1, len(run) - 1))] for run in unspaced}
    if chinese:
        import rjieba

        cuts |= {run: rjieba.cut(run) for run in chinese}
    if not cuts:
        return runs
    cut = [[word for run in row for word in cuts.get(run, (run,))] for row in runs.to_list()]
    return pl.Series(cut, dtype=pl.List(pl.String))


def flatten(lists: pl.Series) -> pl.DataFrame:
    """The columns `row` and `word`, in reading order."""
    return lists.to_frame("word").with_row_index("row").filter(lists.list.len() > 0).explode("word")
