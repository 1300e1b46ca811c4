"""Tensors in other libraries' hands."""

import inspect
import os
import subprocess
import sys

import einops
import ndrs
import numpy as np
import pytest
import torch
from PIL import Image

from .support import F32, put, run_python, same

CALLS = [
    "np.sin(x * 0)",
    "np.arctan2(x * 0, 1)",
    "np.add(a, x)",
    "a - x",
    "np.matmul(x.T, x)",
    "np.concatenate([x, x], axis=1)",
    "np.stack((x, x), -1)",
    "np.sum(x, 0, keepdims=True)",
    "np.sum(x, dtype='f4')",
    "np.max(x, axis=(0, 1))",
    "np.argmax(x, 1)",
    "np.var(x, 1, ddof=1)",
    "np.where(x > 3, x, 0)",
    "np.sort(-x, None)",
    "np.cumsum(x)",
    "np.transpose(x)",
    "np.take(x, [2, 0], axis=1)",
    "np.clip(x, 2, None)",
    "np.zeros_like(x, shape=(2,), dtype=bool)",
    "np.tile(x, 2)",
    "np.where(x > 3)[1]",
    "np.hstack([x, x])",
    "np.diag(x, -1)",
    "np.isclose(x, 3)",
    "np.median(x, axis=0)",
    "np.einsum('ij,kj', x, x)",
]
ONLY_IN_NUMPY = [
    "np.cbrt(x)",
    "np.add.outer(x, a)",
    "np.add(x, 1, dtype='f4')",
    "np.sum(x, where=x > 3)",
    "np.round(x / 7, 2)",
    "np.linalg.svd(x).S",
    "np.block([[x, x], [a, x]])",
    "np.modf(x / 5)[0]",
    "np.cov(x)",
    "np.arange(3, like=x)",
    "np.sort(x, kind='stable')",
]


@pytest.mark.parametrize("call", CALLS + ONLY_IN_NUMPY)
def test_numpy_functions_return_tensors(call, device):
    a = np.arange(12.0).reshape(4, 3)
    if device == "cuda" and (call in ONLY_IN_NUMPY or "a" in compile(call, "", "eval").co_names):
        with (
            pytest.raises((TypeError, ValueError), match="cuda")
            if "like" not in call
            else pytest.MonkeyPatch.context()
        ):
            eval(call, {"np": np, "a": a, "x": put(a, device)})
    else:
        same(
            eval(call, {"np": np, "a": a, "x": put(a, device)}),
            eval(call, {"np": np, "a": a, "x": a}),
        )


def test_numpy_writes_to_tensors_and_keeps_what_ndrs_cannot_hold():
    x = ndrs.zeros(3)
    a = np.ones(3)
    assert np.add(a, 1, out=x) is x and np.cumsum(x, out=x) is x
    a += x
    np.copyto(x[:1], 9)
    assert (x.tolist(), a.tolist(), np.allclose(x, x)) == ([9, 4, 6], [3, 5, 7], True)
    assert (
        np.ma.is_masked(np.add(x, np.ma.array(a, mask=[1, 0, 0])))
        and np.array2string(x) == "[9. 4. 6.]"
    )


def test_scipy_and_scikit_learn():
    run_python(
        """
        import ndrs, numpy as np, sklearn
        from scipy import special, stats
        from sklearn import preprocessing
        from sklearn.metrics import pairwise, r2_score

        sklearn.set_config(array_api_dispatch=True)
        for dtype in ["float32", "float64"]:
            a = np.random.default_rng(0).standard_normal((20, 5)).astype(dtype)
            for function in [
                lambda x: special.logsumexp(x, axis=1),
                lambda x: special.softmax(x, axis=0),
                stats.zscore,
                stats.skew,
                lambda x: stats.pearsonr(x[:, 0], x[:, 1]).statistic,
                lambda x: stats.f_oneway(x[:, 0], x[:, 1]).statistic,
                lambda x: stats.variation(x[:, 0]),
                lambda x: preprocessing.StandardScaler().fit_transform(x),
                lambda x: preprocessing.MinMaxScaler().fit_transform(x),
                lambda x: preprocessing.MaxAbsScaler().fit_transform(x),
                preprocessing.normalize,
                pairwise.cosine_similarity,
            ]:
                got, want = function(ndrs.asarray(a)), function(a)
                assert isinstance(got, ndrs.Tensor) and got.dtype == want.dtype, function
                np.testing.assert_allclose(got.numpy(), want, atol=1e-5)
            assert abs(r2_score(ndrs.asarray(a), ndrs.asarray(a / 2)) - r2_score(a, a / 2)) < 1e-5
        """,
        os.environ | {"SCIPY_ARRAY_API": "1"},
    )


def test_einops(device):
    a = np.arange(48.0).reshape(2, 4, 6)
    for function in [
        lambda x: einops.rearrange(x, "b (h p) w -> b p (w h)", p=2),
        lambda x: einops.rearrange([x, x], "n b h w -> (b n) w h"),
        lambda x: einops.reduce(x, "b h (w p) -> b w", "mean", p=2),
        lambda x: einops.repeat(x, "b h w -> b h c w", c=3),
        lambda x: einops.pack([x, x[:, 0]], "b * w")[0],
    ]:
        same(function(put(a, device)), function(a))


@pytest.mark.parametrize("order", ["ndrs, einops", "einops, ndrs"])
def test_einops_in_either_order_of_import(order):
    assert (
        run_python(
            f"import {order}; print(einops.rearrange(ndrs.ones((2, 3)), 'a b -> b a').shape)"
        )
        == "(3, 2)"
    )


class Frames:
    def __len__(self):
        return 4

    def __getitem__(self, n):
        return ndrs.fuse(lambda x: x.astype(F32) * 0.5)(ndrs.full((600, 600), n, ndrs.uint8))


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.parametrize("collate", [None, ndrs.stack], ids=["default", "stack"])
def test_a_data_loader(start, collate):
    # The parent's threads are running by the time that it forks.
    Frames()[0]
    loader = torch.utils.data.DataLoader(
        Frames(), 2, num_workers=1, collate_fn=collate, multiprocessing_context=start, timeout=120
    )
    batches = list(loader)
    assert all(isinstance(batch, ndrs.Tensor if collate else torch.Tensor) for batch in batches)
    assert [batch[:, -1, -1].tolist() for batch in batches] == [[0, 0.5], [1, 1.5]]


def test_pillow_and_matplotlib(rng):
    from matplotlib.figure import Figure

    pixels = rng.integers(0, 256, (5, 7, 3), np.uint8)
    x = ndrs.asarray(Image.fromarray(pixels))
    axes = Figure().subplots()
    same(x, pixels)
    [line] = axes.plot(x[:, 0, 0], x[:, 1, 1])
    assert (line.get_xydata() == pixels[:, [0, 1], [0, 1]]).all() and (
        axes.imshow(x).get_array() == pixels
    ).all()
    assert (
        axes.hist(x.ravel())[0].sum() == 105
        and len(axes.scatter(x[0, :, 0], x[1, :, 0]).get_offsets()) == 7
    )
    axes.figure.savefig(os.devnull, format="png")


def test_help_explains_each_public_name():
    import ndrs.dask

    def public(home):
        return [(name, one) for name, one in vars(home).items() if not name.startswith("_")]

    named = [pair for module in (ndrs, ndrs.nn, ndrs.cuda, ndrs.random) for pair in public(module)]
    named = [(name, one) for name, one in named if callable(one) or inspect.ismodule(one)]
    named += [
        (f"{name}.{inner}", member)
        for name, one in named
        if inspect.isclass(one)
        for inner, member in public(one)
    ]
    assert len(named) > 250 and [name for name, one in named if not inspect.getdoc(one)] == []


def test_the_stubs_match(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "ndrs", "--concise"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stdout


def test_importing_ndrs_imports_nothing_heavy():
    printed = run_python(
        "import sys; before = set(sys.modules); import ndrs; print(*set(sys.modules) - before)"
    )
    assert {name.split(".")[0] for name in printed.split()} <= {"ndrs", "__future__", "atexit"}
