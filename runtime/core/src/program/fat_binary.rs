//! Fat binaries: one file with a whole program binary for each of several targets, of which a device takes the best.
//!
//! A target is a name, such as `x86_64-linux/x86-64-v3`. So a release passes over those that it has never heard of.

use serde::{Deserialize, Serialize};

use super::envelope::Envelope;
use super::{Module, binary};
use crate::error::ensure;
use crate::{Device, Error, ErrorKind, Result};

const FORMAT: Envelope = Envelope { version: 2, ..binary::FORMAT };

/// Format 2 is a list of these. Its fields stay as they are.
#[derive(Serialize, Deserialize)]
struct TargetBinary<'a> {
    target: &'a str,
    /// A program binary of format 1.
    #[serde(with = "serde_bytes")]
    binary: &'a [u8],
}

/// One program binary for the devices of all these modules, from which [`Device::load`] takes the best that fits. Each
/// CPU level needs a [`Platform`](crate::Platform) of its own. A build script has [`Precompile`](crate::Precompile).
///
/// ```
/// use cruller::settings::CpuLevel;
/// use cruller::{Context, Settings};
///
/// let mut modules = Vec::new();
/// for settings in Settings::default().for_target("native", &[CpuLevel::V1, CpuLevel::V3]).unwrap() {
///     let maker = Context::open(settings)?;
///     modules.push(maker.devices()[0].build(&"kernel void idle() {}".into())?);
/// }
/// let binary = cruller::fat_binary(&modules)?;
/// Context::open(Settings::default())?.load(&binary)?.kernel("idle")?;
/// # Ok::<(), cruller::Error>(())
/// ```
pub fn fat_binary(modules: &[Module]) -> Result<Vec<u8>> {
    ensure!(!modules.is_empty(), Value, "a program binary needs at least one target");
    let targets: Vec<_> = modules.iter().map(|module| module.device().target()).collect();
    let mut entries: Vec<TargetBinary<'_>> = Vec::new();
    for (module, target) in modules.iter().zip(&targets) {
        ensure!(entries.iter().all(|entry| entry.target != target), Value, "two modules are for {target}");
        entries.push(TargetBinary { target, binary: module.binary()? });
    }
    Ok(FORMAT.seal(&entries))
}

/// The part of a program binary that is for one device.
pub(super) struct Choice<'a> {
    /// A program binary of format 1.
    pub binary: &'a [u8],
    /// Why the device cannot run its finished code, if the target's name shows that. Its bitcode is still of use.
    pub mismatch: Option<String>,
}

pub(super) fn choose<'a>(device: &Device, bytes: &'a [u8]) -> Result<Choice<'a>> {
    if binary::FORMAT.starts(bytes) {
        return Ok(Choice { binary: bytes, mismatch: None });
    }
    let (entries, _): (Vec<TargetBinary<'a>>, _) = FORMAT.open(bytes)?;
    let runnable = device.implementation.targets();
    if let Some(best) = runnable.iter().find_map(|target| entries.iter().find(|entry| entry.target == target))
    {
        tracing::debug!(chosen = best.target, "binary target");
        return Ok(Choice { binary: best.binary, mismatch: None });
    }
    let offered = entries.iter().map(|entry| entry.target).collect::<Vec<_>>().join(", ");
    let mismatch = format!("it is for {offered}, and the device is {}", device.target());
    match entries.iter().find(|entry| binary::device_of(entry.binary) == Some(device.kind())) {
        Some(same_kind) => Ok(Choice { binary: same_kind.binary, mismatch: Some(mismatch) }),
        None => Err(Error::new(
            ErrorKind::Binary,
            format!("the program binary has no code for the device: {mismatch}"),
        )),
    }
}
