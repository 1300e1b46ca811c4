//! Checks that the pool does each piece of work once, and on the threads that it says.

use super::*;
use crate::testing::Rng;
use std::sync::Barrier;
use std::thread;

const CASES: u64 = if cfg!(miri) { 4 } else { 300 };

/// Counts the visits to each of some items.
struct Visits(Vec<AtomicUsize>);

impl Visits {
    fn new(items: usize) -> Visits {
        Visits((0..items).map(|_| AtomicUsize::new(0)).collect())
    }

    fn visit(&self, items: Range<usize>) {
        for item in items {
            self.0[item].fetch_add(1, Relaxed);
        }
    }

    fn are_all_single(&self) -> bool {
        self.0.iter().all(|count| count.load(Relaxed) == 1)
    }
}

fn check_random_jobs(seeds: Range<u64>) {
    for seed in seeds {
        let rng = &mut Rng::new(seed);
        let threads = 1 + rng.below(5);
        let items = rng.below(100);
        let visits = Visits::new(items);
        for_each(threads, items, &|range| visits.visit(range));
        assert!(visits.are_all_single(), "{items} items on {threads} threads");
    }
}

#[test]
fn each_item_is_visited_once() {
    check_random_jobs(0..CASES);
}

#[test]
fn callers_on_several_threads_share_the_pool() {
    thread::scope(|scope| {
        for caller in 1..4 {
            scope.spawn(move || check_random_jobs(caller * CASES..(caller + 1) * CASES));
        }
    });
}

#[test]
fn tasks_run_at_the_same_time() {
    // This returns only if each of the three tasks has a thread of its own.
    let barrier = Barrier::new(3);
    let leaders = AtomicUsize::new(0);
    for_each(3, 3, &|_| {
        leaders.fetch_add(usize::from(barrier.wait().is_leader()), Relaxed);
    });
    assert_eq!(leaders.into_inner(), 1);
}

#[test]
fn a_job_inside_a_job_runs_inline() {
    let visits = Visits::new(8 * 20);
    for_each(3, 8, &|outer| {
        assert_eq!(threads_for(1000, usize::MAX), 1);
        for row in outer {
            let own_thread = thread::current().id();
            for_each(3, 20, &|inner| {
                assert_eq!(inner, 0..20);
                assert_eq!(thread::current().id(), own_thread);
                visits.visit(row * 20..(row + 1) * 20);
            });
        }
    });
    assert!(visits.are_all_single());
    assert!(!IN_JOB.get());
}

#[test]
fn a_panic_reaches_the_caller_once_every_task_has_ended() {
    let visits = Visits::new(40);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        for_each(3, 40, &|range| {
            visits.visit(range.clone());
            assert!(!range.contains(&25), "item 25");
        })
    }));
    assert_eq!(outcome.unwrap_err().downcast_ref::<&str>(), Some(&"item 25"));
    assert!(visits.are_all_single());
    assert!(!IN_JOB.get());
}

#[test]
fn each_part_runs_once() {
    for seed in 0..CASES {
        let rng = &mut Rng::new(seed);
        let work: Vec<usize> =
            (0..rng.below(40)).map(|_| rng.pick(&[0, 100, 1 << 18, 1 << 21, 1 << 27])).collect();
        let visits = Visits::new(work.len());
        for_each_part(&work, rng.pick(&[4, 1 << 20]), &|part| visits.visit(part..part + 1));
        assert!(visits.are_all_single(), "{work:?}");
    }
}

#[test]
fn small_parts_are_shared_and_a_large_one_has_the_pool_to_itself() {
    let mut work = vec![BYTES_PER_THREAD / 2; 64];
    work[7] = 1 << 30;
    let available = threads_for(usize::MAX, 1 << 30);
    let threads = for_each_part(&work, 1 << 20, &|part| {
        let expected = if part == 7 { available } else { 1 };
        assert_eq!(threads_for(usize::MAX, 1 << 30), expected, "part {part}");
    });
    assert_eq!(threads, available.min(63 / 2));
}

#[test]
fn finely_interleaved_parts_stay_on_one_thread() {
    let caller = thread::current().id();
    let work = [BYTES_PER_THREAD; 4];
    assert_eq!(for_each_part(&work, 12, &|_| assert_eq!(thread::current().id(), caller)), 1);
}
