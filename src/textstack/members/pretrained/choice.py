"""Which pretrained encoder the deep members use, and which columns they read."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from textstack.base.errors import TextstackError
from textstack.encoders import hub
from textstack.encoders.checkpoint import Checkpoint, TokenTable
from textstack.encoders.errors import require_encoder
from textstack.encoders.tokens import SavedTokenizer
from textstack.features.main_text import texts_by_size
from textstack.features.store import Features
from textstack.members.protocol import Job, Unsuited

ENGLISH = "sentence-transformers/all-mpnet-base-v2"
CHINESE = "google-bert/bert-base-chinese"
OTHER = "FacebookAI/xlm-roberta-base"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SECOND = {ENGLISH: "intfloat/e5-small-v2", CHINESE: MULTILINGUAL, OTHER: MULTILINGUAL}
"""For each default, a small encoder that was trained in another way, and so sees what the first misses."""

_TABLE_TOKENS = 256
"""Read of each text by the members that use the token table. More lose less of it, and take longer."""
_TABLE_AXES = 256
"""Kept of each token's vector. More keep more of it, in a larger model."""
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 2000, 1000
"""The language shows in a sample, so the guess takes the same time on a table of any size."""
_ENGLISH_WORDS = r"\b(the|and|of|it|for|you|that|with|my|this|are|not|have|how|what|can|but|from|they|she)\b"
"""Frequent in English, and rare in the other languages that use its alphabet."""
_LEAST_ENGLISH_SHARE = 0.06
"""Of the words. Lower takes terse English for English, but also other languages that quote some."""
_MOST_KANA_IN_CHINESE = 0.05
"""For each Han character. Japanese uses those too, but always with kana between them."""
_REMEMBERED = 10
"""Results of reading an encoder's folder. Each saves a slow load, and may hold a whole encoder in memory."""


def default_encoder(features: Features) -> tuple[str, str]:
    """The language of the main text, as far as it matters here, and the encoder for it."""
    column = features.column(features.learn(texts_by_size)[0])
    sample = column.gather_every(max(1, len(column) // _SAMPLE_ROWS)).str.head(_SAMPLE_CHARACTERS)
    sample = sample.str.to_lowercase()

    def count(pattern: str) -> int:
        return int(sample.str.count_matches(pattern).sum())

    han, other_words = count(r"\p{Han}"), count(r"[\p{L}\p{M}--\p{Han}]+")
    if han > other_words and count(r"[\p{Hiragana}\p{Katakana}]") < _MOST_KANA_IN_CHINESE * han:
        return "Chinese", CHINESE
    if count(_ENGLISH_WORDS) > _LEAST_ENGLISH_SHARE * (han + other_words):
        return "English", ENGLISH
    return "neither English nor Chinese", OTHER


def encoder_name(job: Job, requested: str | None) -> str:
    """The one requested, or else the default, which is reported once."""
    if requested:
        return requested
    language, name = job.features.learn(default_encoder)
    note_once(job, f"The text looks {language}, so the encoder is {name}. --encoder chooses another.")
    return name


def note_once(job: Job, message: str) -> None:
    if message not in job.reporter.log:
        job.reporter.note(message)


def check_text(job: Job) -> None:
    if not job.features.layout.texts:
        raise Unsuited("the table has no text column")


def check_encoder(job: Job, requested: str | None) -> None:
    """Refuse, with the fix, unless the extra is installed and the encoder is here or can be downloaded."""
    check_text(job)
    require_encoder()
    hub.locate(encoder_name(job, requested))


def check_positive(member: Any, *settings: str) -> None:
    for name in settings:
        if (value := getattr(member, name)) is not None and not value > 0:
            raise TextstackError(f'The setting "{name}" must be above 0, not {value}.')


def load_checkpoint(name: str, layers: int | None, tokens: int, precision: str) -> Checkpoint:
    """Members that ask for the same encoder get one object, which a model then stores once."""
    return from_folder("read", name, name, layers, tokens, precision)


def load_tokenizer(name: str, tokens: int) -> SavedTokenizer:
    return from_folder("tokenizer", name, name, tokens)


def from_folder(function: str, name: str, *arguments: Any) -> Any:
    """The result of that function of `encoders.folder`, remembered while the folder is unchanged."""
    folder = hub.locate(name)
    stamp = tuple((file.name, file.stat().st_mtime_ns) for file in sorted(folder.iterdir()) if file.is_file())
    return _remembered(function, folder, stamp, arguments)


@lru_cache(maxsize=_REMEMBERED)
def _remembered(function: str, folder: Path, stamp: object, arguments: tuple[Any, ...]) -> Any:
    # Imported late, because it needs the extra.
    from textstack.encoders import folder as reader

    return getattr(reader, function)(folder, *arguments)


def load_table(name: str) -> TokenTable:
    """The encoder's token vectors. The members that use them get one object, which a model stores once."""
    return from_folder("token_table", name, _TABLE_TOKENS, _TABLE_AXES)
