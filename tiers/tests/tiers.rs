//! The tiering rules, against a compiler that only records what it is asked.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use cruller_abi::{CompileError, Specialisation};
use cruller_tiers::{
    Agenda, History, KernelCompiler, MAX_VERSIONS, Policy, Promoter, Promotion, Proof, Tier, Tiered, Urgency,
    Winner, descend,
};
use parking_lot::Mutex;

/// The first value picks the family, and the other two may be forgotten within it.
fn launch([local, width, height]: [u32; 3]) -> Specialisation {
    Specialisation {
        local_size: Some([local, 1, 1]),
        global_size: [Some(width.into()), Some(height.into()), None],
        ..Specialisation::default()
    }
}

#[derive(Default)]
struct MockCompiler {
    asked: Arc<Mutex<Vec<Specialisation>>>,
    fails: Arc<AtomicBool>,
    gate: Option<Mutex<Receiver<()>>>,
    /// The candidates that each promotion offers besides its own.
    others: Vec<u32>,
    verdicts: Arc<Mutex<Vec<Winner<u32>>>>,
    heat: Arc<Mutex<Duration>>,
    has_head_start: bool,
}

impl MockCompiler {
    /// Each of its promotions waits for a message.
    fn gated() -> (Sender<()>, Self) {
        let (open, gate) = channel();
        (open, Self { gate: Some(Mutex::new(gate)), ..Self::default() })
    }
}

impl KernelCompiler for MockCompiler {
    /// With its cost in milliseconds.
    type Code = (Specialisation, u32);
    type Candidate = u32;

    fn baseline(&self) -> Result<(Specialisation, u32), CompileError> {
        Ok((Specialisation::default(), 50))
    }

    fn head_start(&self, launch: &Specialisation) -> Option<(Specialisation, (Specialisation, u32))> {
        self.has_head_start.then(|| (launch.clone(), (launch.clone(), 80)))
    }

    fn promote(
        &self,
        specialisation: &Specialisation,
        proof: Proof,
        _: Urgency,
        _: &(dyn Fn() -> bool + Sync),
    ) -> Result<Promotion<Self>, CompileError> {
        self.asked.lock().push(specialisation.clone());
        if let Some(gate) = &self.gate {
            gate.lock().recv().unwrap();
        }
        if self.fails.load(Ordering::Relaxed) {
            Err(CompileError::TooLarge("no".into()))
        } else {
            let agenda = Agenda { proof, untried: self.others.clone(), last_resort: Some(1) };
            Ok(Promotion {
                relies_on: specialisation.clone(),
                code: Some((specialisation.clone(), 10)),
                agenda,
            })
        }
    }

    fn candidate(
        &self,
        specialisation: &Specialisation,
        cost: &u32,
        _: &(dyn Fn() -> bool + Sync),
    ) -> Result<(Specialisation, u32), CompileError> {
        if *cost == 0 {
            Err(CompileError::TooLarge("no".into()))
        } else {
            Ok((specialisation.clone(), *cost))
        }
    }

    fn record(&self, _: &Specialisation, winner: Winner<u32>, _: Agenda<u32>) {
        self.verdicts.lock().push(winner);
    }

    fn record_heat(&self, heat: Duration) {
        *self.heat.lock() = heat;
    }
}

const EAGER: Policy = Policy::WhenHot(Duration::ZERO);

fn drain(promoter: &Promoter) {
    while promoter.pending() > 0 {
        std::thread::yield_now();
    }
}

fn run(kernel: &Arc<Tiered<MockCompiler>>, values: [u32; 3]) -> Tier {
    let run = kernel.start(&launch(values)).unwrap();
    assert!(run.version().code.0.covers(&launch(values)), "ran code whose guards do not hold");
    run.finish(1);
    run.version().tier()
}

#[test]
fn a_launch_never_waits_for_tier_two_and_picks_it_up_midway() {
    let promoter = Promoter::new();
    let (open, compiler) = MockCompiler::gated();
    let kernel = Tiered::new(compiler, EAGER, promoter.clone(), History::default());
    let long = kernel.start(&launch([1, 2, 3])).unwrap();
    assert!(long.promoted(0.0).is_none());
    assert_eq!(run(&kernel, [1, 2, 3]), Tier::One);
    open.send(()).unwrap();
    drain(&promoter);
    assert_eq!(long.promoted(0.0).unwrap().tier(), Tier::Two);
    assert_eq!(run(&kernel, [1, 2, 3]), Tier::Two);
}

#[test]
fn a_head_start_serves_launches_like_the_first_and_proves_nothing_of_tier_two() {
    let (promoter, compiler) =
        (Promoter::new(), MockCompiler { has_head_start: true, ..MockCompiler::default() });
    let (verdicts, policy) = (compiler.verdicts.clone(), Policy::WhenHot(Duration::from_secs(3600)));
    let kernel = Tiered::new(compiler, policy, promoter.clone(), History::default());
    let first = kernel.start(&launch([1, 2, 3])).unwrap();
    let cost_of = |values| kernel.start(&launch(values)).unwrap().version().code.1;
    assert_eq!([cost_of([1, 2, 3]), cost_of([1, 2, 4])], [80, 50]);

    first.finish_in(Duration::from_secs(3600), 1);
    drain(&promoter);
    assert_eq!(run_for_cost(&kernel, &promoter, 4), (10, true));
    assert_eq!(*verdicts.lock(), []);
}

#[test]
fn a_kernel_whose_tier_one_won_in_an_earlier_process_starts_with_the_baseline() {
    let compiler = MockCompiler { has_head_start: true, ..MockCompiler::default() };
    let agenda = Agenda { proof: Proof::Given, untried: Vec::new(), last_resort: None };
    let lost = Promotion { relies_on: launch([1, 2, 3]), code: None, agenda };
    let history = History { promotions: vec![lost], ..History::default() };
    let kernel = Tiered::new(compiler, Policy::WhenHot(Duration::from_secs(3600)), Promoter::new(), history);
    assert_eq!(kernel.start(&launch([1, 2, 3])).unwrap().version().code.1, 50);
}

#[test]
fn with_tier_two_at_once_every_thread_waits_for_the_one_compile() {
    let (open, compiler) = MockCompiler::gated();
    let kernel = Tiered::new(compiler, Policy::AtOnce, Promoter::new(), History::default());
    std::thread::scope(|scope| {
        let launches = [(); 4].map(|()| scope.spawn(|| run(&kernel, [1, 2, 3])));
        std::thread::sleep(Duration::from_millis(20));
        open.send(()).unwrap();
        assert_eq!(launches.map(|launch| launch.join().unwrap()), [Tier::Two; 4]);
    });
}

/// Makes launches that take as long as their code says. Returns the last one's cost, and whether it was timed.
fn run_for_cost(kernel: &Arc<Tiered<MockCompiler>>, promoter: &Promoter, launches: usize) -> (u32, bool) {
    let run = |_| {
        let run = kernel.start(&launch([1, 2, 3])).unwrap();
        run.finish_in(Duration::from_millis(run.version().code.1.into()), 1);
        drain(promoter);
        (run.version().code.1, run.is_timed())
    };
    (0..launches).map(run).reduce(|_, last| last).unwrap()
}

#[test]
fn the_fastest_candidate_wins_though_another_fails_to_compile() {
    let (promoter, compiler) =
        (Promoter::new(), MockCompiler { others: vec![30, 0, 4, 6], ..MockCompiler::default() });
    let verdicts = compiler.verdicts.clone();
    let kernel = Tiered::new(compiler, EAGER, promoter.clone(), History::default());
    assert_eq!(run_for_cost(&kernel, &promoter, 60), (4, false));
    assert_eq!(
        *verdicts.lock(),
        [Winner::Champion, Winner::Champion, Winner::Candidate(4), Winner::Champion]
    );
}

#[test]
fn slower_code_from_an_earlier_process_is_taken_back_and_a_verdict_is_not_tried_again() {
    let earlier = |code: Option<u32>, proof| {
        let (code, agenda) = (
            code.map(|cost| (launch([1, 2, 3]), cost)),
            Agenda { proof, untried: Vec::new(), last_resort: None },
        );
        History {
            promotions: vec![Promotion { relies_on: launch([1, 2, 3]), code, agenda }],
            ..History::default()
        }
    };
    for (history, expected) in [
        (earlier(Some(900), Proof::Owed), &[Winner::TierOne][..]),
        (earlier(Some(900), Proof::Against(0.05)), &[Winner::TierOne]),
        (earlier(None, Proof::Given), &[]),
    ] {
        let (promoter, compiler) = (Promoter::new(), MockCompiler::default());
        let (asked, verdicts) = (compiler.asked.clone(), compiler.verdicts.clone());
        let kernel = Tiered::new(compiler, EAGER, promoter.clone(), history);
        assert_eq!(run_for_cost(&kernel, &promoter, 12), (50, false));
        assert_eq!((kernel.tier(), &verdicts.lock()[..], asked.lock().len()), (Some(Tier::One), expected, 0));
    }
}

#[test]
fn the_last_resort_is_tried_where_tier_two_gains_little() {
    let (promoter, specialisation) = (Promoter::new(), launch([1, 2, 3]));
    let agenda = Agenda { proof: Proof::Owed, untried: Vec::new(), last_resort: Some(20) };
    let promotions =
        vec![Promotion { relies_on: specialisation.clone(), code: Some((specialisation, 40)), agenda }];
    let kernel = Tiered::new(
        MockCompiler::default(),
        EAGER,
        promoter.clone(),
        History { promotions, ..History::default() },
    );
    assert_eq!(run_for_cost(&kernel, &promoter, 40), (20, false));
}

#[test]
fn processes_that_are_each_too_short_add_up_to_a_hot_kernel() {
    let (promoter, heat) = (Promoter::new(), Arc::new(Mutex::new(Duration::ZERO)));
    let process = |_| {
        let history = History { heat: *heat.lock(), ..History::default() };
        let compiler = MockCompiler { heat: heat.clone(), ..MockCompiler::default() };
        let kernel =
            Tiered::new(compiler, Policy::WhenHot(Duration::from_millis(140)), promoter.clone(), history);
        run_for_cost(&kernel, &promoter, 1);
        kernel.tier().unwrap()
    };
    assert_eq!([(); 3].map(process), [Tier::One, Tier::One, Tier::Two]);
}

#[test]
fn many_short_launches_do_not_make_a_kernel_hot() {
    let promoter = Promoter::new();
    let kernel = Tiered::new(
        MockCompiler::default(),
        Policy::WhenHot(Duration::from_secs(3600)),
        promoter.clone(),
        History::default(),
    );
    assert!((0..10_000).all(|_| run(&kernel, [1, 2, 3]) == Tier::One));
    assert_eq!(promoter.pending(), 0);
}

#[test]
fn a_failed_promotion_rests_and_is_then_tried_again() {
    for policy in [EAGER, Policy::AtOnce] {
        let (promoter, compiler) = (Promoter::new(), MockCompiler::default());
        let (asked, fails) = (compiler.asked.clone(), compiler.fails.clone());
        let kernel = Tiered::new(compiler, policy, promoter.clone(), History::default());
        fails.store(true, Ordering::Relaxed);
        for _ in 0..100 {
            assert_eq!(run(&kernel, [1, 2, 3]), Tier::One);
            drain(&promoter);
        }
        assert!(asked.lock().len() < 5);
        fails.store(false, Ordering::Relaxed);
        let is_promoted = |_| {
            std::thread::sleep(Duration::from_millis(10));
            run(&kernel, [1, 2, 3]) == Tier::Two
        };
        assert!((0..6000).any(is_promoted));
    }
}

#[test]
fn a_value_that_changes_is_forgotten_and_the_steady_ones_are_kept() {
    let compiler = MockCompiler::default();
    let asked = compiler.asked.clone();
    let kernel = Tiered::new(compiler, Policy::AtOnce, Promoter::new(), History::default());
    assert!((0..100).all(|tick| run(&kernel, [1, 2, tick]) == Tier::Two));
    let steady = Specialisation { global_size: [Some(2), None, None], ..launch([1, 2, 0]) };
    assert_eq!(*asked.lock(), [launch([1, 2, 0]), steady]);
}

#[test]
fn every_launch_gets_code_that_covers_it_whatever_earlier_processes_left() {
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let values = |random: &mut fastrand::Rng| std::array::from_fn(|_| random.u32(1..3));
        let promotions = Vec::from_iter((0..random.u32(..3)).map(|_| {
            let relies_on = launch(values(random));
            let code = random.bool().then(|| (relies_on.clone(), random.u32(5..100)));
            let proof = if code.is_some() && random.bool() { Proof::Owed } else { Proof::Given };
            let untried = (0..random.u32(..3)).map(|_| random.u32(..100)).collect();
            Promotion { relies_on, code, agenda: Agenda { proof, untried, last_resort: None } }
        }));
        let policy = random
            .choice([EAGER, Policy::WhenHot(Duration::from_secs(3600)), Policy::AtOnce, Policy::Never])
            .unwrap();
        let compiler = MockCompiler { has_head_start: random.bool(), ..MockCompiler::default() };
        let history = History { promotions, ..History::default() };
        let kernel = Tiered::new(compiler, policy, Promoter::new(), history);
        for _ in 0..30 {
            run(&kernel, values(random));
        }
    }
}

#[test]
fn random_launches_cause_a_bounded_number_of_compiles() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let spread = random.u32(1..40);
        let compiler = MockCompiler::default();
        let asked = compiler.asked.clone();
        let kernel = Tiered::new(compiler, Policy::AtOnce, Promoter::new(), History::default());
        for _ in 0..200 {
            assert_eq!(run(&kernel, std::array::from_fn(|_| random.u32(..spread))), Tier::Two, "seed {seed}");
        }
        assert!(asked.lock().len() <= MAX_VERSIONS, "seed {seed}");
    }
}

#[test]
fn a_held_queue_starts_nothing_and_a_released_kernel_is_not_compiled() {
    let promoter = Promoter::new();
    promoter.hold();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let kernel = || {
        Tiered::new(
            MockCompiler { asked: asked.clone(), ..MockCompiler::default() },
            EAGER,
            promoter.clone(),
            History::default(),
        )
    };
    let (kept, released) = (kernel(), kernel());
    run(&released, [1, 1, 1]);
    run(&kept, [2, 2, 2]);
    drop(released);
    assert_eq!((promoter.pending(), asked.lock().len()), (2, 0));
    promoter.release();
    drain(&promoter);
    assert_eq!(*asked.lock(), [launch([2, 2, 2])]);
}

#[test]
fn the_ladder_steps_past_only_what_a_lower_rung_may_avoid() {
    let too_large = CompileError::TooLarge("too many blocks".into());
    let attempt = |rung: &&str| match *rung {
        "O2" => Err(CompileError::OutOfRegisters("200 are needed".into())),
        "O1" => Err(too_large.clone()),
        "abandoned" => Err(CompileError::Abandoned),
        "passing" => Err(CompileError::Transient("no thread".into())),
        other => Ok(other.len()),
    };
    assert_eq!(descend(&["O2", "O1", "spills"], attempt), Ok(6));
    assert_eq!(descend(&["O2", "O1"], attempt), Err(too_large.clone()));
    assert_eq!(descend(&["abandoned", "spills"], attempt), Err(CompileError::Abandoned));
    assert!(matches!(descend(&["passing", "spills"], attempt), Err(CompileError::Transient(_))));
}
