//! The error for a process that has none of our threads.

use cruller_host::process::is_forked_child;

use crate::Result;
use crate::error::ensure;

pub(crate) fn refuse_forked_child() -> Result<()> {
    ensure!(
        !is_forked_child(),
        Forked,
        "this process was forked after its first context; fork before that, or exec"
    );
    Ok(())
}
