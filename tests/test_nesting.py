"""Arguments that nest deeply, or contain themselves, are errors and never crashes."""

from .support import run_python

CALLS = """
ndrs.isdtype(ndrs.int8, deep); ndrs.isdtype(deep, "bool"); ndrs.dtype(deep)
ndrs.dtype(deep, align=True); ndrs.result_type(deep); ndrs.finfo(deep); ndrs.asarray(deep)
ndrs.asarray([x, deep]); ndrs.asarray(deep, [("a", "f4")]); ndrs.zeros(deep); ndrs.full(2, deep)
ndrs.stack(deep); ndrs.pad(x, deep); ndrs.tensordot(x, x, deep); ndrs.split(x, deep)
x + deep; x[deep]; x.fill(deep); x.reshape(deep); x.sum(deep); x.to(deep); x.astype(deep)
np.add(x, deep); np.cbrt(x, out=deep); np.median(x, deep); np.hstack([x, deep])
"""


def test_deep_nesting_is_an_error():
    printed = run_python(
        f"""
        import ndrs, numpy as np

        def nested(wrap, depth=100_000):
            value = "int8"
            for _ in range(depth):
                value = wrap(value)
            return value

        loop = []
        loop.append(loop)
        fields = nested(lambda inner: [("a", inner)])
        x = ndrs.ones(1)
        for deep in [nested(lambda inner: (inner,)), nested(lambda inner: [inner]), fields, loop]:
            for call in {CALLS!r}.strip().replace("\\n", ";").split(";"):
                try:
                    eval(call)
                    print("no error from", call)
                except (TypeError, ValueError, IndexError, RecursionError):
                    pass
        loop.append(loop)
        try:
            ndrs.dtype(loop, align=True)
        except ValueError as error:
            print(error)
        print(ndrs.isdtype(ndrs.int8, ("bool", ("real floating", "integral"))))
        """
    )
    assert printed.splitlines() == ["dtype: the records nest too deeply", "True"]
