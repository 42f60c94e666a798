//! Finds the file that holds the compiler, and starts it when it is needed. All platforms share its one process.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;

use cruller_host::helper::{self, HelperFile, StartedHelper, Stream};
use cruller_wire::{HOST_VARIABLE, LABEL_SECTION, PROGRAM, RELEASE};
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSection, ReadCache};
use parking_lot::Mutex;

use super::absolute;

/// From the folder of the library or the command: as a game ships them, and as `make install` lays them out.
const FOLDERS: [&str; 2] = [".", "../lib/cruller"];
const STARTER_STACK_SIZE: usize = 128 << 10;

pub(crate) struct Installed {
    file: HelperFile,
    pub label: String,
    last_used: Mutex<Option<StartedHelper>>,
}

impl Installed {
    /// The compiler at the path that is `named`, or else the one that belongs to this code.
    pub fn find(named: Option<PathBuf>) -> Result<&'static Self, String> {
        static FOUND: Mutex<Vec<(Option<PathBuf>, &Installed)>> = Mutex::new(Vec::new());
        let mut found = FOUND.lock();
        if let Some(&(_, installed)) = found.iter().find(|(known, _)| *known == named) {
            return Ok(installed);
        }
        let files = named.as_deref().map_or_else(usual_files, |path| vec![HelperFile::Program(path.into())]);
        let Some((file, label)) = files.iter().find_map(|file| Some((file.clone(), label_of(file.path())?)))
        else {
            // The message lists only the places where a compiler could be installed, and not the host's own file.
            let others = &files[usize::from(named.is_none())..];
            let paths: Vec<_> = others.iter().map(|file| file.path().display().to_string()).collect();
            return Err(match others.iter().position(|file| file.path().exists()) {
                Some(found) => format!("{} is damaged, or is not Cruller's compiler", paths[found]),
                None => format!("there is no compiler at {}", paths.join(" or ")),
            });
        };
        let release = label.split(' ').next().unwrap_or_default();
        if release != RELEASE {
            let path = file.path().display();
            return Err(format!(
                "the compiler at {path} is of another release: it is {release}, and this is {RELEASE}"
            ));
        }
        let installed = Box::leak(Box::new(Self { file, label, last_used: Mutex::default() }));
        found.push((named, installed));
        Ok(installed)
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Starts the compiler if it is not running.
    pub fn connect(&'static self) -> io::Result<Stream> {
        let mut last_used = self.last_used.lock();
        match last_used.as_ref().map(|started| started.address.connect()) {
            Some(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused => {}
            Some(connected) => return connected,
            None => {}
        }
        let _span = tracing::debug_span!("start_compiler").entered();
        *last_used = None;
        last_used.insert(self.start()?).address.connect()
    }

    /// Ends a compiler that is still there but does not answer. The next connection starts another.
    pub fn give_up(&self) {
        if let Some(started) = self.last_used.lock().take() {
            helper::kill(started.process);
        }
    }

    /// Starts the compiler from a thread of ours, so that it inherits no caller's affinity or priority.
    fn start(&'static self) -> io::Result<StartedHelper> {
        let (sender, receiver) = sync_channel(1);
        let start = move || {
            sender.send(self.file.start(PROGRAM, HOST_VARIABLE)).ok();
        };
        cruller_host::thread::spawn("cruller-start", STARTER_STACK_SIZE, start)?;
        receiver.recv().map_err(io::Error::other)?
    }
}

/// A Rust host holds the compiler itself, so its own file comes first.
fn usual_files() -> Vec<HelperFile> {
    let own = HelperFile::own_file();
    let real = own.path().canonicalize().unwrap_or_default();
    let beside =
        FOLDERS.map(|folder| HelperFile::Program(absolute(&real.with_file_name(folder).join(PROGRAM))));
    [own].into_iter().chain(beside).collect()
}

/// `None` unless the file holds a compiler.
fn label_of(path: &Path) -> Option<String> {
    let file = ReadCache::new(File::open(path.is_file().then_some(path)?).ok()?);
    let label =
        ElfFile64::<NativeEndian, _>::parse(&file).ok()?.section_by_name(LABEL_SECTION)?.data().ok()?;
    Some(str::from_utf8(label).ok()?.trim_end_matches('\0').into())
}
