"""The CUDA side on a machine with no GPU."""

import subprocess
import sys

import ndrs
import pytest
from ndrs import cuda

from . import emulator
from .support import DTYPES


@pytest.mark.skipif(cuda.device_count() > 0, reason="there is a GPU")
def test_asking_for_the_device_says_what_is_missing():
    assert not cuda.is_available()
    for action in [
        lambda: ndrs.ones(1, device="cuda"),
        lambda: ndrs.ones(1).to("cuda:0"),
        cuda.Stream,
    ]:
        with pytest.raises(RuntimeError, match="NVIDIA driver"):
            action()


@pytest.mark.heavy
def test_users_kernels_compile_with_nvrtc(tmp_path, monkeypatch):
    monkeypatch.setenv("NDRS_KERNEL_CACHE", str(tmp_path))
    kernel = cuda.ElementwiseKernel(
        "T x, raw T y", "T z, bool w", "z = x * y[i] + 1; w = z == x", "mad"
    )
    for dtype in DTYPES:
        kernel.compile(dtype)
    assert len(list(tmp_path.iterdir())) == len(DTYPES)
    source = "#include <cuda_fp16.h>\n__global__ void go(half* x) { *x = __float2half(ONE); }"
    cuda.RawKernel(source, "go", ["-DONE=1"]).compile(90)
    with pytest.raises(cuda.CompileError, match='identifier "ONE" is undefined'):
        cuda.RawKernel(source, "go").compile()
    with pytest.raises(cuda.CompileError, match=r'operation\(1\).*"oops" is undefined'):
        cuda.ElementwiseKernel("T x", "T y", "y = oops").compile("float32")


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        ("T", "T z"),
        ("T x,", "T z"),
        ("T 1x", "T z"),
        ("T i", "T z"),
        ("T x", ""),
        ("T x", "T x"),
        ("floaty x", "T z"),
    ],
)
def test_bad_signatures(inputs, outputs):
    with pytest.raises((ValueError, TypeError)):
        cuda.ElementwiseKernel(inputs, outputs, "")


@pytest.fixture(scope="module")
def run_on_emulator(tmp_path_factory):
    """Runs Python as on a rented machine, which has none of the rarer packages."""
    if sys.platform != "linux" or cuda.device_count() > 0:
        pytest.skip("needs Linux and no GPU")
    folder = tmp_path_factory.mktemp("emulator")
    hidden = dict.fromkeys(["lmflow", "dask", "distributed", "compressed_tensors", "gguf"])
    (folder / "sitecustomize.py").write_text(f"import sys; sys.modules.update({hidden})")
    environment = emulator.environment(folder)

    def run(*arguments):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    return run


@pytest.mark.heavy
def test_a_sample_passes_on_the_emulator(run_on_emulator):
    chosen = "test_cuda or (test_fuse.py and (one_pass or preprocessing)) or match_lmflow"
    report = run_on_emulator("-m", "tests.gpu", "all", "-k", chosen)
    assert "lmflow is not installed" in report and "is left out" not in report


@pytest.mark.heavy
def test_the_benchmark_runs_on_the_emulator(run_on_emulator):
    cases = ["chain", "cast_bf16", "mask", "normal", "linear_int4", "integer_matmul"]
    table = run_on_emulator("-m", "benches.gpu", "--dry-run", *cases)
    assert table.startswith("Emulator") and all(f"| {case} |" in table for case in cases)
