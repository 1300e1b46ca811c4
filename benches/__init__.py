"""Benchmarks. Run `python -m benches --help`."""

import os

# These slow a current NumPy, and must go before it is imported.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)
# JAX would otherwise take most of a GPU's memory from the other contenders.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
