//! Sets `cfg(has = "FEATURE")` for each feature that is both on and to be had on the target.
//!
//! Only Linux has the compiler and the GPUs. A plain dependency turns them all on, and must build everywhere.

use std::env;

const FEATURES: [&str; 4] = ["compiler", "gen", "gen-sim", "nvidia"];

fn main() {
    let is_linux = env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    let wanted = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
    for feature in FEATURES {
        println!("cargo::rustc-check-cfg=cfg(has, values({feature:?}))");
        if is_linux && wanted.split(',').any(|wanted| wanted == feature) {
            println!("cargo::rustc-cfg=has={feature:?}");
        }
    }
    println!("cargo::rerun-if-changed=build.rs");
}
