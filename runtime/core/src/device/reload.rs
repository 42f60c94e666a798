//! The profile that a kernel passes on to its successor: the kernel of the same name in a later build of its file.
//!
//! A kernel that was hot before an edit will be hot after it, and its launches will vary in the same ways. So the
//! successor is promoted at once, and assumes only what held so far. None of this decides which code may run.

use std::collections::BTreeMap;
use std::time::Duration;

use cruller_abi::{ArgKind, KernelInfo, Specialisation};
use cruller_cache::Key;
use cruller_tiers::MAX_VERSIONS;
use parking_lot::Mutex;

/// Bounds the memory of a host that builds ever new kernels. A profile that is lost only delays a promotion.
const MOST_PROFILES: usize = 4096;

#[derive(Clone, Default)]
pub(super) struct InheritedProfile {
    pub heat: Duration,
    /// What each family of launches had in common.
    pub families: Vec<Specialisation>,
    /// The parameters that `families` describe.
    parameters: Vec<ArgKind>,
}

impl InheritedProfile {
    pub fn learn(&mut self, specialisation: &Specialisation) {
        self.families.retain(|known| !known.is_same_family(specialisation));
        self.families.drain(..self.families.len().saturating_sub(MAX_VERSIONS - 1));
        self.families.push(specialisation.clone());
    }

    /// If an edit has changed the parameters, only the heat still applies.
    fn passed_to(self, kernel: &KernelInfo) -> Self {
        let parameters: Vec<_> = kernel.args.iter().map(|arg| arg.kind).collect();
        if self.parameters == parameters { self } else { Self { families: Vec::new(), parameters, ..self } }
    }
}

/// Each platform has its own, since other programs have unrelated kernels of the same names.
#[derive(Default)]
pub(crate) struct InheritedProfiles(Mutex<BTreeMap<[u8; 32], InheritedProfile>>);

impl InheritedProfiles {
    pub(super) fn of(&self, key: &Key, kernel: &KernelInfo) -> InheritedProfile {
        let found = self.0.lock().get(key.as_bytes()).cloned();
        found.map(|inherited| inherited.passed_to(kernel)).unwrap_or_default()
    }

    pub(super) fn edit(&self, key: &Key, kernel: &KernelInfo, edit: impl FnOnce(&mut InheritedProfile)) {
        let mut all = self.0.lock();
        let mut inherited = all.remove(key.as_bytes()).unwrap_or_default().passed_to(kernel);
        edit(&mut inherited);
        if all.len() == MOST_PROFILES {
            all.pop_first();
        }
        all.insert(*key.as_bytes(), inherited);
    }
}
