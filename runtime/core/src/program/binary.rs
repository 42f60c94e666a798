//! Program binaries. One part is bitcode, which any later release with a compiler can build on any machine. The
//! other is finished code, which needs no compiler.
//!
//! A promotion must give the bits that the code before it gave. So a build with a compiler runs finished code only
//! if its own compiler would have made it, and otherwise makes everything anew from the bitcode.

use cruller_abi::{BuildMode, DeviceKind, Executable, FastMath, KernelInfo, Unit};
use cruller_wire::RELEASE;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::envelope::Envelope;
use super::fat_binary::{self, Choice};
use super::{Module, ModuleKind, builds, first_release};
use crate::device::encode;
use crate::error::ensure;
use crate::{Device, Error, ErrorKind, Result};

pub(super) const FORMAT: Envelope = Envelope { name: "program binary", magic: b"CRULLERB", version: 1 };

/// Format 1. Its fields stay as they are, and its enums only grow at their ends.
#[derive(Serialize, Deserialize)]
struct StoredBinary<'a> {
    device: DeviceKind,
    kind: ModuleKind,
    fast_math: bool,
    #[serde(with = "serde_bytes")]
    bitcode: &'a [u8],
    /// The release that wrote the binary, and that alone can read `finished`.
    release: &'a str,
    /// An encoded [`Finished`].
    #[serde(with = "serde_bytes")]
    finished: &'a [u8],
}

impl StoredBinary<'_> {
    /// A binary keeps the builtins that it was built with. But under lockstep it must agree with its source, which
    /// takes no notice of the setting.
    fn fast_math(&self, is_by_setting: bool, is_lockstep: bool) -> FastMath {
        match self.fast_math {
            false => FastMath::Off,
            true if !is_by_setting => FastMath::ByOption,
            true if is_lockstep => FastMath::Off,
            true => FastMath::BySetting,
        }
    }
}

/// Only the release that wrote this reads it, so it may change.
#[derive(Serialize, Deserialize)]
struct Finished {
    /// The label of the compiler that made it.
    compiler: String,
    kernels: Vec<KernelInfo>,
    lowered: Option<ByteBuf>,
    code: Vec<ByteBuf>,
    /// Whether it was the settings, and not the program's options, that chose the fast builtins.
    is_fast_by_setting: bool,
}

impl Finished {
    fn of_this_release(binary: &StoredBinary) -> Option<Self> {
        (binary.release == RELEASE).then(|| postcard::from_bytes(binary.finished).ok())?
    }

    /// The first release's code can run where there is no compiler, as no promotion could then change its results. Only
    /// the CPU still calls a kernel in the way that it did then.
    fn of_first_release(binary: &StoredBinary, compiler: Option<&str>) -> Option<Self> {
        let (kernels, code) = first_release::read(binary.release, binary.finished)
            .filter(|_| compiler.is_none() && binary.device == DeviceKind::Cpu)?;
        Some(Self { compiler: String::new(), kernels, lowered: None, code, is_fast_by_setting: false })
    }

    /// Whether a build with this compiler may run the code.
    fn is_usable_with(&self, compiler: Option<&str>) -> bool {
        compiler.is_none_or(|label| label == self.compiler)
    }
}

pub(super) fn write(module: &Module, code: Vec<Vec<u8>>) -> Vec<u8> {
    let fast_math = module.executable().map_or(FastMath::Off, |executable| executable.fast_math);
    let finished = Finished {
        compiler: module.device().compiler().label().unwrap_or_default().into(),
        kernels: module.compiled_kernels().to_vec(),
        lowered: module.executable().and_then(|executable| executable.lowered.clone()).map(ByteBuf::from),
        code: code.into_iter().map(ByteBuf::from).collect(),
        is_fast_by_setting: fast_math == FastMath::BySetting,
    };
    FORMAT.seal(&StoredBinary {
        device: module.device().info().kind,
        kind: module.kind(),
        fast_math: fast_math.is_on(),
        bitcode: &module.unit().bitcode,
        release: RELEASE,
        finished: &encode(&finished),
    })
}

pub(super) enum Contents {
    Unlinked(ModuleKind, Unit),
    /// With each kernel's finished code, if that suits the device.
    Executable(Executable, Vec<Vec<u8>>),
}

/// The kind of device that a binary of format 1 is for, if this release knows that kind.
pub(super) fn device_of(bytes: &[u8]) -> Option<DeviceKind> {
    FORMAT.open::<StoredBinary>(bytes).ok().map(|(binary, _)| binary.device)
}

pub(super) fn read(device: &Device, bytes: &[u8]) -> Result<Contents> {
    let Choice { binary: bytes, mismatch } = fat_binary::choose(device, bytes)?;
    let (binary, _): (StoredBinary, _) = FORMAT.open(bytes)?;
    let StoredBinary { device: made_for, kind, bitcode, .. } = binary;
    let name = &device.info().name;
    ensure!(
        made_for == device.info().kind,
        Binary,
        "the program binary is for another kind of device ({made_for:?}), not for {name}"
    );
    let unit = Unit { bitcode: bitcode.to_vec(), log: String::new(), dependencies: Vec::new() };
    if kind != ModuleKind::Executable {
        return Ok(Contents::Unlinked(kind, unit));
    }
    let compiler = device.compiler().label();
    // Code that cannot be used is made again from the bitcode, so it is an error only where there is no compiler.
    let unusable = |why: String| {
        ensure!(
            compiler.is_some(),
            Binary,
            "the program binary's code does not suit {name}: {why}; there is no compiler here to make new code, \
             so run `cruller build` again, with the `OCL_*` settings of this run and for targets that cover {}",
            device.target()
        );
        tracing::debug!(why, "the binary's finished code is left aside");
        Ok(())
    };
    // A host may have kept the binary from a run with other settings. It is then rebuilt, if there is a compiler.
    let BuildMode { is_checked, is_lockstep, .. } = builds::mode_of(device);
    let finished =
        Finished::of_this_release(&binary).or_else(|| Finished::of_first_release(&binary, compiler));
    let is_fast_by_setting = finished.as_ref().is_some_and(|finished| finished.is_fast_by_setting);
    let fast_math = binary.fast_math(is_fast_by_setting, is_lockstep);
    let agrees_on_checks = |kernel: &KernelInfo| kernel.checks.is_some() == is_checked;
    let agrees_on_lockstep = |kernel: &KernelInfo| kernel.lockstep.is_some() == is_lockstep;
    let suits_the_setting = |Finished { kernels, .. }: &Finished| {
        compiler.is_none()
            || kernels.iter().all(|kernel| agrees_on_checks(kernel) && agrees_on_lockstep(kernel))
    };
    let found = finished.filter(|finished| finished.is_usable_with(compiler)).filter(suits_the_setting);
    let Some(Finished { kernels, lowered, code, .. }) = found else {
        unusable("another release of Cruller made it".into())?;
        return Ok(Contents::Executable(rebuild(device, &binary, fast_math)?, Vec::new()));
    };
    ensure!(
        !is_checked || kernels.iter().all(|kernel| kernel.checks.is_some()),
        Binary,
        "OCL_CHECK is set, but the program binary has no checks, and there is no compiler here to add them"
    );
    if !kernels.iter().all(agrees_on_lockstep) {
        let (built, set) = if is_lockstep { ("without", "set") } else { ("with", "not set") };
        unusable(format!("it was built {built} OCL_LOCKSTEP, which is {set} here"))?;
    }
    if code.len() != kernels.len() || code.iter().any(|code| code.is_empty()) {
        unusable(
            "some kernels have only bitcode, as in the answer to a query for a program's binary".into(),
        )?;
    }
    let mut existing = code.iter().filter(|code| !code.is_empty());
    let check = |code: &ByteBuf| device.implementation.check_finished(code).map_err(|why| why.to_string());
    let suits = mismatch.map_or_else(|| existing.try_for_each(check), Err);
    let code = match suits {
        Ok(()) => code.into_iter().map(ByteBuf::into_vec).collect(),
        Err(why) => {
            unusable(why)?;
            Vec::new()
        }
    };
    let lowered = lowered.map(ByteBuf::into_vec);
    Ok(Contents::Executable(Executable { unit, lowered, kernels, fast_math }, code))
}

/// Builds a binary's program again from its bitcode.
fn rebuild(device: &Device, binary: &StoredBinary, fast_math: FastMath) -> Result<Executable> {
    // The first release's bitcode lacks its `printf` formats. Each of its kernels that prints has the whole table.
    let kernels =
        first_release::read(binary.release, binary.finished).into_iter().flat_map(|(kernels, _)| kernels);
    let formats = kernels.map(|kernel| kernel.printf).find(|table| !table.calls.is_empty());
    builds::rebuild(device, binary.bitcode, &formats.unwrap_or_default(), fast_math)
        .map_err(|error| Error::new(ErrorKind::Binary, format!("the program binary does not build: {error}")))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use cruller_abi::{Argument, Range};
    use cruller_cache::Key;

    use super::*;
    use crate::device::BuiltProgram;
    use crate::device::Turn;
    use crate::settings::{CpuLevel, TierPolicy};
    use crate::workers::Workers;
    use crate::{Platform, Settings};

    #[test]
    fn code_that_was_made_with_other_builtins_is_never_promoted() {
        let is_usable = |maker: &str, compiler| {
            let finished = Finished {
                compiler: maker.into(),
                kernels: Vec::new(),
                lowered: None,
                code: Vec::new(),
                is_fast_by_setting: false,
            };
            finished.is_usable_with(compiler)
        };
        assert!(
            is_usable("ours", Some("ours")) && is_usable("other", None) && !is_usable("other", Some("ours"))
        );
    }

    #[test]
    #[cfg_attr(
        not(all(target_arch = "x86_64", target_os = "linux")),
        ignore = "that code is for x86_64-linux"
    )]
    fn the_first_release_s_cpu_code_runs_only_where_there_is_no_compiler() {
        let (binary, _): (StoredBinary, _) =
            FORMAT.open(include_bytes!("../../../../tests/stored/prints-cpu-0.1.0.bin")).unwrap();
        let usable = |compiler| Finished::of_first_release(&binary, compiler);
        assert!(usable(Some("ours")).is_none());
        let Finished { kernels, code, .. } = usable(None).unwrap();

        let table = kernels[0].printf.clone();
        let unit = Unit { bitcode: Vec::new(), log: String::new(), dependencies: Vec::new() };
        let program = Arc::new(BuiltProgram {
            key: Key::builder("test").finish(),
            file: Key::builder("test").finish(),
            executable: Executable { unit, lowered: None, kernels, fast_math: FastMath::Off },
            finished: code.into_iter().map(ByteBuf::into_vec).collect(),
        });
        let settings = Settings::default().cache_size(0).cpu_level(CpuLevel::V2).tier(TierPolicy::One);
        let kernel = Platform::new(settings).devices()[0].implementation.load(&program, 0);
        let range = Range { dimensions: 1, offset: [0; 3], global: [64, 1, 1], local: [16, 1, 1] };
        let mut out = [0u32; 64];
        let args = [Argument::Buffer { address: out.as_mut_ptr() as u64, size: size_of_val(&out) as u64 }];
        // SAFETY: the kernel writes one word for each work-item.
        let records = unsafe { kernel.run(&range, &args, &Turn::unqueued(&Workers::new(1))) }.unwrap();
        assert_eq!(out, std::array::from_fn(|item| 3 * item as u32));
        let last_argument = u64::from_le_bytes(*records.last_chunk().unwrap());
        assert_eq!(table.string(table.calls[0].slots[4], last_argument), Some(&b"text"[..]));
    }
}
