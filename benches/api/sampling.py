"""The generator's distributions and samples, and the functions of the global generator."""

from __future__ import annotations

from .row import SMALL_ONLY, Row

DOUBLE = ("float64",)
INT64 = ("int64",)


def torch_full(value: float) -> str:
    """A parameter for PyTorch, whose samplers take one value for each number."""
    return f"xp.tensor({value}, dtype=dtype).expand(size)"


DISTRIBUTIONS = [
    Row("rng.exponential(2, size)", DOUBLE, "xp.empty(size, dtype=dtype).exponential_(0.5)"),
    Row("rng.standard_exponential(size)", DOUBLE, "xp.empty(size, dtype=dtype).exponential_()"),
    *(
        Row(
            f"rng.standard_gamma({shape}, size)", DOUBLE, f"xp._standard_gamma({torch_full(shape)})"
        )
        for shape in (0.3, 4)
    ),
    Row("rng.gamma(positive, 2)", DOUBLE, "xp._standard_gamma(positive) * 2"),
    *(
        Row(
            f"rng.beta({a}, {b}, size)",
            DOUBLE,
            f"xp.distributions.Beta({torch_full(a)}, {b}, validate_args=False).sample()",
        )
        for a, b in [(0.4, 0.4), (2, 5)]
    ),
    *(
        Row(f"rng.poisson({lam}, size)", DOUBLE, f"xp.poisson({torch_full(lam)})")
        for lam in (3, 500)
    ),
    Row("rng.poisson(positive)", DOUBLE, "xp.poisson(positive)"),
    Row("rng.gamma(4.0)", torch=None, sizes=SMALL_ONLY),
]

SAMPLES = [
    Row("rng.choice(v, size)", torch="v[xp.randint(size, (size,))]"),
    Row("rng.choice(size, size, p=chances)", DOUBLE, "chances.multinomial(size, True)"),
    Row("rng.choice(size, p=chances)", DOUBLE, "chances.multinomial(1, True)"),
    Row("rng.choice(size, size // 2, False)", INT64, "xp.randperm(size)[: size // 2]"),
    Row("rng.choice(size, size // 100, False)", INT64, "xp.randperm(size)[: size // 100]"),
    Row("rng.choice(size, size // 10, False, chances)", DOUBLE, "chances.multinomial(size // 10)"),
    Row("rng.shuffle(v)", ("float32", "int64"), "v.copy_(v[xp.randperm(size)])"),
    Row("rng.shuffle(x)", torch="x.copy_(x[xp.randperm(rows)])"),
    Row("rng.shuffle(x, axis=1)", torch="x.copy_(x[:, xp.randperm(columns)])"),
]

GLOBAL_GENERATOR = [
    Row("xp.random.seed(1)", torch="xp.manual_seed(1)", sizes=SMALL_ONLY),
    Row("xp.random.rand(rows, columns)", DOUBLE, "xp.rand(rows, columns, dtype=dtype)"),
    Row("xp.random.randn(rows, columns)", DOUBLE, "xp.randn(rows, columns, dtype=dtype)"),
    Row("xp.random.random_sample(size)", DOUBLE, "xp.rand(size, dtype=dtype)", sizes=SMALL_ONLY),
    Row("xp.random.randint(0, 99, size)", INT64, "xp.randint(99, (size,))", sizes=SMALL_ONLY),
]

SAMPLING = [*DISTRIBUTIONS, *SAMPLES, *GLOBAL_GENERATOR]
