//! The commands that show what there is: devices, the cache and the settings.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use cruller::{Platform, Settings};
use indicatif::HumanBytes;

pub fn devices() -> Result<ExitCode> {
    let platform = Platform::new(Settings::from_env());
    ensure!(!platform.devices().is_empty(), "this machine has none of the devices that OCL_DEVICES names");
    for (number, device) in platform.devices().iter().enumerate() {
        let info = device.info();
        let global = HumanBytes(info.global_memory);
        let local = HumanBytes(info.local_memory);
        println!("{number}: {}", info.name);
        println!("   {} compute units, {global} of memory", info.compute_units);
        println!(
            "   work-groups of up to {} work-items, with {local} of local memory",
            info.max_work_group_size
        );
    }
    Ok(ExitCode::SUCCESS)
}

pub fn cache(clear: bool) -> Result<ExitCode> {
    let platform = Platform::new(Settings::from_env().devices([]));
    let settings = platform.settings();
    let folder = settings.cache_folder().context("there is no place for a cache: set OCL_CACHE_DIR")?;
    let usage = if clear { platform.cache().clear() } else { platform.cache().usage() }?;
    let folder = folder.display();
    let entries = usage.entries;
    let bytes = HumanBytes(usage.bytes);
    if clear {
        println!("{folder}: removed {entries} entries, {bytes}");
    } else {
        println!("{folder}: {entries} entries, {bytes} of {}", HumanBytes(settings.cache_size.0));
    }
    Ok(ExitCode::SUCCESS)
}

pub fn settings() -> Result<ExitCode> {
    let settings = Settings::from_env();
    for row in Settings::TABLE {
        let value = row.value(&settings);
        let default = if row.default.is_empty() { "none" } else { row.default };
        println!(
            "{}={value}\n    {}\n    Accepts {}. Default: {default}.",
            row.variable,
            row.meaning(),
            row.accepts
        );
    }
    Ok(ExitCode::SUCCESS)
}
