"""The options that choose part of the tests: the quick ones, those for a GPU, or a share."""

import ast
import importlib.util
import sys
import warnings

import pytest

# All that `make test-quick` installs: ndrs, its dependencies, and the quick dependency group.
QUICK_PACKAGES = {"ndrs", "numpy", "ml_dtypes", "tqdm", "pytest", "mpmath", "safetensors"}
# The fixtures that can give a test a GPU.
DEVICE_FIXTURES = {"gpu", "device", "backend"}


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="leave out the tests marked heavy, and the files that import a heavy package",
    )
    parser.addoption(
        "--gpu",
        action="store_true",
        help="run only the tests that use a GPU, and skip those that need a missing package",
    )
    parser.addoption("--share", default="1/1", metavar="K/N", help="run the Kth of every N tests")


def imported_packages(tree):
    """The packages outside the standard library that a file imports at its top level."""
    modules = []
    for node in tree.body:
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names


def asks_for_a_device(tree):
    """Whether a file names one of those fixtures, as a parameter or in `usefixtures`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.arg) and node.arg in DEVICE_FIXTURES:
            return True
        if isinstance(node, ast.Constant) and node.value == "gpu":
            return True
    return False


def is_left_out(file, config):
    tree = ast.parse(file.read_bytes())
    packages = imported_packages(tree)
    if config.getoption("--quick"):
        return not packages <= QUICK_PACKAGES
    if not asks_for_a_device(tree):
        return True
    missing = sorted(name for name in packages if importlib.util.find_spec(name) is None)
    if missing:
        warnings.warn(f"{file.name} is left out, for lack of {', '.join(missing)}", stacklevel=1)
    return bool(missing)


def pytest_ignore_collect(collection_path, config):
    is_choosing = config.getoption("--quick") or config.getoption("--gpu")
    if is_choosing and collection_path.match("test_*.py") and is_left_out(collection_path, config):
        return True
    return None


def uses_a_gpu(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    devices = [parameters.get(fixture) for fixture in DEVICE_FIXTURES]
    return "gpu" in item.fixturenames or "cuda" in devices


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    chosen = items
    if config.getoption("--quick"):
        chosen = [item for item in chosen if not item.get_closest_marker("heavy")]
    if config.getoption("--gpu"):
        chosen = [item for item in chosen if uses_a_gpu(item)]
        # A rented machine may have no network.
        chosen = [item for item in chosen if not item.get_closest_marker("downloads")]
    number, shares = map(int, config.getoption("--share").split("/"))
    chosen = chosen[number - 1 :: shares]
    config.hook.pytest_deselected(items=list(set(items) - set(chosen)))
    items[:] = chosen


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("needs Linux")
    if item.get_closest_marker("posix") and sys.platform == "win32":
        pytest.skip("needs POSIX")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if item.config.getoption("--gpu") and not error.name.startswith("ndrs"):
            pytest.skip(f"{error.name} is not installed")
        raise
