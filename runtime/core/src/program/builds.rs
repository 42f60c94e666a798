//! Every request to the compiler's front end, each of which is looked up in the cache first.
//!
//! A key cannot cover the files that a source includes, since only the preprocessor knows them. So an entry lists
//! the paths that its build tried, with what it found there. If one has changed, the next key is made from this key
//! and those paths' present contents, and so on: each state of the headers has its own entry, and none is overwritten.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use cruller_abi::printf::Table;
use cruller_abi::spirv::Input;
use cruller_abi::{
    Bitcode, BuildInput, BuildMode, BuildOptions, CompileError, Debugging, Dependency, DeviceKind,
    Executable, FastMath, LinkOptions, Request, Unit, borrow,
};
use cruller_cache::{Key, KeyBuilder};
use cruller_tiers::Urgency;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Source, Spirv};
use crate::device::encode;
use crate::{Device, Result};

/// Each hop follows a change in which files are included, so real builds need very few.
const MOST_HOPS: usize = 16;

/// More than the front end takes, so a header that is cut here matches no entry.
const MOST_HEADER_BYTES: u64 = 128 << 20;

pub(super) fn build(device: &Device, source: &Source, options: &BuildOptions) -> Result<Executable> {
    let fast_math = fast_math_of(device, options.fast_math());
    let input = input(device, source, options);
    let key = source_key("build", device, &input).map(|key| key.add(encode(&fast_math)));
    whole_program(device, key, BuildInput::Source(input), fast_math)
}

pub(super) fn compile(device: &Device, source: &Source, options: &BuildOptions) -> Result<Unit> {
    let input = input(device, source, options);
    cached(device, source_key("compile", device, &input), |unit| unit, &Request::Compile(input))
}

pub(super) fn build_spirv(device: &Device, module: &Spirv, options: &BuildOptions) -> Result<Executable> {
    let fast_math = fast_math_of(device, options.fast_math());
    let input = spirv_input(device, module, options);
    let key = base_key("build SPIR-V", device).add(encode(&(&input, fast_math)));
    whole_program(device, Some(key), BuildInput::Spirv(input), fast_math)
}

pub(super) fn compile_spirv(device: &Device, module: &Spirv, options: &BuildOptions) -> Result<Unit> {
    let input = spirv_input(device, module, options);
    let key = base_key("compile SPIR-V", device).add(encode(&input));
    cached(device, Some(key), |unit| unit, &Request::CompileSpirv(input))
}

pub(super) fn link(device: &Device, units: &[&Unit], options: &LinkOptions) -> Result<Executable> {
    let fast_math = fast_math_of(device, options.fast_math());
    let key = units_key("link", device, units).add(encode(&(options, fast_math)));
    whole_program(device, Some(key), BuildInput::Units(bitcode_of(units), Cow::Borrowed(options)), fast_math)
}

pub(super) fn rebuild(
    device: &Device,
    bitcode: &[u8],
    formats: &Table,
    fast_math: FastMath,
) -> Result<Executable> {
    let key = base_key("rebuild", device).add(bitcode).add(encode(&(formats, fast_math)));
    whole_program(device, Some(key), BuildInput::Binary(borrow(bitcode), Cow::Borrowed(formats)), fast_math)
}

pub(super) fn link_library(device: &Device, units: &[&Unit]) -> Result<Unit> {
    cached(
        device,
        Some(units_key("library", device, units)),
        |unit| unit,
        &Request::LinkLibrary(bitcode_of(units)),
    )
}

fn whole_program(
    device: &Device,
    key: Option<KeyBuilder>,
    from: BuildInput<'_>,
    fast_math: FastMath,
) -> Result<Executable> {
    let mode = BuildMode { fast_math, ..mode_of(device) };
    cached(device, key, |executable: &Executable| &executable.unit, &Request::Build { from, mode })
}

/// What the settings ask of every program of a device.
pub(super) fn mode_of(device: &Device) -> BuildMode {
    let settings = device.settings();
    let kind = device.info().kind;
    let is_lockstep = settings.lockstep && kind == DeviceKind::Cpu;
    // Under lockstep only the program's own options count, since machines may differ in their settings.
    let fast_math =
        if settings.strict_conformance || is_lockstep { FastMath::Off } else { FastMath::BySetting };
    BuildMode { device: kind, fast_math, is_checked: settings.check, is_lockstep }
}

fn fast_math_of(device: &Device, is_asked_for: bool) -> FastMath {
    if is_asked_for { FastMath::ByOption } else { mode_of(device).fast_math }
}

fn bitcode_of<'a>(units: &[&'a Unit]) -> Vec<Bitcode<'a>> {
    units.iter().map(|unit| borrow(&unit.bitcode)).collect()
}

fn input<'a>(device: &Device, source: &'a Source, options: &'a BuildOptions) -> cruller_abi::Source<'a> {
    cruller_abi::Source {
        text: borrow(&source.text),
        headers: source.headers.iter().map(|(name, text)| (name.as_str().into(), borrow(text))).collect(),
        options: Cow::Borrowed(options),
        device: device.info().kind,
        use_pch: device.settings().use_pch,
        folder: source.folder(),
        host: std::process::id(),
        copies: source.copy_for_debuggers(options),
    }
}

fn spirv_input<'a>(device: &Device, module: &'a Spirv, options: &'a BuildOptions) -> Input<'a> {
    Input {
        bytes: borrow(&module.bytes),
        constants: Cow::Borrowed(&module.constants),
        options: Cow::Borrowed(options),
        device: device.info().kind,
    }
}

/// Covers the compiler, the device, and whether kernels are checked or in lockstep.
pub(super) fn base_key(step: &str, device: &Device) -> KeyBuilder {
    let key = Key::builder(step).add(device.compiler().label().unwrap_or_default());
    let BuildMode { device, is_checked, is_lockstep, .. } = mode_of(device);
    key.add(encode(&(device, is_checked, is_lockstep)))
}

fn source_of<'a>(request: &'a Request<'_>) -> Option<&'a cruller_abi::Source<'a>> {
    match request {
        Request::Compile(source) | Request::Build { from: BuildInput::Source(source), .. } => Some(source),
        _ => None,
    }
}

fn ask<T: DeserializeOwned>(device: &Device, request: &Request<'_>) -> Result<T, CompileError> {
    let _span = source_of(request).map(|source| {
        tracing::debug_span!("parse", bytes = source.text.len(), pch = tracing::field::Empty).entered()
    });
    device.compiler().session(Urgency::Awaited, &|| true).ask(request)
}

/// Whether `text` may ask when it is built, so that no earlier build will do.
fn asks_the_time(text: &[u8]) -> bool {
    ["__TIME", "__DATE__"].iter().any(|name| memchr::memmem::find(text, name.as_bytes()).is_some())
}

/// `None` for a build that cannot be cached.
fn source_key(step: &str, device: &Device, source: &cruller_abi::Source<'_>) -> Option<KeyBuilder> {
    // Debug information says where its files are.
    let folder = (source.options.debugging() != Debugging::Off).then(|| source.folder.as_os_str());
    let settings = encode(&(&source.options, &source.headers, source.use_pch, folder, &source.copies));
    (!asks_the_time(&source.text) && !asks_the_time(&settings))
        .then(|| base_key(step, device).add(&source.text[..]).add(settings))
}

fn units_key(step: &str, device: &Device, units: &[&Unit]) -> KeyBuilder {
    units.iter().fold(base_key(step, device), |key, unit| key.add(&unit.bitcode))
}

fn cached<T: Serialize + DeserializeOwned>(
    device: &Device,
    key: Option<KeyBuilder>,
    unit_of: fn(&T) -> &Unit,
    request: &Request<'_>,
) -> Result<T> {
    let make = || ask(device, request);
    // A dump is printed while compiling, so it rules out the cache.
    let Some(mut key) = key.filter(|_| !device.settings().dumps().any()).map(KeyBuilder::finish) else {
        return Ok(make()?);
    };
    let folder = source_of(request).map_or(Path::new(""), |source| &source.folder);
    for _ in 0..MOST_HOPS {
        let mut fresh = None;
        let cache = &device.shared.services.cache;
        let entry = cache.get_or_compute(&key, || make().map(|made| encode(fresh.insert(made))))?;
        if let Some(made) = fresh {
            return Ok(made);
        }
        let Ok(found) = postcard::from_bytes(&entry) else { break };
        let dependencies = &unit_of(&found).dependencies;
        let files: Vec<_> =
            dependencies.iter().map(|Dependency { path, .. }| read_header(&folder.join(path))).collect();
        if files.iter().flatten().any(|file| asks_the_time(file)) {
            break;
        }
        let now: Vec<Option<[u8; 32]>> =
            files.iter().map(|file| Some(blake3::hash(file.as_ref()?).into())).collect();
        if dependencies.iter().map(|dependency| &dependency.contents).eq(&now) {
            return Ok(found);
        }
        key = Key::builder("headers changed").add(key).add(encode(&now)).finish();
    }
    Ok(make()?)
}

/// Never blocks on a pipe, nor reads past the size that a file claims.
fn read_header(path: &Path) -> Option<Vec<u8>> {
    let size = std::fs::metadata(path).ok().filter(|metadata| metadata.is_file())?.len();
    let mut bytes = Vec::new();
    std::fs::File::open(path).ok()?.take(size.min(MOST_HEADER_BYTES)).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
