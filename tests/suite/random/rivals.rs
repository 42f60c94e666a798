//! The devices and settings whose results are compared with those of the reference, which is the CPU's tier 1.

use cruller::settings::{CpuLevel, DeviceChoice, OptLevel, SimdLayout, SimdWidth, TierPolicy};
use cruller::{Context, Settings};
use fastrand::Rng;

use super::kernel::Subject;
use super::kinds::{DENORMALS, DOUBLES};
use crate::kernels::cpu_levels;
use crate::support::{Case, Trace, open, settings};

const TIERS: [TierPolicy; 2] = [TierPolicy::One, TierPolicy::Two];

#[derive(Clone, Copy, Debug)]
pub enum Rivals {
    /// The CPU at some level and width, and the Gen simulator.
    Local,
    /// The first of those alone.
    Cpu,
    /// Only the reference runs, so that its results can be compared with another machine's.
    Nobody,
    Gen,
    Nvidia,
    /// These have checks, and also get a [planted](super::planted) fault.
    CheckedCpu,
    CheckedGen,
    CheckedNvidia,
}

impl Rivals {
    pub(super) const ALL: [Self; 8] = [
        Self::Local,
        Self::Cpu,
        Self::Nobody,
        Self::Gen,
        Self::Nvidia,
        Self::CheckedCpu,
        Self::CheckedGen,
        Self::CheckedNvidia,
    ];

    pub(super) fn of(self, subject: &Subject) -> Vec<Settings> {
        let mut rivals: Vec<_> = match self {
            Self::Local => {
                [on_the_cpu(subject.seed), at_both_tiers(DeviceChoice::GenSimulator).into()].concat()
            }
            Self::Cpu => on_the_cpu(subject.seed),
            Self::Nobody => Vec::new(),
            Self::Gen => at_both_tiers(DeviceChoice::Gen).into(),
            Self::CheckedCpu => with_checks([settings(TierPolicy::One), cpu_at_tier_2(subject.seed)]),
            Self::CheckedGen => with_checks(at_both_tiers(DeviceChoice::GenSimulator)),
            Self::CheckedNvidia => return with_checks(Self::Nvidia.of(subject)),
            // Only the CPU flushes doubles.
            Self::Nvidia if subject.has(&DOUBLES) && subject.has(&DENORMALS) => Vec::new(),
            Self::Nvidia => {
                let [first, second] = at_both_tiers(DeviceChoice::Nvidia);
                // These launches are too small for a thread to get several work-items unasked.
                return vec![first, second.clone(), second.simd_width(SimdWidth::W8)];
            }
        };
        // Gen has no `double`.
        if subject.has(&DOUBLES) {
            rivals.retain(is_cpu);
        }
        rivals
    }

    /// Who runs the kernel with `-g`: at tier 1 it is then stepped, and at tier 2 it keeps its lines.
    pub(super) fn with_debug_info(self, subject: &Subject) -> Option<Settings> {
        let rival = cpu_at_tier_2(subject.seed);
        match (self, subject.seed % 8) {
            (Self::Local | Self::Cpu, 1 | 3 | 5) => Some(rival.tier(TierPolicy::One)),
            (Self::Local | Self::Cpu, 7) => Some(rival),
            _ => None,
        }
    }
}

fn with_checks(rivals: impl IntoIterator<Item = Settings>) -> Vec<Settings> {
    rivals.into_iter().map(|rival| rival.check(true)).collect()
}

fn on_the_cpu(seed: u64) -> Vec<Settings> {
    let mut rivals = vec![cpu_at_tier_2(seed)];
    // Tier 1 changes little with the level, so a few seeds are enough for it.
    if seed.is_multiple_of(8) {
        rivals.push(cpu_at_tier_2(seed).tier(TierPolicy::One));
    }
    rivals
}

/// At a level, a width and a layout that depend on the seed.
pub(super) fn cpu_at_tier_2(seed: u64) -> Settings {
    let mut random = Rng::with_seed(seed.rotate_left(32));
    let level = random.choice([cpu_levels(), vec![CpuLevel::Native; 2]].concat()).unwrap();
    let width =
        random.choice([vec![SimdWidth::Auto; 3], vec![SimdWidth::W8, SimdWidth::W16]].concat()).unwrap();
    let others = [SimdLayout::Y, SimdLayout::Z, SimdLayout::Rows, SimdLayout::Groups, SimdLayout::Single];
    let layout =
        random.choice([vec![SimdLayout::Auto; 2], vec![SimdLayout::X; 3], others.into()].concat()).unwrap();
    let opt_level = if random.u32(..4) == 0 { OptLevel::O1 } else { OptLevel::O2 };
    settings(TierPolicy::Two).cpu_level(level).simd_width(width).simd_layout(layout).cpu_opt_level(opt_level)
}

fn at_both_tiers(device: DeviceChoice) -> [Settings; 2] {
    TIERS.map(|tier| settings(tier).devices([device]))
}

pub(super) fn both_tiers(device: DeviceChoice) -> Vec<Context> {
    at_both_tiers(device).map(open).into()
}

/// Compares the CPU's tier 1 with its tier 2, which must vectorise each case at every level.
pub(super) fn assert_tiers_agree(cases: impl Iterator<Item = Case>) {
    let scalar = open(settings(TierPolicy::One));
    let levels = cpu_levels().into_iter().map(|level| settings(TierPolicy::Two).cpu_level(level));
    let rivals: Vec<_> = levels
        .chain([settings(TierPolicy::Two).simd_width(SimdWidth::W32)])
        .map(|settings| open(settings.simd_layout(SimdLayout::X)))
        .collect();
    for case in cases {
        let expected = case.run(&scalar);
        for context in &rivals {
            let trace = Trace::start();
            assert!(
                case.run(context) == expected,
                "tier 2 differs on {}:\n{}",
                describe(context.platform().settings()),
                case.source
            );
            trace.assert_vectorised_at_o2(&case.source);
        }
    }
}

pub(super) fn is_cpu(settings: &Settings) -> bool {
    settings.devices == Settings::default().devices([DeviceChoice::Cpu]).devices
}

pub(super) fn describe(settings: &Settings) -> String {
    let Settings { devices, tier, cpu_level, cpu_opt_level, simd_width, simd_layout, check, .. } = settings;
    format!("{:?}", (devices, tier, cpu_level, cpu_opt_level, simd_width, simd_layout, check))
}
