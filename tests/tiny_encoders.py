"""Tiny random encoders for the tests. torch runs only in other processes, as it does in the product."""

import json
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

needs_deep = pytest.mark.skipif(
    not all(map(find_spec, ["torch", "transformers", "onnxruntime", "onnxscript"])),
    reason="needs the deep extra",
)

WORDS = [f"cue{topic}x{word}" for topic in range(4) for word in range(3)] + [f"word{n}" for n in range(60)]
TOKENS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", *WORDS, *"abcdefghijklmnopqrstuvwxyz,.?!"]
TOKENS += [f"##{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
TEXTS = ["word1 cue0x1 word7", "", "word2 word3 word4", "some other words, spelt out", "cue1x1 word9 word9"]
SHAPE = {"vocab_size": len(TOKENS), "hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2}
SHAPE |= {"max_position_embeddings": 66, "pad_token_id": 1}
NO_SPECIALS = dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 2)
ARCHITECTURES = {
    "bert": {"intermediate_size": 128},
    "roberta": {"intermediate_size": 128, "type_vocab_size": 1},
    "mpnet": {"intermediate_size": 128},
    "distilbert": {"hidden_dim": 128},
    "albert": {"intermediate_size": 128, "embedding_size": 16},
    "modernbert": {"intermediate_size": 128, **NO_SPECIALS},
    "t5": {"d_ff": 128, "d_kv": 32},
}


@cache
def _built(root):
    subprocess.run([sys.executable, __file__, root], check=True)
    return root


@pytest.fixture
def encoders(tmp_path_factory, tmp_path, monkeypatch):
    """A folder with an encoder of each architecture. Each test has an empty embedding cache."""
    monkeypatch.setenv("TEXTSTACK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TEXTSTACK_DEVICE", "cpu")
    return _built(tmp_path_factory.getbasetemp() / "encoders")


def _tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    tokenizer = Tokenizer(models.WordPiece({token: number for number, token in enumerate(TOKENS)}))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def _build(root):
    """Beside each encoder, `means.npy` has the mean of its last layer for `TEXTS`, by plain transformers."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    tokenizer = _tokenizer()
    for kind, settings in ARCHITECTURES.items():
        torch.manual_seed(0)
        model = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(kind, **SHAPE, **settings)
        )
        model.save_pretrained(root / kind)
        tokenizer.save(str(root / kind / "tokenizer.json"))
        description = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]"}
        (root / kind / "tokenizer_config.json").write_text(json.dumps(description))
        encoder = (model.encoder if kind == "t5" else model).eval()
        with torch.no_grad():
            states = [encoder(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state for text in TEXTS]
        np.save(root / kind / "means.npy", [state[0].mean(0).numpy() for state in states])


if __name__ == "__main__":
    _build(Path(sys.argv[1]))
