"""Pending results that are computed straight into a destination, and joins of many parts."""

import ndrs
import numpy as np
import pytest

from .support import F16, F32, F64, pick, put, run_python, same, values

MEAN = np.array([0.485, 0.456, 0.406], F32)
STD = np.array([0.229, 0.224, 0.225], F32)


def normalise(image, mean, std):
    """One image as float16 CHW, for arrays and for tensors."""
    x = (image.astype(F32) * (1 / 255) - mean) / std
    return x.astype(F16).transpose(2, 0, 1)


def photos(rng, count, height=20, width=23):
    images = rng.integers(0, 256, (count, height, width, 3), dtype=np.uint8)
    return images, np.stack([normalise(image, MEAN, STD) for image in images])


def explained(function, *args):
    """A fused call's result, and its passes."""
    results = []
    passes = ndrs.explain(lambda: results.append(function(*args)))
    return results[0], passes


def written(passes):
    return sum(one.bytes_written for one in passes)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("join", ["stack", "concat"])
def test_a_join_of_pending_parts_is_one_pass(join, axis, backend, rng):
    images, want = photos(rng, 4)
    want = getattr(np, join)(list(want), axis=axis)

    def function(images, mean, std):
        return getattr(ndrs, join)([normalise(image, mean, std) for image in images], axis=axis)

    got, passes = explained(function, *(put(x, backend) for x in (images, MEAN, STD)))
    same(got, want)
    # A GPU has a launch for each part.
    assert len(passes) == (1 if backend == "cpu" else 4)
    assert passes[0].ops == ["float32", "multiply", "subtract", "divide", "float16"]
    assert written(passes) == want.nbytes
    assert sum(one.bytes_read for one in passes) == images.nbytes + 4 * (MEAN.nbytes + STD.nbytes)


@pytest.mark.parametrize("count", [512, 5000])
def test_a_long_stack_writes_each_byte_once_on_all_threads(count, rng):
    ndrs.set_num_threads(3)
    images, want = photos(rng, count)

    def function(images, mean, std):
        return ndrs.stack([normalise(image, mean, std) for image in images])

    got, [only] = explained(function, [put(image) for image in images], put(MEAN), put(STD))
    same(got, want)
    assert (only.shape, only.bytes_written, only.threads) == ((count, 3, 20 * 23), want.nbytes, 3)


@pytest.mark.parametrize("made", ["outside", "inside"])
@pytest.mark.parametrize("order", ["in turn", "all first"])
def test_assignment_writes_each_byte_once(made, order, rng):
    images, want = photos(rng, 300)
    outside = ndrs.empty(want.shape, F16)

    def function(images, mean, std):
        batch = outside if made == "outside" else ndrs.empty(want.shape, F16)
        parts = (normalise(image, mean, std) for image in images)
        for i, part in enumerate(parts if order == "in turn" else list(parts)):
            batch[i] = part
        return batch

    got, passes = explained(function, put(images), put(MEAN), put(STD))
    same(got, want)
    assert (len(passes), written(passes)) == (300, want.nbytes)


# Each writes to `out`, and works on arrays too.
WRITES = {
    "assign": lambda xp, a, b, out: out.__setitem__(..., a * b + 1),
    "broadcast": lambda xp, a, b, out: out.__setitem__(..., a[0, 0] * b + b[0]),
    "view": lambda xp, a, b, out: out.__setitem__(..., (a.T * b.T).T[::-1]),
    "out": lambda xp, a, b, out: xp.add(a * b, a - b, out=out),
    "clip": lambda xp, a, b, out: xp.clip(a * b, -1, 1, out=out),
    "in place": lambda xp, a, b, out: out.__iadd__(a * b),
    "reduction": lambda xp, a, b, out: (a[..., None] * b[:1, :3]).max(axis=-1, out=out),
}
VIEWS = {
    "dense": lambda base: base[0, :30],
    "strided": lambda base: base[1, ::-2],
    "transposed": lambda base: base.reshape(4, 40, 30)[2].T,
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", WRITES)
def test_a_write_is_one_pass(name, view, backend, rng):
    a, b = (values(rng, (30, 40), F32, special=False) for _ in range(2))
    want = values(rng, (2, 60, 40), F32, special=False)
    got = put(want, backend)
    WRITES[name](np, a, b, VIEWS[view](want))
    args = [put(a, backend), put(b, backend), VIEWS[view](got)]
    [only] = ndrs.explain(WRITES[name], ndrs, *args)
    same(got, want)
    assert only.bytes_written == a.nbytes


def test_rows_are_reduced_and_written_in_one_pass(backend, rng):
    x = values(rng, (50, 300), F32, special=False)
    out = put(np.zeros((50, 300), F16), backend)

    def function(x):
        peaks = abs(x).max(axis=1, keepdims=True)
        out[...] = x / peaks
        return peaks

    peaks, [only] = explained(function, put(x, backend))
    same(peaks, abs(x).max(axis=1, keepdims=True))
    same(out, (x / abs(x).max(axis=1, keepdims=True)).astype(F16))
    assert (only.bytes_read, only.bytes_written) == (x.nbytes, out.nbytes + peaks.nbytes)


def test_a_written_result_keeps_its_own_values(device):
    def function(x, out):
        y = x * 2
        out[...] = y
        out += 100
        x[...] = 0
        return y

    x = put([1, 2], device)
    out = put([0, 0], device)
    y = ndrs.fuse(function)(x, out)
    assert (y.tolist(), out.tolist(), x.tolist()) == ([2, 4], [102, 104], [0, 0])


def shift(x):
    x[1:] = x[:-1] * 2 + 1


def transpose(x):
    x[...] = (x + 1).T


def swap(x):
    x[0], x[1] = x[1] * 2, x[0] * 3


def read_before(x):
    before = x[::2] + 1
    x[2] = x[3] * x[4]
    return before


def write_to_pending(x):
    y = x + 1
    z = y * 2
    y[0] = z[1] + y[2]
    y[3] = y[3]
    return y, z


def write_to_stored(x):
    peaks = x.max(axis=1)
    later = peaks + 1
    scaled = x.copy()
    scaled[...] = x / peaks[:, None]
    peaks[...] = 0
    return later, scaled, peaks


@pytest.mark.parametrize(
    "function", [shift, transpose, swap, read_before, write_to_pending, write_to_stored]
)
def test_overlap_gives_the_eager_result(function, device, rng):
    want = values(rng, (70, 70), F32, special=False)
    got = put(want, device)
    results = ndrs.fuse(function)(got)
    expected = function(want)
    same(got, want)
    if expected is not None:
        for result, value in zip(results, expected, strict=True):
            same(result, value)


def test_a_write_leaves_unrelated_results_pending():
    def function(x):
        top = x[0] * 2
        x[1] = top + 1
        x[2] = x[3] * 3
        x[3] = top

    x = ndrs.ones((4, 100))
    assert written(ndrs.explain(function, x)) == 3 * x[0].nbytes
    assert x[:, 0].tolist() == [1, 3, 3, 2]


def test_a_recurrence_is_not_recomputed_from_its_start():
    def function(state, out):
        for step in range(len(out)):
            state = state * 3 + 1
            out[step] = state

    want = np.zeros((150, 10), np.int64)
    got = put(want)
    function(np.arange(10), want)
    passes = ndrs.explain(function, ndrs.arange(10), got)
    same(got, want)
    assert max(len(one.ops) for one in passes) <= 6


def test_parts_share_what_they_have_in_common(rng):
    ndrs.set_num_threads(3)
    x = values(rng, (64, 90, 100), F32, special=False)
    order = rng.permutation(64).tolist()

    def shuffled(xp, x):
        doubled = x * 2
        return xp.stack([doubled[i] for i in order])

    def rescaled(xp, x):
        top = x.max()
        return xp.stack([(part - part.min()) / top for part in x])

    got, [only] = explained(shuffled, ndrs, put(x))
    same(got, shuffled(np, x))
    assert (only.bytes_read, only.bytes_written) == (x.nbytes, x.nbytes)

    got, [top, parts] = explained(rescaled, ndrs, put(x))
    same(got, rescaled(np, x))
    assert (top.ops, parts.ops, parts.threads) == (["max"], ["min", "subtract", "divide"], 3)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("fused", [False, True])
def test_joins_of_mixed_parts(fused, threads, rng):
    ndrs.set_num_threads(threads)
    for axis in [0, 1]:
        for dtypes in [[F32], [F32, F16, F64]]:
            lengths = rng.permutation([0, 1, 3000, *rng.integers(1, 60, 150)])
            arrays = [values(rng, (n, 130), pick(rng, dtypes)) for n in lengths]
            arrays = [a.T if axis else a for a in arrays]
            negated = rng.random(len(arrays)) < 0.5

            def function(xp, parts, axis=axis, negated=negated):
                parts = [-x if flag else x for x, flag in zip(parts, negated, strict=True)]
                return xp.concat(parts, axis=axis)

            got = (ndrs.fuse(function) if fused else function)(ndrs, [put(a) for a in arrays])
            same(got, function(np, arrays))


@pytest.mark.linux
def test_an_eager_stack_of_small_parts_starts_the_pool():
    helpers = run_python("""
        import os, ndrs
        ndrs.set_num_threads(4)
        images = [ndrs.zeros((64, 64, 3), "uint8") for _ in range(512)]
        before = len(os.listdir("/proc/self/task"))
        ndrs.stack(images)
        print(len(os.listdir("/proc/self/task")) - before)
    """)
    assert int(helpers) == 3


@pytest.mark.linux
def test_pending_results_do_not_hoard_their_inputs():
    grown = run_python("""
        import os
        os.environ["NDRS_CACHE_BYTES"] = "0"
        import ndrs
        def frame(n):
            pixels = ndrs.zeros(16 << 20, "uint8")
            pixels[...] = n
            return pixels
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
        before = peak()
        tops = ndrs.fuse(lambda: ndrs.stack([frame(n).max() for n in range(60)]))()
        assert tops.tolist() == list(range(60))
        print(peak() - before)
    """)
    assert int(grown) < 450


def random_step(rng, count, size):
    """A step of a program over a list of `count` square matrices, for arrays and for tensors."""
    i, j, k = rng.integers(count, size=3).tolist()
    row, other = rng.integers(size, size=2).tolist()

    def arithmetic(xp, v):
        v[i] = v[j] * 3 + v[k].T

    def extend_chain(xp, v):
        v[i] = v[i] * 5 - v[j][row]

    def reduce(xp, v):
        v[i] = v[j] - v[k].max(axis=row % 2, keepdims=True)

    def view(xp, v):
        v[i] = v[j][::-1]

    def zeros(xp, v):
        v[i] = xp.zeros_like(v[j])

    def write_row(xp, v):
        v[i][row] = v[j][other] + v[k][:, row]

    def write_all(xp, v):
        v[i][...] = v[j]

    def write_reduction(xp, v):
        v[i][:, row] = v[j].min(axis=other % 2)

    def update(xp, v):
        v[i] += v[j] * 7

    def stack(xp, v):
        rows = [v[j].max(axis=0), v[k][row] - v[j].min(), *(v[k] + 1)[2:]]
        v[i] = xp.stack(rows, axis=other % 2)

    writes = [write_row, write_all, write_reduction, update, stack]
    return pick(rng, [arithmetic] * 3 + [extend_chain] * 3 + [reduce, view, zeros] + writes)


@pytest.mark.parametrize("seed", range(60))
def test_long_programs_with_writes(seed):
    rng = np.random.default_rng(seed)
    count = pick(rng, [3, 10, 150])
    size = pick(rng, [3, 9])
    steps = [random_step(rng, count, size) for _ in range(pick(rng, [10, 40, 600]))]
    arrays = list(rng.integers(-99, 99, (count, size, size)))

    def program(xp, matrices):
        for step in steps:
            step(xp, matrices)
        return matrices

    got = ndrs.fuse(program)(ndrs, [put(a) for a in arrays])
    for result, want in zip(got, program(np, arrays), strict=True):
        same(result, want, f"seed {seed}")
