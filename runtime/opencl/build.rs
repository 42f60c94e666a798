//! How the library must be linked to live in someone else's process.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A DLL binds to its own functions anyway, and the host layer keeps it loaded.
    if std::env::var_os("CARGO_CFG_WINDOWS").is_some() {
        return;
    }
    // The dispatch table must hold our `cl*` functions, not the loader's of the same names.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    // Our threads and exit handlers outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcruller_opencl.so");
}
