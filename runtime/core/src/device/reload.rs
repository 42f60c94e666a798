//! What a kernel leaves to its successor: the kernel of the same name in a later build of its file.
//!
//! A kernel that was hot before an edit will be hot after it, and its launches will vary in the same ways. So the
//! successor is promoted at once, and assumes only what held so far. None of this decides which code may run.

use std::sync::OnceLock;
use std::time::Duration;

use cruller_abi::{ArgKind, KernelInfo, Specialisation};
use cruller_cache::{Cache, Key};
use cruller_tiers::MAX_VERSIONS;
use serde::{Deserialize, Serialize};

use super::tiered::{decode, encode};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Legacy {
    pub heat: Duration,
    /// What each family of launches had in common.
    pub facts: Vec<Specialisation>,
    /// The parameters that the facts are about.
    parameters: Vec<ArgKind>,
}

impl Legacy {
    pub fn learn(&mut self, facts: &Specialisation) {
        self.facts.retain(|known| !known.is_akin(facts));
        self.facts.drain(..self.facts.len().saturating_sub(MAX_VERSIONS - 1));
        self.facts.push(facts.clone());
    }
}

/// They stay within a platform, since other programs have unrelated kernels of the same names. A cache bounds their memory.
#[derive(Default)]
pub(crate) struct Legacies(OnceLock<Cache>);

impl Legacies {
    pub(super) fn of(&self, lineage: &Key, kernel: &KernelInfo) -> Legacy {
        let stored = self.0.get().and_then(|cache| cache.get(lineage));
        let legacy: Legacy = stored.and_then(|bytes| decode(&bytes).ok()).unwrap_or_default();
        let parameters: Vec<_> = kernel.args.iter().map(|arg| arg.kind).collect();
        if legacy.parameters == parameters {
            legacy
        } else {
            Legacy { facts: Vec::new(), parameters, ..legacy }
        }
    }

    pub(super) fn edit(&self, lineage: &Key, kernel: &KernelInfo, edit: impl FnOnce(&mut Legacy)) {
        let mut legacy = self.of(lineage, kernel);
        edit(&mut legacy);
        self.0.get_or_init(Cache::in_memory).put(lineage, encode(&legacy));
    }
}
