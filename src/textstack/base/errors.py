"""The one error that users see, and the wording shared by its messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec

_LEAST_SIMILARITY = 0.4
"""For "Did you mean". Lower catches worse typing, and suggests more names that were not meant."""


class TextstackError(ValueError):
    """A mistake in the input. The message names the cause and the fix."""


class TextstackWarning(UserWarning):
    """Something about the rows to predict that the user may need to act on."""


def listed(names: Iterable[object], most: int = 20) -> str:
    """The names joined by commas, cut short after `most`."""
    items = [str(name) for name in names]
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def unknown(kind: str, name: str, valid: Iterable[str], where: str = "") -> TextstackError:
    """The error for a name that is not one of `valid`, with the nearest valid one."""
    names = list(valid)
    folded = {choice.casefold(): choice for choice in names}
    nearest = get_close_matches(name.casefold(), folded, n=1, cutoff=_LEAST_SIMILARITY)
    hint = f' Did you mean "{folded[nearest[0]]}"?' if nearest else ""
    place = f" in {where}" if where else ""
    return TextstackError(f'No {kind} "{name}"{place}.{hint} Choose from: {listed(names, 40)}.')


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse, with the install command, unless the modules of an optional extra are installed."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise TextstackError(
            f"{purpose} needs {listed(missing)}. In the textstack folder, run: pip install '.[{extra}]'"
        )
