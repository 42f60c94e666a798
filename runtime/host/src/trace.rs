//! Work that moves to another thread is traced where it was asked for.

use tracing::dispatcher::{self, DefaultGuard, Dispatch};
use tracing::subscriber::NoSubscriber;

/// The subscriber of one thread, to be entered on another.
pub(crate) struct Trace(Option<Dispatch>);

impl Trace {
    pub(crate) fn current() -> Self {
        Self(dispatcher::get_default(|current| (!current.is::<NoSubscriber>()).then(|| current.clone())))
    }

    pub(crate) fn enter(&self) -> Option<DefaultGuard> {
        self.0.as_ref().map(dispatcher::set_default)
    }
}
