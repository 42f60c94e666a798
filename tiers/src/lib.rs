//! When a kernel is recompiled, how, and how its new code is published.
