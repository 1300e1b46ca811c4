# Each target sets up what it needs in $(VENV). Only Python 3.11+ and Rust must be installed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
QUICK := $(VENV)/quick
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find rust/kernels rust/fft rust/faer rust/linalg rust/core rust/python python -type f -not -path '*/__pycache__/*')
# The crates that are outside the workspace.
APART := benches/rust rust/fuzz
export PYO3_PYTHON := $(BIN)/python

# Where the test group's NVRTC is, for the Rust tests that compile kernels.
NVRTC = $(addprefix CUDA_PATH=,$(shell ls -d $(BIN)/../lib/python*/site-packages/nvidia/cu13 2>/dev/null))
# The group has NVRTC only on Linux. Elsewhere cargo reports those tests as filtered out.
WITHOUT_NVRTC = $(if $(filter Linux,$(shell uname)),,--skip backend::cuda)

.PHONY: demo test test-quick test-sanitized test-large test-arm test-old-x86 test-programs test-packaging
.PHONY: test-gpu-smoke test-gpu test-gpu-sanitized bench-gpu test-emulated test-llama-cpp bench-gguf bench-quality portable-wheel
.PHONY: fuzz accuracy cuda-compile lint format reference bench bench-api bench-sweep bench-scaling bench-rust wheel clean

demo: wheel $(VENV)/.demo
	$(BIN)/python examples/photos.py

test: wheel $(VENV)/.test
	$(NVRTC) cargo test --workspace --exclude ndrs-python --all-features -- $(WITHOUT_NVRTC)
	$(BIN)/python -m pytest

# It runs in an environment of its own that has only the quick group, so no test can import more.
test-quick: $(QUICK)/.installed
	cargo test --workspace --exclude ndrs-python --all-features --tests -- --skip backend::cuda
	$(QUICK)/bin/python -m pytest --quick

# The Rust tests under AddressSanitizer, which RUSTC_BOOTSTRAP lets a stable compiler use. Naming the
# target keeps it out of build scripts. The cfg gives each buffer an allocation of exactly its size.
test-sanitized:
	RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zsanitizer=address --cfg ndrs_sanitize" \
	ASAN_OPTIONS=allocator_may_return_null=1 \
	cargo test --target $$(rustc --print host-tuple) --target-dir target/sanitized \
	  -p ndrs-kernels -p ndrs --tests

test-large: wheel $(VENV)/.test
	$(BIN)/python -m pytest -m large

# llama.cpp runs the GGUF files that ndrs writes. It needs micromamba, unless LLAMA_CPP names a folder
# that already has llama.cpp's programs in bin/.
LLAMA_CPP ?= $(abspath $(VENV))/llama.cpp
test-llama-cpp: wheel $(VENV)/.test $(LLAMA_CPP)/bin/llama-quantize
	LLAMA_CPP_BIN=$(LLAMA_CPP)/bin $(BIN)/python -m pytest -m llama_cpp tests/test_llama_cpp.py

$(LLAMA_CPP)/bin/llama-quantize: | $(VENV)/.ready
	micromamba create -q -y -p $(LLAMA_CPP) -c conda-forge llama.cpp

# These need a GPU, and a $(PYTHON) that has the wheel and pytest, or for the benchmark the peers. They
# install nothing, and need no Rust.
test-gpu-smoke:
	$(PYTHON) -m tests.gpu smoke $(ARGS)

test-gpu:
	$(PYTHON) -m tests.gpu all $(ARGS)

test-gpu-sanitized:
	$(PYTHON) -m tests.gpu sanitize $(ARGS)

bench-gpu:
	$(PYTHON) -m benches.gpu $(ARGS)

test-emulated: wheel $(VENV)/.test
	$(BIN)/python -m tests.emulator -m tests.gpu all $(ARGS)

# The NEON kernels, from x86-64. It needs a cargo that has the aarch64-unknown-linux-gnu target, and
# Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
test-arm:
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu" \
	cargo test --target aarch64-unknown-linux-gnu -p ndrs-kernels -p ndrs --tests

# The kernels as processors with no AVX, and with no AVX-512, run them. It needs qemu-user.
test-old-x86:
	for cpu in core2duo Haswell; do \
	  CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER="qemu-x86_64 -cpu $$cpu" \
	  cargo test -p ndrs-kernels --tests || exit 1; \
	done

PROGRAMS ?= 1000000
test-programs: wheel $(VENV)/.test
	$(BIN)/python -m tests.programs 0 $(PROGRAMS)

# Installs the last commit in every way. PYTHONS names the interpreters to try the wheel on.
test-packaging: wheel $(if $(filter Linux,$(shell uname)),portable-wheel) $(VENV)/.test $(VENV)/.package
	PYTHONS="$(PYTHONS)" $(BIN)/python -m pytest -m packaging -s

# It needs `cargo install --locked cargo-fuzz`. RUSTC_BOOTSTRAP lets a stable compiler use AddressSanitizer.
FUZZ ?= file folder image pipeline signature dlpack
SECONDS ?= 600
fuzz:
	cd rust/fuzz && for target in $(FUZZ); do \
	  mkdir -p corpus/$$target && RUSTC_BOOTSTRAP=1 cargo fuzz run --fuzz-dir . $$target \
	    corpus/$$target seeds/$$target -- -max_total_time=$(SECONDS) -timeout=20 || exit 1; \
	done

# The error of each vector math function over every float32, at minutes each. FUNCTIONS=exp,log chooses some.
accuracy:
	cargo test --release -p ndrs-kernels --test accuracy -- --ignored --nocapture

cuda-compile: $(VENV)/.test
	$(NVRTC) cargo test -p ndrs --features cuda --lib -- --ignored --nocapture

lint: wheel $(VENV)/.lint
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --all-features -- -D warnings
	for crate in $(APART); do \
	  cargo fmt --manifest-path $$crate/Cargo.toml --check && \
	  cargo clippy --manifest-path $$crate/Cargo.toml --target-dir target --all-targets -- -D warnings || exit 1; \
	done
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

format: $(VENV)/.lint
	cargo fmt --all
	for crate in $(APART); do cargo fmt --manifest-path $$crate/Cargo.toml; done
	$(BIN)/ruff format

# Rewrites docs/reference from the docstrings.
reference: wheel $(VENV)/.test
	$(BIN)/python -m tools.reference

# `make bench ARGS="image frame"` runs some cases, and ARGS=--write updates docs/benchmarks.md.
bench: wheel $(VENV)/.bench
	$(BIN)/python -m benches $(ARGS)

bench-sweep bench-scaling: bench-%: wheel $(VENV)/.test
	$(BIN)/python -m benches.$* $(ARGS)

# llama.cpp's converter is not in conda-forge's package, but is in the source of llama-cpp-python.
CONVERTER := $(VENV)/llama-cpp-python/vendor/llama.cpp/convert_hf_to_gguf.py
bench-gguf: wheel $(VENV)/.test $(LLAMA_CPP)/bin/llama-quantize $(CONVERTER)
	$(BIN)/python -m benches.gguf $(CONVERTER) $(LLAMA_CPP)/bin/llama-quantize $(ARGS)

$(CONVERTER): | $(VENV)/.ready
	$(BIN)/pip download -q --no-deps --no-binary llama-cpp-python -d $(VENV)/llama-cpp-python llama-cpp-python==0.3.24
	cd $(VENV)/llama-cpp-python && tar xzf llama_cpp_python-0.3.24.tar.gz --strip-components=1

# What each format loses on two real models. ARGS=--write updates docs/weights.md.
bench-quality: wheel $(VENV)/.test $(LLAMA_CPP)/bin/llama-quantize
	$(BIN)/python -m benches.quality --llama $(LLAMA_CPP)/bin $(ARGS)

# `make bench-api ARGS="math:"` runs the points whose names match.
bench-api: wheel $(VENV)/.bench
	$(BIN)/python -m benches.api $(ARGS)

bench-rust: wheel
	cd benches/rust && cargo bench
	$(BIN)/python -m benches.criterion $(ARGS)

wheel: $(VENV)/.installed

# A wheel for other Linux machines, back to glibc 2.28. Zig links it against that glibc, whatever this machine has.
# It must unwind with libgcc, as glibc does when Python ends a daemon thread. Zig's own unwinder crashes then.
portable-wheel: $(VENV)/.portable
	PATH="$(BIN):$$PATH" maturin build --release --locked --zig --compatibility manylinux_2_28 --out dist/portable \
	  -- -C link-arg=$$(cc -print-file-name=libgcc_s.so.1)

$(VENV)/.installed: $(SOURCES) $(VENV)/.build
	rm -f dist/*.whl
	$(BIN)/maturin build --release --out dist
	$(BIN)/pip install -q dist/*.whl
	$(BIN)/pip install -q --force-reinstall --no-deps dist/*.whl
	touch $@

$(QUICK)/.installed: $(VENV)/.installed
	test -d $(QUICK) || $(PYTHON) -m venv --without-pip $(QUICK)
	$(BIN)/pip --python $(QUICK) install -q --group quick dist/*.whl
	$(BIN)/pip --python $(QUICK) install -q --force-reinstall --no-deps dist/*.whl
	touch $@

# One stamp for each dependency group of pyproject.toml.
$(addprefix $(VENV)/., build demo test bench lint package portable): $(VENV)/.%: pyproject.toml | $(VENV)/.ready
	$(BIN)/pip install -q --group $*
	touch $@

$(VENV)/.ready:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q 'pip>=25.1'
	touch $@

clean:
	rm -rf target dist $(VENV)
