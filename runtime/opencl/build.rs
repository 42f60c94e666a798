//! How the library must be linked to live in someone else's process.

fn main() {
    // The dispatch table must hold our `cl*` functions, not the loader's of the same names.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    // Our threads and exit handlers outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcruller_opencl.so");
    println!("cargo::rerun-if-changed=build.rs");
}
