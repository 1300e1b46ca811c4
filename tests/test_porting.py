"""Runs both spellings in each row of docs/porting.md, and compares the results."""

import re
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import ndrs
import numpy as np
import PIL.Image
import pytest
import safetensors.numpy
import scipy.special
import scipy.stats
import torch

PAGE = Path(__file__).parents[1] / "docs/porting.md"
MODULES = {
    "F": torch.nn.functional,
    "ml_dtypes": ml_dtypes,
    "ndrs": ndrs,
    "np": np,
    "PIL": PIL,
    "safetensors": safetensors,
    "scipy": scipy,
    "torch": torch,
}
FROM_NUMPY = {"NumPy": np.asarray, "PyTorch": torch.from_numpy, "ndrs": ndrs.asarray}


class Row(NamedTuple):
    library: str
    theirs: str
    ours: str


def rows_of(text):
    """The rows of each table whose second column is ndrs."""
    rows = []
    for library, body in re.findall(r"^\| (\w+) \| ndrs \|.*\n.*\n((?:\|.*\n)+)", text, re.M):
        for line in body.splitlines():
            theirs, ours = re.match(r"\| `([^`]+)` \| `([^`]+)` \|", line).groups()
            rows.append(pytest.param(Row(library, theirs, ours), id=theirs))
    assert rows
    return rows


EXACT_TABLES, RANDOM_TABLES = PAGE.read_text(encoding="utf-8").split("## Random numbers")


@pytest.fixture
def arrays(rng, tmp_path, monkeypatch):
    """The arrays that the page describes. The files that it reads are in the current folder."""
    x = rng.standard_normal((3, 4), np.float32)
    y = rng.standard_normal((3, 4), np.float32)
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", x)
    np.savez("model.npz", x=x, y=y)
    safetensors.numpy.save_file({"x": x, "y": y}, "model.safetensors")
    torch.save({"x": torch.from_numpy(x), "y": torch.from_numpy(y)}, "model.pt")
    PIL.Image.fromarray(rng.integers(0, 256, (5, 7, 4), np.uint8)).save("photo.png")
    return {
        "x": x,
        "y": y,
        "v": rng.standard_normal(4, np.float32),
        "a": y.T @ y + np.eye(4, dtype=np.float32),
        "z": rng.standard_normal(8, np.float32).view(np.complex64),
        "index": rng.integers(0, 4, (3, 2)),
        "mask": x > np.median(x),
    }


def run(code, library, arrays):
    """The value of an expression, or `x` after a statement that writes to it."""
    names = MODULES | {name: FROM_NUMPY[library](array.copy()) for name, array in arrays.items()}
    try:
        expression = compile(code, PAGE.name, "eval")
    except SyntaxError:
        exec(code, names)
        return names["x"]
    return eval(expression, names)


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for name in theirs:
            assert_same(ours[name], theirs[name])
    elif isinstance(theirs, tuple | list):
        for our_part, their_part in zip(ours, theirs, strict=True):
            assert_same(our_part, their_part)
    elif isinstance(theirs, int):
        assert (type(ours), ours) == (type(theirs), theirs)
    else:
        ours = ours.numpy()
        theirs = np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours.astype(complex), theirs.astype(complex), 1e-4, 1e-5)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("row", rows_of(EXACT_TABLES))
def test_both_spellings_give_the_same_result(row, arrays):
    assert_same(run(row.ours, "ndrs", arrays), run(row.theirs, row.library, arrays))


@pytest.mark.parametrize("row", rows_of(RANDOM_TABLES))
def test_both_spellings_give_the_same_distribution(row):
    np.random.seed(0)
    torch.manual_seed(0)
    names = MODULES | {"n": 10_000, "rng": ndrs.random.default_rng(0)}
    ours = eval(row.ours, names).numpy()
    theirs = np.asarray(eval(row.theirs, names))
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    # Rounding makes equal values that were computed in different ways compare equal.
    samples = [sample.ravel().round(4) for sample in (ours, theirs)]
    assert scipy.stats.ks_2samp(*samples, method="asymp").pvalue > 1e-4
