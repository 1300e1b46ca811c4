"""Advanced indexing."""

import ndrs
import numpy as np
import pytest

from .support import DTYPES, F32, INTS, pick, put, same, scatter, shrink, values


def random_index(rng, shape):
    """Integer arrays, masks, integers, slices, None and an ellipsis, which NumPy may yet refuse."""
    common = tuple(rng.integers(1, 5, rng.integers(1, 3)))
    entries = []
    axis = 0
    while axis < len(shape) and rng.random() < 0.9:
        extent = shape[axis]
        kind = pick(rng, ["array"] * 4 + ["slice"] * 4 + ["int", "mask", "none", "flag"])
        if kind == "array":
            dtype = pick(rng, INTS)
            entries.append(
                scatter(
                    rng,
                    np.asarray(
                        rng.integers(
                            -extent * (dtype.kind == "i"), extent, shrink(rng, common) or 1
                        ),
                        dtype,
                    ),
                )
            )
        elif kind == "mask":
            entries.append(rng.random(shape[axis : axis + rng.integers(1, 3)]) < 0.5)
            axis += entries[-1].ndim - 1
        elif kind in ("none", "flag"):
            entries.append(None if kind == "none" else bool(rng.random() < 0.8))
            continue
        else:
            entries.append(
                int(rng.integers(extent))
                if kind == "int"
                else slice(pick(rng, [None, 1]), None, pick(rng, [1, 1, -1, 2]))
            )
        axis += 1
    if axis == len(shape) and rng.random() < 0.3:
        entries.insert(rng.integers(len(entries) + 1), ...)
    return tuple(entries)


def cases(rng, device):
    for _ in range(1500 if device == "cpu" else 150):
        a = scatter(
            rng, values(rng, tuple(rng.integers(1, 6, rng.integers(1, 5))), pick(rng, DTYPES))
        )
        index = random_index(rng, a.shape)
        yield a, index, tuple(put(e, device) if isinstance(e, np.ndarray) else e for e in index)


def test_reading_matches_numpy(device, rng):
    for a, index, own in cases(rng, device):
        try:
            want = a[index]
        except IndexError:
            with pytest.raises(IndexError):
                put(a, device)[own]
        else:
            same(put(a, device)[own], want, f"{a.shape}{index}")


def test_writing_matches_numpy(device, rng):
    for a, index, own in cases(rng, device):
        try:
            value = values(rng, shrink(rng, a[index].shape), a.dtype)
        except IndexError:
            continue
        # The last of a repeated position wins, in row-major order.
        places = np.arange(a.size).reshape(a.shape)[index]
        want = a.copy(order="C")
        want.reshape(-1)[np.ravel(places)] = np.broadcast_to(value, places.shape).ravel()
        x = put(a, device)
        x[own] = put(value, device)
        same(x, want, f"{a.shape}{index}")


def test_large_selections(device, rng):
    a = rng.standard_normal((900, 700), dtype=F32)
    rows = rng.integers(0, 700, 800)
    mask = rng.random(a.shape) < 0.3
    x = put(a, device)
    same(x[put(rows, device)], a[rows])
    same(x[:, put(rows, device)], a[:, rows])
    same(x.T[put(mask.T, device)], a.T[mask.T])
    x[put(mask, device)] = 0
    x[put(rows, device)] += 1
    a[mask] = 0
    a[rows] += 1
    same(x, a)


def test_lists_and_overlap(device):
    x = ndrs.arange(5, device=device)
    assert x[[4, -5]].tolist() == [4, 0] and x[[]].shape == (0,) and x[np.int8(1)].item() == 1
    x[[1, 2, 3, 4]] = x[:4]
    x[[True, False] * 2 + [False]] = [7, 8]
    assert x.tolist() == [7, 0, 8, 2, 3]
    order = ndrs.asarray([2, 0, 1], device=device)
    order[order] = ndrs.asarray([9, 9, 9], device=device)
    assert order.tolist() == [9, 9, 9]


@pytest.mark.parametrize(
    "bad", [[3], [-4], [0, 2**62], np.array([2**64 - 1], "u8"), [-(2**63)]], ids=str
)
def test_an_index_out_of_range_touches_nothing(bad, device):
    x = ndrs.zeros((3, 3), device=device)
    index = put(bad, device)
    for action in [
        lambda: x[index],
        lambda: x[1, index],
        lambda: x.take(index, 1),
        lambda: x.__setitem__(index, 1),
    ]:
        with pytest.raises(IndexError, match="out of bounds for axis"):
            action()
    assert not x.any()


def test_other_bad_indices(device):
    x = ndrs.zeros((3, 3), device=device)
    for index in [[0.5], [True, False], ([0, 1], [0, 1, 2]), ["a"], ([0],) * 3]:
        with pytest.raises(IndexError):
            x[index]
    with pytest.raises(IndexError):
        x[:0][[0]]
    with pytest.raises(ValueError, match="broadcast"):
        x[[0, 1]] = [1, 2]
