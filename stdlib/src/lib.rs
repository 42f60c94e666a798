//! OpenCL C's builtins as bitcode, with their precompiled headers.
