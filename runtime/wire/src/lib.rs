//! How the runtime and the compiler's process talk.
//!
//! The runtime starts the compiler with a listening socket as its standard input, and connects once for each compile.
//! So the host holds no descriptor between compiles, and closing a connection abandons one. On a connection, each
//! [`CompileOrder`] gets any number of [`Reply::Note`]s and then one [`Reply::Answer`].

use std::io::{self, Read, Write};

use cruller_abi::{CompileError, Dumps, Note, Request};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The version, and a hash of the sources that the generated code depends on: see `build.rs`.
pub const RELEASE: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("CRULLER_SOURCE_ID"));

/// The name of the compiler's program.
pub const PROGRAM: &str = "cruller-compiler";
/// A file that holds the compiler has a section of this name, with its label: its release, a space, a hash of the LLVM
/// and the builtins in it, and NULs. The runtime reads it for the cache's keys, and starts no compiler for that.
pub const LABEL_SECTION: &str = ".cruller.compiler";
/// The variable that makes such a file serve the process with this id, and do nothing else.
pub const HOST_VARIABLE: &str = "CRULLER_COMPILER_FOR";

/// What the compiler says first on each connection. Its encoding must never change, as it is how a runtime
/// recognises a compiler of another release.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub label: String,
}

#[derive(Serialize, Deserialize)]
pub struct CompileOrder<Request> {
    pub request: Request,
    pub dumps: Dumps,
    /// Whether to note where phases start and end.
    pub is_traced: bool,
    /// Whether nobody is waiting. It is the same for all the orders of a connection.
    pub is_background: bool,
}

pub type ReceivedOrder = CompileOrder<Request<'static>>;

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Note(Note),
    /// The encoded value that the request gives.
    Answer(Result<ByteBuf, CompileError>),
}

/// Encodes a message, with its length in front.
pub fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut frame = postcard::to_extend(message, vec![0; 8]).expect("plain data always encodes");
    let length = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&length.to_le_bytes());
    frame
}

pub fn send(mut output: impl Write, message: &impl Serialize) -> io::Result<()> {
    output.write_all(&frame(message))
}

pub fn receive<T: DeserializeOwned>(mut input: impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let mut body = Vec::new();
    // A host that is short of memory gets an error, and is not aborted.
    body.try_reserve_exact(length as usize)?;
    if input.take(length).read_to_end(&mut body)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(&body).map_err(io::Error::other)
}
