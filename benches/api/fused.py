"""Functions as people write them, which ndrs fuses and its peers compile."""

from __future__ import annotations

from .row import FLOATS, ONE_DTYPE, Row

PIXELS = ("uint8",)


def fused(name: str, dtypes: tuple[str, ...], *lines: str) -> Row:
    """The last line is the result."""
    return Row("; ".join(lines), dtypes, torch=None, numpy=None, fused_name=name)


FUSED = [
    fused("axpy", FLOATS, "2.5 * x + y"),
    fused("chain", FLOATS, "(x * y + x) * 0.5 - y * y"),
    fused("polynomial", FLOATS, "(((0.1 * x + 0.2) * x + 0.3) * x + 0.4) * x + 0.5"),
    fused("integer chain", ("int32", "int64"), "((x * 31 + y) ^ (x >> 3)) & 1023"),
    fused("leaky ReLU", FLOATS, "xp.where(x > 0, x, 0.01 * x)"),
    fused("GELU", FLOATS, "0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x**3)))"),
    fused("Gaussian", FLOATS, "xp.exp(-((x - 0.3) ** 2) / 1.7) * 0.4"),
    fused(
        "haversine",
        FLOATS,
        "h = xp.sin(unit / 2) ** 2 * 0.5 + xp.cos(x) ** 2 * xp.sin(y / 2) ** 2 * 0.5",
        "12742 * xp.asin(xp.sqrt(h))",
    ),
    fused("smoothed differences", FLOATS, "(v[:-2] + 2 * v[1:-1] + v[2:]) * 0.25"),
    fused(
        "Laplacian",
        FLOATS,
        "x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]",
    ),
    fused(
        "RGB to grey",
        ("uint8", "float32"),
        "f = rgb.astype(xp.float32)",
        "0.299 * f[..., 0] + 0.587 * f[..., 1] + 0.114 * f[..., 2]",
    ),
    fused(
        "RGBA blend",
        PIXELS,
        "alpha = rgba[..., 3:].astype(xp.float32) / 255",
        "(rgba[..., :3] * alpha + backdrop * (1 - alpha)).astype(xp.uint8)",
    ),
    fused("crop and flip", PIXELS, "rgb[2:-2, 2:-2][:, ::-1].astype(xp.float32) / 255"),
    fused(
        "brightness", PIXELS, "xp.clip(rgb.astype(xp.float32) * 1.5 + 9, 0, 255).astype(xp.uint8)"
    ),
    fused(
        "2 × 2 pooling by slices",
        ONE_DTYPE,
        "(rgb[::2, ::2] + rgb[1::2, ::2] + rgb[::2, 1::2] + rgb[1::2, 1::2]) * 0.25",
    ),
    fused(
        "2 × 2 pooling by reshaping",
        ONE_DTYPE,
        "rgb.reshape(rgb.shape[0] // 2, 2, rgb.shape[1] // 2, 2, 3).max(axis=(1, 3))",
    ),
    fused("lengths of 3-vectors", FLOATS, "xp.sqrt((points * points).sum(axis=1))"),
    fused("sum over a middle axis", FLOATS, "(cube * cube).sum(axis=1)"),
    fused("mean squared error", FLOATS, "((x - y) ** 2).mean()"),
    fused("row maxima", ONE_DTYPE, "xp.abs(x).max(axis=1)"),
    fused("count", ONE_DTYPE, "((x > 0) & (y < 1)).sum()"),
    fused(
        "softmax",
        FLOATS,
        "e = xp.exp(x - x.max(axis=1, keepdims=True))",
        "e / e.sum(axis=1, keepdims=True)",
    ),
    fused("standardised columns", FLOATS, "(x - x.mean(axis=0)) / x.std(axis=0)"),
    fused("RMS norm", ONE_DTYPE, "x / xp.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5) * row"),
]
