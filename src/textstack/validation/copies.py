"""Which texts of a column are near-copies: they have the same wording, or one edits or quotes the other."""

import numpy as np

from textstack.base.workers import Workers
from textstack.validation.groups import first_equal, joined
from textstack.validation.passages import Overlaps, judge_overlaps
from textstack.validation.wording import WORD, Wording

_LEAST_SAME, _LEAST_WHOLE, _LEAST_UNBROKEN, _LEAST_BROKEN = 4 * WORD, 6 * WORD, 8 * WORD, 11 * WORD
"""What two texts must share: if it is all of both, all of one, a single run, or several. Less is often shared
by paraphrases and common phrases, and more would miss the copies of short texts."""
_EDITED_SHARE = 0.7
"""The share of a text that an edit keeps."""
_LONGEST_EDIT = 3 * WORD
"""A longer run of other words is a message of its own, beside a shared signature or in a template."""
_LEAST_EXCLUSIVE, _EXCLUSIVE_PER_OWN = 1.5 * WORD, 4
"""The more texts share a passage, the likelier it is a signature. So the longer it must be to count as a
quotation, and the less else the quoted text may have."""
_NEARLY_AS_LONG = 0.7
"""A text is linked to those it quotes that have this share of the longest. Less lets signatures through."""
_FIRST_MESSAGES = 3
"""How many of a long thread's first messages can join it, one after another. Each costs a pass."""


def copy_groups(wording: Wording, most_rows: float, workers: Workers) -> list[np.ndarray]:
    """Ever wider groups: by the same wording, by edits too, and by quotations too.

    A passage that over `most_rows` rows have makes no edit or quotation, and stands in the way of none.
    """
    same = first_equal(np.where(wording.lengths < _LEAST_SAME, np.uint64(0), wording.fingerprints))
    # Each wording is compared once, so that many retweets do not make their text a stock phrase.
    rows = np.bincount(same, minlength=len(same))
    texts = np.flatnonzero((rows > 0) & (wording.lengths >= _LEAST_WHOLE))

    batches = judge_overlaps(wording.tokens[texts], rows[texts], most_rows, _judge, workers)
    edits, quotations, contained = (np.hstack(found) for found in zip(*batches, strict=True))
    edited = joined(same, texts[edits[:2]])
    quoted = joined(edited, texts[_main_quotations(quotations, wording.lengths[texts])])
    for _ in range(_FIRST_MESSAGES):
        quoted = joined(quoted, _within_one_group(texts[contained[:2]], quoted))
    return [same, edited, quoted]


def _judge(found: Overlaps) -> list[np.ndarray]:
    """The edits, the quotations, and the texts that lie wholly in another.

    Each is `[3, pairs]`: the text, the other, and their shared length.
    """
    pairs, enough = np.stack([found.text, found.other, found.shared]), _shares_enough(found)
    # A very long text has any few common words by chance, so n words count only within (2n)² words.
    enough &= found.other_length / WORD <= np.square(2 * found.shared / WORD)
    is_contained = (found.shared == found.length) & (found.rare == found.length)
    return [pairs[:, enough & kind] for kind in (_is_edit(found), _is_quoted(found), is_contained)]


def _main_quotations(quotations: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The links from each text to about the longest that it quotes.

    A reply may also hold a message that is only its sender's signature, which would chain their threads.
    """
    quoted, quoting, shared = quotations
    longest = np.zeros(len(lengths), np.int64)
    # A text also seems to quote a reply that adds only "thanks", which must not displace what it does quote.
    np.maximum.at(longest, quoting, shared * (lengths[quoted] < lengths[quoting]))
    return quotations[:2, shared >= _NEARLY_AS_LONG * longest[quoting]]


def _within_one_group(links: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The links of the texts whose links all lead to one group.

    The first message of a long thread is in as many texts as a signature is, but those are one group.
    """
    text, group = links[0], groups[links[1]]
    lowest, scattered = np.full(len(groups), len(groups)), np.zeros(len(groups), bool)
    np.minimum.at(lowest, text, group)
    scattered[text[group != lowest[text]]] = True
    return links[:, ~scattered[text]]


def _shares_enough(found: Overlaps) -> np.ndarray:
    in_one_run = np.where(found.shared == found.length, _LEAST_WHOLE, _LEAST_UNBROKEN)
    return found.shared >= np.where(found.runs == 1, in_one_run, _LEAST_BROKEN)


def _is_edit(found: Overlaps) -> np.ndarray:
    # Two fillings of a form share only stock phrases, and differ in several short places.
    fills_a_form = (found.rare < found.shared / 2) & (found.own > _LONGEST_EDIT)
    return (
        (found.shared >= _EDITED_SHARE * found.length)
        & (found.gap <= _LONGEST_EDIT)
        & (found.other_length <= found.length + _LONGEST_EDIT)
        & ~fills_a_form
    )


def _is_quoted(found: Overlaps) -> np.ndarray:
    """Whether `other` quotes `text`."""
    distinctive = (found.rare >= _LEAST_WHOLE) | (found.shared == found.length)
    return distinctive & (found.exclusive >= np.maximum(_LEAST_EXCLUSIVE, _EXCLUSIVE_PER_OWN * found.own))
