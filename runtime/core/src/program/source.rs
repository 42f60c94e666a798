//! What a build starts from. It is all bytes, as files need not be UTF-8.

use std::path::PathBuf;

/// OpenCL C, with its build options and any headers that are not files.
///
/// ```
/// let source = cruller::Source::new("#include \"size.h\"\nkernel void idle(global int *p) { p[SIZE] = STEP; }")
///     .options("-DSTEP=2")
///     .header("size.h", "#define SIZE 64");
/// # cruller::Context::open(cruller::Settings::from_env())?.build(source)?;
/// # Ok::<(), cruller::Error>(())
/// ```
// Recordings store this, so its fields are part of their format.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Source {
    #[serde(with = "serde_bytes")]
    pub(super) text: Vec<u8>,
    pub(super) options: Vec<u8>,
    pub(super) headers: Vec<(String, Vec<u8>)>,
    #[serde(skip)]
    folder: Option<PathBuf>,
}

impl Source {
    /// Source with no options.
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Sets the options, which are those of `clBuildProgram`.
    #[must_use]
    pub fn options(self, options: impl Into<Vec<u8>>) -> Self {
        Self { options: options.into(), ..self }
    }

    /// Adds a header that `#include` finds under `name`, ahead of any file.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, text: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), text.into()));
        self
    }

    /// Keeps relative paths of headers starting from the present working directory, wherever the host moves later.
    #[must_use]
    pub fn in_working_directory(self) -> Self {
        Self { folder: Some(self.folder()), ..self }
    }

    pub(super) fn folder(&self) -> PathBuf {
        // A folder that has been removed holds nothing, and nor does this path.
        self.folder.clone().or_else(|| std::env::current_dir().ok()).unwrap_or("/dev/null".into())
    }
}

impl<T: Into<Vec<u8>>> From<T> for Source {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}
