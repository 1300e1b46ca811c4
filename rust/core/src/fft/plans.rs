//! The plans that were used last. Planning a length costs more than a transform of it.

use crate::error::Result;
use crate::runtime::fork::{PerProcess, lock};
use ndrs_fft::{Plan, Transform};
use std::sync::{Arc, Mutex};

const MAX_PLANS: usize = 64;
const MAX_TABLE_BYTES: usize = 128 << 20;

/// Plans in the order of their last use, with the latest at the end.
#[derive(Default)]
struct Cache(Vec<Arc<Plan>>);

impl Cache {
    fn find(&mut self, transform: Transform) -> Option<Arc<Plan>> {
        let index = self.0.iter().rposition(|plan| plan.transform() == transform)?;
        self.0[index..].rotate_left(1);
        self.0.last().cloned()
    }

    fn insert(&mut self, plan: &Arc<Plan>, max_table_bytes: usize) {
        // Another thread may have planned the same transform meanwhile.
        if plan.table_bytes() > max_table_bytes || self.find(plan.transform()).is_some() {
            return;
        }
        self.0.push(plan.clone());
        while self.0.len() > MAX_PLANS || self.table_bytes() > max_table_bytes {
            self.0.remove(0);
        }
    }

    fn table_bytes(&self) -> usize {
        self.0.iter().map(|plan| plan.table_bytes()).sum()
    }
}

/// The plan for a transform. No lock is held while one is made.
pub(super) fn plan_for(op: &str, transform: Transform) -> Result<Arc<Plan>> {
    static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new();
    if let Some(plan) = lock(CACHE.get()).find(transform) {
        return Ok(plan);
    }
    let Ok(plan) = Plan::new(transform).map(Arc::new) else {
        bail!(Memory, "{op}: cannot allocate the tables for {} points", transform.len);
    };
    lock(CACHE.get()).insert(&plan, MAX_TABLE_BYTES);
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use super::*;
    use ndrs_fft::{Direction, Kind, Precision};

    fn transform(len: usize) -> Transform {
        let kind = Kind::ComplexToComplex;
        Transform { kind, direction: Direction::Forward, precision: Precision::Single, len }
    }

    #[test]
    fn the_cache_keeps_the_plans_used_last_within_its_bounds() {
        for max_table_bytes in [10_000, MAX_TABLE_BYTES] {
            let mut cache = Cache::default();
            for len in 1..200 {
                cache.insert(&Arc::new(Plan::new(transform(len)).unwrap()), max_table_bytes);
                assert!(cache.find(transform(1)).is_some());
                assert!(cache.0.len() <= MAX_PLANS && cache.table_bytes() <= max_table_bytes);
            }
            assert!(cache.find(transform(2)).is_none());
            assert!(cache.find(transform(199)).is_some());
        }
    }
}
