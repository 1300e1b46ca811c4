"""Runs the tests that use a GPU, in a process for each core.

It needs only the installed wheel and pytest. A test whose oracle is not installed is skipped.
Other arguments go to pytest.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

ROOT = Path(__file__).parent.parent
# Each process holds a CUDA context, which takes about half a gigabyte of the GPU's memory.
MAX_JOBS = 16
SMOKE_FILES = ["tests/test_cuda_smoke.py", "tests/test_cuda.py"]
# ndrs makes calls that are meant to fail, such as to count a kernel's parameters.
SANITIZER = ["compute-sanitizer", "--error-exitcode", "1", "--report-api-errors", "no"]


def command_for(suite, share, pytest_arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-rfEs", "--gpu", "--share", share]
    if suite == "smoke":
        return [*command, *SMOKE_FILES, *pytest_arguments]
    if suite == "sanitize":
        return [*SANITIZER, *command, *pytest_arguments]
    # This lets in the tests marked large.
    return [*command, "-m", "", *pytest_arguments]


def run(command):
    return subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu", description=__doc__)
    parser.add_argument("suite", choices=["smoke", "all", "sanitize"])
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count(), MAX_JOBS))
    options, pytest_arguments = parser.parse_known_args()
    shares = [f"{number + 1}/{options.jobs}" for number in range(options.jobs)]
    commands = [command_for(options.suite, share, pytest_arguments) for share in shares]

    start = time.monotonic()
    statuses = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for finished in as_completed(pool.submit(run, command) for command in commands):
            print(finished.result().stdout, flush=True)
            statuses.append(finished.result().returncode)
    # pytest gives 5 for a share that has no test.
    passed = set(statuses) - {5} == {0}
    verdict = "passed" if passed else f"FAILED, with the statuses {statuses},"
    print(f"{options.suite}: {verdict} in {time.monotonic() - start:.0f} s")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
