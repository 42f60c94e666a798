//! How we call a kernel's code, and what it calls in turn. It has the system's own ABI.

/// The entry point of a kernel's code.
pub type Entry<Geometry> =
    unsafe extern "C" fn(args: *const u8, geometry: *const Geometry, scratch: *mut u8, first: u64, end: u64);

macro_rules! routines {
    ($($name:ident),* $(,)?) => {
        #[link(name = "m")]
        unsafe extern "C" {
            $(static $name: u8;)*
        }

        /// The address of a function that LLVM calls where a processor lacks an instruction.
        pub fn routine(name: &str) -> Option<usize> {
            match name {
                $(stringify!($name) => Some(&raw const $name as usize),)*
                _ => None,
            }
        }
    };
}

// Each has one right answer, so the host's library cannot change a result. Only their addresses are taken here.
routines!(
    memcpy,
    memmove,
    memset,
    fma,
    fmaf,
    floor,
    floorf,
    ceil,
    ceilf,
    trunc,
    truncf,
    rint,
    rintf,
    nearbyint,
    nearbyintf,
    roundeven,
    roundevenf,
    __extendhfsf2,
    __truncsfhf2,
    __truncdfhf2,
    __divti3,
    __udivti3,
    __modti3,
    __umodti3,
);
