//! The order of commands, whichever thread runs them.

use std::sync::mpsc;

use cruller::{Context, ErrorKind, Event, Queue, QueueOptions, Status};

use super::{Fold, context};

fn out_of_order(context: &Context) -> Queue {
    context.queue_on(&context.devices()[0], QueueOptions { out_of_order: true, profiling: true }).unwrap()
}

#[test]
fn commands_run_though_nobody_flushes_or_waits() {
    let context = context();
    let (fold, queue) = (Fold::new(&context), context.queue());
    for link in 0..20 {
        let (sender, ended) = mpsc::channel();
        fold.add(&queue, link).on(Status::Ended, move |event| sender.send(event.outcome().cloned()).unwrap());
        assert_eq!(ended.recv().unwrap(), Some(Ok(())));
    }
    fold.assert_is(&queue, 0..20);
}

#[test]
fn an_out_of_order_queue_passes_a_waiting_command_but_not_a_barrier() {
    let context = context();
    let fold = Fold::new(&context);
    let queue = out_of_order(&context);
    let gate = context.user_event();
    let held = fold.add(&queue.after([gate.event().clone()]), 2);
    fold.add(&queue, 1).wait().unwrap();
    queue.barrier().unwrap();
    let last = fold.add(&queue, 3);
    queue.flush();
    assert_eq!([held.status(), last.status()], [Status::Submitted; 2]);
    assert!(gate.complete() && !gate.complete());
    queue.finish().unwrap();
    fold.assert_is(&queue, [1, 2, 3]);
    assert!(held.times().unwrap().ended <= last.times().unwrap().started);
}

#[test]
fn a_failure_reaches_only_the_commands_that_wait_for_it() {
    let context = context();
    let fold = Fold::new(&context);
    let queue = context.queue();
    let gate = context.user_event();
    let chain = (0..100_000).fold(gate.event().clone(), |before, _| fold.add(&queue.after([before]), 1));
    fold.add(&queue, 5);
    drop(gate);
    assert_eq!(chain.wait().unwrap_err().kind(), ErrorKind::Dependency);
    fold.assert_is(&queue, [5]);
}

#[test]
fn a_chain_across_queues_keeps_its_order_while_threads_wait_flush_and_finish() {
    let context = context();
    let fold = Fold::new(&context);
    let queues = [context.queue(), context.queue(), out_of_order(&context)];
    let mut random = fastrand::Rng::with_seed(11);
    std::thread::scope(|scope| {
        let waiters = [(); 3].map(|()| {
            let (sender, events) = mpsc::channel::<(Event, Option<&Queue>)>();
            scope.spawn(move || {
                for (event, queue) in events {
                    queue.map_or_else(|| event.wait(), Queue::finish).unwrap();
                    assert_eq!(event.status(), Status::Ended);
                }
            });
            sender
        });
        let mut last = None;
        for link in 0..20_000 {
            let queue = random.choice(&queues).unwrap();
            let gate = (random.u8(..20) == 0).then(|| context.user_event());
            let event = fold.add(
                &queue.after(last.into_iter().chain(gate.as_ref().map(|gate| gate.event().clone()))),
                link,
            );
            match random.u8(..12) {
                0 => queue.flush(),
                1 | 2 => random
                    .choice(&waiters)
                    .unwrap()
                    .send((event.clone(), random.bool().then_some(queue)))
                    .unwrap(),
                _ => {}
            }
            gate.inspect(|gate| assert!(gate.complete()));
            if random.u8(..6) == 0 {
                event.wait().unwrap();
            }
            last = Some(event);
        }
        fold.assert_is(&queues[0].after(last), 0..20_000);
    });
}

#[test]
fn a_panic_as_a_failed_command_frees_its_buffer_leaves_the_queue_running() {
    let context = context();
    let doomed = Fold::new(&context);
    let queue = context.queue();
    let gate = context.user_event();
    doomed.total.on_free(|| panic!("the host's callback"));
    let failed = doomed.add(&queue.after([gate.event().clone()]), 1);
    drop((doomed, gate));
    assert_eq!(failed.wait().unwrap_err().kind(), ErrorKind::Dependency);
    let fold = Fold::new(&context);
    fold.add(&queue, 5);
    fold.assert_is(&queue, [5]);
}
