//! Gives `assert` to a source that uses one and has none of its own.
//!
//! Sources define it as a macro or as a function, and some name a variable so. So it is defined only for a second
//! attempt, once Clang has found it missing.

use cruller_abi::{BuildOptions, CompileError};

/// A false assertion calls this, with the text of its condition.
pub const ON_FAILURE: &str = "__cruller_assertion_failed";

pub fn is_missing(error: &CompileError) -> bool {
    matches!(error, CompileError::Invalid(log) if log.contains("undeclared identifier 'assert'"))
}

/// The condition is compiled in any case, so that a source which builds without checks builds with them too.
pub fn definition(options: &BuildOptions) -> String {
    let is_wanted = options.is_checked()
        && !options.macros().iter().any(|each| each.name == b"NDEBUG" && each.body.is_some());
    let is_wanted = u8::from(is_wanted);
    format!(
        "# 1 \"<assert>\" 3\n\
         void {ON_FAILURE}(__constant char *);\n\
         #define assert(condition) \
         ({{ if ({is_wanted} && __builtin_expect(!(condition), 0)) {ON_FAILURE}(#condition); }})\n"
    )
}
