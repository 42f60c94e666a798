//! Keeps a kernel's promotions and heat, for later processes and for later builds of its file.

use std::time::Duration;

use cruller_abi::Specialisation;
use cruller_tiers::{Agenda, History, Promotion, Tier};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Backend, CodeSource, decode, encode};

/// A [`History`], as the cache keeps it.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredHistory<Candidate> {
    pub promotions: Vec<StoredPromotion<Candidate>>,
    pub heat: Duration,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredPromotion<Candidate> {
    /// What the launches had in common. The code relies on a part of that.
    pub asked_for: Specialisation,
    pub relies_on: Specialisation,
    /// An encoded artifact, unless tier 1 is the fastest.
    pub code: Option<ByteBuf>,
    pub agenda: Agenda<Candidate>,
}

impl<Candidate> Default for StoredHistory<Candidate> {
    fn default() -> Self {
        Self { promotions: Vec::new(), heat: Duration::ZERO }
    }
}

impl<B: Backend> CodeSource<B> {
    /// The kernel's history from the cache, or else the profile that its predecessor has passed on.
    pub(super) fn load_history(&self) -> History<Self> {
        // The history is under the kernel's id, which after an edit only the compiler can tell. It is asked now only if
        // an earlier kernel had this name. Otherwise there is no history, and the first compile finds the id more
        // cheaply.
        if self.uses_cache()
            && self.entry_key("history").is_none()
            && self.services.cache.get(&self.namesake_key()).is_some()
        {
            // If this fails, the launch will meet the same failure and report it.
            self.untouched_module(&mut self.awaited_session()).ok();
        }
        let stored = self.history();
        if stored.promotions.is_empty() {
            let inherited = self.services.inherited_profiles.of(&self.profile_key(), self.info());
            let expected = inherited.families;
            return History { promotions: Vec::new(), heat: stored.heat.max(inherited.heat), expected };
        }
        let load = |StoredPromotion { asked_for, relies_on, code, agenda }: StoredPromotion<_>| {
            self.pass_on_promotion(&asked_for);
            let code = code.map(|encoded| self.load(Tier::Two, &encoded)).transpose().ok()?;
            Some(Promotion { relies_on, code, agenda })
        };
        let promotions = stored.promotions.into_iter().filter_map(load).collect();
        History { promotions, heat: stored.heat, expected: Vec::new() }
    }

    pub(super) fn pass_on_promotion(&self, specialisation: &Specialisation) {
        self.services.inherited_profiles.edit(&self.profile_key(), self.info(), |inherited| {
            inherited.heat = self.services.settings.hot_threshold;
            inherited.learn(specialisation);
        });
    }

    fn history(&self) -> StoredHistory<B::Candidate> {
        self.stored("history").and_then(|bytes| decode(&bytes).ok()).unwrap_or_default()
    }

    /// Two writers at once may lose one edit, whose work is then done again.
    pub(super) fn edit_history(&self, edit: impl FnOnce(&mut StoredHistory<B::Candidate>)) {
        if let Some(key) = self.entry_key("history") {
            let mut history = self.history();
            edit(&mut history);
            self.services.cache.put(&key, encode(&history));
        }
    }
}
