"""Every option of a training run, and its TOML form. The command line and Python share these names."""

import tomllib
import types
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from textstack.base.errors import TextstackError, unknown

Metric = Literal["auc", "f1", "macro-f1", "accuracy", "logloss", "qwk", "rmse", "mae", "spearman"]
Kind = Literal["binary", "multiclass", "multilabel", "ordinal", "regression"]
Preset = Literal["fast", "standard", "deep", "best"]

_SEED_LIMIT = 1 << 30
"""Leaves room to add to a seed, for each fold for example, within a 32-bit integer."""


@dataclass(frozen=True)
class Options:
    """See docs/options.md."""

    data: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    out: str | None = None
    test: str | None = None
    like: str | None = None
    no_report: bool = False

    no_header: bool = False
    encoding: str | None = None
    separator: str | None = None
    no_quotes: bool = False
    sheet: str | None = None

    text: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    date: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    id: str | None = None

    pair: tuple[str, ...] = ()
    weight: str | None = None

    task: Kind | None = None
    metric: Metric | None = None
    positive: str | None = None
    label_separator: str | None = None
    empty: Literal["none", "unlabelled"] | None = None

    folds: int = 5
    repeats: int | None = None
    holdout: float | None = None
    group: str | None = None
    fold_column: str | None = None
    order_by: str | None = None

    preset: Preset = "standard"
    members: tuple[Any, ...] = ()
    combiner: Any = "auto"
    encoder: str | None = None
    no_cascade: bool = False
    tune: int = 0
    distill: str | None = None
    time_limit: float | None = None
    seed: int = 0
    threads: int | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        least = {"folds": 2, "repeats": 1, "tune": 0, "seed": 0, "threads": 1}
        for name, bound in least.items():
            if (value := getattr(self, name)) is not None and value < bound:
                raise TextstackError(f"--{name} must be at least {bound}, not {value}.")
        if self.seed >= _SEED_LIMIT:
            raise TextstackError(f"--seed must be below {_SEED_LIMIT:,}, not {self.seed:,}.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise TextstackError(f"--holdout is a share between 0 and 1, such as 0.3, not {self.holdout}.")
        if self.time_limit is not None and not self.time_limit > 0:
            raise TextstackError(f"--time-limit is a number of seconds above 0, not {self.time_limit}.")
        if self.like and not self.test:
            raise TextstackError("--like shapes the predictions for a test file. Name one with --test.")
        other_splits = self.fold_column or self.repeats or self.holdout
        if other_splits and self.folds != Options.folds:
            raise TextstackError(
                "--folds has no effect with --fold-column, --repeats or --holdout. Keep one."
            )
        clashes = [("fold_column", name) for name in ("repeats", "holdout", "order_by", "group")]
        for first, second in [*clashes, ("order_by", "repeats")]:
            if getattr(self, first) is not None and getattr(self, second) is not None:
                raise TextstackError(f"--{_key(first)} and --{_key(second)} both set the splits. Keep one.")

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Options":
        """From a user's values, checked. None means the default."""
        given = {name: value for name, value in values.items() if value is not None}
        if isinstance(given.get("pair"), list | tuple):
            given["pair"] = [_spelt_pair(pair) for pair in given["pair"]]
        return cls(**checked(cls, given, "option"))

    def to_toml(self) -> str:
        """The config that repeats this run. Where it runs and where it writes are left out."""
        import tomli_w

        values = {
            f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("out", "threads", "cluster")
        }
        for name in ("data", "label"):
            values[name] = values[name][0] if len(values[name]) == 1 else values[name]
        values["members"] = [m if isinstance(m, str | dict) else type(m).__name__ for m in self.members]
        return tomli_w.dumps({_key(name): _plain(value) for name, value in values.items() if _is_set(value)})


def read_config(path: Path) -> dict[str, Any]:
    """The checked options in a TOML file."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise TextstackError(f"Cannot read the config {path}: {error.strerror}.") from error
    except ValueError as error:
        raise TextstackError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    return checked(Options, values, "config key", str(path))


def checked(owner: type, values: dict[str, Any], kind: str, where: str = "") -> dict[str, Any]:
    """`values` as arguments for the dataclass `owner`. Names may use dashes or underscores."""
    hints = get_type_hints(owner)
    names = [field.name for field in fields(owner) if field.init]
    arguments = {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if name not in names:
            raise unknown(kind, key, map(_key, names) if owner is Options else names, where)
        arguments[name] = _converted(hints[name], value, key)
    return arguments


def _converted(hint: Any, value: Any, name: str) -> Any:
    """`value` as the type `hint`. A value for a type that is not known here is passed as it is."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        wanted = [argument for argument in arguments if argument is not type(None)]
        return value if value is None or len(wanted) > 1 else _converted(wanted[0], value, name)
    if origin is Literal:
        if value not in arguments:
            raise unknown(name, str(value), map(str, arguments))
        return value
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_converted(arguments[0], item, name) for item in items)
    if hint is str and not isinstance(value, list | tuple | dict):
        return str(value)
    if isinstance(value, bool):
        if hint is bool:
            return value
    elif hint is int and isinstance(value, Integral):
        return int(value)
    elif hint is float and isinstance(value, Real):
        return float(value)
    expected = {str: "one text", int: "a whole number", float: "a number", bool: "true or false"}
    if hint in expected:
        raise TextstackError(f'"{name}" takes {expected[hint]}, not {value!r}.')
    return value


def _spelt_pair(pair: Any) -> Any:
    """`("A", "B")` or `("A", "B", "ordered")` as the command spells it. Anything else is left as it is."""
    if not isinstance(pair, list | tuple) or len(pair) < 2:
        return pair
    return ":".join([f"{pair[0]},{pair[1]}", *map(str, pair[2:])])


def _key(name: str) -> str:
    return name.replace("_", "-")


def _is_set(value: Any) -> bool:
    return value is not None and value is not False and value not in ((), [])


def _plain(value: Any) -> Any:
    """TOML has no null and no Python objects."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float) else repr(value)
