//! An engine's plugin in Rust: a library that holds Cruller and its compiler, for a host that knows of neither.
//!
//! `cargo build --release --example plugin` gives `target/release/examples/libplugin.so`.

use cruller::{Context, Settings};

fn square_in_a_kernel(value: i32) -> cruller::Result<i32> {
    let context = Context::open(Settings::from_env())?;
    let kernel = context.build("kernel void square(global int *x) { *x *= *x; }")?.kernel("square")?;
    let queue = context.queue();
    let buffer = context.buffer_from(&[value])?;
    // SAFETY: the one work-item touches the one element.
    unsafe { queue.launch(&kernel, 1, &[&buffer]) }?;
    Ok(queue.read(&buffer)?[0])
}

/// Gives -1 after an error.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_square(value: i32) -> i32 {
    square_in_a_kernel(value).inspect_err(|error| eprintln!("{error}")).unwrap_or(-1)
}
