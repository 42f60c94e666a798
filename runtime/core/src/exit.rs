//! Keeps buffers readable for the host's exit handlers.
//!
//! A GPU's driver shuts down in an exit handler of its own, which runs before those that the host had registered
//! earlier. Ours is registered after the driver's, and so runs before it. It lets the queues finish, and brings what
//! only a GPU has to the host. From then on, transfers work on the host's copies.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cruller_host::float::DefaultFloatMode;

use crate::device::Turn;
use crate::memory::Storage;
use crate::queue::QueueState;
use crate::sweep::WeakList;
use crate::workers::Workers;

/// Most hosts read nothing at exit, so each step stops after this long.
const PATIENCE: Duration = Duration::from_millis(500);

/// The queues on accelerators, and the buffers of their contexts.
pub(crate) static QUEUES: WeakList<QueueState> = WeakList::new();
pub(crate) static STORAGES: WeakList<Storage> = WeakList::new();
static HAS_LEFT: AtomicBool = AtomicBool::new(false);

/// Must be called after a driver has started, so that our exit handler runs before the driver's.
pub(crate) fn register_handler() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| cruller_host::process::at_exit(leave_accelerators));
}

/// Whether the process is exiting, and drivers may have shut down.
pub(crate) fn has_left_accelerators() -> bool {
    HAS_LEFT.load(Ordering::Acquire)
}

extern "C" fn leave_accelerators() {
    if crate::has_lost_threads() {
        return;
    }
    let _mode = DefaultFloatMode::enter();
    let_queues_finish();
    let deadline = Instant::now() + PATIENCE;
    let mut storages = STORAGES.living();
    let this_thread = Workers::new(1);
    // Small buffers go first, so that as many as possible are saved in time.
    storages.sort_by_key(|storage| storage.size);
    for storage in storages.iter().take_while(|_| Instant::now() < deadline) {
        // Whoever reads the buffer later is told of the failure.
        storage.fetch_to_host(&Turn::unqueued(&this_thread)).ok();
    }
    HAS_LEFT.store(true, Ordering::Release);
}

pub(crate) fn let_queues_finish() {
    let deadline = Instant::now() + PATIENCE;
    let queues = QUEUES.living();
    while Instant::now() < deadline && queues.iter().any(|queue| queue.has_commands_under_way()) {
        std::thread::sleep(Duration::from_micros(200));
    }
}
