//! Keeps buffers readable for the host's exit handlers.
//!
//! A GPU's driver shuts down in an exit handler of its own, which runs before those that the host had registered
//! earlier. Ours is registered after the driver's, and so runs before it. It lets the queues finish, and brings what only
//! a GPU has to the host. From then on, transfers work on the host's copies.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use cruller_host::float::DefaultFloatMode;
use parking_lot::Mutex;

use crate::crew::Crew;
use crate::device::Turn;
use crate::memory::Storage;
use crate::queue::Lane;
use crate::sweep::push_and_sweep;

/// Most hosts read nothing at exit, so it is held up for no longer than this and one buffer.
const PATIENCE: Duration = Duration::from_secs(1);

/// The queues on accelerators, and the buffers of their contexts.
pub(crate) static LANES: Roster<Lane> = Roster(Mutex::new(Vec::new()));
pub(crate) static STORAGES: Roster<Storage> = Roster(Mutex::new(Vec::new()));
static HAS_LEFT: AtomicBool = AtomicBool::new(false);

/// A list that keeps nothing alive.
pub(crate) struct Roster<T>(Mutex<Vec<Weak<T>>>);

impl<T> Roster<T> {
    pub fn add(&self, member: &Arc<T>) {
        push_and_sweep(&mut self.0.lock(), Arc::downgrade(member), |member| member.strong_count() > 0);
    }

    fn living(&self) -> Vec<Arc<T>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

/// Follows the start of a driver.
pub(crate) fn precede_the_driver() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| cruller_host::process::at_exit(leave_accelerators));
}

/// Whether the process is exiting, and drivers may have shut down.
pub(crate) fn has_left_accelerators() -> bool {
    HAS_LEFT.load(Ordering::Acquire)
}

extern "C" fn leave_accelerators() {
    if crate::is_forked_child() {
        return;
    }
    let _mode = DefaultFloatMode::enter();
    let (deadline, lanes) = (Instant::now() + PATIENCE, LANES.living());
    while Instant::now() < deadline && lanes.iter().any(|lane| !lane.is_idle()) {
        std::thread::sleep(Duration::from_micros(200));
    }
    let (mut storages, alone) = (STORAGES.living(), Crew::new(1));
    storages.sort_by_key(|storage| storage.size);
    for storage in storages.iter().take_while(|_| Instant::now() < deadline) {
        // Whoever reads the buffer later is told of the failure.
        storage.bring_home(&Turn::unqueued(&alone)).ok();
    }
    HAS_LEFT.store(true, Ordering::Release);
}
