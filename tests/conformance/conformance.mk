# Real clients and piglit on the CPU device, by default and with every kernel at tier 2. The top Makefile includes
# this. PoCL gives FFmpeg's reference frames.

CONFORMANCE_PACKAGES := ffmpeg python3-opencv python3-numpy piglit clpeak ocl-icd-opencl-dev
CONFORMANCE_ENV = OCL_ICD_VENDORS="$(abspath $(LIBRARY))" OCL_DEVICES=cpu OCL_CACHE_SIZE=0

.PHONY: conformance conformance-packages

conformance: conformance-tier-auto conformance-tier-2

conformance-tier-%: build conformance-packages
	eval "$$(benches/install-peers)" && \
	    $(CONFORMANCE_ENV) OCL_TIER=$* $(PYTHON) tests/conformance/ffmpeg_filters.py "$$POCL"
	$(CONFORMANCE_ENV) OCL_TIER=$* $(PYTHON) tests/conformance/opencv_umat.py
	$(CONFORMANCE_ENV) OCL_TIER=$* $(PYTHON) tests/conformance/piglit_cl.py
	$(CONFORMANCE_ENV) OCL_TIER=$* clpeak

conformance-packages:
	@.ci/install-packages $(CONFORMANCE_PACKAGES)
