# Low latency: leaves half of the cores to the host, and promotes early, as a frame's kernels are short.
version = 1
OCL_THREADS = 50%
OCL_HOT_THRESHOLD = 1ms
