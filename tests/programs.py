"""A differential fuzzer: random programs, run eagerly, fused, and by the NumPy oracle.

python -m tests.programs FIRST_SEED COUNT [DEVICE]
"""

import sys

import ndrs
import numpy as np

from . import oracle
from .support import (
    BF16,
    F16,
    F32,
    F64,
    FLOATS,
    INTS,
    REALS,
    pick,
    put,
    random_shape,
    same,
    scatter,
    shrink,
    values,
)
from .test_views import random_index

BINARY = ["add", "subtract", "multiply", "divide", "maximum", "minimum", "less", "equal"]
UNARY = ["abs", "negative", "round", "sqrt", "floor", "square", "isnan"]
COMMON = [F32] * 6 + [F16, BF16, np.dtype("uint8")] * 2 + REALS
# The kinds of step, repeated by how often each is drawn.
STEP_KINDS = [
    *["binary"] * 5,
    *["scalar"] * 3,
    *["unary", "cast", "cast", "where", "index", "permute", "reshape", "broadcast", "bits"],
    *["reduce", "reduce", "write", "peek", "pick", "put", "concat", "order"],
]


def index_on(device, key):
    return tuple(put(part, device) if isinstance(part, np.ndarray) else part for part in key)


def random_step(rng, arrays):
    """A random op as (run it in ndrs, run it in NumPy), each given the list of values so far."""
    i = len(arrays) - 1 - min(int(rng.geometric(0.5)) - 1, len(arrays) - 1)
    a = arrays[i]

    def partner(fits):
        options = [j for j, b in enumerate(arrays) if fits(b)]
        return pick(rng, options)

    def broadcasts(b):
        pairs = list(zip(a.shape[::-1], b.shape[::-1], strict=False))
        if not all(m == n or 1 in (m, n) for m, n in pairs):
            return False
        return np.broadcast(a, b).size <= max(a.size, b.size, 2000)

    def fits_into(b):
        return broadcasts(b) and np.broadcast_shapes(a.shape, b.shape) == a.shape

    def both(function):
        return function, function

    def op(name, operands):
        return (
            lambda v: getattr(ndrs, name)(*operands(v)),
            lambda v: oracle.elementwise(name, *operands(v)),
        )

    match pick(rng, STEP_KINDS):
        case "binary":
            j = partner(broadcasts)
            return op(
                pick(rng, BINARY), pick(rng, [lambda v: (v[i], v[j]), lambda v: (v[j], v[i])])
            )
        case "scalar":
            k = pick(rng, [2, 3, 0.1, -1.5, 0.0])
            return op(pick(rng, BINARY), pick(rng, [lambda v: (v[i], k), lambda v: (k, v[i])]))
        case "unary":
            return op(pick(rng, UNARY), lambda v: (v[i],))
        case "where":
            j = partner(fits_into)
            k = partner(fits_into)
            return op("where", lambda v: (v[j], v[i], v[k]))
        case "cast":
            dtype = pick(rng, COMMON)
            return lambda v: v[i].astype(dtype), lambda v: oracle.cast(v[i], dtype)
        case "index":
            index = random_index(rng, a.shape)
            index = index if ... in index else (*index, ...)
            return both(lambda v: v[i][index if a[index].size and a[index].ndim < 6 else ...])
        case "permute":
            axes = tuple(rng.permutation(a.ndim).tolist())
            return both(lambda v: v[i].transpose(axes))
        case "reshape":
            factor = pick(rng, [n for n in (1, 2, 3, 4, 8, 16) if a.size % n == 0])
            shape = pick(rng, [(-1,), (factor, -1), (-1, factor), (*a.shape[:1], -1)])
            return both(lambda v: v[i].reshape(shape))
        case "broadcast" if a.size < 2000 and a.ndim < 5:
            shape = (pick(rng, [2, 9]), *a.shape)
            return lambda v: ndrs.broadcast_to(v[i], shape), lambda v: np.broadcast_to(v[i], shape)
        case "bits" if a.dtype in INTS:
            dtype = pick(rng, [d for d in INTS + FLOATS if d.itemsize == a.itemsize])
            if dtype in INTS:
                return both(lambda v: v[i].view(dtype))
            # Read-only, since a NaN written to it would show its payload in the integers.
            return (
                lambda v: ndrs.broadcast_to(v[i].view(dtype), a.shape),
                lambda v: np.broadcast_to(v[i].view(dtype), a.shape),
            )
        case "reduce":
            some_axes = tuple(n for n in range(a.ndim) if rng.random() < 0.5)
            last_axis = [-1] * 3 if a.ndim else []
            axis = pick(rng, [None, some_axes, *last_axis])
            options = {"axis": axis, "keepdims": rng.random() < 0.7}
            if a.dtype not in FLOATS:
                name = pick(rng, ["sum", "min", "max"])
                return (
                    lambda v: getattr(v[i], name)(**options),
                    lambda v: np.asarray(getattr(v[i], name)(**options)),
                )
            # NumPy does not order the zeros, so their signs are cleared.
            name = pick(rng, ["min", "max"])
            return (
                lambda v: abs(getattr(v[i], name)(**options)),
                lambda v: np.asarray(abs(getattr(v[i].astype(F64), name)(**options))).astype(
                    a.dtype
                ),
            )
        case "write" if a.flags.writeable:
            j = partner(fits_into)
            update = rng.random() < 0.5

            def in_ndrs(v):
                if update and v[j].dtype == v[i].dtype:
                    v[i] *= v[j]
                else:
                    v[i][...] = v[j]
                return v[i]

            def in_numpy(v):
                source = (
                    oracle.elementwise("multiply", v[i], v[j])
                    if update and v[j].dtype == v[i].dtype
                    else v[j]
                )
                v[i][...] = oracle.cast(source, a.dtype)
                return v[i]

            return in_ndrs, in_numpy
        case "pick" if a.ndim:
            axis = int(rng.integers(a.ndim))
            rows = rng.integers(-a.shape[axis], a.shape[axis], pick(rng, [1, 3, a.shape[axis]]))
            mask = rng.random(a.shape[: axis + 1]) < 0.6
            mask.flat[0] = True
            key = pick(rng, [(*[slice(None)] * axis, rows), (mask,)])
            return lambda v: v[i][index_on(v[i].device, key)], lambda v: v[i][key]
        case "put" if a.ndim and a.flags.writeable:
            key = (rng.permutation(len(a)),)

            def shuffle(v, key):
                v[i][key] = v[i] if isinstance(v[i], ndrs.Tensor) else v[i].copy()
                return v[i]

            return lambda v: shuffle(v, index_on(v[i].device, key)), lambda v: shuffle(v, key)
        case "concat" if a.ndim and a.size < 50_000:
            j = partner(lambda b: (b.shape, b.dtype) == (a.shape, a.dtype))
            axis = int(rng.integers(a.ndim))
            return (
                lambda v: ndrs.concat([v[i], v[j]], axis),
                lambda v: np.concatenate([v[i], v[j]], axis),
            )
        case "order" if a.ndim:
            name = pick(rng, ["argmax", "argmin", "argsort"])
            axis = int(rng.integers(a.ndim))
            wide = F64 if a.dtype in FLOATS else a.dtype
            options = {"stable": True} if name == "argsort" else {}
            return (
                lambda v: getattr(v[i], name)(axis),
                lambda v: getattr(np, name)(v[i].astype(wide), axis, **options),
            )
        case "peek":
            return lambda v: (repr(v[i][(slice(1),) * a.ndim]), v[i])[1], lambda v: v[i]
    return lambda v: v[i].copy(), lambda v: v[i].copy()


def check(seed, device="cpu"):
    rng = np.random.default_rng(seed)
    most = pick(rng, [60] * 20 + [2000] * 10 + [20_000] * 2 + [200_000])
    shape = tuple(n or 1 for n in random_shape(rng, most))
    shapes = [shrink(rng, shape), shrink(rng, shape), shape]
    arrays = [scatter(rng, np.asarray(values(rng, s, pick(rng, COMMON)))) for s in shapes]
    inputs = [[put(a, device) for a in arrays] for _ in range(2)]
    steps = []
    for _ in range(rng.integers(1, 14)):
        in_ndrs, in_numpy = random_step(rng, arrays)
        try:
            result = np.asarray(in_numpy(arrays))
        except TypeError:
            continue
        # A new result is row-major in ndrs, which decides whether a later reshape is a view.
        is_view = any(np.may_share_memory(result, a) for a in arrays)
        arrays.append(result if is_view else result.copy(order="C"))
        steps.append(in_ndrs)
    kept = [0, 1, 2, *(n for n in range(3, len(arrays) - 1) if rng.random() < 0.2), len(arrays) - 1]

    def program(*tensors):
        tensors = list(tensors)
        for run in steps:
            tensors.append(run(tensors))
        return [tensors[n] for n in kept]

    if device == "cpu":
        ndrs.set_isa(pick(rng, ndrs.available_isas()))
        ndrs.set_num_threads(pick(rng, [1, 2, 3]))
    for name, results in [
        ("eager", program(*inputs[0])),
        ("fused", ndrs.fuse(program)(*inputs[1])),
    ]:
        for n, result in zip(kept, results, strict=True):
            same(result, arrays[n], f"seed {seed}, {name}, value {n}")


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    with np.errstate(all="ignore"):
        for seed in range(first, first + count):
            try:
                check(seed, *sys.argv[3:])
            except BaseException:
                print(f"seed {seed} failed")
                raise
    print(f"{count} programs agree")
