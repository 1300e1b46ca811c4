"""Every view of a read-only view is read-only."""

import ndrs
import numpy as np
import pytest

READ_ONLY = {
    "broadcast_to": lambda x: ndrs.broadcast_to(x, (2, 4)),
    "broadcast_to with no repeat": lambda x: ndrs.broadcast_to(x, (1, 4)),
    "broadcast_arrays": lambda x: ndrs.broadcast_arrays(x, x[:2, None])[0],
    "np.broadcast_to": lambda x: np.broadcast_to(x, (2, 4)),
    "windows": lambda x: ndrs.as_strided(x, (2, 3), (16, 16)),
}
VIEWS = [
    "v[0]",
    "v[:1, 1:]",
    "v[0, 0, ...]",
    "v.T[:, 0]",
    "v[0].reshape(-1, 1)",
    "v[0].view('float32')",
    "v[0].real",
    "v[0].imag",
    "v[0].view([('a', 'f8'), ('b', 'f8')])['a']",
    "ndrs.flip(v[0])",
    "ndrs.unstack(v)[0]",
    "ndrs.as_strided(v, (2,), (16,))",
    "ndrs.asarray(v[0])",
]
WRITES = ["w[...] = 7", "w += 1", "w.fill(7)", "w[w == w] = 7", "ndrs.add(w, 1, out=w)"]


@pytest.mark.parametrize("source", READ_ONLY)
def test_no_view_can_be_written(source, device):
    x = ndrs.asarray([1, 2, 3, 4], "complex128", device=device)
    for view in VIEWS:
        w = eval(view, {"ndrs": ndrs, "v": READ_ONLY[source](x)})
        assert not w.writable, view
        for write in WRITES:
            with pytest.raises(ValueError, match="read-only"):
                exec(write, {"ndrs": ndrs, "w": w})
        assert w.copy().writable
    assert x.writable and x.tolist() == [1, 2, 3, 4]


def test_exports_cannot_write_to_the_source():
    x = ndrs.arange(3.0)
    rows = ndrs.broadcast_to(x, (1000, 3))
    assert not rows[0].numpy().flags.writeable and rows[0].data.readonly
    assert not ndrs.asarray(rows[0].numpy()).writable
    assert not np.from_dlpack(rows[0], copy=False).flags.writeable
    exported = np.from_dlpack(rows)
    assert not np.shares_memory(exported, x.numpy())
    assert exported.strides == (0, 8) and (exported == [0, 1, 2]).all()


def test_an_import_that_overlaps_itself_is_read_only():
    windows = np.lib.stride_tricks.as_strided(np.zeros(4), (2, 3), (8, 8))
    with pytest.raises(ValueError, match="read-only"):
        ndrs.asarray(windows)[0] = 7


def test_what_does_not_overlap_stays_writable():
    x = ndrs.zeros((2, 3))
    ndrs.broadcast_arrays(x, x[0])[0][0] = 1
    ndrs.as_strided(x, (2,), (24,))[1] = 2
    assert x.tolist() == [[1, 1, 1], [2, 0, 0]]
    assert ndrs.tile(x, 1).writable and ndrs.full_like(x, x).writable
