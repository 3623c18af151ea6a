"""What an encoder that cannot be used is reported as."""

from collections.abc import Iterator
from contextlib import contextmanager

from textstack.base.errors import TextstackError, require_extra
from textstack.base.progress import OutOfTime


class DeviceFailed(Exception):
    """The GPU is full or unusable, so the work must be done again on the CPU."""


def require_encoder() -> None:
    """Refuse, with the install command, unless the `encoder` extra is installed."""
    require_extra("encoder", "A pretrained encoder", "onnx", "onnxruntime", "tokenizers", "huggingface_hub")


def require_deep(purpose: str) -> None:
    """The same for the `deep` extra, which adds torch."""
    require_extra("deep", purpose, "torch", "transformers")


def first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


def unusable(reason: str) -> TextstackError:
    """The error for an encoder whose tokenizer, configuration and weights do not work together."""
    return TextstackError(
        f"The pretrained encoder cannot be used: {first_line(reason)}. If it is part of a saved model, copy "
        "the model again or train again. Otherwise choose another --encoder."
    )


def unloadable(folder: object, error: object) -> TextstackError:
    return TextstackError(
        f"The encoder in {folder} cannot be loaded: {first_line(error)}. Choose another --encoder."
    )


def require_known_tokens(largest_id: int, table_rows: int) -> None:
    """Checked on use and not on loading: some published tokenizers have a few more tokens than vectors."""
    if largest_id >= table_rows:
        raise unusable(f"its tokenizer gave token {largest_id:,}, but it has vectors for only {table_rows:,}")


@contextmanager
def encoder_errors() -> Iterator[None]:
    """Report a failure to build or run an encoder as a `TextstackError`."""
    try:
        yield
    except (TextstackError, OutOfTime, DeviceFailed, MemoryError):
        raise
    # Each architecture fails in its own way on a configuration that it cannot work with.
    except Exception as error:
        raise unusable(f"{type(error).__name__}: {error}") from error
