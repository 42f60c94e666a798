//! Every setting, in one table. It feeds the parser, the builder, `cruller settings` and the check of the docs.

mod profile;
mod target;
mod value;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use cruller_abi::Dumps;
use cruller_tiers::Policy;
use value::SettingValue;
pub use value::{
    ByteSize, CpuLevel, CpuSystem, DeviceChoice, OptLevel, SimdLayout, SimdWidth, Threads, TierPolicy,
};

/// One row of [`Settings::TABLE`].
pub struct Setting {
    /// The environment variable.
    pub variable: &'static str,
    /// The default, as the variable would spell it.
    pub default: &'static str,
    /// What the variable accepts, in words.
    pub accepts: &'static str,
    meaning: &'static str,
    parse: fn(&mut Settings, &std::ffi::OsStr) -> Option<()>,
    show: fn(&Settings) -> String,
}

impl Setting {
    /// What the setting does.
    pub fn meaning(&self) -> &'static str {
        self.meaning.trim()
    }

    /// This setting's value in `settings`, as the variable would spell it.
    pub fn value(&self, settings: &Settings) -> String {
        (self.show)(settings)
    }
}

/// Why a setting was not taken. The value that it had before holds.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingError {
    /// The value is not one that the variable accepts.
    #[error("{variable} is {value:?}, but accepts {accepts}")]
    BadValue {
        /// The variable's name.
        variable: &'static str,
        /// What it was given.
        value: String,
        /// What it accepts, in words.
        accepts: &'static str,
    },
    /// The table has no such variable.
    #[error("there is no setting {0:?}; `cruller settings` lists them")]
    Unknown(String),
    /// The profile cannot be read, or one of its lines is wrong.
    #[error("OCL_PROFILE {name:?}: {reason}")]
    Profile {
        /// The preset or file.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
    /// [`Settings::for_target`] does not know this name.
    #[error("Cruller makes no code for {0:?}; its targets are {known}", known = target::known_targets())]
    Target(String),
}

macro_rules! settings {
    ($($(#[doc = $meaning:literal])+ $field:ident: $type:ty = $variable:literal, $default:literal;)*) => {
        /// How a [`Platform`](crate::Platform) behaves. Each field has a builder method and an `OCL_*` variable.
        /// The field `profile` only holds a name: [`Self::apply_profile`] takes that profile's values.
        ///
        /// ```
        /// use cruller::settings::{Settings, Threads};
        ///
        /// let settings = Settings::from_env().threads(Threads::Percent(50)).perf_map(true);
        /// assert!(settings.perf_map);
        /// ```
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct Settings {
            $($(#[doc = $meaning])+ pub $field: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: SettingValue::parse($default.as_ref()).expect("defaults parse"),)* }
            }
        }

        impl Settings {
            /// Every setting.
            pub const TABLE: &[Setting] = &[$(Setting {
                variable: $variable,
                default: $default,
                accepts: <$type>::ACCEPTS,
                meaning: concat!($($meaning),+),
                parse: |settings, text| SettingValue::parse(text).map(|value| settings.$field = value),
                show: |settings| settings.$field.show(),
            }),*];

            $(
                $(#[doc = $meaning])+
                #[doc = concat!("\n\nThe variable is `", $variable, "`.")]
                #[must_use]
                pub fn $field(mut self, value: impl Into<$type>) -> Self {
                    self.$field = value.into();
                    self
                }
            )*
        }
    };
}

settings! {
    /// The devices to offer, in order.
    devices: Vec<DeviceChoice> = "OCL_DEVICES", "cpu,nvidia";
    /// `auto` promotes hot kernels in the background. `1` never promotes. `2` compiles tier 2 before the first
    /// launch, specialised on that launch.
    tier: TierPolicy = "OCL_TIER", "auto";
    /// The run time after which a kernel counts as hot.
    hot_threshold: Duration = "OCL_HOT_THRESHOLD", "10ms";
    /// `0` gives every program fast math, as `-cl-fast-relaxed-math` gives one. This changes results.
    strict_conformance: bool = "OCL_STRICT_CONFORMANCE", "1";
    /// `1` makes a kernel write the same bytes on every CPU, with any number of threads. This changes results.
    lockstep: bool = "OCL_LOCKSTEP", "0";
    /// `1` checks kernels: an access out of bounds, a barrier that part of a group misses, or a false `assert` fails
    /// the launch.
    check: bool = "OCL_CHECK", "0";
    /// The folder of the disk cache. Without it, `cruller` in the XDG cache folder, or on Windows in `%LOCALAPPDATA%`.
    cache_dir: Option<PathBuf> = "OCL_CACHE_DIR", "";
    /// The most that the disk cache holds. `0` turns it off.
    cache_size: ByteSize = "OCL_CACHE_SIZE", "1GiB";
    /// `0` parses the builtin header in every build, in place of its precompiled form.
    use_pch: bool = "OCL_USE_PCH", "1";
    /// The threads that run a launch on the CPU, the waiting one included.
    threads: Threads = "OCL_THREADS", "all";
    /// The work-items that tier 2 runs side by side.
    simd_width: SimdWidth = "OCL_SIMD_WIDTH", "auto";
    /// Which work-items those are, on the CPU. A kernel that does not allow the choice keeps to `x`.
    simd_layout: SimdLayout = "OCL_SIMD_LAYOUT", "auto";
    /// How hard tier 2 is optimised on the CPU. O1 compiles about three times sooner, and runs slower.
    cpu_opt_level: OptLevel = "OCL_CPU_OPT_LEVEL", "2";
    /// The instruction set that CPU code may use, that of program binaries included. A level of another
    /// architecture counts as `native`. So does one that the processor lacks, unless `OCL_CPU_SYSTEM` names a system.
    cpu_level: CpuLevel = "OCL_CPU_LEVEL", "native";
    /// The system that CPU code is made for. For another than the host's, the CPU device makes program binaries and
    /// runs nothing.
    cpu_system: CpuSystem = "OCL_CPU_SYSTEM", "native";
    /// A preset (`game`, `media` or `debug`) or a file of settings. Single variables win over it.
    profile: Option<PathBuf> = "OCL_PROFILE", "";
    /// A tracing filter, such as `debug` or `cruller_cache=debug`. What passes goes to stderr.
    log: Option<String> = "OCL_LOG", "";
    /// A file for a trace that Perfetto opens. `%p` in its name stands for the process id.
    trace: Option<PathBuf> = "OCL_TRACE", "";
    /// A file to which the programs and launches of the run are added, for `cruller warm`.
    record: Option<PathBuf> = "OCL_RECORD", "";
    /// The compiler's program, if it is not the one beside the library or within a Rust host.
    compiler: Option<PathBuf> = "OCL_COMPILER", "";
    /// The longest that one step of a compile may take.
    compile_deadline: Duration = "OCL_COMPILE_DEADLINE", "120s";
    /// `1` names kernels for `perf`, in `/tmp/perf-PID.map`, and gives it the lines of those built with `-g`.
    perf_map: bool = "OCL_PERF_MAP", "0";
    /// `1` checks the compiler's IR after every pass, and makes a bug of the compiler's a panic.
    verify_passes: bool = "OCL_VERIFY_PASSES", "0";
    /// `1` prints the source of each build.
    output_kernel_source: bool = "OCL_OUTPUT_KERNEL_SOURCE", "0";
    /// `1` prints the log of each build.
    output_build_log: bool = "OCL_OUTPUT_BUILD_LOG", "0";
    /// `1` prints the LLVM IR that Clang gave.
    output_llvm_before_link: bool = "OCL_OUTPUT_LLVM_BEFORE_LINK", "0";
    /// `1` prints each kernel's LLVM IR with the builtins linked.
    output_llvm_after_link: bool = "OCL_OUTPUT_LLVM_AFTER_LINK", "0";
    /// `1` prints each kernel's LLVM IR after every pass.
    output_llvm_after_passes: bool = "OCL_OUTPUT_LLVM_AFTER_PASSES", "0";
    /// `1` prints the LLVM IR that goes to code generation.
    output_llvm_after_gen: bool = "OCL_OUTPUT_LLVM_AFTER_GEN", "0";
    /// `1` prints each kernel's control-flow graph.
    output_cfg: bool = "OCL_OUTPUT_CFG", "0";
    /// `1` prints the Gen IR.
    output_gen_ir: bool = "OCL_OUTPUT_GEN_IR", "0";
    /// `1` prints the Gen register allocation.
    output_reg_alloc: bool = "OCL_OUTPUT_REG_ALLOC", "0";
    /// `1` prints the device's assembly.
    output_asm: bool = "OCL_OUTPUT_ASM", "0";
    /// `1` prints, at exit, the launches and time of each kernel and tier.
    output_kernel_perf: bool = "OCL_OUTPUT_KERNEL_PERF", "0";
}

impl Settings {
    /// The settings that the `OCL_*` variables give. A bad value gets one line on stderr, and the default holds.
    pub fn from_env() -> Self {
        Self::default().with_env()
    }

    /// Like [`Self::from_env`], with these settings for the defaults.
    #[must_use]
    pub fn with_env(mut self) -> Self {
        for error in self.apply_variables(|variable| std::env::var_os(variable)) {
            crate::output::print(format_args!("cruller: {error}; ignoring it\n"));
        }
        self
    }

    /// The settings that `lookup` gives, by variable name, and what was wrong with the rest. An empty value
    /// counts as none.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> (Self, Vec<SettingError>) {
        let mut settings = Self::default();
        let errors = settings.apply_variables(lookup);
        (settings, errors)
    }

    fn apply_variables(&mut self, lookup: impl Fn(&str) -> Option<OsString>) -> Vec<SettingError> {
        let lookup = |variable| lookup(variable).filter(|value| !value.is_empty());
        let mut errors = lookup("OCL_PROFILE").map_or_else(Vec::new, |name| self.apply_profile(name));
        for Setting { variable, .. } in Self::TABLE {
            errors.extend(lookup(variable).and_then(|value| self.set(variable, value).err()));
        }
        errors
    }

    /// Sets one value by its variable's name. For `OCL_PROFILE`, see [`Self::apply_profile`].
    pub fn set(&mut self, variable: &str, value: impl AsRef<std::ffi::OsStr>) -> Result<(), SettingError> {
        let value = value.as_ref();
        let row = Self::TABLE.iter().find(|row| row.variable == variable);
        let row = row.ok_or_else(|| SettingError::Unknown(variable.into()))?;
        (row.parse)(self, value).ok_or_else(|| SettingError::BadValue {
            variable: row.variable,
            value: value.to_string_lossy().into(),
            accepts: row.accepts,
        })
    }

    pub(crate) fn policy(&self) -> Policy {
        match self.tier {
            TierPolicy::Auto => Policy::WhenHot(self.hot_threshold),
            TierPolicy::One => Policy::Never,
            TierPolicy::Two => Policy::AtOnce,
        }
    }

    pub(crate) fn dumps(&self) -> Dumps {
        Dumps {
            llvm_before_link: self.output_llvm_before_link,
            llvm_after_link: self.output_llvm_after_link,
            llvm_after_passes: self.output_llvm_after_passes,
            llvm_after_gen: self.output_llvm_after_gen,
            cfg: self.output_cfg,
            gen_ir: self.output_gen_ir,
            reg_alloc: self.output_reg_alloc,
            asm: self.output_asm,
            verify: self.verify_passes,
        }
    }

    /// The folder of the disk cache, unless there is no place for one.
    pub fn cache_folder(&self) -> Option<PathBuf> {
        self.cache_dir.clone().or_else(|| Some(cruller_host::file::cache_home()?.join("cruller")))
    }
}

#[cfg(test)]
mod tests {
    use super::{SettingError, Settings, Threads, TierPolicy};

    fn read(variables: &[(&str, &str)]) -> (Settings, Vec<SettingError>) {
        Settings::from_variables(|name| {
            variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into())
        })
    }

    #[test]
    fn defaults_are_shown_as_the_table_spells_them() {
        for row in Settings::TABLE {
            assert_eq!(row.value(&Settings::default()), row.default);
        }
    }

    #[test]
    fn a_bad_value_is_named_and_the_default_holds() {
        let (settings, errors) = read(&[("OCL_TIER", "3"), ("OCL_HOT_THRESHOLD", "1.5 ms")]);
        assert_eq!((settings.tier, settings.hot_threshold.as_micros()), (TierPolicy::Auto, 1500));
        assert_eq!(errors.len(), 1);
        assert_eq!(errors[0].to_string(), "OCL_TIER is \"3\", but accepts auto, 1 or 2");
    }

    #[test]
    fn a_misspelt_log_level_is_refused() {
        let errors = |filter| read(&[("OCL_LOG", filter)]).1.len();
        assert_eq!(["warning", "warn", "info,cruller_cache=debug", "cruller_jit"].map(errors), [1, 0, 0, 0]);
    }

    #[test]
    fn a_variable_wins_over_the_profile() {
        assert_ne!(read(&[("OCL_PROFILE", "game")]).0.threads, Threads::All);
        assert_eq!(read(&[("OCL_PROFILE", "game"), ("OCL_THREADS", "all")]).0.threads, Threads::All);
    }
}
