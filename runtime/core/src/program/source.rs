//! What a build starts from. It is all bytes, as files need not be UTF-8.

use std::path::{Component, Path, PathBuf};

use cruller_abi::{BuildOptions, Debugging, SourceCopies};
use cruller_host::file::name_from_bytes;

use crate::{Error, ErrorKind, Result, debug_files};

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
    pub(super) name: Option<Vec<u8>>,
    #[serde(skip)]
    folder: Option<PathBuf>,
}

impl Source {
    /// Source with no options.
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// The text of a file, [named](Self::name) by its path.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unreadable = |why| Error::new(ErrorKind::Value, format!("cannot read {}: {why}", path.display()));
        Ok(Self::new(std::fs::read(path).map_err(unreadable)?).name(path))
    }

    /// Gives the source a name in place of `program.cl`, for diagnostics, `__FILE__`, debuggers and profilers. The
    /// option `-s NAME` does the same. The name need not be a file's, but `#include` also looks in the folder that it
    /// has.
    ///
    /// ```
    /// # let context = cruller::Context::open(cruller::Settings::from_env())?;
    /// let source = cruller::Source::new("kernel void broken() { oops; }").name("effects/smoke.cl");
    /// assert!(context.build(source).err().unwrap().to_string().starts_with("effects/smoke.cl:1:24: error"));
    /// # Ok::<(), cruller::Error>(())
    /// ```
    #[must_use]
    pub fn name(self, name: impl AsRef<Path>) -> Self {
        Self { name: Some(name.as_ref().as_os_str().as_encoded_bytes().into()), ..self }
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

    pub(super) fn parsed_options(&self) -> Result<BuildOptions> {
        let options = BuildOptions::parse(&self.options)?;
        Ok(match &self.name {
            Some(name) => options.named(name),
            None => options,
        })
    }

    /// What tells a later build that it is of the same file after an edit: the name, or else the options, by which
    /// libraries tell the variants of a kernel apart.
    pub(super) fn identity(&self) -> Vec<u8> {
        let named = self.parsed_options().ok().filter(BuildOptions::has_source_name);
        named.map_or_else(|| self.options.clone(), |options| options.source_name().into())
    }

    /// Under `-g`, writes each text that is not a file already to one, so that a debugger can list it. A failure costs
    /// only that listing.
    pub(super) fn copy_for_debuggers(&self, options: &BuildOptions) -> Option<SourceCopies> {
        if options.debugging() == Debugging::Off {
            return None;
        }
        let name = &PathBuf::from(&name_from_bytes(options.source_name()));
        let has_source = !debug_files::holds(&self.folder().join(name), &self.text);
        let in_headers =
            |name: &str| Path::new(cruller_abi::Source::HEADERS_DIR).join(within_a_folder(name.as_ref()));
        let mut files: Vec<_> =
            self.headers.iter().map(|(name, text)| (in_headers(name), &text[..])).collect();
        files.extend(has_source.then(|| (within_a_folder(name).into(), &self.text[..])));
        let written = (!files.is_empty()).then(|| debug_files::write(&files))?;
        let folder =
            written.inspect_err(|error| tracing::warn!(%error, "a debugger will not find the source"));
        Some(SourceCopies { folder: folder.ok()?, has_source })
    }
}

/// A name that would lead out of the folder is cut to its last part, which is where gdb looks next.
fn within_a_folder(name: &Path) -> &Path {
    let stays_within = name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if stays_within { name } else { name.file_name().unwrap_or_default().as_ref() }
}

impl<T: Into<Vec<u8>>> From<T> for Source {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}
