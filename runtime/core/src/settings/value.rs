//! The types that settings have, and how a variable spells each.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The type of a setting.
pub(super) trait SettingValue: Sized {
    const ACCEPTS: &'static str;
    fn parse(text: &OsStr) -> Option<Self>;
    fn show(&self) -> String;
}

fn word(text: &OsStr) -> Option<String> {
    Some(text.to_str()?.trim().to_ascii_lowercase())
}

macro_rules! choice {
    ($(#[$doc:meta])* $name:ident accepts $accepts:literal { $($(#[$variant_doc:meta])* $variant:ident = $text:literal $(| $alias:literal)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// The value as its variable spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl SettingValue for $name {
            const ACCEPTS: &'static str = $accepts;

            fn parse(text: &OsStr) -> Option<Self> {
                match word(text)?.as_str() {
                    $($text $(| $alias)? => Some(Self::$variant),)*
                    _ => None,
                }
            }

            fn show(&self) -> String {
                self.name().into()
            }
        }
    };
}

choice! {
    /// A kind of device to offer.
    DeviceChoice accepts "a list of cpu, nvidia, nvidia-ptx, gen and gen-sim, with commas" {
        /// The host's processor.
        Cpu = "cpu",
        /// NVIDIA GPUs.
        Nvidia = "nvidia",
        /// Makes program binaries for NVIDIA GPUs on a machine without one, and runs nothing.
        NvidiaPtx = "nvidia-ptx",
        /// Intel Gen12 GPUs.
        Gen = "gen",
        /// The Gen12 simulator.
        GenSimulator = "gen-sim",
    }
}

choice! {
    /// When kernels reach tier 2.
    TierPolicy accepts "auto, 1 or 2" {
        /// Once they are hot, in the background.
        Auto = "auto",
        /// Never.
        One = "1",
        /// Before their first launch.
        Two = "2",
    }
}

choice! {
    /// An architecture with an operating system.
    CpuSystem accepts "native, x86_64-linux, x86_64-windows or aarch64-linux" {
        /// The host's.
        Native = "native",
        /// Linux on x86-64.
        X86_64Linux = "x86_64-linux",
        /// Windows on x86-64.
        X86_64Windows = "x86_64-windows",
        /// Linux on AArch64.
        Aarch64Linux = "aarch64-linux",
    }
}

choice! {
    /// An instruction set. One of another architecture counts as `Native`, and so does one that the processor lacks,
    /// unless the [`CpuSystem`] is named.
    CpuLevel accepts "native, x86-64, x86-64-v2, x86-64-v3, x86-64-v4, armv8-a or armv8.2-a" {
        /// All that the host has. For another system, its lowest level.
        Native = "native",
        /// SSE2. The names of targets call it `x86-64-v1`.
        V1 = "x86-64" | "x86-64-v1",
        /// SSE4.2.
        V2 = "x86-64-v2",
        /// AVX2 and FMA.
        V3 = "x86-64-v3",
        /// AVX-512.
        V4 = "x86-64-v4",
        /// NEON.
        Armv8 = "armv8-a",
        /// Also atomics of one instruction, dot products, and arithmetic on halves.
        Armv8_2 = "armv8.2-a",
    }
}

impl SettingValue for Vec<DeviceChoice> {
    const ACCEPTS: &'static str = DeviceChoice::ACCEPTS;

    fn parse(text: &OsStr) -> Option<Self> {
        text.to_str()?.split(',').map(|name| DeviceChoice::parse(name.as_ref())).collect()
    }

    fn show(&self) -> String {
        self.iter().map(|choice| choice.name()).collect::<Vec<_>>().join(",")
    }
}

impl SettingValue for bool {
    const ACCEPTS: &'static str = "0 or 1";

    fn parse(text: &OsStr) -> Option<Self> {
        match word(text)?.as_str() {
            "0" | "false" | "off" | "no" => Some(false),
            "1" | "true" | "on" | "yes" => Some(true),
            _ => None,
        }
    }

    fn show(&self) -> String {
        u8::from(*self).to_string()
    }
}

impl SettingValue for Option<PathBuf> {
    const ACCEPTS: &'static str = "a path";

    fn parse(text: &OsStr) -> Option<Self> {
        if text.is_empty() { Some(None) } else { expand_home(text.as_ref()).map(Some) }
    }

    fn show(&self) -> String {
        self.as_ref().map(|path| path.display().to_string()).unwrap_or_default()
    }
}

/// No shell reads a profile, so a leading `~` is expanded here. `None` if the user has no home folder.
pub(super) fn expand_home(path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(std::env::home_dir()?.join(rest)),
        Err(_) => Some(path.into()),
    }
}

/// The one setting of this type is `OCL_LOG`.
impl SettingValue for Option<String> {
    const ACCEPTS: &'static str =
        "a level (error, warn, info, debug, trace), or TARGET=LEVEL pairs with commas";

    fn parse(text: &OsStr) -> Option<Self> {
        let text = text.to_str()?.trim();
        let filter: tracing_subscriber::filter::Targets = text.parse().ok()?;
        // A misspelt level would pass as a target, and nothing would be printed.
        let has_only_our_targets = filter.iter().all(|(target, _)| target.starts_with("cruller"));
        has_only_our_targets.then(|| (!text.is_empty()).then(|| text.into()))
    }

    fn show(&self) -> String {
        self.clone().unwrap_or_default()
    }
}

/// Reads a decimal number and a unit. Integers only: the host may have unmasked floating-point traps.
fn parse_quantity(text: &OsStr, unit: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let text = word(text)?;
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let unit = if digits == 0 && suffix.is_empty() { 1 } else { unit(suffix)? };
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(unit.into())? / scale).try_into().ok()
}

/// Writes `amount` in the largest of `units`, which come smallest first, that divides it.
fn show_quantity(amount: u64, units: &[(&str, u64)]) -> String {
    match units.iter().rfind(|(_, size)| amount.is_multiple_of(*size)) {
        Some((name, size)) if amount > 0 => format!("{}{name}", amount / size),
        _ => amount.to_string(),
    }
}

const TIME_UNITS: [(&str, u64); 4] = [("ns", 1), ("us", 1000), ("ms", 1_000_000), ("s", 1_000_000_000)];

impl SettingValue for Duration {
    const ACCEPTS: &'static str = "a duration with its unit (ns, us, ms or s), such as 2ms";

    fn parse(text: &OsStr) -> Option<Self> {
        parse_quantity(text, |name| Some(TIME_UNITS.iter().find(|unit| unit.0 == name)?.1))
            .map(Self::from_nanos)
    }

    fn show(&self) -> String {
        show_quantity(self.as_nanos().try_into().unwrap_or(u64::MAX), &TIME_UNITS)
    }
}

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteSize(pub u64);

impl From<u64> for ByteSize {
    fn from(bytes: u64) -> Self {
        Self(bytes)
    }
}

impl SettingValue for ByteSize {
    const ACCEPTS: &'static str = "a size in bytes, KiB, MiB or GiB, such as 512MiB";

    fn parse(text: &OsStr) -> Option<Self> {
        let unit = |name: &str| match name {
            "" | "b" => Some(1),
            "k" | "kb" | "kib" => Some(1 << 10),
            "m" | "mb" | "mib" => Some(1 << 20),
            "g" | "gb" | "gib" => Some(1 << 30),
            _ => None,
        };
        parse_quantity(text, unit).map(Self)
    }

    fn show(&self) -> String {
        show_quantity(self.0, &[("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)])
    }
}

/// How many threads run a launch on the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// One for each core that the process may use.
    All,
    /// This many.
    Count(usize),
    /// This share of the cores that the process may use, rounded up.
    Percent(usize),
}

impl Threads {
    const MOST: usize = 1024;

    /// The number of threads on this machine; at least 1.
    pub fn count(self) -> usize {
        use cruller_host::processor::cores;
        let count = match self {
            Self::All => cores(),
            Self::Count(count) => count,
            Self::Percent(share) => cores().saturating_mul(share).div_ceil(100),
        };
        count.clamp(1, Self::MOST)
    }
}

impl From<usize> for Threads {
    fn from(count: usize) -> Self {
        Self::Count(count)
    }
}

impl SettingValue for Threads {
    const ACCEPTS: &'static str = "all, a count from 1 to 1024, or a share of the cores such as 50%";

    fn parse(text: &OsStr) -> Option<Self> {
        let text = word(text)?;
        let up_to = |text: &str, most| text.trim().parse().ok().filter(|number| (1..=most).contains(number));
        match text.strip_suffix('%') {
            Some(share) => up_to(share, 100).map(Self::Percent),
            None if text == "all" => Some(Self::All),
            None => up_to(&text, Self::MOST).map(Self::Count),
        }
    }

    fn show(&self) -> String {
        match self {
            Self::All => "all".into(),
            Self::Count(count) => count.to_string(),
            Self::Percent(share) => format!("{share}%"),
        }
    }
}

choice! {
    /// How many work-items tier 2 runs side by side.
    SimdWidth accepts "auto, 1, 4, 8, 16, 32 or 64" {
        /// The compiler chooses, for each kernel.
        Auto = "auto",
        /// One at a time.
        W1 = "1",
        /// Four.
        W4 = "4",
        /// Eight.
        W8 = "8",
        /// Sixteen.
        W16 = "16",
        /// Thirty-two.
        W32 = "32",
        /// Sixty-four.
        W64 = "64",
    }
}

choice! {
    /// Which work-items tier 2 runs side by side on the CPU.
    SimdLayout accepts "auto, x, y, z, rows, groups or single" {
        /// The compiler ranks them for each kernel, and those that come close are measured.
        Auto = "auto",
        /// Neighbours along dimension 0.
        X = "x",
        /// Neighbours along dimension 1.
        Y = "y",
        /// Neighbours along dimension 2.
        Z = "z",
        /// Those of several rows of a narrow group.
        Rows = "rows",
        /// Those with the same local id in neighbouring groups.
        Groups = "groups",
        /// None. Each work-item's own loops are vectorised.
        Single = "single",
    }
}

choice! {
    /// How hard tier 2 is optimised.
    OptLevel accepts "1 or 2" {
        /// Specialised and vectorised, and otherwise compiled as tier 1 is.
        O1 = "1",
        /// Also unrolled, and taken through all of LLVM's O2.
        O2 = "2",
    }
}

impl OptLevel {
    pub(crate) fn level(self) -> cruller_abi::Level {
        match self {
            Self::O1 => cruller_abi::Level::O1,
            Self::O2 => cruller_abi::Level::O2,
        }
    }
}

impl SimdLayout {
    pub(crate) fn layout(self) -> Option<cruller_abi::cpu::Layout> {
        use cruller_abi::cpu::Layout;
        match self {
            Self::Auto => None,
            Self::X => Some(Layout::AlongX),
            Self::Y => Some(Layout::AlongY),
            Self::Z => Some(Layout::AlongZ),
            Self::Rows => Some(Layout::AcrossRows),
            Self::Groups => Some(Layout::AcrossGroups),
            Self::Single => Some(Layout::Single),
        }
    }
}

impl SimdWidth {
    /// The width, unless the compiler chooses.
    pub fn lanes(self) -> Option<u32> {
        self.name().parse().ok()
    }
}
