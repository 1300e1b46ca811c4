import json
import pickle
import platform

import ndrs
import numpy as np
import pytest
from ndrs import Pipeline

from .support import BF16, F16, F32, F64, get, pick, put, same, scatter, values

NAMES = {
    "u8": "uint8",
    "i8": "int8",
    "u16": "uint16",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}


def node(kernel, source, target, **options):
    ports = {"input_ports": source.split(), "output_ports": target.split()}
    return {"name": f"to {target}", "kernel": f"{kernel}Kernel", **ports, "options": options}


def graph(nodes, inputs="in", outputs="out", **more):
    return json.dumps(
        {"nodes": nodes, "input_ports": inputs.split(), "output_ports": outputs.split(), **more}
    )


def chain(*steps):
    ports = ["in", *(f"p{n}" for n in range(len(steps) - 1)), "out"]
    nodes = [
        node(kernel, ports[n], ports[n + 1], **options) for n, (kernel, options) in enumerate(steps)
    ]
    return Pipeline.from_yaml(graph(nodes))


def halves(*bits):
    return np.array(bits, np.uint16).view(F16)


U8 = np.uint8
TO_F32 = ("Cast", {})
TO_F16 = ("Cast", {"dtype": "f16"})
SCALE = ("Affine", {"scale": 1 / 255})
MEAN = ("Reduce", {})
ACCEPTANCE = [
    (U8([0, 128, 255]), [TO_F32], lambda x: x.astype(F32), np.float32([0, 128, 255])),
    (
        U8([10, 20]),
        [("Affine", {"scale": 2, "shift": 1, "dtype": "f64"})],
        lambda x: x.astype(F64) * 2 + 1,
        [21.0, 41.0],
    ),
    (
        U8([0, 128, 255]),
        [("Clamp", {"min": 50, "max": 200})],
        lambda x: x.clip(50, 200),
        U8([50, 128, 200]),
    ),
    (U8([2, 4, 6]), [MEAN], lambda x: x.mean(), 4.0),
    (
        U8([0, 128, 255]),
        [TO_F32, SCALE, ("Clamp", {"min": 0, "max": 1})],
        lambda x: (x.astype(F32) * (1 / 255)).clip(0, 1),
        np.float32([0, 128 / 255, 1]),
    ),
    (
        halves(0, 0x3800, 0xBE00, 0x4000),
        [TO_F32],
        lambda x: x.astype(F32),
        np.float32([0, 0.5, -1.5, 2]),
    ),
    (U8([0, 64, 128, 255]), [TO_F16], lambda x: x.astype(F16), halves(0, 0x5400, 0x5800, 0x5BF8)),
    (
        U8([0, 64, 128, 255]),
        [TO_F32, SCALE, TO_F16],
        lambda x: (x.astype(F32) * (1 / 255)).astype(F16),
        halves(0, 0x3404, 0x3804, 0x3C00),
    ),
    (halves(0x3C00, 0x4000, 0x4200), [MEAN], lambda x: x.mean(dtype=F64), 2.0),
]


@pytest.mark.parametrize(("given", "steps", "function", "want"), ACCEPTANCE)
def test_acceptance_values(given, steps, function, want, backend):
    same(chain(*steps)(put(given, backend)), want)
    same(ndrs.fuse(function)(put(given, backend)), want)


def in_lmflow(text, x, outputs):
    import lmflow

    engine = lmflow.Graph.from_yaml(text)
    pollers = [engine.add_poller(port) for port in outputs]
    engine.start()
    engine.send("in", x, 0)
    engine.close_all_inputs()
    engine.wait_done(10)
    packets = [poller.next(10) for poller in pollers]
    results = [
        np.array(packet.as_numpy() if packet.as_float() is None else packet.as_float())
        for packet in packets
    ]
    engine.close()
    return results


def random_graph(rng, dtype):
    """Nodes, and each port's dtype. It keeps away from what lmflow leaves undefined."""
    # On Arm, lmflow's compiler fuses the multiplication and the addition, so products must be
    # exact.
    scales = [1, 0.5, -2, 0, 2**-140]
    if platform.machine() == "x86_64":
        scales += [1 / 255, 0.1, -3.7, 1e-3]
    kernels = ["Cast", "Affine", "Affine", "Clamp", "Reduce", "PassThrough", "Split", "Invert"]
    nodes = []
    ports = {"in": dtype}
    for n in range(rng.integers(1, 7)):
        source = pick(rng, [port for port, name in ports.items() if name])
        kernel = pick(rng, kernels)
        options = {}
        result_dtype = ports[source]
        if kernel == "Cast" or (kernel == "Affine" and rng.random() < 0.5):
            result_dtype = options["dtype"] = pick(rng, [*NAMES, "f32", "f32"])
        if kernel == "Affine":
            options["scale"] = pick(rng, scales)
            options["shift"] = pick(rng, [0, 0, 0.5, -1.5, 0.1, 100])
        if kernel == "Clamp":
            options["min"] = pick(rng, [-1000, -2.5, 0, 1e-50, 0.1, 2.5])
            options["max"] = pick(rng, [2.5, 3.5, 7, 300.7, 1e9])
        if kernel == "Reduce":
            options["op"] = pick(rng, ["sum", "mean", "min", "max"])
            # In lmflow the result is a number, which no other kernel can read.
            result_dtype = None
        if kernel == "Invert" and result_dtype != "u8":
            kernel = "PassThrough"
        tag = pick(rng, ["", "TAG:", "TAG:0:"])
        targets = f"p{n} p{n}b" if kernel == "Split" else f"p{n}"
        nodes.append(node(kernel, tag + source, targets, **options))
        ports |= dict.fromkeys(targets.split(), result_dtype)
    return [nodes[at] for at in rng.permutation(len(nodes))], ports


@pytest.mark.heavy
def test_random_graphs_match_lmflow(backend, rng):
    compared = 0
    for _ in range(150 if backend == "cpu" else 12):
        dtype = pick(rng, list(NAMES))
        nodes, ports = random_graph(rng, dtype)
        x = values(rng, pick(rng, [(3, 5), (70, 90)]), np.dtype(NAMES[dtype]))
        if dtype == "i64":
            x = x.clip(-(2**40), 2**40)
        else:
            x = np.where(np.isfinite(x), x, x.dtype.type(0))
        text = graph(nodes, outputs=" ".join(list(ports)[1:]))
        got = Pipeline.from_yaml(text)(put(scatter(rng, x), backend))
        got = list(got.values()) if isinstance(got, dict) else [got]
        arrays = [x, *map(get, got)]
        if any(
            np.isnan(a).any() or (a.dtype == np.int64 and np.abs(a.astype(F64)).max() > 2**53)
            for a in arrays
        ):
            continue
        compared += 1
        for ours, want in zip(got, in_lmflow(text, x, list(ports)[1:]), strict=True):
            if want.ndim:
                same(ours, want, text)
            elif np.isfinite(scale := max(np.abs(a.astype(F64)).sum() for a in arrays)):
                assert ours.dtype == F64 and abs(ours.item() - want) <= 1e-12 * scale, text
    assert compared > (100 if backend == "cpu" else 5)


def test_where_lmflow_is_unsafe(device):
    def run(step, x):
        return chain(step)(put(x, device)).tolist()

    big = [2**53 + 1, 2**63 - 1, -(2**63)]
    assert run(("Cast", {"dtype": "i64"}), big) == run(("Clamp", {}), big) == big
    assert run(("Clamp", {"max": 2**62 + 1}), big)[1] == 2**62 + 1
    assert run(("Cast", {"dtype": "uint64"}), big) == [*big[:2], 0]
    assert run(("Cast", {"dtype": "i64"}), [np.nan, np.inf, 2.5, -3.5]) == [0, 2**63 - 1, 2, -4]
    for step, x in [
        (("Reduce", {"op": "min"}), [1, np.nan]),
        (("Reduce", {"op": "max"}), [np.nan, 1]),
        (MEAN, np.ones(0)),
        (("Clamp", {"min": 0}), np.nan),
    ]:
        assert np.isnan(run(step, x))


def test_channels_axes_and_transposes_make_one_pass(backend, rng):
    x = rng.integers(0, 256, (2, 90, 80, 3), U8)
    scale = [0.017, 0.018, 0.019]
    shift = [-2.1, -2.0, -1.8]
    pipeline = chain(
        ("Affine", {"scale": scale, "shift": shift, "dtype": "F16"}),
        ("Transpose", {"axes": [0, 3, 1, 2]}),
    )
    got = pipeline(put(x, backend))
    same(got, (x * np.array(scale) + shift).astype(F16).transpose(0, 3, 1, 2))
    assert got.is_contiguous() and len(ndrs.explain(pipeline, put(x, backend))) == 1
    same(
        chain(("Affine", {"scale": [1, 2], "axis": 0, "dtype": "bf16"}))(put(x, backend)),
        (x * np.array([1, 2])[:, None, None, None]).astype(BF16),
    )
    same(
        chain(("Reduce", {"op": "sum", "axis": [1, -2]}))(put(x, backend)),
        x.sum((1, 2)).astype(F64),
    )
    with pytest.raises(
        ValueError, match=r'node "to p0" failed: 3 channels do not match axis -1 of shape \(2, 1\)'
    ):
        pipeline(ndrs.ones((2, 1), device=backend))


def weigh(a, b, weight=1):
    return a + b * weight, a - b


def test_users_kernels_ports_and_pickles():
    ndrs.register_kernel("WeighKernel", weigh)
    text = graph(
        [node("Weigh", "X:1:b X:0:a", "sum gap", weight=10), node("Sink", "gap", "")],
        "a b",
        "SUM:sum gap a",
    )
    pipeline = pickle.loads(pickle.dumps(Pipeline.from_yaml(text, {"unused": lambda x: x})))
    a = ndrs.asarray([1])
    b = np.array([2])
    for result in [
        pipeline(a, b),
        pipeline(b=b, a=a),
        pipeline({"a": a, "b": b}),
        next(pipeline.map([(a, b)])),
    ]:
        assert {port: x.item() for port, x in result.items()} == {"sum": 21, "gap": -1, "a": 1}
        assert not ndrs.may_share_memory(result["a"], a)
    with pytest.raises(ValueError, match="input ports"):
        pipeline(a)
    with pytest.raises(RuntimeError, match='node "to sum gap" failed: ZeroDivisionError') as caught:
        Pipeline.from_yaml(text, {"WeighKernel": lambda a, b, weight: 1 / 0})(a, b)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with pytest.raises(ValueError, match="1 tensors for 2 output ports"):
        Pipeline.from_yaml(text, {"WeighKernel": lambda a, b, weight: a})(a, b)


CAST = node("Cast", "in", "out")
BOMB = "a0: &a0 [1, 1]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (graph([node("Blur", "in", "out")]), '"to out": unknown kernel "BlurKernel"'),
        (
            graph([node("Cast", "in", "out", type="f32")]),
            '"to out": unknown option "type"; expected dtype',
        ),
        (graph([node("Cast", "in", "out", dtype="f24")]), '"to out": unknown dtype "f24"'),
        (graph([node("Affine", "in", "out", scale="1/255")]), 'scale must be a number.*"1/255"'),
        (graph([node("Reduce", "in", "out", op="median")]), 'unknown op "median"'),
        (graph([node("Clamp", "in", "out", min=2, max=1)]), '"to out": min 2 is above max 1'),
        (graph([node("Cast", "typo", "out")]), '"to out": the port "typo" has no producer'),
        (graph([CAST], outputs="gone"), '"gone" has no producer'),
        (
            graph([CAST, CAST | {"name": "second"}]),
            '"second": the port "out" has two producers; the other is node "to out"',
        ),
        (graph([node("Cast", "in", "in")]), "two producers"),
        (
            graph([node("Cast", "a", "out"), node("Cast", "b", "a"), node("Cast", "a", "b")]),
            '"to [ab]": it is in a cycle',
        ),
        (graph([node("Cast", "in in", "out")]), "1 input port"),
        (graph([node("Cast", "A:x:in", "out")]), "TAG:index:name"),
        (graph([CAST | {"back_edges": ["in"]}]), '"to out": lmflow.s back_edges is not supported'),
        (graph([CAST | {"input_policy": {"type": "fixed_size"}}]), 'input_policy "fixed_size"'),
        (graph([CAST | {"on_error": "skip"}]), 'on_error "skip"'),
        (graph([CAST], include=["other.yaml"]), "include is not supported"),
        (graph([CAST], node=[]), 'unknown key "node"'),
        ("", "YAML|mapping"),
        ("nodes:\n\t- a", "line 2"),
        ("nodes: []\nnodes: []", "duplicate"),
        ("[" * 100_000, "YAML"),
        (BOMB, "YAML"),
        ("#" * 5_000_000, "limit"),
    ],
    ids=lambda value: value[-40:],
)
def test_loading_names_the_cause(text, words):
    with pytest.raises(ValueError, match=words):
        Pipeline.from_yaml(text)


TYPED = """\
# Scales pixels. é
executors: [{ name: cpu, type: ThreadPoolExecutor, num_threads: 4 }]
max_queue_size: 8
nodes:
  - name: clamp   # the last to run
    kernel: ClampKernel
    executor: cpu
    input_policy: { type: sync }
    input_ports: [y]
    output_ports: [no]
    options: { min: -.inf, max: 2E-1 }
  - { kernel: AffineKernel, input_ports: ["IMAGE:1"], output_ports: [y],
      options: { scale: 1e-3, shift: , dtype: F64 } }
input_ports: [1]
output_ports: [no]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_people_type_them(encoding, newline, tmp_path):
    (tmp_path / "graph.yaml").write_text(TYPED, encoding, newline=newline)
    assert Pipeline.from_file(tmp_path / "graph.yaml")(U8([100, 255])).tolist() == [0.1, 0.2]


def test_a_long_graph():
    assert chain(*[("Affine", {"shift": 1})] * 5000)([0]).tolist() == [5000]
