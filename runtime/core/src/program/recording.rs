//! Recordings: which programs a run built and how it launched their kernels, so that another machine can compile
//! them ahead of time. They hold no buffer's contents, and nothing that depends on the machine's code.
//!
//! A recording is a series of envelopes, each appended in one write, so that several processes can share it and a
//! crash loses nothing. A launch is noted only if it breaks an assumption that held in all before it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use cruller_abi::{ArgKind, Argument, DeviceKind, ImageDescriptor, Range, Specialisation};
use cruller_cache::Key;
use cruller_host::file::name_from_bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::envelope::Envelope;
use super::{Module, Source, Spirv};
use crate::error::ensure;
use crate::{Device, Error, ErrorKind, Result, WorkSize};

const FORMAT: Envelope = Envelope { name: "recording", magic: b"CRULLERR", version: 1 };

/// Format 1. The types below keep their fields, and their enums only grow at their ends.
#[derive(Serialize, Deserialize)]
enum RecordingEntry {
    Program { id: [u8; 32], device: DeviceKind, recipe: Recipe },
    Launch { program: [u8; 32], kernel: String, launch: RecordedLaunch },
}

/// How to make a module again.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Recipe {
    Build(Source),
    Compile(Source),
    Load(Vec<u8>),
    Link(#[serde(deserialize_with = "shallow")] Vec<Recipe>, Vec<u8>),
    BuildSpirv(Spirv),
    CompileSpirv(Spirv),
    /// A source with its name, which [`Source`] does not serialise.
    BuildNamed(Source, Vec<u8>),
    CompileNamed(Source, Vec<u8>),
}

/// Refuses libraries nested so deep that reading them would overflow the stack.
fn shallow<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<Recipe>, D::Error> {
    thread_local!(static DEPTH: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
    let depth = DEPTH.replace(DEPTH.get() + 1);
    let parts = if depth < 64 { Vec::deserialize(input) } else { Err(serde::de::Error::custom("too deep")) };
    DEPTH.set(depth);
    parts
}

impl Recipe {
    /// Keeps the name of the `source` that this builds or compiles, if it has one.
    pub(super) fn named(self, source: &Source) -> Self {
        match (self, source.name.clone()) {
            (Self::Build(source), Some(name)) => Self::BuildNamed(source, name),
            (Self::Compile(source), Some(name)) => Self::CompileNamed(source, name),
            (other, _) => other,
        }
    }

    fn follow(&self, device: &Device) -> Result<Module> {
        let named = |source: &Source, name| source.clone().name(name_from_bytes(name));
        match self {
            Self::BuildNamed(source, name) => device.build(&named(source, name)),
            Self::CompileNamed(source, name) => device.compile(&named(source, name)),
            Self::Build(source) => device.build(source),
            Self::Compile(source) => device.compile(source),
            Self::BuildSpirv(module) => device.build_spirv(module),
            Self::CompileSpirv(module) => device.compile_spirv(module),
            Self::Load(binary) => device.load(binary),
            Self::Link(parts, options) => {
                let modules = parts.iter().map(|part| part.follow(device)).collect::<Result<Vec<_>>>()?;
                device.link(&modules, options)
            }
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RecordedLaunch {
    dimensions: u32,
    offset: [u64; 3],
    global: [u64; 3],
    /// `None` where the device chose.
    local: Option<[u32; 3]>,
    args: Vec<RecordedArg>,
}

/// Addresses are kept because they tell which buffers overlap.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum RecordedArg {
    Value(Vec<u8>),
    Buffer { address: u64, size: u64 },
    Local(u64),
    Image([u64; 5]),
    Sampler(u32),
}

impl RecordedArg {
    fn new(argument: &Argument) -> Self {
        match *argument {
            Argument::Value(bytes) => Self::Value(bytes.into()),
            Argument::Buffer { address, size } => Self::Buffer { address, size },
            Argument::Local(size) => Self::Local(size),
            Argument::Image(image) => Self::Image(bytemuck::cast(image)),
            Argument::Sampler(bits) => Self::Sampler(bits),
        }
    }

    fn for_parameter(&self, kind: ArgKind) -> Option<Argument<'_>> {
        Some(match (self, kind) {
            (Self::Value(bytes), ArgKind::Value { size, .. }) if bytes.len() == size as usize => {
                Argument::Value(bytes)
            }
            (&Self::Buffer { address, size }, ArgKind::Pointer(_)) => Argument::Buffer { address, size },
            (&Self::Local(size), ArgKind::Pointer(_)) => Argument::Local(size),
            (&Self::Image(words), ArgKind::Image(..)) => {
                Argument::Image(bytemuck::cast::<_, ImageDescriptor>(words))
            }
            (&Self::Sampler(bits), ArgKind::Sampler) => Argument::Sampler(bits),
            _ => return None,
        })
    }
}

/// Writes the recording that `OCL_RECORD` names.
pub(crate) struct Recorder {
    file: File,
    /// For each program and kernel, what each family of its launches has had in common.
    seen: Mutex<HashMap<Key, HashMap<usize, Vec<Specialisation>>>>,
}

impl Recorder {
    pub(crate) fn open(path: &Path) -> std::io::Result<Self> {
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(std::io::Error::other("it is not a plain file"));
        }
        let file = File::options().create(true).read(true).append(true).open(path)?;
        // The whole file is checked, since whatever we added after a damaged entry could never be read.
        with_lock(&file, |mut file| {
            if file.metadata()?.len() == 0 {
                return Ok(());
            }
            FORMAT.recognise(file)?;
            let mut bytes = Vec::new();
            file.rewind()?;
            file.read_to_end(&mut bytes)?;
            Recording::parse(&bytes).map(drop).map_err(std::io::Error::other)
        })?;
        Ok(Self { file, seen: Mutex::default() })
    }

    pub(crate) fn note(
        &self,
        module: &Module,
        kernel: usize,
        range: &Range,
        chosen_local: bool,
        args: &[Argument],
    ) {
        let Some((key, recipe)) = module.origin() else { return };
        let id = *key.as_bytes();
        let info = &module.compiled_kernels()[kernel];
        let mut seen = self.seen.lock();
        let kernels = seen.entry(key).or_insert_with(|| {
            self.append(&RecordingEntry::Program {
                id,
                device: module.device().info().kind,
                recipe: recipe.clone(),
            });
            HashMap::new()
        });
        let families = kernels.entry(kernel).or_default();
        let specialisation = Specialisation::of_launch(info, range, args);
        match families.iter_mut().find(|family| family.is_same_family(&specialisation)) {
            Some(family) if family.covers(&specialisation) => return,
            Some(family) => family.keep_common(&specialisation),
            None => families.push(specialisation),
        }
        let Range { dimensions, offset, global, local } = *range;
        let args = args.iter().map(RecordedArg::new).collect();
        let launch =
            RecordedLaunch { dimensions, offset, global, local: (!chosen_local).then_some(local), args };
        self.append(&RecordingEntry::Launch { program: id, kernel: info.name.clone(), launch });
    }

    fn append(&self, entry: &RecordingEntry) {
        if let Err(error) = with_lock(&self.file, |mut file| file.write_all(&FORMAT.seal(entry))) {
            crate::output::print(format_args!("cruller: OCL_RECORD: cannot write the recording: {error}\n"));
        }
    }
}

/// Other processes hold the lock while they are halfway through an entry. On Windows it shuts out every other handle.
fn with_lock(file: &File, work: impl FnOnce(&File) -> std::io::Result<()>) -> std::io::Result<()> {
    file.lock()?;
    let outcome = work(file);
    // Wine reports an error even though it has unlocked the file.
    file.unlock().ok();
    outcome
}

/// The kernels and launches of a run, as `cruller record` or `OCL_RECORD` noted them.
///
/// ```
/// use cruller::{Context, Recording, Settings};
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("game.recording");
/// let context = Context::open(Settings::default().record(path.clone()))?;
/// let clear = context.build("kernel void clear(global int *x) { x[get_global_id(0)] = 0; }")?.kernel("clear")?;
/// // SAFETY: each work-item writes its own element.
/// unsafe { context.queue().launch(&clear, 64, &[&context.buffer::<i32>(64)?]) }?.wait()?;
///
/// // On the player's machine:
/// let recording = Recording::parse(&std::fs::read(&path)?)?;
/// assert_eq!(recording.kernels[0].name, "clear");
/// recording.kernels[0].warm(&context.devices()[0])?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Recording {
    /// Each kernel that was launched, in the order of first use.
    pub kernels: Vec<RecordedKernel>,
}

/// One kernel of a [`Recording`].
pub struct RecordedKernel {
    /// The kernel's name.
    pub name: String,
    /// The kind of device that ran it.
    pub device: DeviceKind,
    program: [u8; 32],
    recipe: Arc<Recipe>,
    launches: Vec<RecordedLaunch>,
}

impl Recording {
    /// Reads the contents of a recording's file.
    pub fn parse(mut bytes: &[u8]) -> Result<Self> {
        let mut programs = HashMap::new();
        let mut kernels: Vec<RecordedKernel> = Vec::new();
        while !bytes.is_empty() {
            let (entry, rest) = FORMAT.open(bytes)?;
            bytes = rest;
            let (program, name, launch) = match entry {
                RecordingEntry::Program { id, device, recipe } => {
                    programs.insert(id, (device, Arc::new(recipe)));
                    continue;
                }
                RecordingEntry::Launch { program, kernel, launch } => (program, kernel, launch),
            };
            if let Some(known) =
                kernels.iter_mut().find(|kernel| kernel.program == program && kernel.name == name)
            {
                if !known.launches.contains(&launch) {
                    known.launches.push(launch);
                }
                continue;
            }
            let missing = || Error::new(ErrorKind::Binary, format!("the recording lacks {name}'s program"));
            let (device, recipe) = programs.get(&program).ok_or_else(missing)?.clone();
            kernels.push(RecordedKernel { name, device, program, recipe, launches: vec![launch] });
        }
        Ok(Self { kernels })
    }
}

impl RecordedKernel {
    /// Puts the kernel's program, its tier 1, and tier 2 for its launches into the device's cache. Nothing runs.
    pub fn warm(&self, device: &Device) -> Result<()> {
        let module = self.recipe.follow(device)?;
        let name = &self.name;
        let index = module.compiled_kernels().iter().position(|kernel| kernel.name == *name);
        let index = index
            .ok_or_else(|| Error::new(ErrorKind::Binary, format!("the program has no kernel {name}")))?;
        let info = &module.compiled_kernels()[index];
        let code = module.code(index);
        let _scope = device.shared.enter();
        code.tiering().prepare()?;
        for RecordedLaunch { dimensions, offset, global, local, args } in &self.launches {
            let size = WorkSize {
                dimensions: *dimensions,
                offset: *offset,
                global: *global,
                local: local.map(|local| local.map(u64::from)),
            };
            let fitted: Vec<_> =
                args.iter().zip(&info.args).filter_map(|(arg, info)| arg.for_parameter(info.kind)).collect();
            let advice = if info.checks.is_some() { "; with OCL_CHECK set, record with it too" } else { "" };
            ensure!(
                fitted.len() == info.args.len(),
                Binary,
                "the recorded arguments do not fit kernel {name}{advice}"
            );
            if let Some(range) =
                size.resolve(device, info, code.as_ref(), |global| code.choose_local_size(global))?
            {
                code.tiering().warm(&range, &fitted)?;
            }
        }
        Ok(())
    }
}
