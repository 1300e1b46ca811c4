"""A stand-in for the CUDA driver, NVRTC and cuBLAS, which runs the CUDA tests on the CPU.

    python -m tests.emulator -m tests.gpu all

Kernels are compiled by the host's C++ compiler. Queued work is put off for as long as the stream
rules allow, so a missing wait gives a wrong value. Device memory faults when the host touches it,
when a kernel runs past its end or uses it after a free, and when an access is misaligned.

It checks the logic of the generated kernels and of the code that launches them. It says nothing of
speed, of races within a kernel, of CUDA's own math library, or of the real driver.
"""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def environment(folder):
    """Builds the libraries in `folder`, and returns the environment in which ndrs finds them."""
    libraries = Path(folder) / "nvidia" / "lib"
    # Only the driver is on the library path, where PyTorch would otherwise find this cuBLAS.
    driver = Path(folder) / "driver"
    for made in (libraries, driver):
        made.mkdir(parents=True, exist_ok=True)
    compiler = ["c++", "-std=c++17", "-O1", "-shared", "-fPIC", f'-DHERE="{HERE}"']
    # A fortified longjmp refuses to switch stacks.
    compiler.append("-U_FORTIFY_SOURCE")
    cuda = [HERE / "driver.cpp", "-Wl,-soname,libcuda.so.1", "-o", driver / "libcuda.so"]
    subprocess.run([*compiler, *cuda], check=True)
    for major in (12, 13):
        nvrtc = [HERE / "nvrtc.cpp", f"-DMAJOR={major}", "-o", libraries / f"libnvrtc.so.{major}"]
        subprocess.run([*compiler, *nvrtc], check=True)

    blas = [HERE / "cublas.cpp", f"-L{driver}", "-lcuda", "-o", libraries / "libcublas.so.13"]
    subprocess.run([*compiler, *blas], check=True)

    def first(name, path):
        return {name: os.pathsep.join(filter(None, [str(path), os.environ.get(name)]))}

    kernels = {"NDRS_KERNEL_CACHE": str(Path(folder) / "kernels")}
    return os.environ | first("LD_LIBRARY_PATH", driver) | first("PYTHONPATH", folder) | kernels
