import os
import threading
from concurrent.futures import ThreadPoolExecutor

import ndrs
import pytest

from .support import no_forced_switches, run_python


@pytest.mark.linux
def test_threads_survive_fork():
    printed = run_python("""
        import os, ndrs
        ndrs.set_num_threads(3)
        x = ndrs.ones(4_000_000)
        assert (x + x).sum().item() == 8e6
        if (child := os.fork()) == 0:
            right = (x + x).sum().item() == 8e6
            # Two helpers, and the sweeper of the buffer cache.
            os._exit(0 if right and len(os.listdir("/proc/self/task")) == 4 else 1)
        print(os.waitpid(child, 0)[1])
    """)
    assert printed == "0"


def test_large_work_releases_the_gil():
    x = ndrs.ones(20_000_000)
    go = threading.Event()
    other_thread_ran = []

    def other_thread():
        go.wait()
        other_thread_ran.append(True)

    thread = threading.Thread(target=other_thread)
    with no_forced_switches():
        thread.start()
        go.set()
        for _ in range(200):
            if not other_thread_ran:
                ndrs.exp(x)
        assert other_thread_ran
    thread.join()


def test_each_op_is_atomic_between_threads():
    x = ndrs.zeros(200_000)

    def work(_):
        for _ in range(100):
            ndrs.add(x, 1, out=x)
            copy = x[::-1].copy()
            assert copy.min().item() == copy.max().item()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert x.min().item() == 400


def test_the_cache_reuses_memory_and_gives_it_back():
    ndrs.empty_cache()
    address = ndrs.ones(1_000_000).numpy().ctypes.data
    assert ndrs.cached_bytes() >= 8_000_000
    assert ndrs.ones(1_000_000).numpy().ctypes.data == address
    ndrs.empty_cache()
    assert ndrs.cached_bytes() == 0


def test_the_cache_has_a_cap():
    code = "import ndrs; [ndrs.ones(1 << 20) for _ in range(20)]; print(ndrs.cached_bytes())"
    assert run_python(code, os.environ | {"NDRS_CACHE_BYTES": str(20 << 20)}) == str(16 << 20)


@pytest.mark.linux
def test_the_cache_gives_way_to_a_failed_allocation():
    code = """
        import resource, ndrs
        ndrs.set_num_threads(1)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20),) * 2)
        ndrs.ones(200 << 20, "uint8")
        print(ndrs.ones(260 << 20, "uint8").size >> 20)
        try:
            ndrs.ones(400 << 20, "uint8")
        except MemoryError as error:
            print(error)
    """
    # glibc would otherwise reserve 64 MiB of addresses for each thread.
    printed = run_python(code, os.environ | {"MALLOC_ARENA_MAX": "1"})
    assert printed.splitlines() == ["260", "full: cannot allocate 419430400 bytes"]


def test_environment_settings():
    code = "import ndrs; print(ndrs.get_isa(), ndrs.get_num_threads())"
    assert (
        run_python(code, os.environ | {"NDRS_ISA": "baseline", "NDRS_NUM_THREADS": "5"})
        == "baseline 5"
    )
    for name in ["NDRS_ISA", "NDRS_NUM_THREADS"]:
        with pytest.raises(AssertionError, match=f"ValueError: {name}.*wrong"):
            run_python(code, os.environ | {name: "wrong"})
    for count in [0, -1, 10**6]:
        with pytest.raises(ValueError, match="set_num_threads"):
            ndrs.set_num_threads(count)


def test_import_loads_no_other_package():
    code = "import sys, ndrs; ndrs.ones(3) + 1; print({'numpy', 'ml_dtypes'} & set(sys.modules))"
    assert run_python(code) == "set()"
