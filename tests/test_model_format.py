"""Format 2: tags that outlive the code, and files that cannot mislead a kernel however they were edited."""

import copy
import dataclasses
import json
import sys
import types
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file, save_file

import textstack
from textstack import TextstackError, load
from textstack.base.stored import Stored
from textstack.members.linear.blend import Blend
from textstack.model.format.archive import _checksum
from textstack.model.format.tree import pack, unpack
from textstack.model.format.types import TYPES, StoredType

FROZEN = Path(__file__).parent / "models"
MODELS = sorted(path.parent for path in FROZEN.glob("format-1/*/model.json"))
WITHOUT_TORCH = [folder for folder in MODELS if not folder.name.startswith("encoder")]


@pytest.fixture
def saved(tmp_path):
    load(FROZEN / "format-1/binary").save(tmp_path / "model")
    return tmp_path / "model"


def probabilities(folder):
    return load(folder).predict_proba(pl.read_csv(FROZEN / "format-1/binary/rows.csv", infer_schema=False))


def objects(tree):
    """Every stored object in a tree."""
    if isinstance(tree, dict) and "$type" in tree:
        yield tree
    for entry in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from objects(entry)


def edit(folder, change):
    """Apply `change(tree, arrays)` to a saved model, and give it a valid checksum."""
    arrays = load_file(folder / "weights.safetensors")
    content = json.loads(arrays.pop("tree").tobytes())
    del arrays["checksum"]
    change(content["root"], arrays)
    arrays["tree"] = np.frombuffer(json.dumps(content).encode(), np.uint8)
    save_file(arrays | {"checksum": np.array([_checksum(arrays)], np.uint32)}, folder / "weights.safetensors")


def first(tree, tag):
    return next(each for each in objects(tree) if each["$type"] == tag)


def test_a_file_names_its_arrays_and_no_python_module(saved):
    arrays = load_file(saved / "weights.safetensors")
    assert arrays["/scorers/chars-nb/levels"].dtype == np.int8
    assert {each["$type"] for each in objects(json.loads(arrays["tree"].tobytes()))} <= TYPES.keys()


def test_a_stored_class_can_be_moved_and_renamed(saved, monkeypatch):
    before = probabilities(saved)
    home = types.ModuleType("textstack.elsewhere")
    body = {name: value for name, value in vars(Blend).items() if isinstance(value, types.FunctionType)}
    fields = [(field.name, field.type) for field in dataclasses.fields(Blend)]
    methods = {name: method for name, method in body.items() if not name.startswith("__")}
    home.Mixture = dataclasses.make_dataclass("Mixture", fields, bases=Blend.__bases__, namespace=methods)
    home.Mixture.__module__ = home.__name__
    monkeypatch.setitem(sys.modules, home.__name__, home)
    monkeypatch.delattr("textstack.members.linear.blend.Blend")
    monkeypatch.setitem(TYPES, "blend", StoredType("elsewhere:Mixture"))

    for folder in (saved, FROZEN / "format-1/binary"):
        assert isinstance(load(folder).head("linear").steps[0], home.Mixture)
        assert np.array_equal(probabilities(folder), before)
    load(saved).save(saved.with_name("again"))
    assert (saved.with_name("again") / "weights.safetensors").read_bytes() == (
        saved / "weights.safetensors"
    ).read_bytes()


def test_an_earlier_version_of_a_type_is_upgraded(saved, monkeypatch):
    before = probabilities(saved)

    def as_version_1(tree, arrays):
        for blend in (each for each in objects(tree) if each["$type"] == "blend"):
            blend["offset"] = blend.pop("bias")

    def upgrade(fields):
        return {"bias" if name == "offset" else name: value for name, value in fields.items()}

    edit(saved, as_version_1)
    monkeypatch.setitem(TYPES, "blend", dataclasses.replace(TYPES["blend"], upgrades=(upgrade,)))
    assert np.array_equal(probabilities(saved), before)


def test_every_stored_class_has_one_tag():
    for path in Path(textstack.__file__).parent.rglob("*.py"):
        module = ".".join(path.relative_to(Path(textstack.__file__).parent).with_suffix("").parts)
        if not module.startswith(("encoders.pytorch", "server", "__")):
            import_module(f"textstack.{module.removesuffix('.__init__')}")

    def leaves(kind):
        own = [each for each in kind.__subclasses__() if each.__module__.startswith("textstack.")]
        return {leaf for each in own for leaf in leaves(each)} if own else {kind}

    tagged = [stored.load_class() for stored in TYPES.values()]
    assert len(set(tagged)) == len(tagged)
    # An estimator that skops cannot hold is deliberately without one.
    assert {kind.__name__ for kind in leaves(Stored) - set(tagged)} - {"Mixture"} == {"UnsavedEstimator"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"$type": "oracle"}, 'holds the type "oracle", which this textstack does not know'),
        ({"$type": "model.format.folder:Path"}, "does not know"),
        ({"$version": 99}, 'version 99 of the type "blend"'),
    ],
)
def test_an_unknown_type_is_not_called_damage(saved, change, message):
    edit(saved, lambda tree, arrays: first(tree, "blend").update(change))
    with pytest.raises(TextstackError, match=message) as refusal:
        load(saved)
    assert "damaged" not in str(refusal.value)


def test_an_edited_file_is_refused_with_what_is_wrong(saved):
    name = "/scorers/chars-nb/levels"
    edit(saved, lambda tree, arrays: arrays.update({name: arrays[name][:-5]}))
    with pytest.raises(TextstackError, match=r'damaged.*in a "linear", expected'):
        load(saved)


def test_scorers_that_share_each_other_cannot_make_endless_work():
    tree = {"$type": "blend", "$version": 1, "$id": 0, "members": {"$tuple": ["a"]}}
    tree |= {"weights": {"$array": "weights"}, "bias": {"$array": "bias"}}
    for level in range(1, 60):
        tree = {"$type": "mean", "$version": 1, "$id": level, "parts": [tree, {"$same": level - 1}]}
    with pytest.raises(ValueError, match="uses of objects"):
        unpack(tree, {"weights": np.ones((1, 1), np.float32), "bias": np.ones(1, np.float32)})


def array_fields(tree):
    """(tag, field, array name) for the arrays that each object holds itself, also in lists and dicts."""

    def names(value):
        if isinstance(value, dict) and "$array" in value:
            yield value["$array"]
        elif isinstance(value, list) or (isinstance(value, dict) and "$type" not in value):
            for entry in value.values() if isinstance(value, dict) else value:
                yield from names(entry)

    seen = set()
    for each in objects(tree):
        for field, value in each.items():
            if (each["$type"], field) not in seen and (found := list(names(value))):
                seen.add((each["$type"], field))
                yield from ((each["$type"], field, name) for name in found[:8])


def opened(tree, arrays):
    try:
        return unpack(tree, arrays)
    except ValueError:
        return None


# These are compared with the encoder's configuration or tokenizer at first use: see test_deep_members.py.
MAY_BE_SHORTER = {("encoder", "weights"), ("fine-tuned-encoder", "folds"), ("token-table", "vectors")}


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: folder.name)
def test_no_array_can_be_shortened_or_change_its_kind(folder):
    tree, arrays = pack(load(folder))
    accepted = set()
    for tag, field, name in array_fields(tree):
        array = arrays[name]
        edits = [np.delete(array, -1, axis) for axis in range(array.ndim) if array.shape[axis]]
        edits += [array[None], array.astype(np.float64 if array.dtype.kind in "iu" else np.int64)]
        if any(opened(tree, arrays | {name: edited}) for edited in edits):
            accepted.add((tag, field))
    assert accepted - MAY_BE_SHORTER == set()


def extreme_edits(tree, arrays):
    """Trees and arrays with one whole number far out of its range."""
    for _, _, name in array_fields(tree):
        array = arrays[name]
        if array.dtype.kind in "iu" and array.size:
            for value in (np.iinfo(array.dtype).min, np.iinfo(array.dtype).max, 0):
                for place in {0, 1 % array.size, 2 % array.size, array.size - 1}:
                    edited = array.copy()
                    edited.flat[place] = value
                    yield tree, arrays | {name: edited}
    tree, seen = copy.deepcopy(tree), set()
    for each in objects(tree):
        for field, value in each.items():
            if type(value) is int and not field.startswith("$") and (each["$type"], field) not in seen:
                seen.add((each["$type"], field))
                for each[field] in (-1, 0, value + 1, value - 1, 40, 1 << 40):
                    yield tree, arrays
                each[field] = value


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("folder", WITHOUT_TORCH, ids=lambda folder: folder.name)
def test_with_any_index_a_model_is_refused_or_predicts(folder):
    """A read out of bounds this far would end the process, and a loop in a tree would hang it."""
    model = load(folder)
    prepared = model.prepare(pl.read_csv(folder / "rows.csv", infer_schema=False))
    refused = 0
    for tree, arrays in extreme_edits(*pack(model)):
        edited = opened(tree, arrays)
        refused += edited is None
        for found in edited.probabilities_of(prepared, list(edited.heads.values())) if edited else ():
            assert found.shape == (prepared.height, model.task.width)
    assert refused
