import pickle

import ndrs
import numpy as np
import pytest
from ndrs import nn

from .support import BF16, F16, F32, F64, NARROW, get, pick, put, same, scatter

SHAPES = [(3, 5), (7, 16), (2, 3, 129), (40, 3001), (1, 70_000)]


def near(got, want, dtype, atol=0):
    assert got.dtype == dtype
    eps = ndrs.finfo(dtype).eps * (1 if dtype in NARROW else 16)
    np.testing.assert_allclose(
        get(got).astype(F64), want, rtol=eps, atol=eps * atol + ndrs.finfo(dtype).smallest_normal
    )


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [BF16, F32, F64], ids=str)
def test_softmax(dtype, backend, rng):
    import torch

    for shape in SHAPES:
        a = scatter(rng, (rng.standard_normal(shape) + pick(rng, [0, 1e4, -1e30])).astype(dtype))
        a[..., 1::3] = -np.inf
        for axis in [-1, 0]:
            wide = torch.from_numpy(a.astype(F64))
            near(nn.softmax(put(a, backend), axis), wide.softmax(axis), dtype)
            near(nn.log_softmax(put(a, backend), axis), wide.log_softmax(axis), dtype, atol=1)


@pytest.mark.parametrize("dtype", [F16, F32, F64], ids=str)
def test_norms(dtype, backend, rng):
    for shape in SHAPES:
        mean = 100 if dtype == F16 else 1e5
        a, w, b = (rng.standard_normal(s).astype(dtype) for s in (shape, shape[-1], shape[-1]))
        a = scatter(rng, a + dtype.type(mean))
        x = put(a, backend)
        wide = a.astype(np.longdouble)
        centred = (wide - mean) - (wide - mean).mean(-1, keepdims=True)
        normal = centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5)
        near(nn.layer_norm(x), normal, dtype, atol=1)
        near(nn.layer_norm(x, put(w, backend), put(b, backend)), normal * w + b, dtype, atol=1)
        near(
            nn.rms_norm(x, put(w, backend), eps=1),
            wide / np.sqrt((wide**2).mean(-1, keepdims=True) + 1) * w,
            dtype,
        )
    with pytest.raises(ValueError, match="does not match"):
        nn.layer_norm(x, x)


@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
def test_row_ops_are_one_pass(dtype, device):
    x = put(np.ones((4, 8, 300), dtype), device)
    for function in [nn.softmax, nn.log_softmax, nn.layer_norm, nn.rms_norm, nn.relu]:
        assert len(ndrs.explain(function, x)) == 1


def test_dropout(device):
    x = ndrs.ones(100_000, F32, device=device)
    dropped = nn.dropout(x, 0.25, rng=ndrs.random.default_rng(1))
    assert ndrs.unique_values(dropped).tolist() == [0, F32.type(4 / 3)]
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
    same(dropped, nn.dropout(x, 0.25, rng=1))
    assert nn.dropout(x, 0).all() and not nn.dropout(x, 1).any()
    with pytest.raises(ValueError, match="rate"):
        nn.dropout(x, 1.5)


def test_philox_known_answer(device):
    # The first block for key 0, from the reference implementation's test vectors.
    want = [word >> 8 for word in (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)]
    assert (ndrs.random.default_rng(0).random(4, F32, device=device) * 2**24).tolist() == want


def test_the_stream_depends_on_the_seed_alone(backend):
    def draw(threads, device):
        ndrs.set_num_threads(threads)
        rng = ndrs.random.default_rng(5)
        return [rng.random(100_001, device=device), rng.integers(-3, 2**62, 100_001, device=device)]

    for one, other in zip(draw(1, "cpu"), draw(3, backend), strict=True):
        same(one, other)
    rng = ndrs.random.default_rng(5)
    assert (
        rng.random().item()
        != rng.random().item()
        == pickle.loads(pickle.dumps(ndrs.random.Generator(5, 1))).random().item()
    )


@pytest.mark.heavy
def test_distributions(device):
    from scipy import stats

    rng = ndrs.random.default_rng(2)
    for dtype in [F32, F64]:
        assert (
            stats.kstest(
                get(rng.normal(3, 2, 50_000, dtype=dtype, device=device)), stats.norm(3, 2).cdf
            ).pvalue
            > 0.01
        )
        assert (
            stats.kstest(
                get(rng.uniform(-1, 3, 50_000, dtype=dtype, device=device)),
                stats.uniform(-1, 4).cdf,
            ).pvalue
            > 0.01
        )
    counts = np.bincount(get(rng.integers(-128, 128, 100_000, "int8", device=device)).view("u1"))
    assert stats.chisquare(counts).pvalue > 0.01 and len(counts) == 256
    assert rng.random(100_000, BF16, device=device).max().item() < 1
    assert sorted(rng.permutation(50).tolist()) == list(range(50))
    with pytest.raises(ValueError, match="does not fit"):
        rng.integers(300, dtype="uint8")


@pytest.mark.heavy
@pytest.mark.downloads
def test_the_encoder_example_matches_transformers(device):
    import torch
    from transformers import AutoModel, AutoTokenizer

    from examples.encoder import MODEL, Encoder

    sentences = [
        "A cat sat on the mat.",
        "Short.",
        "Tensors go from files to models in one pass over memory.",
    ]
    tokens = AutoTokenizer.from_pretrained(MODEL)(sentences, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(MODEL)(**tokens).last_hidden_state
    want = torch.nn.functional.normalize((states * tokens["attention_mask"][..., None]).sum(1))
    np.testing.assert_allclose(get(Encoder(device)(sentences)), want, rtol=0, atol=1e-4)
