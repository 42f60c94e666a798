# Cruller for AArch64 Linux, cross-built and run under QEMU. The top Makefile includes this, and docs/ports.md describes it.

ARM := aarch64-unknown-linux-gnu
ARM_TOOLS := $(abspath target/aarch64)
ARM_BUILT = $(BUILT)/../$(ARM)/release
# Clang finds the cross C library through the cross libgcc.
ARM_C_PACKAGES := clang-22 libc6-dev-arm64-cross libgcc-12-dev-arm64-cross
ARM_PACKAGES := $(ARM_C_PACKAGES) libstdc++-12-dev-arm64-cross lld-22 qemu-user
ARM_LIBRARIES := llvm-22-dev libclang-22-dev libffi-dev libzstd-dev zlib1g-dev
ARM_LINK_FLAGS := --target=$(ARM) -fuse-ld=lld -L$(ARM_TOOLS)/debian/usr/lib/aarch64-linux-gnu
ARM_CARGO := CC_$(subst -,_,$(ARM))=clang-22 CRULLER_TARGET_LLVM=$(ARM_TOOLS)/debian/usr/lib/llvm-22 \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=clang-22 CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64 \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS="$(addprefix -Clink-arg=,$(ARM_LINK_FLAGS))" \
    $(CARGO)

QEMU_LIBRARIES := /usr/aarch64-linux-gnu
QEMU_PROCESSOR := neoverse-n1
SUITE := test --release --locked --workspace --test suite
# Takes the compiler, and QEMU's processor.
ARM_SUITE = CRULLER_TEST_COMPILER="$(abspath $(1))" OCL_COMPILER="$(abspath $(1))" QEMU_CPU=$(2) QEMU_LD_PREFIX=$(QEMU_LIBRARIES) \
    CRULLER_TEST_RUNNER=qemu-aarch64 CRULLER_TEST_CC="clang-22 --target=$(ARM) -fuse-ld=lld" $(ARM_CARGO) $(SUITE) --target $(ARM)
# LLVM is slow under QEMU, so most tests take this machine's compiler as a cross compiler.
CROSS_COMPILER = $(BUILT)/cruller-compiler
ARM_COMPILER := $(ARM_TOOLS)/cruller-compiler
ARITHMETIC := --skip spirv:: --skip every_float_keeps builtins:: special_values::the_cpu
RESULTS := $(ARM_TOOLS)/results

.PHONY: build-aarch64 lint-aarch64 test-aarch64 test-aarch64-compiler test-aarch64-kernels test-aarch64-same-bytes

build-aarch64: build-packages $(ARM_TOOLS)/debian
	@tests/ports/rust-target $(ARM)
	@.ci/install-packages $(ARM_PACKAGES)
	$(ARM_CARGO) build --release --locked --workspace --lib --bins --test suite --target $(ARM)

# The runtime alone, and only where the target's standard library is to be had.
lint: lint-aarch64
lint-aarch64:
	if tests/ports/rust-target $(ARM); then .ci/install-packages $(ARM_C_PACKAGES) && \
	    $(ARM_CARGO) clippy --release --locked -p cruller-opencl --target $(ARM) -- -D warnings; fi

test-aarch64: test-aarch64-kernels test-aarch64-same-bytes test-aarch64-compiler

# The choice of a layout is tested for wider vectors. A Cortex-A53 has nothing beyond Armv8.0.
test-aarch64-kernels: build build-aarch64
	$(call ARM_SUITE,$(CROSS_COMPILER),$(QEMU_PROCESSOR)) -- --skip spirv:: --skip the_first_candidate --skip nvidia \
	    kernels:: lockstep:: processors:: api::denormals:: api::printf:: api::stored:: calls:: guards:: faults_are_reported_on_the_cpu
	$(call ARM_SUITE,$(CROSS_COMPILER),cortex-a53) -- kernels::tier_one_gives

# Each side keeps what its kernels wrote. The tests on AArch64 also compare the tiers.
test-aarch64-same-bytes: build build-aarch64
	rm -rf $(RESULTS) && mkdir -p $(RESULTS)/x86_64 $(RESULTS)/aarch64
	KEEP=$(RESULTS)/x86_64 $(CARGO) $(SUITE) -- --include-ignored $(ARITHMETIC) random::tier_one_runs_500
	KEEP=$(RESULTS)/aarch64 $(call ARM_SUITE,$(CROSS_COMPILER),$(QEMU_PROCESSOR)) -- \
	    --include-ignored $(ARITHMETIC) random::both_tiers_agree_on_500
	diff --recursive --brief $(RESULTS)/x86_64 $(RESULTS)/aarch64

test-aarch64-compiler: build-aarch64
	clang-22 -DQEMU="\"$$(command -v qemu-aarch64)\"" -DLIBRARIES='"$(QEMU_LIBRARIES)"' -DPROCESSOR='"$(QEMU_PROCESSOR)"' \
	    -DCOMPILER='"$(abspath $(ARM_BUILT))/cruller-compiler"' tests/ports/under_qemu.c -o $(ARM_COMPILER)
	llvm-objcopy-22 --dump-section .cruller.compiler=$(ARM_TOOLS)/label "$(ARM_BUILT)/cruller-compiler" /dev/null
	llvm-objcopy-22 --add-section .cruller.compiler=$(ARM_TOOLS)/label $(ARM_COMPILER)
	$(call ARM_SUITE,$(ARM_COMPILER),$(QEMU_PROCESSOR)) -- processors:: lockstep::the_simulation_keeps
	SEEDS=0..10 $(call ARM_SUITE,$(ARM_COMPILER),$(QEMU_PROCESSOR)) -- --ignored random::both_tiers_agree_on_500

$(ARM_TOOLS)/debian:
	tests/ports/arm64-libraries $@ $(ARM_LIBRARIES)
