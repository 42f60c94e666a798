//! An engine that has a job system already, here rayon, and wants no other threads on its cores.
//!
//! `cargo run --release --example host_jobs`

use std::sync::Arc;

use cruller::{Context, Executor, Job, Settings};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

const PARTICLES: usize = 1 << 18;
const SOURCE: &str = "kernel void fall(global float2 *particles, float seconds) {
    float2 p = particles[get_global_id(0)];
    p.y -= 9.8f * seconds;
    p.x += p.y * seconds;
    particles[get_global_id(0)] = p.x < 0 ? -0.9f * p : p;
}";

struct Jobs(Arc<ThreadPool>);

impl Executor for Jobs {
    fn threads(&self) -> usize {
        self.0.current_num_threads()
    }

    fn spawn(&self, job: Job) {
        self.0.spawn(|| job.run());
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = Arc::new(ThreadPoolBuilder::new().build()?);
    let context = Context::open(Settings::from_env())?;
    context.set_executor(Jobs(pool.clone()))?;
    let queue = context.queue();
    let fall = context.build(SOURCE)?.kernel("fall")?;
    let start: Vec<_> = (0..PARTICLES).map(|index| [10.0 + index as f32 * 1e-4, 0.0]).collect();
    let seconds = 1.0f32 / 60.0;

    // Through a queue: the thread that waits runs each launch, and the pool helps it.
    let queued = context.buffer_from(&start)?;
    for _ in 0..120 {
        // SAFETY: each work-item touches its own particle.
        unsafe { queue.launch(&fall, PARTICLES, &[&queued, &seconds]) }?;
        pool.install(|| queue.finish())?;
    }

    // With no queue: the engine cuts the launch into jobs of its own.
    let direct = context.buffer_from(&start)?;
    let step = context.prepare_launch(&fall, PARTICLES, &[&direct, &seconds])?;
    // SAFETY: as above, and no command uses these particles meanwhile.
    let run_part = |part| unsafe { step.run_parts(part..part + 1) };
    for _ in 0..120 {
        pool.install(|| (0..step.parts()).into_par_iter().try_for_each(run_part))?;
    }

    let (queued, direct) = (queue.read(&queued)?, queue.read(&direct)?);
    println!("the first particle is at {:.3} m; the two ways agree: {}", direct[0][0], queued == direct);
    Ok(())
}
