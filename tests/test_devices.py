"""A GPU gives the CPU's results, and one that is full or unusable gives way to the CPU with a message."""

import shutil

import numpy as np
import pytest
from test_deep_members import MEMBERS
from tiny_encoders import ARCHITECTURES, encoders, needs_deep  # noqa: F401
from toy_jobs import KINDS, mean_auc, toy_job

from textstack.base.errors import TextstackError
from textstack.base.progress import Deadline
from textstack.encoders import devices, pooling, process
from textstack.encoders.devices import GpuEncoder
from textstack.members.pretrained.choice import load_checkpoint

# ruff: noqa: F811
pytestmark = needs_deep
needs_cuda = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs a CUDA device")
TRAINED = ["encoder", "finetune", "textcnn"]


@pytest.fixture
def use(encoders, monkeypatch):
    """Choose a device for a new child process, in which `prelude` is run first."""

    def use(device, prelude="pass"):
        monkeypatch.setenv("TEXTSTACK_DEVICE", device)
        monkeypatch.setattr(devices, "_chosen", {})
        monkeypatch.setattr(process, "_START", f"exec({prelude!r}); {start}")
        process.stop()

    start = process._START
    yield use
    process.stop()


def pooled(encoder, tokens):
    found = {}
    encoder.encode(tokens, pooling.means, 1, Deadline(), lambda batch: found.update(zip(*batch, strict=True)))
    return np.array([found[position] for position in range(len(tokens))])


ROOM_FOR_TWO = """
import torch
plain = torch.nn.functional.embedding
def embedding(ids, *others, **named):
    # A square of ids is one of distances between tokens.
    if ids.ndim == 2 and 2 < len(ids) != ids.shape[1] and torch.is_grad_enabled() == {training}:
        raise torch.OutOfMemoryError("out of memory")
    return plain(ids, *others, **named)
torch.nn.functional.embedding = embedding
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_torch_gives_the_graphs_vectors_in_batches_as_small_as_it_takes(encoders, use, device):
    use(device, ROOM_FOR_TWO.format(training=False))
    for kind in ("bert", "mpnet") if device == "cpu" else ARCHITECTURES:
        checkpoint = load_checkpoint(str(encoders / kind), None, 64, "float32")
        tokens = checkpoint.vocabulary.tokens([f"word{n} " * (40 if n % 2 else 3) for n in range(20)])
        name = next(name for name in reversed(checkpoint.weights) if name.endswith(".weight"))
        network = checkpoint.taps, [{}, {name: 2 * checkpoint.weights[name]}]
        expected = pooled(devices.encoder_on("cpu", checkpoint, *network), tokens)
        assert pooled(GpuEncoder(checkpoint, device, *network), tokens) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_a_batch_that_does_not_fit_is_trained_in_parts(encoders, use, device):
    use(device, ROOM_FOR_TWO.format(training=True))
    job = toy_job(rows=240, folds=2)
    assert mean_auc(job, MEMBERS["finetune"](str(encoders / "bert")).fit(job).oof_scores) > 0.7
    assert not job.reporter.warnings


def test_a_device_that_is_not_there_gives_way_to_the_cpu(encoders, use):
    use("cuda:99")
    job = toy_job(rows=240, folds=2)
    assert mean_auc(job, MEMBERS["encoder"](str(encoders / "bert")).fit(job).oof_scores) > 0.7
    (warning,) = job.reporter.warnings
    assert "runs on the CPU" in warning


def test_a_misspelt_device_is_refused(encoders, use):
    use("gpu")
    with pytest.raises(TextstackError, match='cuda:NUMBER, not "gpu"'):
        MEMBERS["encoder"](str(encoders / "bert")).fit(toy_job(rows=40))


@needs_cuda
@pytest.mark.parametrize("name", TRAINED)
def test_a_model_from_a_gpu_predicts_the_same_on_a_cpu(encoders, use, name):
    use("cuda")
    jobs = [toy_job(kind, rows=240, folds=2) for kind in KINDS]
    fitted = [MEMBERS[name](str(encoders / "bert")).fit(job) for job in jobs]
    scores = [each.scorer.scores(job.features) for each, job in zip(fitted, jobs, strict=True)]
    use("cpu")
    for job, each, on_gpu in zip(jobs, fitted, scores, strict=True):
        assert not job.reporter.warnings
        assert mean_auc(job, each.oof_scores) > 0.7
        anew = job.features.sample(np.arange(240))
        assert each.scorer.scores(anew) == pytest.approx(on_gpu, abs=0.1 if name == "encoder" else 1e-3)


FULL_AFTER_THE_TRIAL = """
import torch
plain = torch.nn.Module.to
def to(module, *others, **named):
    if "cuda" in others:
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(1e-6)
        torch.empty(1 << 28, device="cuda")
    return plain(module, *others, **named)
torch.nn.Module.to = to
"""


@needs_cuda
@pytest.mark.parametrize("name", TRAINED)
def test_a_full_gpu_gives_way_to_the_cpu(encoders, use, name):
    use("cuda", FULL_AFTER_THE_TRIAL)
    job = toy_job(rows=240, folds=2)
    assert mean_auc(job, MEMBERS[name](str(encoders / "bert")).fit(job).oof_scores) > 0.7
    assert job.reporter.warnings == [
        "The GPU cannot be used (its memory is full), so the encoder runs on the CPU."
    ]
