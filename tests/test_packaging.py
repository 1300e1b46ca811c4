"""Installs ndrs outside the checkout in each way that users do, and runs the main job."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.packaging
ROOT = Path(__file__).parent.parent
TOOLS = Path(sys.executable).parent
MAIN_JOB = """
import time
start = time.perf_counter()
import ndrs
print(f"import ndrs: {(time.perf_counter() - start) * 1e3:.1f} ms, from {ndrs.__file__}")
x = ndrs.load("photos.npy").astype(ndrs.float32)
mean = ndrs.asarray([0.485, 0.456, 0.406], "float32")
std = ndrs.asarray([0.229, 0.224, 0.225], "float32")
prepare = ndrs.fuse(lambda: ((x * (1 / 255) - mean) / std).astype("float16").transpose(0, 3, 1, 2))
ndrs.save("batch.npy", prepare())
"""


def run(*command, cwd):
    shared = {"CARGO_TARGET_DIR": str(ROOT / "target/packaging")}
    subprocess.run(command, cwd=cwd, check=True, env=os.environ | shared)


@pytest.fixture
def folder(tmp_path, rng):
    """A folder with photos.npy, in which the test must make the right batch.npy."""
    photos = rng.integers(0, 256, (2, 64, 64, 3), np.uint8)
    np.save(tmp_path / "photos.npy", photos)
    yield tmp_path
    x = (photos * np.float32(1 / 255) - np.float32([0.485, 0.456, 0.406])) / np.float32(
        [0.229, 0.224, 0.225]
    )
    np.testing.assert_array_equal(
        np.load(tmp_path / "batch.npy"), x.astype(np.float16).transpose(0, 3, 1, 2)
    )


def install_and_run(python, requirement, folder):
    run(python, "-m", "venv", "env", cwd=folder)
    run("env/bin/pip", "install", "-q", requirement, cwd=folder)
    run("env/bin/python", "-c", MAIN_JOB, cwd=folder)
    run("env/bin/ndrs", "inspect", "batch.npy", cwd=folder)


@pytest.mark.parametrize("python", os.environ.get("PYTHONS", "").split() or [sys.executable])
def test_the_wheel(python, folder):
    [wheel] = ROOT.glob("dist/*-abi3-*.whl")
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB")
    assert wheel.stat().st_size < 15_000_000
    run(TOOLS / "abi3audit", "--strict", wheel, cwd=folder)
    install_and_run(python, wheel, folder)


@pytest.mark.linux
def test_the_portable_wheel(folder):
    [wheel] = ROOT.glob("dist/portable/*-abi3-manylinux_2_28_*.whl")
    install_and_run(sys.executable, wheel, folder)
    # Another linker made it, and a clean exit depends on which unwinder that chose.
    run("env/bin/pip", "install", "-q", "pytest", cwd=folder)
    run(folder / "env/bin/python", "-m", "pytest", "--quick", "tests/test_exit.py", cwd=ROOT)


def test_the_sdist(folder):
    run(TOOLS / "maturin", "sdist", "--out", folder, cwd=ROOT)
    install_and_run(sys.executable, next(folder.glob("*.tar.gz")), folder)


def test_a_git_url(folder):
    install_and_run(sys.executable, f"git+{ROOT.as_uri()}", folder)


def test_another_crate_with_each_feature_alone(folder):
    (folder / "src").mkdir()
    (folder / "src/main.rs").write_text((ROOT / "rust/core/examples/photos.rs").read_text())
    (folder / "src/lib.rs").write_text("pub use ndrs::Tensor;")
    (folder / "Cargo.toml").write_text(
        '[package]\nname = "user"\nedition = "2024"\n[dependencies]\n'
        f'ndrs = {{ git = "{ROOT.as_uri()}", default-features = false }}'
    )
    for feature in ["", "files", "pipeline", "cuda", "fft", "image", "linalg", "ndarray", "half"]:
        run(
            "cargo",
            "check",
            "-q",
            "--lib",
            *["--features", f"ndrs/{feature}"] * bool(feature),
            cwd=folder,
        )
    run("cargo", "run", "-q", "--features", "ndrs/files", "photos.npy", "batch.npy", cwd=folder)
