//! From the name of a target, such as `aarch64-linux/armv8-a`, to the settings that make code for it.

use cruller_abi::cpu::{Isa, System};

use super::value::SettingValue;
use super::{CpuLevel, CpuSystem, DeviceChoice, SettingError, Settings};

/// Between them they serve every processor. `V2` would gain little over `V1`.
const USUAL_LEVELS: [CpuLevel; 5] =
    [CpuLevel::V1, CpuLevel::V3, CpuLevel::V4, CpuLevel::Armv8, CpuLevel::Armv8_2];

impl Settings {
    /// These settings with one device, once for each target that `name` stands for.
    ///
    /// `name` is what [`Device::target`](crate::Device::target) gives, or a system alone. That stands for those of
    /// `levels` that are of its architecture, or if none is, for levels that serve every processor of it.
    ///
    /// ```
    /// use cruller::{Platform, Settings};
    ///
    /// let each = Settings::default().for_target("aarch64-linux", &[])?;
    /// let targets: Vec<_> = each.into_iter().map(|each| Platform::new(each).devices()[0].target()).collect();
    /// assert_eq!(targets, ["aarch64-linux/armv8-a", "aarch64-linux/armv8.2-a"]);
    /// # Ok::<(), cruller::settings::SettingError>(())
    /// ```
    pub fn for_target(&self, name: &str, levels: &[CpuLevel]) -> Result<Vec<Self>, SettingError> {
        let on = |device| self.clone().devices([device]);
        match name {
            "nvidia/ptx" => return Ok(vec![on(DeviceChoice::NvidiaPtx)]),
            "intel/gen12lp" => return Ok(vec![on(DeviceChoice::GenSimulator)]),
            _ => {}
        }
        let unknown = || SettingError::Target(name.into());
        let (system, level) =
            name.split_once('/').map_or((name, None), |(system, level)| (system, Some(level)));
        let system = CpuSystem::parse(system.as_ref()).ok_or_else(unknown)?.named();
        let fits = |level: &CpuLevel| match level.isa() {
            Some(isa) => system.system().isas().contains(&isa),
            None => system.system() == System::HOST,
        };
        let levels: Vec<_> = match level {
            Some(level) => vec![CpuLevel::parse(level.as_ref()).filter(fits).ok_or_else(unknown)?],
            None if levels.iter().any(fits) => levels.iter().copied().filter(fits).collect(),
            None => USUAL_LEVELS.into_iter().filter(fits).collect(),
        };
        Ok(levels
            .into_iter()
            .map(|level| on(DeviceChoice::Cpu).cpu_system(system).cpu_level(level))
            .collect())
    }
}

/// For the message about a name that is none of them.
pub(super) fn known_targets() -> String {
    let with_levels = |system: System| {
        let levels: Vec<_> = system.isas().iter().map(|isa| format!("/{isa}")).collect();
        format!("{system} (alone, or with {})", levels.join(", "))
    };
    format!("{}, nvidia/ptx and intel/gen12lp", System::ALL.map(with_levels).join(", "))
}

impl CpuSystem {
    /// The same system, by its own name in place of `Native`. Code for it may be of a level that this processor lacks.
    pub fn named(self) -> Self {
        Self::parse(self.system().to_string().as_ref()).unwrap_or(self)
    }

    pub(crate) fn system(self) -> System {
        System::named(self.name()).unwrap_or(System::HOST)
    }
}

impl CpuLevel {
    pub(crate) fn isa(self) -> Option<Isa> {
        match self {
            Self::Native => None,
            Self::V1 => Some(Isa::Sse2),
            Self::V2 => Some(Isa::Sse4),
            Self::V3 => Some(Isa::Avx2),
            Self::V4 => Some(Isa::Avx512),
            Self::Armv8 => Some(Isa::Armv8),
            Self::Armv8_2 => Some(Isa::Armv8_2),
        }
    }
}
