import zlib

import ndrs
import numpy as np
import pytest


@pytest.fixture(params=["cpu"])
def device(request):
    """Each device."""
    return request.param


@pytest.fixture(params=ndrs.available_isas())
def backend(request):
    """The device, once for each instruction set."""
    before = ndrs.get_isa()
    ndrs.set_isa(request.param)
    yield "cpu"
    ndrs.set_isa(before)


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(autouse=True)
def settings():
    threads = ndrs.get_num_threads()
    with np.errstate(all="ignore"):
        yield
    ndrs.set_num_threads(threads)
