# Installing and packaging. The top Makefile includes this.

PREFIX ?= /usr/local
# The loader looks only in /etc/OpenCL/vendors, or where OCL_ICD_VENDORS points.
ICD_DIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(INSTALLED))/etc/OpenCL/vendors
BUILT ?= $(or $(CARGO_TARGET_DIR),target)/release

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
PACKAGING := runtime/opencl/packaging
# An absolute path, as the loader needs, even if PREFIX has spaces or starts with a tilde.
INSTALLED = $(shell realpath -ms -- "$(patsubst ~/%,$(HOME)/%,$(PREFIX))")
ROOT = $(DESTDIR)$(INSTALLED)

# The glibc of the Steam Runtime is no older than this.
OLDEST_GLIBC := 2.28
SYSROOT := target/glibc-$(OLDEST_GLIBC)
OLD_SYSTEM := $(abspath $(SYSROOT))/x86_64-conda-linux-gnu/sysroot
# GCC looks in the machine's own folders before a sysroot's, unless -B and -L say otherwise.
OLD_GLIBC_FLAGS := --sysroot=$(OLD_SYSTEM) -B$(OLD_SYSTEM)/usr/lib64 -L$(OLD_SYSTEM)/usr/lib64
# A function that the old glibc lacks must fail the link, and not a player's `dlopen`. What this machine's libgcc_s
# needs is of no account, as the player has another.
OLD_GLIBC_FLAGS += -Wl,--no-undefined,--allow-shlib-undefined
LINK_OLD_GLIBC := $(addprefix -Clink-arg=,$(OLD_GLIBC_FLAGS))
# llvm-sys names libffi.so. Though it is not used, the linker would then leave weak symbols to a loader that is not there.
LINK_STATIC := -Clink-arg=-Wl,-z,nodynamic-undefined-weak
TRIPLE := x86_64-unknown-linux-gnu
BUNDLE := cruller-linux-x86_64
STAGE = $(BUILT)/bundle/$(BUNDLE)

.PHONY: install install-built install-licences package bundle test-bundle without-compiler

install: build
	$(MAKE) install-built install-licences

install-built:
	install -D -s -m 644 "$(BUILT)/libcruller_opencl.so" "$(ROOT)/lib/libcruller_opencl.so"
	install -D -s "$(BUILT)/cruller" "$(ROOT)/bin/cruller"
	install -D -s "$(BUILT)/cruller-compiler" "$(ROOT)/lib/cruller/cruller-compiler"
	install -D -m 644 -t "$(ROOT)/include/CL" runtime/opencl/include/CL/cl_cruller.h
	install -D -m 644 -t "$(ROOT)/lib/cmake/Cruller" $(PACKAGING)/CrullerConfig.cmake
	sed 's/@VERSION@/$(VERSION)/' $(PACKAGING)/cruller.pc | install -D -m 644 /dev/stdin "$(ROOT)/lib/pkgconfig/cruller.pc"
	echo "$(INSTALLED)/lib/libcruller_opencl.so" | install -D -m 644 /dev/stdin "$(DESTDIR)$(ICD_DIR)/cruller.icd"

install-licences:
	@.ci/install-packages python3
	install -D -m 644 LICENSE "$(ROOT)/share/doc/cruller/copyright"
	$(PYTHON) $(PACKAGING)/licences.py "$(ROOT)/share/doc/cruller/licences"

# dpkg-shlibdeps works out the dependencies, and insists on a debian/control beside it.
package: build
	rm -rf "$(BUILT)/deb"
	$(MAKE) install-built install-licences PREFIX=/usr DESTDIR="$(BUILT)/deb/root"
	install -D /dev/null "$(BUILT)/deb/debian/control"
	install -d "$(BUILT)/deb/root/DEBIAN"
	depends=$$(cd "$(BUILT)/deb" && dpkg-shlibdeps -O root/usr/bin/cruller root/usr/lib/*.so root/usr/lib/cruller/*) && \
	    sed "s/@VERSION@/$(VERSION)/; s/@DEPENDS@/$${depends#*=}/" $(PACKAGING)/control > "$(BUILT)/deb/root/DEBIAN/control"
	dpkg-deb --root-owner-group --build "$(BUILT)/deb/root" "$(BUILT)/cruller_$(VERSION)_amd64.deb"

# What a game ships. Debian's LLVM archives need a newer glibc, so the compiler is a static program.
bundle: build-packages $(SYSROOT)
	@.ci/install-packages xz-utils
	$(CARGO) rustc --release --locked -p cruller-opencl --lib -- $(LINK_OLD_GLIBC)
	$(CARGO) rustc --release --locked -p cruller-cli --bin cruller -- $(LINK_OLD_GLIBC)
	RUSTFLAGS='-C target-feature=+crt-static' $(CARGO) rustc --release --locked --target $(TRIPLE) \
	    -p cruller-compiler --bin cruller-compiler -- $(LINK_STATIC)
	rm -rf "$(STAGE)"
	install -D -s -m 644 -t "$(STAGE)" "$(BUILT)/libcruller_opencl.so"
	install -s -t "$(STAGE)" "$(BUILT)/cruller" "$(BUILT)/../$(TRIPLE)/release/cruller-compiler"
	$(PACKAGING)/check-portable $(OLDEST_GLIBC) "$(STAGE)"/*
	install -D -m 644 -t "$(STAGE)/include/CL" runtime/opencl/include/CL/cl_cruller.h
	$(PYTHON) $(PACKAGING)/licences.py "$(STAGE)/licences"
	tar --create --xz --sort=name --owner=0 --group=0 --file "$(BUILT)/$(BUNDLE).tar.xz" -C "$(BUILT)/bundle" $(BUNDLE)

# debootstrap and chroot need root.
test-bundle: bundle
	@.ci/install-packages debootstrap
	$(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_MIRROR="$(DEBIAN_MIRROR)" \
	    $(PACKAGING)/test-bundle "$(BUILT)/$(BUNDLE).tar.xz" target/debian-11

$(SYSROOT):
	@.ci/install-packages python3-venv
	$(PYTHON) -m venv target/rattler && target/rattler/bin/pip install --quiet py-rattler==0.30.0
	target/rattler/bin/python -B $(PACKAGING)/sysroot.py $(OLDEST_GLIBC) $@ || { rm -rf $@; exit 1; }

# The library for a game that ships no compiler: it runs only program binaries.
without-compiler:
	CARGO_PROFILE_RELEASE_STRIP=true cargo build --release -p cruller-opencl --no-default-features \
	    --features gen-sim,nvidia \
	    --target-dir "$(BUILT)/../without-compiler"
