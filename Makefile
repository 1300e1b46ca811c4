# Each target sets up what it needs in $(VENV). Only Python 3.11+ and Rust must be installed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find rust python -type f -not -path '*/__pycache__/*')
export PYO3_PYTHON := $(BIN)/python

# Where the test group's NVRTC is, for the Rust tests that compile kernels.
NVRTC = $(addprefix CUDA_PATH=,$(shell ls -d $(BIN)/../lib/python*/site-packages/nvidia/cu13 2>/dev/null))

.PHONY: demo test test-large test-gpu test-emulated accuracy cuda-compile lint format bench wheel clean

demo: wheel $(VENV)/.demo
	$(BIN)/python examples/photos.py

test: wheel $(VENV)/.test
	$(NVRTC) cargo test --workspace --exclude ndrs-python --all-features
	$(BIN)/python -m pytest

test-large: wheel $(VENV)/.test
	$(BIN)/python -m pytest -m large

# Needs a GPU, and a $(PYTHON) that has the wheel and the test packages. It needs no Rust.
test-gpu:
	$(PYTHON) -m pytest --require-cuda -k cuda -m ''
	compute-sanitizer --error-exitcode 1 --report-api-errors no $(PYTHON) -m pytest --require-cuda -k cuda

test-emulated: wheel $(VENV)/.test
	$(BIN)/python -m tests.emulator

# The error of each vector math function over every float32. FUNCTIONS=exp,log chooses some.
accuracy:
	cargo test --release -p ndrs-kernels --test accuracy -- --ignored --nocapture

cuda-compile: $(VENV)/.test
	$(NVRTC) cargo test -p ndrs --features cuda --lib -- --ignored --nocapture

lint: wheel $(VENV)/.lint
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --all-features -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

format: $(VENV)/.lint
	cargo fmt --all
	$(BIN)/ruff format

# `make bench ARGS="image frame"` runs some cases, and ARGS=--write updates docs/benchmarks.md.
bench: wheel $(VENV)/.test
	$(BIN)/python -m benches $(ARGS)

wheel: $(VENV)/.installed

$(VENV)/.installed: $(SOURCES) $(VENV)/.build
	rm -f dist/*.whl
	$(BIN)/maturin build --release --out dist
	$(BIN)/pip install -q dist/*.whl
	$(BIN)/pip install -q --force-reinstall --no-deps dist/*.whl
	touch $@

# One stamp for each dependency group of pyproject.toml.
$(addprefix $(VENV)/., build demo test lint): $(VENV)/.%: pyproject.toml | $(VENV)/.ready
	$(BIN)/pip install -q --group $*
	touch $@

$(VENV)/.ready:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q 'pip>=25.1'
	touch $@

clean:
	rm -rf target dist $(VENV)
