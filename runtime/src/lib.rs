//! A tiered OpenCL runtime for game and media engines.
