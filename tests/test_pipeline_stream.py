import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import ndrs
import numpy as np
import pytest
from ndrs import Pipeline

from .support import get, no_forced_switches, run_python
from .test_pipeline import chain, graph, node

PASS = chain(("PassThrough", {}))


def with_kernel(function):
    return Pipeline.from_yaml(graph([node("Own", "in", "out")]), {"OwnKernel": function})


def drain(stream, port="out"):
    return [
        (timestamp, x.item()) for timestamp, x in iter(lambda: stream.poll(port, timeout=20), None)
    ]


def fail_at_three(x):
    return x + 1 // (3 - x.item()) * 0


@pytest.mark.parametrize("ahead", [0, 2, 7])
def test_map_is_in_order_and_bounded_and_buffers_may_be_reused(ahead, device):
    read = []

    def frames():
        buffer = ndrs.zeros(1000, device=device)
        for n in range(40):
            buffer[...] = n
            read.append(n)
            yield buffer

    results = []
    for x in PASS.map(frames(), ahead):
        results.append(x)
        assert len(read) - len(results) == min(ahead, 40 - len(results))
    assert [get(x).mean() for x in results] == list(range(40))


def test_map_keeps_small_and_large_frames_in_order():
    sizes = [3, 400_000, 500_000, 4, 600_000, 5, 6]
    frames = (ndrs.full(size, size, "int32") for size in sizes)
    assert [(x.size, int(x[-1])) for x in PASS.map(frames)] == [(size, size) for size in sizes]


@pytest.mark.parametrize("ahead", [0, 5])
def test_map_yields_what_came_before_an_error(ahead):
    for results, error in [
        (with_kernel(fail_at_three).map(([n] for n in range(9)), ahead), RuntimeError),
        (PASS.map((fail_at_three(np.array([n])) for n in range(9)), ahead), ZeroDivisionError),
    ]:
        assert [next(results).item() for _ in range(3)] == [0, 1, 2]
        with pytest.raises(error):
            next(results)
        assert list(results) == []


def test_one_thread_never_waits_for_itself(device):
    buffer = ndrs.zeros(1, int, device=device)
    with PASS.stream(capacity=2) as stream:
        for n in range(300):
            buffer[0] = n
            stream.send("in", buffer, 10 * n, timeout=20)
    assert drain(stream) == [(10 * n, n) for n in range(300)]


def test_a_slow_node_blocks_the_sender():
    gate = threading.Event()
    stream = with_kernel(lambda x: gate.wait(20) and x).stream(capacity=2)
    for n in range(2):
        stream.send("in", [n])
    for waiting in [
        lambda: stream.send("in", [2], timeout=0.05),
        lambda: stream.poll("out", timeout=0),
        lambda: stream.wait(timeout=0.15),
    ]:
        with pytest.raises(TimeoutError):
            waiting()
    gate.set()
    stream.send("in", [2])
    stream.close()
    assert drain(stream) == [(0, 0), (1, 1), (2, 2)]


def test_a_slow_reader_blocks_the_sender():
    stream = Pipeline.from_yaml(graph([node("Cast", "in", "out")], max_queue_size=3)).stream()
    with ThreadPoolExecutor(1) as sender:
        sent = [sender.submit(stream.send, "in", [n], timeout=0.2).exception() for n in range(4)]
        assert [type(error) for error in sent] == [type(None)] * 3 + [TimeoutError]
        for n in range(3, 500):
            sender.submit(stream.send, "in", [n], timeout=20)
        sender.submit(stream.close)
        assert drain(stream) == [(n, n) for n in range(500)]


def test_a_failure_reaches_every_waiter_by_name():
    stream = with_kernel(fail_at_three).stream()
    for n in range(4):
        stream.send("in", [n])
    assert [stream.poll("out")[0] for _ in range(3)] == [0, 1, 2]
    for waiting in [stream.wait, lambda: stream.poll("out"), lambda: stream.send("in", [0])]:
        with pytest.raises(RuntimeError, match='node "to out" failed'):
            waiting()


def test_inputs_meet_by_timestamp_and_other_branches_do_not_wait():
    text = graph([node("Cast", "a", "early"), node("Own", "early b", "out")], "a b", "early out")
    pipeline = Pipeline.from_yaml(text, {"OwnKernel": lambda a, b: a + b})
    stream = pipeline.stream()
    for n in range(3):
        stream.send("a", [n])
    stream.close("a")
    assert drain(stream, "early") == [(0, 0), (1, 1), (2, 2)]
    for _ in range(3):
        stream.send("b", [10])
    assert drain(stream) == [(0, 10), (1, 11), (2, 12)]
    for end in [lambda stream: stream.send("b", [1], 6), lambda stream: stream.close()]:
        stream = pipeline.stream()
        stream.send("a", [1], 5)
        end(stream)
        with pytest.raises(
            ValueError, match='node "to out" failed: the port "b" has no tensor at timestamp 5'
        ):
            stream.wait(timeout=20)


def spin_until(condition):
    """Whether a condition came true, asked without ever releasing the GIL."""
    give_up = time.monotonic() + 20
    while not condition() and time.monotonic() < give_up:
        pass
    return condition()


@pytest.mark.parametrize("share", [ndrs.asarray, lambda a: ndrs.from_dlpack(a.__dlpack__())])
def test_the_worker_finishes_a_frame_while_another_thread_holds_the_gil(share):
    called = threading.Event()
    freed = threading.Semaphore(0)

    def kernel(_):
        array = np.ones(1_000_000, np.float32)
        weakref.finalize(array, freed.release)
        tensor = share(array)
        called.set()
        return tensor

    # After the kernel the worker runs a large op, and lets go of NumPy's array. Its last step is to
    # return its copy of the frame to the buffer cache.
    text = graph([node("Own", "in", "ones"), node("Affine", "ones", "out", shift=2)])
    pipeline = Pipeline.from_yaml(text, {"OwnKernel": kernel})
    frame = ndrs.ones(16 << 20, "uint8")

    def has_finished():
        return ndrs.cached_bytes() >= frame.nbytes

    def run_frame():
        """Whether the worker was still busy when this thread took the GIL."""
        called.clear()
        ndrs.empty_cache()
        with no_forced_switches(), pipeline.stream() as stream:
            stream.send("in", frame)
            assert called.wait(20)
            was_busy = not has_finished()
            assert spin_until(has_finished)
        assert stream.poll("out")[1].sum().item() == 3_000_000
        assert freed.acquire(timeout=20)
        return was_busy

    # A frame that is done before this thread wakes up shows nothing, so another is tried.
    assert any(run_frame() for _ in range(500))


def test_an_op_in_a_python_kernel_releases_the_gil():
    called = threading.Event()
    main_thread_ran = []

    def kernel(x):
        called.set()
        return [spin_until(lambda: ndrs.exp(x).sum().item() > 0 and bool(main_thread_ran))]

    with no_forced_switches(), with_kernel(kernel).stream() as stream:
        stream.send("in", ndrs.ones(1 << 20))
        assert called.wait(20)
        main_thread_ran.append(True)
    assert drain(stream) == [(0, True)]


def test_an_open_stream_does_not_hoard_the_arrays_of_its_kernels():
    arrays = []

    def kernel(_):
        array = np.ones(3)
        arrays.append(weakref.ref(array))
        return array

    text = graph([node("Own", "in", "ones"), node("Reduce", "ones", "out")])
    with Pipeline.from_yaml(text, {"OwnKernel": kernel}).stream() as stream:
        for _ in range(10):
            stream.send("in", [0])
        stream.wait()
        assert [array() for array in arrays[:-1]] == [None] * 9


def test_misuse():
    stream = PASS.stream()
    stream.send("in", [1], 5)
    for call, words in [
        (lambda: stream.send("in", [1], 5), "not after 5"),
        (lambda: stream.send("out", [1]), "no input port"),
        (lambda: stream.poll("in"), "no output port"),
        (lambda: (stream.close(), stream.send("in", [1])), "closed"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.posix
def test_ctrl_c_fork_and_exit_with_work_in_flight():
    printed = run_python(f"""
        import ndrs, os, signal, time
        ndrs.register_kernel("OwnKernel", lambda x: time.sleep(0.01) or x)
        stream = ndrs.Pipeline.from_yaml({graph([node("Own", "in", "out")])!r}).stream()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            stream.poll("out")
        except KeyboardInterrupt:
            print("stopped", flush=True)
        if os.fork() == 0:
            try:
                stream.wait()
            except ValueError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        for n in range(50):
            stream.send("in", [n])
    """)
    assert printed == "stopped\npipeline: a stream does not survive fork; start another"
