//! The order in which a pool runs its jobs.

use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use cruller_host::pool::{Pool, PoolOptions};

fn taking_turns(patience: Duration) -> Pool {
    Pool::new(PoolOptions { most_threads: 4, side_by_side: 1, patience, ..PoolOptions::named("test") })
}

#[test]
fn jobs_that_take_turns_do_not_overlap_and_outlive_a_panic() {
    let (pool, (sender, steps)) = (taking_turns(Duration::from_secs(3600)), channel());
    pool.submit(|_| panic!("on purpose"));
    for job in 0..20 {
        let sender = sender.clone();
        pool.submit(move |_| {
            sender.send(2 * job).unwrap();
            std::thread::yield_now();
            sender.send(2 * job + 1).unwrap();
        });
    }
    pool.wait_until_idle();
    assert!(steps.try_iter().eq(0..40));
}

#[test]
fn jobs_that_never_end_hold_up_no_other() {
    let (pool, end, (sender, last)) =
        (taking_turns(Duration::from_millis(5)), Arc::new(Barrier::new(4)), channel());
    pool.hold();
    for end in vec![end.clone(); 3] {
        pool.submit(move |_| _ = end.wait());
    }
    pool.submit(move |turn| sender.send(turn.is_ok()).unwrap());
    assert_eq!(pool.pending(), 4);
    pool.release();
    assert!(last.recv().unwrap());
    end.wait();
}

#[test]
fn without_a_thread_a_job_runs_on_the_caller_and_is_told() {
    let (pool, (sender, ran)) =
        (Pool::new(PoolOptions { stack_size: 1 << 60, ..PoolOptions::named("test") }), channel());
    assert!(pool.submit_together([|| ()].into_iter()).is_err());
    pool.submit(move |turn| sender.send(turn.is_err()).unwrap());
    assert_eq!((ran.try_recv(), pool.pending()), (Ok(true), 0));
}
