import os
import zlib

import ndrs
import numpy as np
import pytest

pytest_plugins = ["tests.selection"]

# JAX would otherwise take most of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def gpu(request):
    """Skips the test, with the reason, where there is no GPU."""
    try:
        ndrs.ones(1, device="cuda")
    except RuntimeError as error:
        if request.config.getoption("--gpu"):
            raise
        pytest.skip(str(error))
    if request.node.get_closest_marker("large") and ndrs.cuda.device_name() == "Emulator":
        pytest.skip("the emulator would take hours")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each device."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(params=ndrs.available_isas())
def isa(request):
    """The CPU, once for each instruction set."""
    before = ndrs.get_isa()
    ndrs.set_isa(request.param)
    yield
    ndrs.set_isa(before)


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
