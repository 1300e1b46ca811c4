"""Benchmarks. Run `python -m benches --help`."""

import os

# These slow a current NumPy, and must go before it is imported.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)
