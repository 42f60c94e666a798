//! Bytes by key, in memory and on disk.
