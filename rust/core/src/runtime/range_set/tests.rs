//! Checks the set against one flag for each address.

use super::*;
use crate::testing::Rng;

const ADDRESSES: usize = 60;

fn random_range(rng: &mut Rng) -> Range<usize> {
    let start = rng.below(ADDRESSES);
    start..ADDRESSES.min(start + rng.below(12))
}

#[test]
fn it_holds_exactly_the_inserted_addresses() {
    for seed in 0..if cfg!(miri) { 10 } else { 500 } {
        let rng = &mut Rng::new(seed);
        let mut set = RangeSet::default();
        let mut flags = [false; ADDRESSES];
        for _ in 0..12 {
            let inserted = random_range(rng);
            flags[inserted.clone()].fill(true);
            set.insert(inserted);

            let asked = random_range(rng);
            assert_eq!(set.overlaps(&asked), flags[asked.clone()].contains(&true), "seed {seed}");
            let ranges: Vec<_> = set.ranges().collect();
            assert!(ranges.windows(2).all(|pair| pair[0].end < pair[1].start), "{ranges:?}");
            assert!(ranges.into_iter().flatten().eq((0..ADDRESSES).filter(|&at| flags[at])));
        }
    }
}
