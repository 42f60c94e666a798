//! The files that a source includes, and the record of them that lets a cache trust a build.
//!
//! A path that gave no file is recorded too: a header that appears there later would shadow the one used.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use cruller_abi::{Dependency, Source};

use super::MAX_SOURCE_BYTES;

/// The paths that name the process that opens them, each with its place in that process's folder in `/proc`.
const OWN_PATHS: [(&str, &str); 4] =
    [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd"), ("/dev/stdin", "fd/0")];

pub(super) struct Files<'a> {
    source: &'a Source<'a>,
    dependencies: Vec<Dependency>,
    /// Paths that hold something that we could not read.
    refused: Vec<(PathBuf, io::Error)>,
}

impl<'a> Files<'a> {
    pub fn new(source: &'a Source<'a>) -> Self {
        Self { source, dependencies: Vec::new(), refused: Vec::new() }
    }

    /// A file's contents, with their hash.
    pub fn read(&mut self, path: &Path) -> Option<(Cow<'a, [u8]>, blake3::Hash)> {
        let name = path.strip_prefix(Source::HEADERS_DIR).ok();
        // Clang looks up an absolute name as it is, in no folder.
        if let Some(text) = name.or(path.has_root().then_some(path)).and_then(|name| self.header(name)) {
            return Some((text.into(), blake3::hash(text)));
        }
        if name.is_some() {
            return None;
        }
        let found = match read_plain_file(&self.as_for_host(path)) {
            Ok(text) => Some((blake3::hash(&text), text)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
            Err(error) => {
                self.refused.push((path.into(), error));
                None
            }
        };
        let contents = found.as_ref().map(|(hash, _)| *hash.as_bytes());
        self.dependencies.push(Dependency { path: path.into(), contents });
        found.map(|(hash, text)| (text.into(), hash))
    }

    pub fn into_dependencies(self) -> Vec<Dependency> {
        self.dependencies
    }

    /// Lines for the build log, where Clang would only say that it found no file.
    pub fn refusals(&self) -> String {
        self.refused
            .iter()
            .map(|(path, why)| format!("note: cannot read '{}': {why}\n", path.display()))
            .collect()
    }

    /// What the host would open by this path, as the compiler is another process in another folder.
    fn as_for_host(&self, path: &Path) -> PathBuf {
        let path = self.source.folder.join(path);
        let redirected = OWN_PATHS.iter().find_map(|(own, place)| {
            let mut hosts = PathBuf::from(format!("/proc/{}/{place}", self.source.host));
            hosts.extend(path.strip_prefix(own).ok()?);
            Some(hosts)
        });
        redirected.unwrap_or(path)
    }

    fn header(&self, name: &Path) -> Option<&'a [u8]> {
        let wanted = resolve_dots(name);
        self.source
            .headers
            .iter()
            .find(|(name, _)| resolve_dots(Path::new(&**name)) == wanted)
            .map(|(_, text)| &text[..])
    }
}

fn resolve_dots(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if resolved.file_name().is_some() => {
                resolved.pop();
            }
            _ => resolved.push(component),
        }
    }
    resolved
}

/// Refuses a pipe or a device, which might never end.
fn read_plain_file(path: &Path) -> io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let mut text = Vec::new();
    File::open(path)?.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut text)?;
    if text.len() > MAX_SOURCE_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {MAX_SOURCE_BYTES} bytes")));
    }
    Ok(text)
}
