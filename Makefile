# `make demo` and `make test` need only Rust and Debian 12. They install the packages that are missing.

BUILD_PACKAGES := g++ clang-22 llvm-22-dev libclang-22-dev libclc-22 libzstd-dev zlib1g-dev
TEST_PACKAGES := clinfo cmake gcc gdb intel-opencl-icd libigc-tools ocl-icd-opencl-dev pkg-config strace
EXAMPLE_PACKAGES := cmake gcc glslang-tools libpng-dev libvulkan-dev mesa-vulkan-drivers ocl-icd-opencl-dev python3-pil
BENCH_PACKAGES := ffmpeg libclblast1 oclgrind python3-matplotlib python3-numpy python3-opencv python3-venv
LINT_PACKAGES := shellcheck python3-venv

CARGO := cargo
LINTERS := target/linters
PYOPENCL := target/pyopencl
EXAMPLES := target/examples
# A workspace of its own. Its lock file follows Cruller's dependencies, so it is not --locked.
PARTICLES := --manifest-path runtime/examples/particles/Cargo.toml
LIBRARY = $(BUILT)/libcruller_opencl.so
# Debian's, which sees Debian's modules.
PYTHON := /usr/bin/python3 -B

.PHONY: build demo test examples lint bench build-packages test-packages bench-packages

build: build-packages
	$(CARGO) build --release --locked

demo: build-packages
	$(CARGO) run --release --locked --example demo -- target/demo.png

test: build test-packages
	$(CARGO) test --release --locked --workspace
	[ ! -e /dev/nvidiactl ] || $(CARGO) test --release --locked --workspace --test suite -- --ignored nvidia::gpu printf::on_nvidia --test-threads=1
	[ ! -e /dev/nvidiactl ] || CRULLER_TEST_DEVICE=nvidia $(CARGO) test --release --locked --workspace --test suite builtins::

# The two that share their memory with a renderer. Only this target builds wgpu.
examples: build
	@.ci/install-packages $(EXAMPLE_PACKAGES)
	$(CARGO) fmt $(PARTICLES) --check
	$(CARGO) clippy $(PARTICLES) --target-dir $(EXAMPLES) -- -D warnings
	$(CARGO) run $(PARTICLES) --target-dir $(EXAMPLES) -- $(EXAMPLES)/wgpu.png
	$(MAKE) install-built PREFIX=$(EXAMPLES)/prefix
	cmake -S runtime/opencl/examples/particles -B $(EXAMPLES)/c -DCMAKE_PREFIX_PATH="$(abspath $(EXAMPLES))/prefix" \
	    -DCMAKE_C_FLAGS="-Wall -Werror"
	cmake --build $(EXAMPLES)/c
	$(EXAMPLES)/c/particles runtime/examples/particles/galaxy.cl $(EXAMPLES)/vulkan.png
	$(PYTHON) tests/same_picture.py docs/particles.png $(EXAMPLES)/wgpu.png $(EXAMPLES)/vulkan.png

lint: build-packages $(LINTERS)
	$(CARGO) fmt --all --check
	$(CARGO) clippy --release --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --release --locked -p cruller-opencl --no-default-features -- -D warnings
	git grep -lE '^#!.*\<(ba)?sh$$' | xargs shellcheck
	git ls-files '*.py' | xargs $(LINTERS)/bin/ruff check --no-cache --line-length 130
	git ls-files '*.py' ':!tests' | xargs $(LINTERS)/bin/mypy --cache-dir target/mypy --disallow-untyped-defs --ignore-missing-imports

# docs/performance.md has what this prints and draws. Run nothing else meanwhile.
bench: build test-packages $(PYOPENCL)
	eval "$$(benches/install-peers)" && set -- ours=$(LIBRARY) intel="$$INTEL" pocl="$$POCL" && \
	    $(PYTHON) benches/compare.py --plot docs/kernels.png "$$@" && \
	    $(PYTHON) benches/compare.py "$$@" --kernels benches/idioms/*.cl && \
	    $(PYTHON) benches/compare.py "$$1" "$$2" --set CLRUN_OPTIONS=-cl-std=CL3.0 --kernels benches/modern/*.cl && \
	    $(PYTHON) benches/spirv.py "$(LIBRARY)" && \
	    $(PYTHON) benches/engine.py "$$ISPC" "$$1" && \
	    $(PYOPENCL)/bin/python -B benches/libraries.py "$$@" && \
	    $(PYTHON) benches/commands.py "$$@" && \
	    $(PYTHON) benches/clients.py "$$@" && \
	    $(PYTHON) benches/frames.py --plot docs/frames.png "$$@"
	$(PYTHON) benches/tiers.py $(LIBRARY)
	$(PYTHON) benches/checks.py $(LIBRARY)
	$(PYTHON) benches/lockstep.py $(LIBRARY)
	$(CARGO) bench --locked --workspace --bench gen

build-packages:
	@.ci/install-packages $(BUILD_PACKAGES)

test-packages:
	@.ci/install-packages $(TEST_PACKAGES)

bench-packages:
	@.ci/install-packages $(BENCH_PACKAGES)

$(PYOPENCL): | bench-packages
	/usr/bin/python3 -m venv $@ && $@/bin/pip install --quiet pyopencl==2026.1.5 mako==1.4.3 || { rm -rf $@; exit 1; }

$(LINTERS):
	@.ci/install-packages $(LINT_PACKAGES)
	/usr/bin/python3 -m venv $@ && $@/bin/pip install --quiet ruff==0.14.0 mypy==1.18.2 numpy==2.3.3 || { rm -rf $@; exit 1; }

include runtime/install.mk
include tests/conformance/conformance.mk
include tests/ports/windows.mk
include tests/ports/aarch64.mk
