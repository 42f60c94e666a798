//! The host's job system, as a callback.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cruller::Job;
use opencl_sys as cl;

use crate::context::Context;
use crate::entry::status;
use crate::failure::{Failure, failure, require};
use crate::handle::Handle;
use crate::pointer::UserData;

/// A prepared launch sets a stack aside for each thread, so a wild count must not get that far.
const MOST_THREADS: u32 = 4096;

/// The box is C's `void *job`. Passing it back is what frees it, so the host must do that exactly once.
type Spawn = extern "C" fn(extern "C" fn(Box<Job>), Box<Job>, UserData);

struct HostExecutor {
    threads: usize,
    spawn: Spawn,
    data: UserData,
}

impl cruller::Executor for HostExecutor {
    fn threads(&self) -> usize {
        self.threads
    }

    fn spawn(&self, job: Job) {
        (self.spawn)(run, Box::new(job), self.data);
    }
}

extern "C" fn run(job: Box<Job>) {
    catch_unwind(AssertUnwindSafe(|| job.run())).ok();
}

#[unsafe(no_mangle)]
pub extern "C" fn clSetContextExecutorCRULLER(
    context: Handle<Context>,
    threads: u32,
    spawn: Option<Spawn>,
    data: UserData,
) -> i32 {
    status(context, || {
        let context = context.get()?;
        let spawn = spawn.ok_or_else(|| failure!(CL_INVALID_VALUE, "the callback is null"))?;
        require!(
            (1..=MOST_THREADS).contains(&threads),
            CL_INVALID_VALUE,
            "an executor has 1 to {MOST_THREADS} threads, not {threads}"
        );
        let set = context.core.set_executor(HostExecutor { threads: threads as usize, spawn, data });
        set.map_err(|second| Failure::from(second).recoded(cl::CL_INVALID_VALUE, cl::CL_INVALID_OPERATION))
    })
}
