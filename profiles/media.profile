# Throughput: takes every core, and promotes each kernel from its first launch on.
version = 1
OCL_THREADS = all
OCL_HOT_THRESHOLD = 0
OCL_CACHE_SIZE = 4GiB
