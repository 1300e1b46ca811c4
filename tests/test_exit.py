"""Programs that end while other threads are inside ndrs."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, sys, threading, time, types
import ndrs, numpy as np

started = threading.Event()

def nap(x=None):
    started.set()
    time.sleep(0.001)
    return x

def forever(*_, **__):
    while True:
        nap()

def with_kernel(function):
    text = "{nodes: [{kernel: Own, input_ports: [a], output_ports: [b]}], "
    return ndrs.Pipeline(text + "input_ports: [a], output_ports: [b]}", {"Own": function})

def in_daemon(work):
    def repeat():
        while True:
            work()
            started.set()

    threading.Thread(target=repeat, daemon=True).start()

class SlowShutdown:
    # Releases the GIL during the shutdown, so that the other threads are sure to ask for it.
    def __del__(self, sleep=time.sleep):
        sleep(0.05)

sys.modules["slow_shutdown"] = SlowShutdown()
"""


def run_to_exit(code):
    """What a program prints. It must exit cleanly, and write nothing to stderr."""
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.mark.parametrize(
    "start",
    [
        "results = with_kernel(nap).map([[1]] * 999, ahead=900); next(results)",
        "stream = with_kernel(nap).stream(999); [stream.send('a', [1]) for _ in range(999)]",
        pytest.param(
            "s = with_kernel(forever).stream(); s.send('a', [1])", marks=pytest.mark.heavy
        ),
        "in_daemon(lambda: list(with_kernel(nap).map([[1]] * 999)))",
        "in_daemon(lambda: with_kernel(forever)([1]))",
        "in_daemon(lambda: next(with_kernel(nap).map(iter(forever, 0))))",
        "in_daemon(lambda: ndrs.exp(ndrs.ones(1 << 20)))",
        "in_daemon(lambda: ndrs.stack(iter(forever, 0)))",
        "in_daemon(lambda: ndrs.load(type('A', (), {'__fspath__': forever})()))",
        "in_daemon(lambda: ndrs.load(type('A', (), {'read': forever})()))",
        "in_daemon(lambda: ndrs.save(type('A', (), {'write': forever})(), ndrs.ones(2)))",
        "import secrets; secrets.randbits = forever; in_daemon(ndrs.random.default_rng)",
        "in_daemon(ndrs.fuse(forever))",
        "in_daemon(lambda: ndrs.explain(forever))",
        "in_daemon(lambda: np.apply_along_axis(forever, 0, ndrs.ones(2)))",
        "in_daemon(lambda: np.frompyfunc(forever, 1, 1)(ndrs.ones(2)))",
        "in_daemon(lambda: ndrs.asarray(type('A', (), {'__array__': forever})()))",
        "in_daemon(lambda: ndrs.from_dlpack(type('A', (), {'__dlpack__': forever})()))",
        "A = type('A', (bytearray,), {'__del__': forever}); in_daemon(lambda: ndrs.asarray(A(9)))",
    ],
)
def test_exit_is_clean(start):
    assert run_to_exit(f"{start}\nstarted.wait(); print('done')") == "done"


def test_the_running_kernel_finishes_and_no_other_starts():
    printed = run_to_exit("""
        import atexit
        exiting = threading.Event()
        atexit.register(exiting.set)

        def kernel(x):
            started.set()
            exiting.wait()
            time.sleep(0.2)
            print(x.item(), flush=True)
            return x

        stream = with_kernel(kernel).stream()
        for n in range(50):
            stream.send("a", [n])
        started.wait()
    """)
    assert printed == "0"


def test_an_exit_handler_that_is_older_than_ndrs_can_use_a_stream():
    code = "import atexit; atexit.register(lambda: print(*with_kernel(nap).map([[7]])))" + PRELUDE
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert "[7]" in done.stdout, done.stderr


@pytest.mark.heavy
def test_exit_while_a_kernel_is_inside_pytorch():
    run_to_exit("""
        import torch
        weight = torch.ones(300, 300)
        stream = with_kernel(lambda x: started.set() or weight @ weight).stream(999)
        for _ in range(999):
            stream.send("a", [1])
        started.wait()
    """)


@pytest.mark.heavy
def test_exit_while_a_stream_lets_go_of_a_pytorch_tensor():
    run_to_exit("""
        import torch
        text = '''
        nodes:
          - {kernel: Own, input_ports: [a], output_ports: [b]}
          - {kernel: ReduceKernel, input_ports: [b], output_ports: [c]}
        input_ports: [a]
        output_ports: [c]
        '''
        stream = ndrs.Pipeline(text, {"Own": lambda x: torch.ones(9)}).stream()
        stream.send("a", [1])
        stream.wait()
        # The thread ends, and waits for the GIL until the exit gives it up.
        sys.setswitchinterval(1000)
        del stream
        sum(range(10**7))
    """)
