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

.PHONY: install install-built package without-compiler

install: build
	$(MAKE) install-built

install-built:
	install -D -s -m 644 "$(BUILT)/libcruller_opencl.so" "$(ROOT)/lib/libcruller_opencl.so"
	install -D -s "$(BUILT)/cruller" "$(ROOT)/bin/cruller"
	install -D -m 644 -t "$(ROOT)/include/CL" runtime/opencl/include/CL/cl_cruller.h
	install -D -m 644 -t "$(ROOT)/lib/cmake/Cruller" $(PACKAGING)/CrullerConfig.cmake
	sed 's/@VERSION@/$(VERSION)/' $(PACKAGING)/cruller.pc | install -D -m 644 /dev/stdin "$(ROOT)/lib/pkgconfig/cruller.pc"
	echo "$(INSTALLED)/lib/libcruller_opencl.so" | install -D -m 644 /dev/stdin "$(DESTDIR)$(ICD_DIR)/cruller.icd"

# dpkg-shlibdeps works out the dependencies, and insists on a debian/control beside it.
package: build
	rm -rf "$(BUILT)/deb"
	$(MAKE) install-built PREFIX=/usr DESTDIR="$(BUILT)/deb/root"
	install -D /dev/null "$(BUILT)/deb/debian/control"
	install -d "$(BUILT)/deb/root/DEBIAN"
	depends=$$(cd "$(BUILT)/deb" && dpkg-shlibdeps -O root/usr/bin/cruller root/usr/lib/libcruller_opencl.so) && \
	    sed "s/@VERSION@/$(VERSION)/; s/@DEPENDS@/$${depends#*=}/" $(PACKAGING)/control > "$(BUILT)/deb/root/DEBIAN/control"
	dpkg-deb --root-owner-group --build "$(BUILT)/deb/root" "$(BUILT)/cruller_$(VERSION)_amd64.deb"

# The library for a shipped game: it links no LLVM, and runs only program binaries.
without-compiler:
	CARGO_PROFILE_RELEASE_STRIP=true cargo build --release -p cruller-opencl --no-default-features \
	    --target-dir "$(BUILT)/../without-compiler"
