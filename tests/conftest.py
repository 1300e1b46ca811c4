import ast
import os
import sys
import zlib

import ndrs
import numpy as np
import pytest

# JAX would otherwise take most of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# All that `make test-quick` installs: ndrs, its dependencies, and the quick dependency group.
QUICK_PACKAGES = {"ndrs", "numpy", "ml_dtypes", "tqdm", "pytest", "mpmath", "safetensors", "lmflow"}


def pytest_addoption(parser):
    parser.addoption("--require-cuda", action="store_true", help="fail if there is no GPU")
    parser.addoption(
        "--quick",
        action="store_true",
        help="leave out the tests marked heavy, and the files that import a heavy package",
    )


def heavy_imports(file):
    """The packages that a file imports at its top level, and that a quick run does not have."""
    modules = []
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            modules.append(node.module)
    packages = {module.partition(".")[0] for module in modules}
    return packages - QUICK_PACKAGES - sys.stdlib_module_names


def pytest_ignore_collect(collection_path, config):
    is_test_file = collection_path.match("test_*.py")
    if config.getoption("--quick") and is_test_file and heavy_imports(collection_path):
        return True
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        heavy = [item for item in items if item.get_closest_marker("heavy")]
        config.hook.pytest_deselected(items=heavy)
        items[:] = [item for item in items if not item.get_closest_marker("heavy")]


@pytest.fixture
def gpu(request):
    """Skips the test, with the reason, where there is no GPU."""
    try:
        ndrs.ones(1, device="cuda")
    except RuntimeError as error:
        if request.config.getoption("--require-cuda"):
            raise
        pytest.skip(str(error))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each device."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(params=[*ndrs.available_isas(), "cuda"])
def backend(request):
    """Each device, and the CPU once for each instruction set."""
    before = ndrs.get_isa()
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    else:
        ndrs.set_isa(request.param)
    yield "cuda" if request.param == "cuda" else "cpu"
    ndrs.set_isa(before)


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(autouse=True)
def settings():
    """Silences NumPy's floating-point warnings, and restores the number of threads afterwards.

    It also has `fuse` record small ops, without which few tests would record any.
    """
    threads = ndrs.get_num_threads()
    ndrs._native._set_records_small_ops(True)
    with np.errstate(all="ignore"):
        yield
    ndrs.set_num_threads(threads)


@pytest.fixture
def command(capsys):
    """Runs the `ndrs` command and returns what it printed. `fails` is part of the error wanted."""
    from ndrs._cli import main

    def run(*arguments, fails=None):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        if fails is None:
            assert status == 0, err
        else:
            assert status != 0 and fails in err and err.count("\n") == 1, err
        return out

    return run
