"""Benchmarks. Run `python -m benches --help`."""

import os

# These slow NumPy's OpenBLAS, which reads them as it loads. Only the AVX2 cap chooses its kernels.
os.environ.pop("OPENBLAS_L2_SIZE", None)
if os.environ.get("NDRS_ISA") != "avx2":
    os.environ.pop("OPENBLAS_CORETYPE", None)
# Its idle threads spin for 2²² cycles. By default they spin on into the next contender's turn.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")
# JAX would otherwise take most of a GPU's memory from the other contenders.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
