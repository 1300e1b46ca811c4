"""A differential fuzzer: random programs, run eagerly, fused, and by the NumPy oracle.

python -m tests.programs FIRST_SEED COUNT [DEVICE]
"""

import operator
import sys
from concurrent.futures import ThreadPoolExecutor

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
    *["overlap", "out", "element", "element", "rebind", "swap", "bump", "export", "outside"],
]
IN_PLACE = {"add": operator.iadd, "subtract": operator.isub, "multiply": operator.imul}
# `fuse` reads a shared argument of more bytes than this late, so NumPy may not write to one.
LARGE_ARGUMENT = 64 << 10


class Values(list):
    """A program's values so far. `outside` has NumPy's views of some inputs, made beforehand."""

    def __init__(self, inputs, outside):
        super().__init__(inputs)
        self.outside = outside


def update(name, target, source):
    """`target op= source`, where both have one dtype. It returns what Python would rebind."""
    if isinstance(target, ndrs.Tensor):
        return IN_PLACE[name](target, source)
    result = oracle.cast(oracle.elementwise(name, target, source), target.dtype)
    if not target.flags.writeable:
        return result
    target[...] = result
    return target


def element(values, position):
    """One element, which in NumPy is a scalar: a copy that cannot be changed."""
    return values[position] if isinstance(values, ndrs.Tensor) else frozen(values[position])


def frozen(value):
    copy = np.array(value)
    copy.flags.writeable = False
    return copy


def on_another_thread(run, is_fused):
    def step(values):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(ndrs.fuse(run) if is_fused else run, values).result()

    return step


def index_on(device, key):
    return tuple(put(part, device) if isinstance(part, np.ndarray) else part for part in key)


def random_step(rng, arrays, device):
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

    def position():
        return tuple(int(rng.integers(-extent, extent)) for extent in a.shape)

    is_writable = a.flags.writeable
    # Their arithmetic keeps their dtype, as an in-place op needs.
    can_update = a.dtype in [F16, BF16, F32, F64, *INTS]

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
        case "write" if is_writable:
            j = partner(fits_into)
            is_update = can_update and arrays[j].dtype == a.dtype and rng.random() < 0.5
            if is_update:
                name = pick(rng, list(IN_PLACE))
                return both(lambda v: update(name, v[i], v[j]))

            def assign(target, source):
                target[...] = source
                return target

            return (
                lambda v: assign(v[i], v[j]),
                lambda v: assign(v[i], oracle.cast(v[j], a.dtype).copy()),
            )
        case "overlap" if is_writable and can_update and a.ndim:
            name = pick(rng, [None, *IN_PLACE])
            leading = (slice(None),) * int(rng.integers(a.ndim))
            parts = [np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[:, ::-1], np.s_[:, :1]]
            target, source = ((*leading, part) for part in pick(rng, parts))

            def write_from_itself(v):
                if name is None:
                    v[i][target] = v[i][source]
                else:
                    v[i][target] = update(name, v[i][target], v[i][source])
                return v[i]

            return both(write_from_itself)
        case "out" if is_writable and can_update:
            name = pick(rng, list(IN_PLACE))
            j = partner(lambda b: fits_into(b) and b.dtype == a.dtype)
            k = partner(lambda b: (b.shape, b.dtype) == (a.shape, a.dtype))

            def into_array(v):
                v[i][...] = oracle.elementwise(name, v[j], v[k])
                return v[i]

            return lambda v: getattr(ndrs, name)(v[j], v[k], out=v[i]), into_array
        case "element" if a.ndim:
            at = position()
            return both(lambda v: element(v[i], at))
        case "rebind" if a.ndim and can_update:
            name = pick(rng, list(IN_PLACE))
            at, other = position(), position()
            return both(lambda v: update(name, element(v[i], at), element(v[i], other)))
        case "swap" if is_writable and a.ndim:
            at, other = position(), position()

            def swap(v):
                v[i][at], v[i][other] = element(v[i], other), element(v[i], at)
                return v[i]

            return both(swap)
        case "bump" if is_writable and can_update and a.ndim:
            at, other = position(), position()

            def bump(v):
                v[i][at] = update("add", element(v[i], at), element(v[i], other))
                return v[i]

            return both(bump)
        case "export" if is_writable and device == "cpu":
            new = values(rng, a.shape, a.dtype)

            def write_from_numpy(v):
                np.asarray(v[i])[...] = new
                return v[i]

            return both(write_from_numpy)
        case "outside" if arrays.outside:
            j = pick(rng, list(arrays.outside))
            new = values(rng, arrays[j].shape, arrays[j].dtype)

            def write_from_outside(v):
                v.outside[j][...] = new
                return v[i]

            return both(write_from_outside)
        case "pick" if a.ndim:
            axis = int(rng.integers(a.ndim))
            rows = rng.integers(-a.shape[axis], a.shape[axis], pick(rng, [1, 3, a.shape[axis]]))
            mask = rng.random(a.shape[: axis + 1]) < 0.6
            mask.flat[0] = True
            key = pick(rng, [(*[slice(None)] * axis, rows), (mask,)])
            return lambda v: v[i][index_on(v[i].device, key)], lambda v: v[i][key]
        case "put" if a.ndim and is_writable:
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


def span(array):
    low, high = np.lib.array_utils.byte_bounds(array)
    return high - low


def check(seed, device="cpu"):
    rng = np.random.default_rng(seed)
    most = pick(rng, [60] * 20 + [2000] * 10 + [20_000] * 2 + [200_000])
    shape = tuple(n or 1 for n in random_shape(rng, most))
    shapes = [shrink(rng, shape), shrink(rng, shape), shape]
    arrays = [scatter(rng, np.asarray(values(rng, s, pick(rng, COMMON)))) for s in shapes]
    inputs = {name: [put(a, device) for a in arrays] for name in ["eager", "fused"]}
    can_share = device == "cpu" and rng.random() < 0.5
    shared = [n for n in range(3) if can_share and arrays[n].flags.writeable and rng.random() < 0.6]
    arrays = Values(arrays, {n: arrays[n] for n in shared})
    steps = []
    for _ in range(rng.integers(1, 14)):
        in_ndrs, in_numpy = random_step(rng, arrays, device)
        try:
            result = np.asarray(in_numpy(arrays))
        except TypeError:
            continue
        if any(np.may_share_memory(result, a) for a in arrays):
            arrays.append(result)
        elif result.ndim == 0:
            arrays.append(frozen(result))
        else:
            # A new result is row-major in ndrs, which decides whether a later reshape is a view.
            arrays.append(result.copy(order="C"))
        if rng.random() < 0.1:
            in_ndrs = on_another_thread(in_ndrs, is_fused=rng.random() < 0.5)
        steps.append(in_ndrs)
    kept = [0, 1, 2, *(n for n in range(3, len(arrays) - 1) if rng.random() < 0.2), len(arrays) - 1]

    def program(get_inputs, outside, _arguments):
        tensors = Values(get_inputs(), outside)
        for run in steps:
            tensors.append(run(tensors))
        return [tensors[n] for n in kept]

    if device == "cpu":
        ndrs.set_isa(pick(rng, ndrs.available_isas()))
        ndrs.set_num_threads(pick(rng, [1, 2, 3]))
    # Most programs are small, and would record nothing if left to `fuse`.
    ndrs._native._set_records_small_ops(seed % 4 != 0)
    for name, run in [("eager", program), ("fused", ndrs.fuse(program))]:
        outside = {n: inputs[name][n].numpy() for n in shared}
        arguments = [
            tensor
            for n, tensor in enumerate(inputs[name])
            if n not in shared or span(outside[n]) <= LARGE_ARGUMENT
        ]
        # The inputs come from a callable, so that `fuse` takes only `arguments` for arguments.
        results = run(inputs[name].copy, outside, arguments)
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
