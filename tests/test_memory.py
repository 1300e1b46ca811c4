"""The memory that tensors and the buffer cache take from the system."""

import textwrap

import pytest

from .support import run_python

pytestmark = pytest.mark.linux

PRELUDE = """
import ndrs, os, time

def usage(field):
    rollup = open("/proc/self/smaps_rollup").read()
    return int(rollup.split(f"\\n{field}:")[1].split()[0]) * 1024
"""


def run(code):
    return run_python(PRELUDE + textwrap.dedent(code))


@pytest.mark.parametrize("size", [2 << 20, (2 << 20) + 300_000])
def test_untouched_zeros_take_few_memory_areas(size):
    areas = run(f"""
        tensors = [ndrs.zeros({size}, "uint8") for _ in range(40_000)]
        tensors[-1] += 1
        assert tensors[-1].sum().item() == {size}
        print(len(open("/proc/self/maps").readlines()))
    """)
    assert int(areas) < 20_000


@pytest.mark.parametrize("shape", [(3, 448, 448), (3, 640, 640), (2**19 + 1,), (16, 3, 224, 224)])
def test_tensors_take_little_more_than_their_data(shape):
    ratio = run(f"""
        ndrs.ones({shape}, "float32")
        ndrs.empty_cache()
        before = usage("Anonymous")
        tensors = [ndrs.ones({shape}, "float32") for _ in range(30)]
        print((usage("Anonymous") - before) / sum(x.nbytes for x in tensors))
    """)
    assert 0.95 < float(ratio) < 1.1


@pytest.mark.heavy
def test_an_idle_cache_is_reclaimable_then_reusable_and_at_last_unmapped():
    run("""
        def wait_until(condition):
            give_up = time.monotonic() + 60
            while not condition():
                assert time.monotonic() < give_up
                time.sleep(0.1)

        def thread_count():
            return len(os.listdir("/proc/self/task"))

        ndrs.set_num_threads(1)
        before = usage("Anonymous")
        sizes = [1 << 20, 5 << 20, 40 << 20] * 2
        [ndrs.ones(size, "uint8") for size in sizes]
        assert ndrs.cached_bytes() == sum(sizes)
        wait_until(lambda: usage("LazyFree") > 0.95 * sum(sizes))

        reused = ndrs.full(40 << 20, 2, "uint8")
        assert usage("LazyFree") < sum(sizes) - 0.95 * reused.nbytes
        wait_until(lambda: ndrs.cached_bytes() == 0 and thread_count() == 1)
        assert usage("Anonymous") - before < 1.1 * reused.nbytes
        assert reused.min().item() == 2
    """)
