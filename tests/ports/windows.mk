# Cruller for Windows, cross-built with MinGW and run under Wine. The top Makefile includes this, and docs/ports.md
# describes it.

WINDOWS := x86_64-pc-windows-gnu
MSVC := x86_64-pc-windows-msvc
WINDOWS_BUILT = $(BUILT)/../$(WINDOWS)/release
WINDOWS_TESTS := $(abspath target/windows)
WINDOWS_CRATES := $(addprefix -p cruller-,abi host cache tiers core opencl tests)
WINE := WINEPREFIX=$(WINDOWS_TESTS)/wine WINEDEBUG=-all
WINE_RANDOM := $(WINDOWS_TESTS)/wine/drive_c/windows/system32/bcryptprimitives.dll
# Both Wine and Linux can follow these paths. tests/suite/windows/binaries.rs says what they are for.
WINDOWS_BINARIES = CRULLER_TEST_BINARIES=$(WINDOWS_TESTS)/binaries CRULLER_TEST_COMMAND="$(abspath $(BUILT))/cruller" \
    CRULLER_TEST_BUILDER=$(abspath tests/ports/windows/build-binary)

.PHONY: build-windows lint-windows test-windows test-windows-crates test-windows-dll

build-windows:
	@tests/ports/rust-target $(WINDOWS)
	@.ci/install-packages gcc-mingw-w64-x86-64-win32
	$(CARGO) build --release --locked -p cruller-opencl --target $(WINDOWS)

# Only where the target's standard library is to be had.
lint: lint-windows
lint-windows:
	if tests/ports/rust-target $(MSVC); then \
	    $(CARGO) clippy --release --locked -p cruller -p cruller-opencl --target $(MSVC) -- -D warnings; fi

test-windows: test-windows-crates test-windows-dll

test-windows-crates: build build-windows $(WINE_RANDOM)
	rm -rf $(WINDOWS_TESTS)/binaries
	$(WINE) $(WINDOWS_BINARIES) CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine \
	    $(CARGO) test --release --locked --no-fail-fast $(WINDOWS_CRATES) --tests --target $(WINDOWS)

test-windows-dll: build build-windows $(WINE_RANDOM)
	@.ci/install-packages opencl-c-headers
	$(WINE) tests/ports/windows/test-dll "$(BUILT)/cruller" "$(WINDOWS_BUILT)" $(WINDOWS_TESTS)/game

$(WINE_RANDOM): tests/ports/windows/bcryptprimitives.c | build-windows
	@.ci/install-packages wine wine64
	mkdir -p $(WINDOWS_TESTS)
	$(WINE) wineboot --init
	x86_64-w64-mingw32-gcc -shared -o $@ $<
