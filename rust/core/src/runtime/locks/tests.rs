//! Checks the lock table, on tables that no other test shares.

use super::*;
use crate::error::Error;
use crate::testing::Rng;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

const ADDRESSES: usize = 12;

/// A table that belongs to the test that names it.
macro_rules! own_table {
    () => {{
        static OWN: PerProcess<Table> = PerProcess::new();
        OWN.get()
    }};
}

fn read(range: Range<usize>) -> Claim {
    Claim { range, write: false }
}

fn write(range: Range<usize>) -> Claim {
    Claim { range, write: true }
}

fn own_guard() -> Holder {
    Holder::Guard { thread: this_thread() }
}

fn random_claim(rng: &mut Rng) -> Claim {
    let start = rng.below(ADDRESSES);
    let end = ADDRESSES.min(start + rng.below(4));
    Claim { range: start..end, write: rng.one_in(2) }
}

/// Returns once `count` claims are waiting.
fn until_waiting(table: &Table, count: usize) {
    let is_waiting = |entry: &&Entry| entry.state == State::Waiting;
    while lock(&table.entries).list.iter().filter(is_waiting).count() < count {
        std::thread::yield_now();
    }
}

#[test]
fn claims_conflict_exactly_when_one_writes_an_address_that_the_other_uses() {
    let table = own_table!();
    let mut rng = Rng::new(0);
    let mut held: Vec<([Claim; 2], Lock)> = Vec::new();
    for _ in 0..3000 {
        if !held.is_empty() && rng.one_in(3) {
            held.remove(rng.below(held.len()));
            continue;
        }
        let claims = [random_claim(&mut rng), random_claim(&mut rng)];
        let mut conflict = false;
        for old in held.iter().flat_map(|(claims, _)| claims) {
            for new in &claims {
                let shared = new.range.clone().any(|address| old.range.contains(&address));
                conflict |= shared && (old.write || new.write);
            }
        }
        let acquired = table.try_acquire(&claims, Holder::Op);
        assert_eq!(acquired.is_none(), conflict, "{claims:?}");
        held.extend(acquired.map(|acquired| (claims, acquired)));
    }
    drop(held);
    assert!(lock(&table.entries).list.is_empty());
}

#[test]
fn a_writer_has_its_addresses_to_itself() {
    let table = own_table!();
    // Each address counts its readers, less this for each writer.
    const WRITER: isize = 100;
    let users: [AtomicIsize; ADDRESSES] = Default::default();
    let work = |seed: u64| {
        let mut rng = Rng::new(seed);
        for _ in 0..200 {
            let claim = random_claim(&mut rng);
            let _held = table.acquire("test", std::slice::from_ref(&claim), Holder::Op).unwrap();
            let weight = if claim.write { -WRITER } else { 1 };
            for count in &users[claim.range.clone()] {
                let others = count.fetch_add(weight, SeqCst);
                assert!(
                    if claim.write { others == 0 } else { others >= 0 },
                    "{others} with {claim:?}"
                );
            }
            std::thread::yield_now();
            for count in &users[claim.range] {
                count.fetch_sub(weight, SeqCst);
            }
        }
    };
    std::thread::scope(|scope| {
        for seed in 0..4 {
            scope.spawn(move || work(seed));
        }
    });
}

#[test]
fn a_later_reader_waits_behind_a_writer() {
    let table = own_table!();
    let served = Mutex::new(Vec::new());
    let take_turn = |name: &'static str, claim: Claim| {
        let _held = table.acquire("test", &[claim], Holder::Op).unwrap();
        lock(&served).push(name);
    };
    std::thread::scope(|scope| {
        let first_reader = table.try_acquire(&[read(0..8)], Holder::Op).unwrap();
        scope.spawn(|| take_turn("writer", write(0..8)));
        until_waiting(table, 1);
        assert!(table.try_acquire(&[read(0..8)], Holder::Op).is_none());
        scope.spawn(|| take_turn("reader", read(0..8)));
        until_waiting(table, 2);
        drop(first_reader);
    });
    assert_eq!(*lock(&served), ["writer", "reader"]);
}

#[test]
fn a_thread_with_a_guard_passes_those_that_wait_for_it() {
    let table = own_table!();
    std::thread::scope(|scope| {
        let _guard = table.try_acquire(&[read(0..8)], own_guard()).unwrap();
        scope.spawn(|| drop(table.acquire("test", &[write(0..8)], Holder::Op).unwrap()));
        until_waiting(table, 1);
        assert!(table.acquire("test", &[read(0..8)], Holder::Op).is_ok());
    });
}

#[test]
fn a_conflict_with_the_threads_own_guard_is_an_error_and_leaves_no_claim() {
    let table = own_table!();
    let _guard = table.try_acquire(&[read(0..8)], own_guard()).unwrap();
    let refused = table.acquire("test", &[write(20..30), write(7..9)], Holder::Op);
    assert!(matches!(refused, Err(Error::Buffer(_))));
    assert!(table.try_acquire(&[write(8..30)], Holder::Op).is_some());
}
