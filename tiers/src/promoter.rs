//! The background queue. Promotions run one after another, so that they take one core from the host, but one that
//! drags on holds up no other. Exit waits for none of them.

use std::time::Duration;

use cruller_host::pool::{Options, Pool};

/// Few promotions take longer than this.
const PATIENCE: Duration = Duration::from_secs(2);
/// Bounds what promotions that drag on can take from the host.
const MOST_AT_ONCE: usize = 4;

/// Runs promotions in the order given. Its threads exist only while there is work.
#[derive(Clone)]
pub struct Promoter(Pool);

impl Default for Promoter {
    fn default() -> Self {
        let options = Options::named("cruller-promote");
        Self(Pool::new(Options {
            most_threads: MOST_AT_ONCE,
            side_by_side: 1,
            patience: PATIENCE,
            ..options
        }))
    }
}

impl Promoter {
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts no further job until each hold is released. A job under way finishes.
    pub fn hold(&self) {
        self.0.hold();
    }

    pub fn release(&self) {
        self.0.release();
    }

    /// Jobs that are queued or under way.
    pub fn pending(&self) -> usize {
        self.0.pending()
    }

    /// `job` is given an error, on the thread that found it, if there is no thread to do its work on.
    pub(crate) fn submit(&self, job: impl FnOnce(Result<(), String>) + Send + 'static) {
        self.0.submit(|turn| job(turn.map_err(|error| format!("no thread for promotions: {error}"))));
    }
}
