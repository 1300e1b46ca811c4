"""Which page of the reference each name is on.

Each submodule has a page. The names of `ndrs` itself are shared among the subjects below, and one
that no subject lists goes on a last page, "Other names". An alias follows its function.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Subject:
    file: str
    title: str
    introduction: str
    # The names, separated by spaces.
    names: str = ""


SUBJECTS = [
    Subject(
        "tensor.md",
        "The Tensor class",
        "A tensor also has Python's arithmetic, comparison and bitwise operators, `@`, `len`,\n"
        "iteration and [NumPy's indexing](../tensors.md). It can be pickled, and\n"
        "[passed to other libraries](../handoff.md) through DLPack and NumPy's protocols.",
        "Tensor",
    ),
    Subject(
        "creation.md",
        "Making tensors",
        '`order` is `"C"` for a row-major result, or `"F"` for a column-major one.',
        """
        arange array asarray ascontiguousarray copy diag empty empty_like eye from_dlpack frombuffer
        full full_like identity linspace meshgrid ones ones_like tri tril triu zeros zeros_like
        """,
    ),
    Subject(
        "dtypes.md",
        "Dtypes and constants",
        "[Dtypes and numerical rules](../dtypes.md) gives the rules for promotion and casts.",
        """
        astype bfloat16 bool can_cast complex128 complex64 dtype e finfo float16 float32 float64
        float8_e4m3fn float8_e5m2 iinfo inf int16 int32 int64 int8 isdtype issubdtype nan newaxis pi
        register_op result_type uint16 uint32 uint64 uint8 complexfloating euler_gamma floating
        generic inexact integer number signedinteger unsignedinteger
        """,
    ),
    Subject(
        "shapes.md",
        "Shapes, joining and splitting",
        "A [view](../tensors.md#views) shares the memory of the tensor that it was made from.",
        """
        as_strided atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_shapes broadcast_to
        column_stack concat diagonal dstack expand_dims flip hstack matrix_transpose
        may_share_memory moveaxis pad permute_dims ravel repeat reshape roll sliding_window_view
        split squeeze stack swapaxes tile transpose unstack vstack append fliplr flipud ndim shape
        size
        """,
    ),
    Subject(
        "math.md",
        "Elementwise math",
        "These functions broadcast their operands, and take Python numbers too.\n"
        "[Accuracy](../dtypes.md#accuracy) gives their error bounds.",
        """
        abs acos acosh add asin asinh atan atan2 atanh ceil clip complex conj copysign cos cosh
        divide erf exp expm1 floor floor_divide hypot imag log log10 log1p log2 logaddexp maximum
        minimum multiply negative nextafter positive pow real reciprocal remainder round sign sin
        sinh sqrt square subtract tan tanh trunc
        """,
    ),
    Subject(
        "logic.md",
        "Comparisons, logic and bits",
        "These functions broadcast their operands, and take Python numbers too.",
        """
        allclose array_equal bitwise_and bitwise_invert bitwise_left_shift bitwise_or
        bitwise_right_shift bitwise_xor equal greater greater_equal isclose isfinite isinf isnan
        less less_equal logical_and logical_not logical_or logical_xor not_equal signbit where
        """,
    ),
    Subject(
        "reductions.md",
        "Reductions and statistics",
        "[Reductions](../dtypes.md#reductions) says how accurate sums, means and variances are.",
        """
        all any argmax argmin bincount count_nonzero cumprod cumsum cumulative_prod cumulative_sum
        diff histogram interp max mean median min nanargmax nanargmin nancumprod nancumsum nanmax
        nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar percentile
        prod quantile std sum var
        """,
    ),
    Subject(
        "sorting.md",
        "Sorting, searching and sets",
        "The indices that these functions return are int64.",
        """
        argpartition argsort argwhere flatnonzero isin nonzero partition searchsorted sort take
        take_along_axis topk unique unique_all unique_counts unique_inverse unique_values
        """,
    ),
    Subject(
        "products.md",
        "Products of matrices and vectors",
        "Decompositions, solvers and norms are in `ndrs.linalg`.",
        "dot einsum inner matmul outer tensordot trace vdot vecdot",
    ),
    Subject(
        "files.md",
        "Files and weights",
        "[Files and quantisation](../files.md) describes the formats, and\n"
        "[Converting](../convert.md) gives the rules of `convert`.",
        "Archive ConvertError ConvertReport QuantizedTensor convert load quantize save",
    ),
    Subject(
        "fusion.md",
        "Fusion and pipelines",
        "[Fusion](../fusion.md) and [Pipelines](../pipelines.md) explain these with examples.",
        "Pass Pipeline PipelineStream Plan explain fuse register_kernel",
    ),
    Subject(
        "settings.md",
        "Settings and printing",
        "Each setting also has an [environment variable](../tensors.md#settings).",
        """
        available_isas cached_bytes empty_cache format_values get_isa get_num_threads set_isa
        set_num_threads
        """,
    ),
]

OTHER_NAMES = Subject(
    "other.md", "Other names", "These names belong to none of the other subjects."
)

FORWARDED_NAMES = Subject(
    "forwarded.md",
    "Names that forward to NumPy",
    "Each of these names in `ndrs` stands for NumPy's of the same name, and has its parameters.\n"
    "NumPy works on the tensor's own memory, which must be on the CPU, and the arrays that it\n"
    "returns become tensors. The call runs at NumPy's speed, and does not fuse. Settings such as\n"
    "`errstate` and `set_printoptions` change only NumPy's own behaviour.",
)

INDEX_INTRODUCTION = """\
These pages list every public name of the Python package. They are generated from its docstrings,
so `help()` shows the same text. The crate has [its own reference](../rust.md).

Unless a function says otherwise, these parameters have the same meaning everywhere:

| Parameter | Meaning |
|---|---|
| `x`, `x1`, `x2` | A tensor, or anything that `ndrs.asarray` takes |
| `axis` | The number of an axis, where −1 is the last. Most reductions also take a tuple. |
| `keepdims` | Whether the reduced axes stay in the result, with length 1 |
| `dtype` | The dtype of the result: one of ndrs's, its name, or a NumPy dtype |
| `device` | `"cpu"`, `"cuda"`, or a numbered GPU such as `"cuda:1"` |
| `out` | An existing tensor in which to write the result, which is then returned |
| `where` | A mask of the elements to write. The others keep their values in `out`, or else are 0. |

In a signature, the parameters before `/` are positional only, and those after `*` are keywords
only. `ndrs.__version__` is the package's version, and `ndrs.__array_namespace_info__()` gives the
Array API standard's description of the devices and dtypes."""
