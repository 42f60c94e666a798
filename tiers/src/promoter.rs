//! The background queue. Promotions run one after another, so that they take one core from the host, but one that
//! drags on holds up no other. Exit waits for none of them.

use std::time::Duration;

use cruller_host::pool::{Pool, PoolOptions};

/// Few promotions take longer than this.
const PATIENCE: Duration = Duration::from_secs(2);
/// Bounds what promotions that drag on can take from the host.
const MOST_AT_ONCE: usize = 4;

/// Runs promotions in the order given. Its threads exist only while there is work.
#[derive(Clone)]
pub struct Promoter {
    promotions: Pool,
    /// Compiles of tier 1, which are of use only if they do not queue behind a promotion.
    ahead: Pool,
}

impl Default for Promoter {
    fn default() -> Self {
        let options = PoolOptions::named("cruller-promote");
        Self {
            promotions: Pool::new(PoolOptions {
                most_threads: MOST_AT_ONCE,
                side_by_side: 1,
                patience: PATIENCE,
                ..options
            }),
            ahead: Pool::new(PoolOptions::named("cruller-ahead")),
        }
    }
}

impl Promoter {
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts no further job until each hold is released. A job under way finishes.
    pub fn hold(&self) {
        self.promotions.hold();
        self.ahead.hold();
    }

    pub fn release(&self) {
        self.promotions.release();
        self.ahead.release();
    }

    /// Promotions that are queued or under way.
    pub fn pending(&self) -> usize {
        self.promotions.pending()
    }

    /// Starts tier 1 work that nobody waits for yet. If there is no thread for it, it is left out.
    pub fn run_ahead(&self, job: impl FnOnce() + Send + 'static) {
        self.ahead.submit(|thread| {
            if thread.is_ok() {
                job();
            }
        });
    }

    /// Runs `job` in the background. If no thread can be started for it, it is called with the reason instead, and must
    /// not compile.
    pub(crate) fn submit(&self, job: impl FnOnce(Result<(), String>) + Send + 'static) {
        self.promotions
            .submit(|thread| job(thread.map_err(|error| format!("no thread for promotions: {error}"))));
    }
}
