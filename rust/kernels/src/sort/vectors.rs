//! The safe way into the vector quicksort, on the instruction sets that have one.

use super::keys::Key;
use crate::isa::Isa;

/// A sort that this processor can run.
#[derive(Clone, Copy)]
pub(super) struct VectorSort<K> {
    sort: unsafe fn(*mut [K]),
    partition: unsafe fn((*mut [K], K, *mut usize)),
    keys_per_vector: usize,
}

impl<K: Key> VectorSort<K> {
    /// The sort, if the keys have 32 or 64 bits and the instruction set has one.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub fn find(isa: Isa) -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if const { K::BITS >= 32 } {
            use crate::isa::{avx2, avx512};
            use std::arch::x86_64::{__m256i, __m512i};
            use x86::{Partition, Sort};
            let keys_per_vector = isa.lanes() * 4 / size_of::<K>();
            return match isa.lanes() {
                16 => Some(VectorSort {
                    sort: avx512::<_, Sort<__m512i>>,
                    partition: avx512::<_, Partition<__m512i>>,
                    keys_per_vector,
                }),
                8 => Some(VectorSort {
                    sort: avx2::<_, Sort<__m256i>>,
                    partition: avx2::<_, Partition<__m256i>>,
                    keys_per_vector,
                }),
                _ => None,
            };
        }
        None
    }

    #[inline]
    pub fn sort(self, keys: &mut [K]) {
        // SAFETY: the keys are lent for the call, and `find` saw that the processor has the vectors.
        unsafe { (self.sort)(keys) }
    }

    /// The fewest keys that are partitioned in vectors. Any fewer fit a sorting network.
    #[inline]
    pub fn min_partitioned(self) -> usize {
        8 * self.keys_per_vector + 1
    }

    /// Moves the keys below `pivot` to the front, and counts them.
    #[inline]
    pub fn partition(self, keys: &mut [K], pivot: K) -> usize {
        if keys.len() < self.min_partitioned() {
            self.sort(keys);
            return keys.partition_point(|&key| key < pivot);
        }
        let mut below = 0;
        // SAFETY: the keys and the count are lent for the call, the keys fill more than eight vectors,
        // and `find` saw that the processor has those.
        unsafe { (self.partition)((keys, pivot, &raw mut below)) };
        below
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use crate::isa::Body;
    use crate::sort::keys::Key;
    use crate::sort::quick;
    use crate::sort::words::Words;

    pub struct Sort<V>(V);

    impl<V: Words, K: Key> Body<*mut [K]> for Sort<V> {
        #[inline(always)]
        unsafe fn run<const FMA: bool>(keys: *mut [K]) {
            // SAFETY: the pointer is a unique borrow, and this body is compiled for `V`.
            unsafe { quick::sort::<V, K>(&mut *keys) }
        }
    }

    pub struct Partition<V>(V);

    impl<V: Words, K: Key> Body<(*mut [K], K, *mut usize)> for Partition<V> {
        #[inline(always)]
        unsafe fn run<const FMA: bool>((keys, pivot, below): (*mut [K], K, *mut usize)) {
            // SAFETY: both pointers are unique borrows, the keys fill more than eight vectors, and this
            // body is compiled for `V`.
            unsafe { *below = quick::partition::<V, K>(&mut *keys, pivot) }
        }
    }
}
