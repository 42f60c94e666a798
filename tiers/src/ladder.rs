//! The retry ladder: ways to compile one kernel, best first.

use std::fmt::Display;

use cruller_abi::CompileError;

/// Tries each rung until one gives code, or fails for a reason that a lower one would meet too. The error is that of
/// the last rung tried, and the trace has those before it.
pub fn descend<Rung: Display, Code>(
    rungs: &[Rung],
    mut attempt: impl FnMut(&Rung) -> Result<Code, CompileError>,
) -> Result<Code, CompileError> {
    let mut failure = CompileError::Internal("the ladder has no rung".into());
    for rung in rungs {
        let _span = tracing::info_span!("rung", %rung).entered();
        failure = match attempt(rung) {
            Err(reason) if reason.suggests_a_lower_rung() => reason,
            outcome => return outcome,
        };
        tracing::warn!(%rung, reason = %failure, "rung failed");
    }
    Err(failure)
}
