# Checked kernels on one thread at tier 1, every build afresh, with build logs and the reason of each error on stderr.
version = 1
OCL_CHECK = 1
OCL_TIER = 1
OCL_THREADS = 1
OCL_CACHE_SIZE = 0
OCL_LOG = warn
OCL_OUTPUT_BUILD_LOG = 1
