//! The error for a process that has none of our threads.

use cruller_host::process::{WHY_THREADS_ARE_LOST, has_lost_threads};

use crate::Result;
use crate::error::ensure;

pub(crate) fn require_threads() -> Result<()> {
    ensure!(!has_lost_threads(), Forked, "{WHY_THREADS_ARE_LOST}");
    Ok(())
}
