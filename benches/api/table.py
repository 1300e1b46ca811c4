"""Every public function, by family. A test fails if a public name is in no row."""

from __future__ import annotations

from dataclasses import replace

from .counts import DOTS, EINSUM, HISTOGRAMS, UNIQUE, WINDOWS
from .fft import FFT
from .fused import FUSED
from .linalg import LINALG
from .names import EVERYDAY_NAMES
from .order import ORDER_STATISTICS
from .row import (
    ALL_FLOATS,
    COMMON,
    COMPLEX,
    FLOATS,
    INTEGERS,
    LARGE_ONLY,
    ONE_DTYPE,
    SAME,
    SMALL_ONLY,
    Row,
)
from .sampling import SAMPLING

# The public names that have no row, and why.
NOT_HERE = {
    "It has a benchmark of its own": "convert read Compose Loader Processor CenterCrop Letterbox "
    "Normalize Pad RandomCrop RandomHorizontalFlip RandomResizedCrop Resize stream from_blocks",
    "It sets up or describes, and no peer has its like": "available_isas cached_bytes empty_cache "
    "explain get_isa get_num_threads register_kernel register_op set_isa set_num_threads from_file "
    "from_yaml",
    "It is a kind of dtype, which is not called": "complexfloating floating generic inexact "
    "integer number signedinteger unsignedinteger",
    "It is only returned or raised": "Archive ConvertError ConvertReport Generator Pass Pipeline "
    "PipelineStream Placement Plan QuantizedTensor Tensor",
}
NUMBERS = (*ALL_FLOATS, *INTEGERS)
WITH_BFLOAT16 = (*FLOATS, "bfloat16")


def calls(names: str, arguments: str, dtypes: tuple[str, ...]) -> list[Row]:
    """Functions that every library spells alike."""
    return [Row(f"xp.{name}({arguments})", dtypes) for name in names.split()]


def constant(work: str, torch: str | None = SAME, numpy: str | None = SAME) -> Row:
    """Work that takes as long at any size."""
    return Row(work, torch=torch, numpy=numpy, sizes=SMALL_ONLY)


def unchecked(*rows: Row) -> list[Row]:
    return [replace(row, is_checked=False) for row in rows]


ARITHMETIC = [
    Row("x + y", NUMBERS),
    Row("x * 3", NUMBERS),
    Row("x / y", WITH_BFLOAT16),
    Row("x - row", COMMON),
    Row("x * column", COMMON),
    Row("x.T + y.T"),
    Row("x[:, ::2] + y[:, ::2]"),
    Row("x // 3", COMMON),
    Row("x % 7", COMMON),
    *calls("add subtract multiply maximum minimum floor_divide remainder", "x, y", COMMON),
    *calls("divide copysign nextafter", "x, y", FLOATS),
    *calls("abs negative sign square", "x", COMMON),
    *calls("ceil floor round trunc reciprocal", "x", FLOATS),
    Row("xp.positive(x)", torch="x.clone()"),
    Row("xp.clip(x, 1, 2)", COMMON),
    Row("xp.where(mask, x, y)", COMMON),
    Row("xp.where(mask, x, 0)", FLOATS),
    Row("xp.add(x, y, out=target)", FLOATS),
]

LOGIC = [
    *calls("less less_equal greater greater_equal not_equal", "x, y", COMMON),
    Row("xp.equal(x, y)", COMMON, torch="xp.eq(x, y)"),
    Row("x > 2", (*COMMON, "bfloat16")),
    *calls("isfinite isinf isnan signbit", "x", FLOATS),
    *calls("logical_and logical_or logical_xor", "x, y", ("bool",)),
    Row("xp.logical_not(x)", ("bool",)),
    *calls("bitwise_and bitwise_or bitwise_xor", "x, y", INTEGERS),
    Row("xp.bitwise_invert(x)", INTEGERS, torch="~x"),
    *calls("bitwise_left_shift bitwise_right_shift", "x, shifts", INTEGERS),
    Row("x >> 2", INTEGERS),
]

MATH = [
    *calls("exp tanh", "x", ALL_FLOATS),
    *calls("expm1 sin cos tan sinh cosh atan asinh", "x", FLOATS),
    *calls("log sqrt", "positive", ALL_FLOATS),
    *calls("log2 log10 log1p acosh", "positive", FLOATS),
    *calls("asin acos atanh", "unit", FLOATS),
    *calls("atan2 hypot logaddexp", "x, y", FLOATS),
    Row("xp.erf(x)", FLOATS, numpy="special.erf(x)"),
    Row("xp.pow(positive, y)", FLOATS),
    Row("x ** 2", (*FLOATS, "int64")),
    Row("x ** 3", (*FLOATS, "int64")),
    Row("positive ** 0.5", FLOATS),
    Row("positive ** -0.5", FLOATS),
    Row("positive ** 2.2", FLOATS),
    Row("2 ** x", FLOATS),
]

COMPLEX_NUMBERS = [
    *(Row(work, COMPLEX) for work in ["x + y", "x * y", "x / y", "x * 2.5", "x.sum()"]),
    *calls("abs exp log sqrt", "x", COMPLEX),
    Row("xp.conj(x)", COMPLEX, torch="xp.conj_physical(x)"),
    Row("xp.real(x)", COMPLEX, sizes=SMALL_ONLY),
    Row("xp.imag(x)", COMPLEX),
    Row("xp.complex(x, y)", FLOATS, numpy="x + 1j * y"),
    Row("left @ right", COMPLEX),
]

CASTS = [
    *(
        Row(f"x.astype({to})", sources, torch=f"x.to({to})")
        for to, sources in {
            "xp.float32": ("float64", "float16", "bfloat16", *INTEGERS),
            "xp.float64": ("float32", "int64"),
            "xp.float16": ("float32", "uint8"),
            "bfloat16": ("float32", "float16"),
            "float8": ("float32",),
            "xp.int32": ("float32", "int64"),
            "xp.int64": ("float64", "bool"),
            "xp.bool": ("float32",),
        }.items()
    ),
    Row("positive.astype(xp.uint8)", torch="positive.to(xp.uint8)"),
    Row("x.copy()", COMMON, torch="x.clone()"),
    Row("x.T.contiguous()", COMMON, numpy="x.T.copy()"),
    Row(
        "rgb.transpose(2, 0, 1).copy()",
        ("float32", "uint8"),
        torch="rgb.permute(2, 0, 1).contiguous()",
    ),
]

REDUCTIONS = [
    Row("x.sum()", (*COMMON, "bool")),
    *(Row(f"x.sum(axis={axis})", COMMON) for axis in (0, 1)),
    Row("x.sum(axis=1)", ("bfloat16",), numpy=None),
    Row("points.sum(axis=1)", FLOATS),
    Row("points.sum(axis=0)", FLOATS),
    Row("cube.sum(axis=1)", FLOATS),
    *(
        Row(f"x.{name}({axis})", FLOATS)
        for name in ("mean", "argmax")
        for axis in ("", "axis=0", "axis=1")
    ),
    Row("x.argmin(axis=1)", COMMON),
    Row("x.max()", COMMON),
    Row("x.min()", FLOATS),
    *(Row(f"x.max(axis={axis})", COMMON, torch=f"x.amax({axis})") for axis in (0, 1)),
    Row("points.min(axis=0)", torch="points.amin(0)"),
    Row("near_one.prod()", FLOATS),
    Row("near_one.prod(axis=1)", FLOATS),
    Row("x.var()", FLOATS, torch="x.var(correction=0)"),
    *(Row(f"x.std(axis={axis})", FLOATS, torch=f"x.std({axis}, correction=0)") for axis in (0, 1)),
    *(
        Row(work, ("bool",))
        for work in ["mask.any()", "none.any()", "mask.all()", "none.any(axis=1)"]
    ),
    Row("xp.count_nonzero(x)", ("float32", "bool")),
    Row("xp.cumsum(v, axis=0)", (*FLOATS, "int64")),
    *(
        Row(f"xp.cumulative_sum(x, axis={axis})", FLOATS, torch=f"x.cumsum({axis})")
        for axis in (0, 1)
    ),
    Row("xp.cumprod(near_one, axis=1)", FLOATS),
    Row("xp.cumulative_prod(near_one, axis=0)", torch="near_one.cumprod(0)"),
    Row("xp.diff(x)", FLOATS),
]

SEARCH = [
    Row("xp.sort(v)", COMMON, torch="xp.sort(v).values"),
    Row("xp.sort(x)", FLOATS, torch="xp.sort(x).values"),
    Row("xp.argsort(v, stable=True)", COMMON),
    Row("xp.argsort(x, stable=True)"),
    Row("xp.searchsorted(ordered, v)", (*FLOATS, "int64")),
    Row("xp.searchsorted(edges, v)", (*FLOATS, "int64")),
    constant("xp.searchsorted(ordered, one)"),
    Row("xp.isin(labels, edges)", ("float32", "int64")),
    Row("xp.isin(places, labels)", ("int64",)),
    Row("xp.nonzero(mask)", ("bool",), torch="xp.nonzero(mask, as_tuple=True)"),
    Row("xp.unique_values(labels)", ("float32", "int64"), "labels.unique()", "xp.unique(labels)"),
    Row("xp.unique_counts(labels)", ("float32", "int64"), "labels.unique(return_counts=True)"),
    Row("xp.unique_counts(v)", ("int64", "uint8"), "v.unique(return_counts=True)"),
    Row("xp.unique_inverse(labels)", ("float32", "int64"), "labels.unique(return_inverse=True)"),
    Row("xp.unique_all(labels)", ("int64",), torch=None),
    *UNIQUE,
]

INDEXING = [
    Row("x[some_rows]", ("float32", "uint8")),
    Row("x[:, some_columns]", ("float32", "uint8")),
    Row("v[places]", COMMON),
    Row("x[mask]", COMMON),
    Row("x[some_rows, some_rows % columns]"),
    Row("xp.take(x, some_rows, axis=0)", torch="x.index_select(0, some_rows)"),
    Row("xp.take_along_axis(x, in_rows, axis=1)", FLOATS, torch="x.gather(1, in_rows)"),
]

ASSIGNMENT = [
    constant("target[3, 4] = 1"),
    constant("target[3, 4] = one"),
    constant("target[3, 4] += 1"),
    Row("target[3] = row"),
    Row("target[:, 3] = 0"),
    Row("target[...] = x", COMMON),
    Row("target[1:-1, 1:-1] = x[2:, 2:]"),
    Row("target.fill(2)", torch="target.fill_(2)"),
    Row("target += x", COMMON),
    Row("target *= 1", FLOATS),
    Row("target[mask] = 0", ("float32", "uint8")),
    Row("target[mask] = x[mask]"),
    Row("target[some_rows] = row"),
    Row("w[shuffled] = v", FLOATS),
]

CREATION = [
    *unchecked(
        constant("xp.empty((rows, columns), dtype=dtype)"),
        constant("xp.empty_like(x)"),
    ),
    Row("xp.zeros((rows, columns), dtype=dtype)", sizes=SMALL_ONLY),
    Row("xp.zeros((rows, columns), dtype=dtype)[...] = x"),
    Row("xp.ones((rows, columns), dtype=dtype)", ("float32", "int64")),
    Row("xp.full((rows, columns), 3, dtype=dtype)", ("float32", "uint8")),
    *calls("zeros_like ones_like", "x", ONE_DTYPE),
    Row("xp.full_like(x, 3)"),
    Row("xp.arange(size, dtype=dtype)", (*FLOATS, "int64")),
    Row("xp.linspace(0, 1, size, dtype=dtype)", FLOATS),
    Row("xp.eye(rows, dtype=dtype)", FLOATS),
    Row(
        "xp.meshgrid(row, column[:, 0])",
        torch="[a.contiguous() for a in xp.meshgrid(row, column[:, 0], indexing='xy')]",
    ),
]

JOINS = [
    *(Row(f"xp.concat([x, y], axis={axis})", ("float32", "uint8")) for axis in (0, 1)),
    *(Row(f"xp.stack([x, y, x], axis={axis})", ("float32", "uint8")) for axis in (0, -1)),
    Row("xp.stack([row] * rows)"),
    Row("xp.tile(x, (2, 2))"),
    Row("xp.repeat(x, 2, axis=1)", ("float32", "uint8"), torch="x.repeat_interleave(2, 1)"),
    Row("xp.repeat(v, counts)", ("float32", "int64"), torch="v.repeat_interleave(counts)"),
    *(Row(f"xp.roll(x, 5, {axis})", FLOATS) for axis in (0, 1)),
    *calls("tril triu", "x", FLOATS),
    Row("xp.pad(x, 2)", ("float32", "uint8"), torch="nn.pad(x, (2, 2, 2, 2))"),
    Row("xp.pad(x, 2, 'reflect')", torch="nn.pad(x[None], (2, 2, 2, 2), 'reflect')[0]"),
    Row("xp.flip(x, 1).copy()", ("float32", "uint8"), torch="x.flip(1)"),
    Row("rgb[:, ::-1].copy()", ("float32", "uint8"), torch="rgb.flip(1)"),
    Row("rgb[..., ::-1].copy()", ("float32", "uint8"), torch="rgb.flip(2)"),
]

VIEWS = [
    *map(constant, ["x[3]", "x[2:9, 1:7]", "x[..., None]", "x.T", "x.mT", "x.ravel()"]),
    *map(constant, ["x.reshape(-1, rows)", "x.swapaxes(0, 1)", "x.view(xp.int32)"]),
    *map(constant, ["xp.moveaxis(cube, 0, -1)", "xp.squeeze(column, 1)", "xp.real(x)"]),
    constant("xp.permute_dims(cube, (2, 0, 1))", torch="cube.permute(2, 0, 1)"),
    constant("xp.matrix_transpose(x)", torch="x.mT"),
    constant("xp.expand_dims(x, 0)", torch="x.unsqueeze(0)"),
    constant("xp.broadcast_to(row, (rows, columns))"),
    constant("xp.broadcast_arrays(x, row)", torch="xp.broadcast_tensors(x, row)"),
    constant("xp.flip(x, 0)", torch=None),
    constant("xp.split(x, [3, 9])", torch="x.tensor_split([3, 9])"),
    constant("xp.unstack(x)", torch="x.unbind()"),
    constant("xp.may_share_memory(x, y)", torch=None),
    constant(
        "xp.as_strided(v, (9, 4), (4, 4))",
        torch="v.as_strided((9, 4), (1, 1))",
        numpy="xp.lib.stride_tricks.as_strided(v, (9, 4), (4, 4))",
    ),
    *WINDOWS,
    Row("x.flatten()", torch="x.flatten().clone()"),
]

PYTHON_OBJECTS = [
    *map(constant, ["x[3, 4]", "float(one)", "one.item()", "one + one", "bool(one > 0)"]),
    *map(constant, ["x.shape", "len(x)", "list(x)", "list(row)", "sum(row)"]),
    constant("x.is_contiguous()", numpy="x.flags.c_contiguous"),
    constant("x.to('cpu')", numpy="x.to_device('cpu')"),
    constant("x.to_device('cpu')", torch="x.to('cpu')"),
    Row("x.tolist()", COMMON),
    Row("xp.asarray(nested, dtype=dtype)", ("float32", "int64")),
    Row("x.tobytes()", torch=None, is_checked=False),
    Row("pickle.loads(pickle.dumps(x))"),
    constant("xp.asarray(ndarray)", numpy=None),
    constant("xp.asarray(torch_tensor)", torch=None),
    constant("xp.from_dlpack(torch_tensor)", torch=None),
    constant("torch.from_dlpack(x)", torch=None),
    constant("x.numpy()", numpy=None),
    constant("np.asarray(x)", numpy=None),
    Row("np.add(x, y)", torch=None),
    Row("np.exp(x)", torch=None),
    Row("np.sum(x, axis=0)", torch=None),
    Row("np.concatenate([x, y])", torch=None),
    *unchecked(
        Row("repr(x)"),
        constant("xp.format_values(x)", torch=None, numpy="xp.array2string(x)"),
        constant("xp.dtype('float32')", torch=None),
        constant("xp.finfo(dtype).eps"),
        constant("xp.iinfo(xp.int32).max"),
        constant("xp.result_type(x, y)"),
        constant("xp.can_cast(dtype, xp.float64)"),
        constant("xp.isdtype(dtype, 'real floating')", torch=None),
        constant("xp.broadcast_shapes((3, 1), (4,))"),
    ),
]

RANDOM = unchecked(
    constant("xp.random.default_rng(1)", torch="xp.Generator().manual_seed(1)"),
    constant("rng.random()", torch="xp.rand(())"),
    constant("rng.integers(10)", torch="xp.randint(10, ())"),
    Row("rng.random(size, dtype=dtype)", FLOATS, torch="xp.rand(size, dtype=dtype)"),
    Row("rng.standard_normal(size, dtype=dtype)", FLOATS, torch="xp.randn(size, dtype=dtype)"),
    Row("rng.normal(2, 3, size)", ("float64",), torch="xp.normal(2, 3, (size,), dtype=dtype)"),
    Row("rng.uniform(2, 3, size)", ("float64",), "xp.empty(size, dtype=dtype).uniform_(2, 3)"),
    Row("rng.integers(0, 99, size, dtype)", INTEGERS, "xp.randint(99, (size,), dtype=dtype)"),
    Row("rng.permutation(size)", ("int64",), torch="xp.randperm(size)"),
    *SAMPLING,
)

PRODUCTS = [
    Row("xp.matmul(left, right)", (*FLOATS, "int64")),
    Row("left @ right", ("float16", "bfloat16"), numpy=None),
    *(Row(work, FLOATS) for work in ["v @ w", "x @ row", "column[:, 0] @ x", "points.T @ points"]),
    *(Row(f"{batch} @ {batch}", FLOATS) for batch in ["threes", "fours", "sixteens"]),
    Row("points @ threes[0]", FLOATS),
    Row("xp.vecdot(x, y)", FLOATS, torch="xp.linalg.vecdot(x, y)"),
    Row("xp.tensordot(left, right, 1)"),
    *DOTS,
    Row("nn.gemm(left, right, alpha=2)", torch="2 * (left @ right)", numpy=None),
]

LINEAR = [
    *(
        Row(f"nn.linear(tokens{count}, weight)", ("float32", "float16", "bfloat16"), numpy=None)
        for count in (1, 8, 64, 512)
    ),
    *(
        Row(f"nn.linear(tokens{count}, weight_{format})", numpy=None, sizes=LARGE_ONLY)
        for format in ("int8", "int4", "fp8", "q8_0", "q4_0", "q4_k")
        for count in (1, 8, 64, 512)
    ),
]

NN = [
    *(Row(f"nn.{name}(x)", WITH_BFLOAT16, numpy=None) for name in ["relu", "gelu", "silu"]),
    Row("nn.sigmoid(x)", WITH_BFLOAT16, torch="xp.sigmoid(x)", numpy=None),
    Row("nn.gelu(x, approximate='tanh')", WITH_BFLOAT16, numpy=None),
    *(Row(f"nn.{name}(x, -1)", ALL_FLOATS, numpy=None) for name in ["softmax", "log_softmax"]),
    Row("nn.softmax(x, 0)", numpy=None),
    Row("nn.layer_norm(x, row, row)", ALL_FLOATS, "nn.layer_norm(x, (columns,), row, row)", None),
    Row("nn.rms_norm(x, row)", ALL_FLOATS, "nn.rms_norm(x, (columns,), row, 1e-5)", None),
    *unchecked(
        Row("nn.dropout(x, 0.1)", numpy=None),
        Row(
            "xp.quantize(weight, 'int8')",
            torch="(weight / (weight.abs().amax(1, True) / 127)).round().to(xp.int8)",
            numpy=None,
        ),
        Row("weight_int8.dequantize()", torch="weight_int8 * weight_int8[:, :1]", numpy=None),
    ),
]

FILES_AND_IMAGES = [
    Row("xp.load(npy_file)", torch=None),
    Row("xp.load(pt_file)['x']", numpy=None),
    Row(
        "xp.load(safetensors_file)['x']",
        torch="safetensors.torch.load_file(safetensors_file)['x'].clone()",
        numpy=None,
    ),
    Row("xp.load(io.BytesIO(npy_bytes))", torch=None),
    Row("xp.load(io.BufferedReader(io.BytesIO(npy_bytes)))", torch=None),
    Row("xp.load(io.BytesIO(pt_bytes))['x']", numpy=None),
    Row(
        "xp.load(safetensors_bytes)['x']",
        torch="safetensors.torch.load(safetensors_bytes)['x']",
        numpy="safetensors.numpy.load(safetensors_bytes)['x']",
    ),
    Row("xp.save(io.BytesIO(), x)", torch=None, is_checked=False),
    Row(
        "xp.save(io.BytesIO(), {'x': x})",
        torch=None,
        numpy="io.BytesIO().write(safetensors.numpy.save({'x': x}))",
        is_checked=False,
    ),
    Row(
        "xp.save(folder + '/out.npy', x)",
        torch=None,
        is_checked=False,
        unequal="ndrs waits for the disk before it replaces a file, and NumPy overwrites it",
    ),
    *(
        Row(
            f"xp.image.resize(rgb, ({rows}, {columns}), {filter!r})",
            ("uint8",),
            torch=None,
            numpy=f"picture.resize(({columns}, {rows}), {code})",
        )
        for filter, code in {"nearest": 0, "bilinear": 2, "bicubic": 3}.items()
        for rows, columns in [("rows // 5", "columns // 4"), ("rows", "columns")]
    ),
    Row("pipeline(rgb)", ("uint8",), "rgb.float() * 0.5 - 1", "rgb.astype('f') * 0.5 - 1"),
    Row(
        "list(pipeline.map([rgb] * 16))",
        ("uint8",),
        torch="[frame.float() * 0.5 - 1 for frame in [rgb] * 16]",
        numpy="[frame.astype('f') * 0.5 - 1 for frame in [rgb] * 16]",
    ),
]

FAMILIES = {
    "arithmetic": ARITHMETIC,
    "logic": LOGIC,
    "math": MATH,
    "complex": COMPLEX_NUMBERS,
    "casts": CASTS,
    "reductions": REDUCTIONS,
    "search": SEARCH,
    "order statistics": ORDER_STATISTICS,
    "histograms": HISTOGRAMS,
    "indexing": INDEXING,
    "assignment": ASSIGNMENT,
    "creation": CREATION,
    "joins": JOINS,
    "views": VIEWS,
    "objects": PYTHON_OBJECTS,
    "everyday names": EVERYDAY_NAMES,
    "random": RANDOM,
    "fft": FFT,
    "products": PRODUCTS,
    "einsum": EINSUM,
    "linalg": LINALG,
    "linear": LINEAR,
    "nn": NN,
    "files": FILES_AND_IMAGES,
    "fused": FUSED,
}
