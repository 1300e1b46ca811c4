"""Threads, forks, leaks and limits."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import ndrs
import numpy as np
import pytest
import torch

from .support import pick, run_python, same


def test_many_threads_on_shared_tensors():
    """Every op keeps the tensors uniform, so a torn one shows."""
    tensors = [ndrs.zeros(size, ndrs.int64) for size in (64, 64, 300_000, 300_000)]
    aliases = [ndrs.asarray(x.numpy()) for x in tensors]
    spread = ndrs.fuse(lambda x: (x * 2).copy())

    def work(seed):
        rng = np.random.default_rng(seed)
        added = 0
        for _ in range(400):
            at = rng.integers(4)
            x = pick(rng, [tensors, aliases])[at]
            other = tensors[at ^ 1]
            match rng.integers(5):
                case 0:
                    x += 1
                    added += 1
                case 1:
                    ndrs.maximum(x[::-1], other, out=x)
                case 2:
                    torch.from_dlpack(x[1:])
                case _:
                    seen = pick(rng, [spread, ndrs.sort, lambda x: x[[0, -1]]])(x)
                    assert seen.min() == seen.max()
        return added

    with ThreadPoolExecutor(12) as pool:
        added = sum(pool.map(work, range(12), timeout=120))
    assert added / 4 <= max(x[0].item() for x in tensors) <= added


def test_forking_while_other_threads_work():
    printed = run_python("""
        import ndrs, os, signal, threading
        x, done = ndrs.ones(1 << 20, ndrs.float32), threading.Event()
        double = ndrs.fuse(lambda x: x * 2)

        def churn(op):
            while not done.is_set():
                op()

        ops = [lambda: ndrs.multiply(x, 1, out=x), lambda: double(x), lambda: x[:9] + 1]
        threads = [threading.Thread(target=churn, args=[op]) for op in ops]
        for thread in threads:
            thread.start()
        statuses = set()
        for _ in range(60):
            if os.fork() == 0:
                signal.alarm(20)
                x += 1
                os._exit(0 if double(x).sum().item() == 1 << 22 else 1)
            statuses.add(os.wait()[1])
        done.set()
        print(statuses)
    """)
    assert printed == "{0}"


def test_exit_while_daemon_threads_work():
    for _ in range(5):
        printed = run_python("""
            import ndrs, numpy, threading, time

            def churn():
                while True:
                    ndrs.asarray(numpy.ones(300_000)).copy().numpy()

            for _ in range(3):
                threading.Thread(target=churn, daemon=True).start()
            time.sleep(0.05)
            print("done")
        """)
        assert printed == "done"


def test_deleters_on_other_threads_during_work():
    x = ndrs.ones(400_000)
    stop = threading.Event()

    def work():
        while not stop.is_set():
            assert (x + x).sum() == 800_000

    with ThreadPoolExecutor(3) as pool:
        busy = pool.submit(work)
        for _ in range(500):
            pool.submit(
                list.clear,
                [torch.from_dlpack(ndrs.asarray(np.ones(9))), ndrs.asarray(torch.ones(9))],
            )
        stop.set()
        busy.result(60)


LEAKS = {
    "small ops": (250_000, "(x + x)[::2].sum().item()"),
    "dlpack": (
        100_000,
        "ndrs.from_dlpack(np.from_dlpack(ndrs.from_dlpack(Foreign()))), x.__dlpack__()",
    ),
    "fusion": (40_000, "fused(ndrs.ones((n % 97 + 1, n % 89 + 1), 'uint8'), n * 0.001)"),
    "errors": (
        30_000,
        "fails(lambda: x + x[:3]), fails(lambda: x[[n + 99]]), fails(lambda: fused(x, 'a'))",
    ),
    "pipelines": (3000, "list(ndrs.Pipeline(graph, {'K': lambda x: x}).map([x, x]))"),
}


@pytest.mark.parametrize("name", LEAKS)
def test_resident_memory_is_flat(name):
    count, statement = LEAKS[name]
    printed = run_python(f"""
        import contextlib, ndrs, numpy as np
        x, a = ndrs.ones(16), np.ones(16)
        fused = ndrs.fuse(lambda x, k: (x * k + x.max(axis=-1, keepdims=True)).T.contiguous())
        graph = "nodes: [{{kernel: K, input_ports: a, output_ports: b}}]\\n"
        graph += "input_ports: a\\noutput_ports: b"

        class Foreign:
            def __dlpack__(self, **options):
                return a.copy().__dlpack__(**options)

        def fails(call):
            with contextlib.suppress(ValueError, IndexError, TypeError):
                raise AssertionError(call())

        def step(n):
            return {statement}

        def after(count):
            for n in range(count):
                step(n)
            return int(open("/proc/self/statm").read().split()[1]) * {os.sysconf("SC_PAGESIZE")}

        warm = after({count // 4})
        print(after({count}) - warm)
    """)
    assert int(printed) < 1_000_000


@pytest.mark.parametrize("size", [100, 200_000, 5_000_000])
def test_old_contents_never_show(size, device):
    for make in (ndrs.empty, ndrs.zeros, ndrs.fuse(ndrs.empty)):
        ndrs.full(size, 255, ndrs.uint8, device=device)
        x = make(size, ndrs.uint8, device=device)
        assert not x.any()
        with pytest.raises(ValueError, match="leaves its storage"):
            ndrs.as_strided(x, (size + 1,), (1,))


def test_refusals_past_each_limit_need_little_time_and_memory(tmp_path):
    def npy(header):
        return b"\x93NUMPY\x02\0" + len(header).to_bytes(4, "little") + header

    fields = b"{'fortran_order': False, 'shape': %b, 'descr': %b}"
    files = {
        "limit": b"\x93NUMPY\x02\0\xff\xff\xff\xff",
        "limit of 100000000": (1 << 40).to_bytes(8, "little") + b"{",
        "limit of 64": npy(fields % (b"(" + b"1," * 65 + b")", b"'<f4'")),
        "damaged": npy(fields % (b"()", b"[" * 500_000)),
        "cut off": npy(fields % (b"(1000000, 1000000)", b"'<f4'")),
        "too big": npy(fields % (b"(4294967296, 4294967296)", b"'<f4'")),
        "foreign byte order": npy(fields % (b"()", b"[('a', [('b', '>f4')], (99999999999,))]")),
    }
    for words, content in files.items():
        (tmp_path / words).write_bytes(content)
    printed = run_python(f"""
        import ndrs, os, resource
        resource.setrlimit(resource.RLIMIT_AS, (500_000_000,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
        os.chdir({str(tmp_path)!r})
        nested = []
        nested.append(nested)
        bomb = "a0: &a0 [1, 1]"
        for n in range(30):
            bomb += f"\\na{{n + 1}}: &a{{n + 1}} [*a{{n}}, *a{{n}}, *a{{n}}]"
        calls = [(words, lambda words=words: ndrs.load(words)) for words in {list(files)}]
        calls += [("limit of 64", lambda: ndrs.asarray(nested))]
        calls += [("limit of 64", lambda: ndrs.ones([1] * 65))]
        calls += [("YAML", lambda: ndrs.Pipeline(bomb))]
        calls += [("allocate", lambda: ndrs.arange(1 << 55))]
        for words, call in calls:
            try:
                call()
            except (ValueError, MemoryError) as error:
                print(words in str(error).removeprefix(f"load: {{words}}") or error)
    """)
    assert printed.split("\n") == ["True"] * 11


def test_ten_thousand_fused_ops(backend):
    @ndrs.fuse
    def long(x):
        for n in range(5000):
            x = x * 0.5 + n % 7
        return x

    same(long(ndrs.arange(50.0, device=backend)), long.__wrapped__(np.arange(50.0)))
