//! Collects spans and events as a Rust host's own subscriber would.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tracing::dispatcher::{DefaultGuard, Dispatch};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::NoSubscriber;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// A span or an event. An event's name is its message.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub name: String,
    pub fields: BTreeMap<&'static str, String>,
    span: Option<Id>,
}

impl Visit for Entry {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.insert(field.name(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

#[derive(Clone, Default)]
struct Entries(Arc<Mutex<Vec<Entry>>>);

impl<S: tracing::Subscriber> Layer<S> for Entries {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, _: Context<'_, S>) {
        let mut entry =
            Entry { name: attributes.metadata().name().into(), span: Some(id.clone()), ..Entry::default() };
        attributes.record(&mut entry);
        self.0.lock().push(entry);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        values.record(self.0.lock().iter_mut().rfind(|entry| entry.span.as_ref() == Some(id)).unwrap());
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut entry = Entry::default();
        event.record(&mut entry);
        entry.name = entry.fields.remove("message").unwrap_or_default();
        self.0.lock().push(entry);
    }
}

/// Records this thread's work, and what other threads do on its behalf, until it is dropped.
pub struct Trace {
    entries: Entries,
    _scope: DefaultGuard,
}

impl Trace {
    pub fn start() -> Self {
        // With one subscriber in the process, a thread of another test could switch a span off for good.
        static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));
        LazyLock::force(&SECOND);
        let entries = Entries::default();
        Self {
            _scope: tracing::subscriber::set_default(tracing_subscriber::registry().with(entries.clone())),
            entries,
        }
    }

    pub fn named(&self, name: &str) -> Vec<Entry> {
        self.entries.0.lock().iter().filter(|entry| entry.name == name).cloned().collect()
    }

    /// One field of every entry of that name, in order.
    pub fn values(&self, name: &str, field: &str) -> Vec<String> {
        self.named(name).into_iter().filter_map(|mut entry| entry.fields.remove(field)).collect()
    }

    /// A silent step down the ladder would give right results too, so tests of tier 2 ask for this.
    #[track_caller]
    pub fn assert_vectorised_at_o2(&self, what: &str) {
        assert_eq!(self.values("rung failed", "reason"), [""; 0], "{what}");
        let last = self.named("compiled").pop().unwrap_or_else(|| panic!("{what}: nothing was compiled"));
        assert_eq!(last.fields["rung"], "O2 vectorised", "{what}");
        assert!(last.fields["lanes"].parse::<u32>().unwrap() >= 4, "{what}");
    }
}
