//! Lists whose members expire without telling them, and that are therefore swept as they grow.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// A list that keeps nothing alive.
pub(crate) struct WeakList<T>(Mutex<Vec<Weak<T>>>);

impl<T> Default for WeakList<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> WeakList<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn add(&self, member: &Arc<T>) {
        push_and_sweep(&mut self.0.lock(), Arc::downgrade(member), |member| member.strong_count() > 0);
    }

    pub fn living(&self) -> Vec<Arc<T>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

/// Adds to `list`, and now and then drops the members that are not `wanted`. It takes amortised constant time.
pub(crate) fn push_and_sweep<T>(list: &mut Vec<T>, member: T, wanted: impl FnMut(&T) -> bool) {
    if list.len() == list.capacity() {
        list.retain(wanted);
        // With room for as many again, the next sweep is far enough away to cost little.
        list.reserve(list.len());
    }
    list.push(member);
}
