"""Frozen encoders: the vectors, their cache, the choice of encoder, and the child process."""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl
import psutil
import pytest
from tiny_encoders import ARCHITECTURES, TEXTS, encoders, needs_deep  # noqa: F401
from toy_jobs import reloaded, toy_job

from textstack.base.errors import TextstackError
from textstack.base.progress import Reporter
from textstack.base.stored import Inconsistent
from textstack.base.workers import Workers
from textstack.encoders import hub, process
from textstack.features.dense.embeddings import Embedding, Monitor
from textstack.features.store import Features, Layout, Pair
from textstack.members.pretrained import choice
from textstack.members.pretrained.frozen import EncoderHead

# ruff: noqa: F811
pytestmark = needs_deep


def table(texts, training=False, threads=1):
    return Features(pl.DataFrame({"text": texts}), Layout(("text",)), Workers(threads), training)


def view(folder, precision="int8", layers=None, tokens=64, columns=("text",), windows=1):
    return Embedding(choice.load_checkpoint(str(folder), layers, tokens, precision), columns, windows)


@pytest.fixture
def encoded(monkeypatch):
    """The number of texts in each request to encode."""
    from textstack.encoders.graphs.encoder import GraphEncoder

    counts, encode = [], GraphEncoder.encode

    def counting(self, tokens, *arguments):
        counts.append(len(tokens))
        encode(self, tokens, *arguments)

    monkeypatch.setattr(GraphEncoder, "encode", counting)
    return counts


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_vectors_match_transformers_and_do_not_depend_on_the_batch(encoders, kind):
    reference = np.load(encoders / kind / "means.npy")
    exact = view(encoders / kind, "float32").vectors(table(TEXTS)).each()
    assert exact[:, -1] == pytest.approx(reference, abs=2e-3)

    rounded = view(encoders / kind)
    assert rounded.checkpoint.rounded
    together = rounded.vectors(table(TEXTS, threads=2)).each()
    assert np.linalg.norm(together[:, -1] - reference) < 0.05 * np.linalg.norm(reference)
    assert np.array_equal(together, [rounded.vectors(table([text])).each()[0] for text in TEXTS])


def test_a_shortened_encoder_keeps_only_its_layers(encoders):
    short, whole = (view(encoders / "bert", "float32", layers) for layers in (1, None))
    assert not any("layer.1" in name for name in short.checkpoint.weights)
    assert whole.checkpoint.taps[0] == 1
    assert np.array_equal(short.vectors(table(TEXTS)).each()[:, 0], whole.vectors(table(TEXTS)).each()[:, 0])


def test_a_joined_pair_measures_what_the_texts_do_not_share(encoders):
    rows = [
        ("word1 word2", "word1 word2"),
        ("word1 word2", "word1 word3"),
        ("word1 word3", "word1 word2"),
        ("", ""),
    ]
    layout = Layout(("a", "b"), pairs=(Pair("a", "b", True),))
    features = Features(pl.DataFrame(rows, ["a", "b"], orient="row"), layout)
    same, different, swapped, empty = view(encoders / "bert", columns=("a", "b")).vectors(features).each()
    assert (same[:, -1] < different[:, -1]).all()
    assert np.array_equal(different, swapped)
    assert not empty.any()


def test_each_text_is_encoded_once_and_only_training_uses_the_disk(encoders, encoded, tmp_path):
    bert = view(encoders / "bert")
    predicted = bert.vectors(table(TEXTS * 3)).each()
    assert not (tmp_path / "cache").exists()
    bert.vectors(table(TEXTS[:2], training=True))
    assert np.array_equal(bert.vectors(table(TEXTS * 3, training=True)).each(), predicted)
    bert.vectors(table(TEXTS, training=True))
    view(encoders / "roberta").vectors(table(TEXTS, training=True))
    assert encoded == [5, 2, 3, 5]
    assert b"word" not in (tmp_path / "cache" / "embeddings.db").read_bytes()


def test_the_cache_drops_what_was_used_longest_ago(encoders, monkeypatch):
    from textstack.encoders.cache import Cache

    monkeypatch.setenv("TEXTSTACK_CACHE_MB", "1")
    vector = np.ones((1, 200_000), np.float16)
    with closing(Cache(True)) as cache:
        cache.write([b"a"], vector)
        cache.write([b"b"], vector)
        assert len(list(cache.read([b"a"]))) == 1
        cache.write([b"c"], vector)
        assert [position for position, _ in cache.read([b"a", b"b", b"c"])] == [0, 2]


@pytest.mark.parametrize("values", [200, 1536, 3072])
def test_the_cache_file_never_outgrows_its_cap(encoders, monkeypatch, values):
    from textstack.encoders.cache import Cache

    for megabytes in (4, 2):
        monkeypatch.setenv("TEXTSTACK_CACHE_MB", str(megabytes))
        with closing(Cache(True)) as cache:
            for batch in range(1_200_000 // values // 25):
                keys = [f"{megabytes} {batch} {row}".encode().ljust(16) for row in range(100)]
                cache.write(keys, np.ones((100, values), np.float16))
                assert cache.path.stat().st_size <= megabytes << 20
            assert cache.path.stat().st_size > 0.8 * (megabytes << 20)
            assert len(list(cache.read(keys))) == 100


def test_a_long_text_gets_the_mean_of_its_windows(encoders):
    parts = [f"word{number} " * 6 for number in range(5)]
    alone = view(encoders / "bert", tokens=8).vectors(table(parts)).each().astype(np.float32)
    for windows, read in {8: [0, 1, 2, 3, 4], 3: [0, 2, 4], 2: [0, 4]}.items():
        found = (
            view(encoders / "bert", tokens=8, windows=windows).vectors(table(["a", "".join(parts)])).each()
        )
        assert found[1] == pytest.approx(alone[read].mean(0), abs=2e-3)


def test_a_lone_window_has_both_ends_and_a_pair_is_cut_as_tokenizers_cuts_it(encoders):
    from tokenizers import Tokenizer

    tokenizer = choice.load_tokenizer(str(encoders / "bert"), 10)
    (ends,) = tokenizer.tokens(["word1 " * 4 + "word2 " * 100_000 + "word3 " * 4])
    assert np.array_equal(ends, tokenizer.tokens(["word1 " * 4 + "word3 " * 4])[0])
    reference = Tokenizer.from_buffer(tokenizer.definition)
    reference.enable_truncation(10)
    for first, second in [(2, 20), (20, 2), (9, 9), (5, 6), (6, 5), (0, 30)]:
        pair = "word1 " * first, "word2 " * second
        assert tokenizer.tokens([pair])[0][0].tolist() == reference.encode(*pair).ids


def test_an_encoders_own_prefix_and_pooling_are_used(encoders, tmp_path):
    def vectors(folder, *texts, **how):
        return view(folder, **how).vectors(table(texts)).each()

    e5, own = (shutil.copytree(encoders / "bert", tmp_path / name) for name in ("e5-small-v2", "own"))
    assert view(e5).checkpoint.vocabulary.prefix == "query: "
    (own / "config_sentence_transformers.json").write_text('{"prompts": {"query": "word9 ", "document": ""}}')
    plain = vectors(encoders / "bert", "word9 a b", "word9 c d", precision="float32", tokens=5)
    windowed = vectors(own, "a b c d", precision="float32", tokens=5, windows=2)
    assert windowed[0] == pytest.approx(plain.astype(np.float32).mean(0), abs=2e-3)

    means = vectors(own, "word1 word2")
    (own / "1_Pooling").mkdir()
    (own / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    (own / "config.json").touch()
    first = vectors(own, "word1 word2")
    assert np.array_equal(first[:, :-1], means[:, :-1])
    assert np.abs(first[:, -1] - means[:, -1]).max() > 0.1


def test_a_downloaded_model_is_completed_once_and_keeps_its_revision(encoders, tmp_path, monkeypatch):
    folder = shutil.copytree(encoders / "bert", tmp_path / "snapshots" / "abc123")
    (folder / "tokenizer.json").rename(folder / "vocab.txt")
    asked = []
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: str(folder / "config.json"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda _, **how: asked.append(how) or folder)
    for _ in range(2):
        monkeypatch.setattr(hub, "_settled", set())
        assert hub.locate("some/model") == folder
    assert [how["revision"] for how in asked] == ["abc123"]


def test_a_gated_model_says_to_log_in(monkeypatch):
    from huggingface_hub.errors import GatedRepoError

    def gated(*arguments, **options):
        raise GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr("huggingface_hub.snapshot_download", gated)
    with pytest.raises(TextstackError, match="hf auth login"):
        hub.locate("some/model")


def test_a_saved_graph_may_hold_only_arithmetic(encoders):
    import onnx

    original = view(encoders / "t5", "float32")
    assert b".py" not in original.checkpoint.graph

    def foreign(graph):
        graph.node[0].domain = "ai.onnx.contrib"

    def looping(graph):
        graph.node[0].attribute.append(onnx.helper.make_attribute("body", onnx.GraphProto(name="body")))

    def reading(graph):
        graph.initializer.add(name="outside").external_data.add(key="location", value="notes.txt")

    for edit, message in {foreign: "arithmetic", looping: "arithmetic", reading: "a file"}.items():
        graph = onnx.GraphProto.FromString(original.checkpoint.graph)
        edit(graph)
        edited = replace(original, checkpoint=replace(original.checkpoint, graph=graph.SerializeToString()))
        with pytest.raises(TextstackError, match=message):
            edited.vectors(table(TEXTS))
    as_released = replace(original, checkpoint=replace(original.checkpoint, graph=b""))
    assert np.array_equal(as_released.vectors(table(TEXTS)).each(), original.vectors(table(TEXTS)).each())


def test_a_broken_cache_and_truncated_texts_are_reported(encoders, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "embeddings.db").write_text("not a database" * 100)
    reporter, short = Reporter(), view(encoders / "bert", tokens=8)
    vectors = short.vectors(
        table(["word1 " * 6, "word1 " * 500_000, "word2"], True), Monitor(reporter)
    ).each()
    assert np.array_equal(vectors[0], vectors[1])
    assert "1 of 3 rows reach the limit of 8 tokens" in reporter.warnings[0]
    assert "TEXTSTACK_CACHE" in reporter.warnings[1]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("I have not received my card, and it is late", choice.ENGLISH),
        ("灭火器过期了，需要更换 CO2", choice.CHINESE),
        ("注文した商品がまだ届いていません", choice.OTHER),
        ("Was ist mit meiner Karte passiert, die ich bestellt habe?", choice.OTHER),
        ("bohat acha mobile hai", choice.OTHER),
        ("", choice.OTHER),
    ],
)
def test_the_default_encoder_follows_the_language(text, name):
    job = replace(toy_job(), features=table([text]))
    assert choice.encoder_name(job, None) == choice.encoder_name(job, None) == name
    assert [name in line for line in job.reporter.log] == [True]


def test_a_missing_extra_or_network_names_the_fix(monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no route")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(TextstackError, match=r"no route.*hf download some/model.*--preset standard"):
        EncoderHead("some/model").check(toy_job())
    monkeypatch.setattr("textstack.base.errors.find_spec", lambda name: None)
    with pytest.raises(TextstackError, match=r"pip install .*\[encoder\]"):
        EncoderHead().check(toy_job())


def test_folders_that_need_code_or_lack_files_are_refused(encoders, tmp_path):
    def copy(name):
        return shutil.copytree(encoders / "bert", tmp_path / name)

    pickled = copy("pickled")
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    with pytest.raises(TextstackError, match="safetensors"):
        hub.locate(str(pickled))
    custom = copy("custom")
    (custom / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}})
    )
    with pytest.raises(TextstackError, match="never run"):
        view(custom)
    wordless = copy("wordless")
    for file in wordless.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(TextstackError, match="cannot be loaded"):
        view(wordless)


QUERY = "encoder.layer.0.attention.self.query"
POSITIONS = "embeddings.position_embeddings.weight"


def with_settings(checkpoint, **settings):
    return replace(checkpoint, config=json.dumps(json.loads(checkpoint.config) | settings))


def with_weights(checkpoint, name, change):
    return replace(checkpoint, weights=checkpoint.weights | {name: change(checkpoint.weights[name])})


def with_shorter_parts(checkpoint, *names):
    parts = checkpoint.rounded[QUERY]
    shorter = parts | {name: parts[name][:-8] for name in names}
    return replace(checkpoint, rounded=checkpoint.rounded | {QUERY: shorter})


def with_tokenizer(checkpoint, change):
    definition = json.loads(checkpoint.vocabulary.definition)
    change(definition)
    return replace(
        checkpoint, vocabulary=replace(checkpoint.vocabulary, definition=json.dumps(definition).encode())
    )


EDITS_SEEN_ON_LOADING = {
    "shift of": lambda saved: with_shorter_parts(saved, "shift"),
    "smooth of": lambda saved: with_shorter_parts(saved, "smooth"),
    "scale of": lambda saved: with_shorter_parts(saved, "scale"),
    "offset of": lambda saved: with_shorter_parts(saved, "offset"),
    "five 8-bit parts": lambda saved: replace(saved, rounded={QUERY: {}}),
    "width": lambda saved: replace(saved, width=1 << 40),
    "from 1 to": lambda saved: replace(saved, layers=0),
    "num_hidden_layers": lambda saved: with_settings(saved, num_hidden_layers=1 << 40),
    "model type": lambda saved: replace(saved, config="[]"),
    "limit": lambda saved: replace(saved, vocabulary=replace(saved.vocabulary, limit=0)),
}


@pytest.mark.parametrize("message", EDITS_SEEN_ON_LOADING)
def test_an_encoder_that_contradicts_itself_is_not_loaded(encoders, message):
    with pytest.raises(Inconsistent, match=message):
        reloaded(EDITS_SEEN_ON_LOADING[message](view(encoders / "bert").checkpoint))


EDITS_SEEN_ON_USE = {
    "8-bit weights": lambda saved: with_shorter_parts(saved, "codes", "shift", "smooth"),
    r"are float16 \[65, 64\]": lambda saved: with_weights(saved, POSITIONS, lambda values: values[:-1]),
    "are int64": lambda saved: with_weights(saved, POSITIONS, lambda values: values.astype(np.int64)),
    "lacks": lambda saved: replace(saved, rounded={}),
    "not for 2 layers": lambda saved: replace(saved, layers=2),
    "needs .*1099511627776": lambda saved: with_settings(saved, vocab_size=1 << 40),
    "position_embeddings.*needs": lambda saved: with_settings(saved, max_position_embeddings=1 << 40),
    "modules": lambda saved: with_settings(saved, model_type="albert", inner_group_num=1 << 40),
    "attention heads": lambda saved: with_settings(saved, num_attention_heads=7),
    "KeyError": lambda saved: with_settings(saved, model_type="own"),
    "ONNXRuntimeError": lambda saved: replace(saved, vocabulary=replace(saved.vocabulary, limit=500)),
    "gave token 5,000": lambda saved: with_tokenizer(
        saved, lambda own: own["model"]["vocab"].update(word1=5000)
    ),
    "tokenizer failed": lambda saved: with_tokenizer(saved, lambda own: own.pop("model")),
    "tokenizer failed.*UNK": lambda saved: with_tokenizer(
        saved, lambda own: own["model"]["vocab"].pop("[UNK]")
    ),
}


@pytest.mark.parametrize("message", EDITS_SEEN_ON_USE)
def test_an_edited_encoder_is_refused_on_use_and_never_taken_for_its_original(encoders, message):
    original, texts = view(encoders / "bert"), ["word1 " * 100, "é"]
    before = original.vectors(table(texts)).each()
    edited = reloaded(replace(original, checkpoint=EDITS_SEEN_ON_USE[message](original.checkpoint)))
    with pytest.raises(TextstackError, match=message):
        edited.vectors(table(texts))
    assert np.array_equal(original.vectors(table(texts)).each(), before)


SCRIPT = """
import os, sys, lightgbm, psutil
from toy_jobs import toy_job
from textstack.members.pretrained.finetune import FineTune
from textstack.members.pretrained.frozen import EncoderHead

print("started")
job = toy_job(rows=30)
EncoderHead(sys.argv[1]).fit(job).scorer.scores(job.features)
print(sorted({"torch", "transformers"} & set(sys.modules)))
FineTune(sys.argv[1], learning_rate=5e-3).seconds(job)
print(*[child.pid for child in psutil.Process().children()], flush=True)
job.reporter.task = lambda *_: __import__("contextlib").nullcontext(lambda done: os._exit(0))
FineTune(sys.argv[1], epochs=10_000).fit(job)
"""


def test_a_script_without_a_main_guard_never_imports_torch_and_takes_its_child_with_it(encoders, request):
    command = [sys.executable, "-c", SCRIPT, encoders / "bert"]
    done = subprocess.run(command, cwd=request.path.parent, stdout=subprocess.PIPE, text=True, check=True)
    started, imported, child = done.stdout.splitlines()
    assert (started, imported) == ("started", "[]")
    try:
        left = psutil.wait_procs([psutil.Process(int(child))], timeout=5)[1]
        assert all(found.status() == psutil.STATUS_ZOMBIE for found in left)
    except psutil.NoSuchProcess:
        pass


def test_an_error_in_the_child_comes_back_and_the_child_goes_on(encoders):
    with pytest.raises(RuntimeError, match="TypeError"):
        process.call("loading:describe")
    assert process.call("loading:describe", encoders / "bert") == (3, 64)
