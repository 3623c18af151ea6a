"""Which of a table's texts is the main one. The other columns are side columns."""

from textstack.features.store import Features


def texts_by_size(features: Features) -> tuple[str, ...]:
    """The text columns, from the one with the most distinct text to the one with the least."""
    names = features.layout.texts
    if len(names) < 2:
        return names
    return tuple(sorted(names, key=lambda name: -int(features.column(name).unique().str.len_bytes().sum())))


def main_texts(features: Features) -> tuple[str, ...]:
    """The largest text, with its partner if the two can be swapped. Empty if the table has no text."""
    largest = features.learn(texts_by_size)[:1]
    for pair in features.layout.pairs:
        if pair.symmetric and largest[0] in (pair.first, pair.second):
            return pair.first, pair.second
    return largest


def identifying_texts(features: Features) -> tuple[str, ...]:
    """The main texts and those paired with them. Two rows that agree on these are one example."""
    main = main_texts(features)
    pairs = [(pair.first, pair.second) for pair in features.layout.pairs if not pair.uneven]
    paired = {name for pair in pairs if set(pair) & set(main) for name in pair}
    return tuple(name for name in features.layout.texts if name in main or name in paired)
