//! The retry ladder: ways to compile one kernel, best first.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Tries each rung until one gives code. A panic in a rung is one more reason to step down. Nothing more is
/// tried once the code is no longer `wanted`.
///
/// The error names every rung with the reason why it failed.
pub fn descend<Rung: Display, Code>(
    rungs: impl IntoIterator<Item = Rung>,
    wanted: impl Fn() -> bool,
    mut attempt: impl FnMut(&Rung) -> Result<Code, String>,
) -> Result<Code, String> {
    let mut failures = Vec::new();
    for rung in rungs {
        let _span = tracing::info_span!("rung", %rung).entered();
        let reason = match catch_unwind(AssertUnwindSafe(|| attempt(&rung))) {
            Ok(Ok(code)) => return Ok(code),
            Ok(Err(reason)) => reason,
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map(String::as_str);
                let message = message.or(panic.downcast_ref::<&str>().copied());
                format!("internal error: {}", message.unwrap_or("a pass panicked"))
            }
        };
        if !wanted() {
            tracing::debug!(%rung, "compile abandoned");
            return Err(reason);
        }
        tracing::warn!(%rung, reason, "rung failed");
        failures.push(format!("{rung}: {reason}"));
    }
    Err(failures.join("; "))
}
