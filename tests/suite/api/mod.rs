//! The Rust API's objects, apart from what kernels compute.

mod denormals;
mod engine;
pub mod external;
mod facts;
mod layouts;
mod memory;
pub mod model;
mod printf;
mod programs;
mod queues;
pub mod sharing;
pub mod slices;
pub mod stored;
mod waits;

use cruller::settings::TierPolicy;
use cruller::{Buffer, Context, Event, Kernel, Queue};

use crate::support::{Programs, open, settings};

const FOLD: &str = "kernel void fold(global uint *total, uint link) { *total = *total * 3 + link; }";

fn context() -> Context {
    open(settings(TierPolicy::One))
}

/// A sum that shows the order of its terms.
struct Fold {
    kernel: Kernel,
    total: Buffer<u32>,
}

impl Fold {
    fn new(context: &Context) -> Self {
        Self::of(context, context.program(FOLD).unwrap().kernel("fold").unwrap())
    }

    fn of(context: &Context, kernel: Kernel) -> Self {
        Self { kernel, total: context.buffer(1).unwrap() }
    }

    fn add(&self, queue: &Queue, link: u32) -> Event {
        // SAFETY: one work-item touches the one element, and the tests order their launches.
        unsafe { queue.launch(&self.kernel, 1, &[&self.total, &link]) }.unwrap()
    }

    #[track_caller]
    fn assert_is(&self, queue: &Queue, links: impl IntoIterator<Item = u32>) {
        let total = links.into_iter().fold(0u32, |total, link| total.wrapping_mul(3).wrapping_add(link));
        assert_eq!(queue.read(&self.total).unwrap(), [total]);
    }
}
