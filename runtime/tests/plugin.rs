//! A Rust host that is a library builds source with nothing beside it. `cargo test` builds the examples first.

use libloading::Library;

#[test]
fn a_library_is_started_again_as_its_own_compiler() {
    let path = std::env::current_exe().unwrap().with_file_name("../examples/libplugin.so");
    // SAFETY: no other thread reads the environment, and the example's function has this type.
    let square = unsafe {
        std::env::set_var("OCL_CACHE_SIZE", "0");
        // It has threads, so it must stay loaded.
        let plugin = Box::leak(Box::new(Library::new(path).unwrap()));
        plugin.get::<extern "C" fn(i32) -> i32>(b"plugin_square").unwrap()
    };
    assert_eq!(square(7), 49);
}
