//! Program binaries. One part is bitcode, which any later release with a compiler can build on any machine. The
//! other is finished code, which needs no compiler, but only the release that wrote it reads.

use cruller_abi::{DeviceKind, Executable, KernelInfo, Unit};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::envelope::{Envelope, encode};
use super::toolchain::SOURCE_ID;
use super::{Module, ModuleKind, compiler};
use crate::error::ensure;
use crate::{Device, Error, ErrorKind, HAS_COMPILER, Result};

const FORMAT: Envelope = Envelope { name: "program binary", magic: b"CRULLERB", version: 1 };

/// Format 1. Its fields stay as they are, and its enums only grow at their ends.
#[derive(Serialize, Deserialize)]
struct Binary<'a> {
    device: DeviceKind,
    kind: ModuleKind,
    fast_math: bool,
    #[serde(with = "serde_bytes")]
    bitcode: &'a [u8],
    /// Who can read `finished`.
    release: &'a str,
    /// An encoded [`Finished`].
    #[serde(with = "serde_bytes")]
    finished: &'a [u8],
}

type Finished = (Vec<KernelInfo>, Vec<ByteBuf>);

pub(super) fn write(module: &Module, code: Vec<Vec<u8>>) -> Vec<u8> {
    let finished: Finished = (module.kernels().to_vec(), code.into_iter().map(ByteBuf::from).collect());
    FORMAT.seal(&Binary {
        device: module.device().info().kind,
        kind: module.kind(),
        fast_math: module.executable().is_some_and(|executable| executable.fast_math),
        bitcode: &module.unit().bitcode,
        release: SOURCE_ID,
        finished: &encode(&finished),
    })
}

pub(super) enum Contents {
    Unlinked(ModuleKind, Unit),
    /// With each kernel's finished code, if that suits the device.
    Executable(Executable, Vec<Vec<u8>>),
}

pub(super) fn read(device: &Device, bytes: &[u8]) -> Result<Contents> {
    let (Binary { device: made_for, kind, fast_math, bitcode, release, finished }, _) = FORMAT.open(bytes)?;
    let name = &device.info().name;
    ensure!(
        made_for == device.info().kind,
        Binary,
        "the program binary is for a {made_for:?} device, not for {name}"
    );
    let unit = Unit { bitcode: bitcode.to_vec(), log: String::new(), dependencies: Vec::new() };
    if kind != ModuleKind::Executable {
        return Ok(Contents::Unlinked(kind, unit));
    }
    let unusable = |why: String| {
        let advice = "this build has no compiler to make new code, so run `cruller build` for it";
        ensure!(HAS_COMPILER, Binary, "the program binary's code does not suit {name}: {why}; {advice}");
        tracing::debug!(why, "the binary's finished code is left aside");
        Ok(())
    };
    let ours = Some(finished).filter(|_| release == SOURCE_ID);
    let Some((kernels, code)) = ours.and_then(|finished| postcard::from_bytes::<Finished>(finished).ok())
    else {
        unusable("another release of Cruller made it".into())?;
        let rebuilt = compiler::link(device, &[&unit], fast_math);
        let refused =
            |error| Error::new(ErrorKind::Binary, format!("the program binary does not build: {error}"));
        return Ok(Contents::Executable(rebuilt.map_err(refused)?, Vec::new()));
    };
    let suits = match code.len() == kernels.len() {
        true => code
            .iter()
            .try_for_each(|code| device.backend.check_finished(code))
            .map_err(|why| why.to_string()),
        false => Err("it has only bitcode".into()),
    };
    let code = match suits {
        Ok(()) => code.into_iter().map(ByteBuf::into_vec).collect(),
        Err(why) => unusable(why).map(|()| Vec::new())?,
    };
    Ok(Contents::Executable(Executable { unit, kernels, fast_math }, code))
}
