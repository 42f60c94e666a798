//! The program that lies beside Cruller's library. When the runtime starts it, `main` is never reached.

use cruller_compiler::label;

fn main() {
    println!(
        "cruller-compiler {}\nCruller's runtime starts this program when it has something to compile.",
        label()
    );
}
