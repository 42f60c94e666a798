//! OpenCL 3.1's C API over the `cruller` crate. This layer checks arguments and speaks C; it decides nothing else.
//!
//! Every entry point has one safety contract, which is OpenCL's: each handle is null or came from an OpenCL call
//! and is not yet freed, and each other pointer is null or valid for what the specification says of it. Parameter
//! types such as [`handle::Handle`] and [`pointer::Out`] carry that promise, so only pointers whose length is
//! given apart need `unsafe`.
//!
//! Each object is named as in the Rust API, and holds its counterpart from there in a field named `core`.

mod argument;
mod buffer;
mod buffer_commands;
mod building;
mod command;
mod command_buffer;
mod context;
#[cfg(target_os = "linux")]
mod debugger;
mod device;
mod dispatch;
mod engine;
mod entry;
mod event;
mod extension;
mod external;
mod failure;
mod handle;
mod image;
mod image_commands;
mod image_format;
mod kernel;
mod launch;
mod memory;
mod platform;
mod pointer;
mod program;
mod query;
mod queue;
mod range;
mod sampler;
mod semaphore;
mod spirv;
mod sub_group;
mod svm;
mod transfer;
mod unsupported;
#[cfg(target_os = "linux")]
mod vendors;
