"""Wide features of one text or a pair. Each returns named columns, in time linear in the texts' length."""

import numpy as np
import polars as pl

from textstack.features.segment import flatten, plain_text, words
from textstack.features.sparse.pairs import keeps_order
from textstack.features.store import Features, Pair

_CLAUSE = r"[^,.;:!?\n\r。、،؛؟।]*\w[^,.;:!?\n\r。、،؛؟।]*"
_WINDOW = 5
"""Words within a run of this many are linked. A wider window makes a denser graph, and a slower one."""
_DAMPING = 0.85
"""PageRank's usual value."""
_ITERATIONS = 10
"""Fixed, and not until all texts converge, so that a text's ranks do not depend on the other rows."""
_RANK_DECIMALS = 6
"""Ranks that differ only by rounding errors count as tied."""
_KEYWORDS = 5
"""Kept of each text. With many more, their overlap would be just that of the texts' words."""


def lengths(features: Features, column: str) -> pl.DataFrame:
    text = features.get(plain_text, column)
    found = {
        "characters": text.str.len_chars(),
        "words": features.get(words, column).list.len(),
        "clauses": text.str.count_matches(_CLAUSE),
    }
    return pl.DataFrame(found).cast(pl.Float32)


def length_ratios(features: Features, pair: Pair) -> pl.DataFrame:
    first, second = (features.get(lengths, column) for column in (pair.first, pair.second))
    ratios = ((first + 1) / (second + 1)).select(pl.all().log().name.prefix("log ratio of "))
    return ratios if keeps_order(pair) else ratios.select(pl.all().abs())


def substrings(features: Features, pair: Pair) -> pl.DataFrame:
    """The longest common substring, and so whether one text contains the other."""
    first, second = (features.get(plain_text, column) for column in (pair.first, pair.second))
    both = list(zip(first, second, strict=True))
    known = {texts: longest_common_substring(*texts) for texts in set(both)}
    common = np.array([known[texts] for texts in both], np.float32)
    shares = _shares(common, first.str.len_chars(), second.str.len_chars(), pair)
    return pl.DataFrame(
        {
            "longest common substring": common,
            **{f"longest common substring, share of {side}": share for side, share in shares.items()},
            **{f"{side} is contained": share == 1 for side, share in shares.items()},
        }
    )


def longest_common_substring(first: str, second: str) -> int:
    """Its length, by walking the longer text through the shorter one's suffix automaton.

    A state stands for substrings that end in the same places. `longest` is the length of its longest, and
    `links` leads to the state of the longest suffix that ends in more places.
    """
    shorter, longer = sorted((first, second), key=len)
    moves: list[dict[str, int]] = [{}]
    links, longest, last = [-1], [0], 0
    for character in shorter:
        state, last = last, len(moves)
        moves.append({})
        links.append(0)
        longest.append(longest[state] + 1)
        while state >= 0 and character not in moves[state]:
            moves[state][character] = last
            state = links[state]
        if state < 0:
            continue
        links[last] = target = moves[state][character]
        if longest[target] > longest[state] + 1:
            moves.append(moves[target].copy())
            links.append(links[target])
            longest.append(longest[state] + 1)
            links[target] = links[last] = len(moves) - 1
            while state >= 0 and moves[state].get(character) == target:
                moves[state][character] = links[last]
                state = links[state]
    best = matched = state = 0
    for character in longer:
        while state and character not in moves[state]:
            state = links[state]
            matched = longest[state]
        if character in moves[state]:
            state = moves[state][character]
            matched += 1
            best = max(best, matched)
    return best


def word_overlap(features: Features, pair: Pair) -> pl.DataFrame:
    return _overlap("words", features.get(words, pair.first), features.get(words, pair.second), pair)


def textrank(features: Features, column: str) -> pl.DataFrame:
    """Each text's best `keywords` and their `ranks`: PageRank over the words that stand near each other.

    The texts' graphs are the blocks of one matrix. Ties go to the word that comes first.
    """
    from scipy import sparse

    tokens = flatten(features.get(words, column)).with_row_index("position")
    nodes = tokens.unique(["row", "word"], keep="first", maintain_order=True)
    opening = tokens.select(pl.col("position").min().over("row", "word")).to_series().to_numpy()
    node, row = np.searchsorted(nodes["position"].to_numpy(), opening), tokens["row"].to_numpy()
    graph = sparse.csr_matrix((len(nodes), len(nodes)))
    for step in range(1, _WINDOW):
        later, earlier = node[step:], node[:-step]
        near = (row[step:] == row[:-step]) & (later != earlier)
        graph += sparse.csr_matrix((np.ones(near.sum()), (later[near], earlier[near])), graph.shape)
    graph += graph.T
    ranks = np.ones(len(nodes))
    degrees = np.maximum(graph @ ranks, 1)
    for _ in range(_ITERATIONS):
        ranks = 1 - _DAMPING + _DAMPING * (graph @ (ranks / degrees))
    best = (
        nodes.with_columns(rank=pl.Series(ranks.round(_RANK_DECIMALS)))
        .sort("row", "rank", "position", descending=[False, True, False])
        .group_by("row")
        .agg(keywords=pl.col("word").head(_KEYWORDS), ranks=pl.col("rank").head(_KEYWORDS))
    )
    rows = features.get(words, column).to_frame("words").with_row_index("row")
    joined = rows.join(best, "row", how="left", maintain_order="left")
    return joined.select(pl.col("keywords", "ranks").fill_null([]))


def keyword_ranks(features: Features, column: str) -> pl.DataFrame:
    ranks = features.get(textrank, column)["ranks"]
    return pl.DataFrame({"top TextRank": ranks.list.max(), "mean TextRank of keywords": ranks.list.mean()})


def keyword_overlap(features: Features, pair: Pair) -> pl.DataFrame:
    first, second = (features.get(textrank, column)["keywords"] for column in (pair.first, pair.second))
    return _overlap("TextRank keywords", first, second, pair)


def _overlap(what: str, first: pl.Series, second: pl.Series, pair: Pair) -> pl.DataFrame:
    shared = first.list.set_intersection(second).list.len().to_numpy()
    shares = _shares(shared, first.list.unique().list.len(), second.list.unique().list.len(), pair)
    either = first.list.set_union(second).list.len().to_numpy()
    return pl.DataFrame(
        {
            f"shared {what}": shared,
            f"Jaccard index of {what}": shared / np.maximum(either, 1),
            **{f"shared {what}, share of {side}": share for side, share in shares.items()},
        }
    )


def _shares(common: np.ndarray, first: pl.Series, second: pl.Series, pair: Pair) -> dict[str, np.ndarray]:
    """`common` over the size of each text. Unless the pair keeps its order, that must not show."""
    sizes = np.maximum([first.to_numpy(), second.to_numpy()], 1)
    if not keeps_order(pair):
        return {"the smaller": common / sizes.min(axis=0), "the larger": common / sizes.max(axis=0)}
    return {pair.first: common / sizes[0], pair.second: common / sizes[1]}
