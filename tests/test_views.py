import ndrs
import numpy as np
import pytest

from .support import DTYPES, F32, pick, put, random_shape, same, scatter, shrink, values


def random_index(rng, shape):
    def end(extent):
        return pick(
            rng, [None, None, int(rng.integers(-extent - 2, extent + 3)), 10**30, -(10**30)]
        )

    entries = []
    for extent in shape:
        if extent and rng.random() < 0.25:
            entries.append(int(rng.integers(-extent, extent)))
        else:
            entries.append(
                slice(end(extent), end(extent), pick(rng, [None, 1, 2, 3, -1, -2, 10**30]))
            )
    start, stop = sorted(rng.integers(len(shape) + 1, size=2))
    entries = pick(rng, [entries, entries[:start], [*entries[:start], ..., *entries[stop:]]])
    for _ in range(rng.integers(3)):
        entries.insert(rng.integers(len(entries) + 1), None)
    return tuple(entries)


def test_indexing_matches_numpy(device, rng):
    for _ in range(1500):
        a = scatter(rng, values(rng, random_shape(rng, 500), pick(rng, DTYPES)))
        x = put(a, device)
        index = random_index(rng, a.shape)
        same(x[index], a[index], f"{a.shape}{index}")
        assert x[index].is_contiguous() == np.asarray(a[index]).flags.c_contiguous
        assert x[index].is_contiguous("F") == np.asarray(a[index]).flags.f_contiguous
        is_view = isinstance(a[index], np.ndarray) and a[index].size > 0
        assert ndrs.may_share_memory(x[index], x) == is_view


def test_assignment_matches_numpy(backend, rng):
    for _ in range(500):
        a = scatter(rng, values(rng, random_shape(rng), pick(rng, DTYPES)))
        x = put(a, backend)
        index = random_index(rng, a.shape)
        value = scatter(rng, values(rng, shrink(rng, a[index].shape), a.dtype))
        x[index] = put(value, backend)
        a[index] = value
        same(x, a, f"{a.shape}{index}")


def test_assignment_casts_as_astype_does():
    x = ndrs.zeros((2, 2), "uint8")
    x[0] = np.array([[[-2.0, 300.0]]])
    x[1] = [1.9, True]
    assert x.tolist() == [[0, 255], [1, 1]]
    with pytest.raises(OverflowError):
        x[0, 0] = 256
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        x[0] = [1, 2, 3]


def test_copies_of_every_layout(backend, rng):
    shapes = [
        (300, 270),
        (70, 33),
        (5, 40, 50),
        *((60, 50, n) for n in range(1, 6)),
        *((n, 60, 50) for n in range(2, 6)),
    ]
    for dtype in ["u1", "u2", "u4", "u8"]:
        for shape in shapes:
            a = rng.integers(0, 255, shape).astype(dtype)
            for _ in range(4):
                axes = tuple(rng.permutation(a.ndim).tolist())
                same(put(a, backend).transpose(axes).copy(), a.transpose(axes))
                target = put(np.zeros_like(a), backend)
                target.transpose(axes)[...] = put(a.transpose(axes).copy(), backend)
                same(target, a)


def test_reshape_copies_only_when_numpy_does(device, rng):
    for _ in range(600):
        factors = [pick(rng, [1, 2, 2, 3, 4]) for _ in range(5)]

        def regroup(factors=factors):
            cuts = sorted(rng.integers(6, size=rng.integers(4)))
            return tuple(int(np.prod(part)) for part in np.split(factors, cuts))

        a = scatter(rng, values(rng, regroup(), F32))
        shape = regroup()
        x = put(a, device)
        same(x.reshape(shape), a.reshape(shape))
        shares = np.shares_memory(a, a.reshape(shape))
        assert ndrs.may_share_memory(x, x.reshape(-1, *shape[1:])) == shares
        if not shares:
            with pytest.raises(ValueError, match="needs a copy"):
                ndrs.reshape(x, shape, copy=False)


def test_rearranging_axes(device):
    a = np.arange(24).reshape(2, 1, 3, 4)
    x = put(a, device)
    same(x.T, a.T)
    same(x.mT, a.mT)
    same(ndrs.permute_dims(x, (-1, 0, 2, 1)), a.transpose(3, 0, 2, 1))
    same(x.swapaxes(0, -1), a.swapaxes(0, -1))
    same(x.squeeze(), a.squeeze())
    same(ndrs.expand_dims(x, (0, -1)), np.expand_dims(a, (0, -1)))
    same(ndrs.broadcast_to(x, (5, 2, 2, 3, 4)), np.broadcast_to(a, (5, 2, 2, 3, 4)))
    same(x.T.flatten(), a.T.flatten())
    assert [row.shape for row in x] == [(1, 3, 4)] * len(x)
    assert ndrs.may_share_memory(x.contiguous(), x) and not ndrs.may_share_memory(x.copy(), x)


def test_view_as_another_dtype(device):
    a = np.arange(24, dtype=F32).reshape(4, 6)
    for dtype in ["int32", "uint8", "float64", "float16"]:
        same(put(a, device)[::2].view(dtype), a[::2].view(dtype))
    for bad in [put(a, device).T, put(a, device)[0, 0], put(a, device)[:, :3]]:
        with pytest.raises(ValueError, match="dense last axis"):
            bad.view("float64")


def test_as_strided_stays_inside_its_storage(device):
    x = ndrs.arange(6, dtype="int32", device=device)
    assert ndrs.as_strided(x, (4, 3), (4, 4)).tolist() == [[n, n + 1, n + 2] for n in range(4)]
    assert ndrs.as_strided(x[5:], 3, -8).tolist() == [5, 3, 1]
    for shape, strides, offset in [
        (7, 4, 0),
        (2, -4, 0),
        (1, 4, 21),
        (1, 4, -1),
        (3, 2**62, 0),
        ((2, 2), (2**63 - 1,) * 2, 0),
    ]:
        with pytest.raises(ValueError, match="leaves its storage"):
            ndrs.as_strided(x, shape, strides, offset=offset)
    with pytest.raises(ValueError, match="leaves its storage"):
        ndrs.as_strided(ndrs.zeros(4, "uint8", device=device), 4, 2)


@pytest.mark.parametrize(
    ("error", "action"),
    [
        (IndexError, lambda x: x[2]),
        (IndexError, lambda x: x[0, -4]),
        (IndexError, lambda x: x[10**30]),
        (IndexError, lambda x: x[0, 0, 0]),
        (IndexError, lambda x: x[..., ...]),
        (IndexError, lambda x: x[1.0]),
        (IndexError, lambda x: x[(None,) * 63]),
        (ValueError, lambda x: x[::0]),
        (TypeError, lambda x: x[1.0:]),
        (ValueError, lambda x: x.reshape(4)),
        (ValueError, lambda x: x.reshape(-1, -1)),
        (ValueError, lambda x: x.reshape(-1, 0)),
        (ValueError, lambda x: x.reshape(2**62, 2**62)),
        (ValueError, lambda x: x.transpose(0, 0)),
        (ValueError, lambda x: x.transpose(0)),
        (np.exceptions.AxisError, lambda x: x.transpose(0, 2)),
        (ValueError, lambda x: x.squeeze(0)),
        (ValueError, lambda x: ndrs.broadcast_to(x, (3, 3))),
        (ValueError, lambda x: ndrs.broadcast_to(x, (2**40, 2**40, 2, 3))),
        (MemoryError, lambda x: ndrs.broadcast_to(x, (2**50, 2, 3)).copy()),
        (MemoryError, lambda x: ndrs.broadcast_to(x, (2**50, 2, 3)).tolist()),
        (ValueError, lambda x: bool(x)),
        (ValueError, lambda x: x.item()),
        (TypeError, lambda x: float(x)),
        (TypeError, lambda x: len(x[0, 0])),
        (TypeError, lambda x: iter(x[0, 0])),
        (TypeError, lambda x: hash(x)),
    ],
)
def test_bad_arguments(error, action, device):
    with pytest.raises(error):
        action(ndrs.zeros((2, 3), device=device))
