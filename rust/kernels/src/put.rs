//! Writing elements by position or by mask: the reverse of [`pick`](crate::pick).

use crate::isa::Isa;
use crate::nonzero::each_flagged_block;
use crate::pick::resolve;
use crate::plain::{cast, cast_mut};
use crate::safe_kernel::SafeKernel;
use std::hint::{black_box, select_unpredictable};

/// Whether every position is on an axis of `extent`. A negative one counts from the end.
pub fn are_in_bounds(isa: Isa, positions: &[i64], extent: usize) -> bool {
    let mut answer = false;
    isa.run(CheckBounds { positions, extent: extent as i64, answer: &mut answer });
    answer
}

struct CheckBounds<'a> {
    positions: &'a [i64],
    extent: i64,
    answer: &'a mut bool,
}

impl SafeKernel for CheckBounds<'_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        // The sign bit stays set while every position is in bounds.
        let mut signs = -1;
        for &position in self.positions {
            // This takes −1 to 0, and `-extent` to `extent - 1`.
            let folded = position ^ (position >> 63);
            signs &= folded - self.extent;
        }
        *self.answer = signs < 0;
    }
}

/// Some neighbouring rows of a row-major array.
pub struct Rows<'a> {
    /// Their bytes.
    pub bytes: &'a mut [u8],
    /// The bytes in one.
    pub row_bytes: usize,
    /// The number of the first.
    pub first: usize,
    /// How many the whole array has.
    pub extent: usize,
}

/// Writes a row of `values` at each position, in order, and skips the positions of other rows than
/// those of `target`. `values` has a row for each position, or one for all.
pub fn rows(target: Rows, positions: &[i64], values: &[u8]) {
    let Rows { bytes, row_bytes, first, extent } = target;
    let step = usize::from(values.len() != row_bytes);
    let row_of = |position: i64| resolve(position, extent).wrapping_sub(first);
    by_size!(row_bytes, T => {
        let rows: &mut [T] = cast_mut(bytes);
        let values: &[T] = cast(values);
        let mut unused = T::default();
        // If the compiler saw that nothing reads this, it would skip the store with a branch.
        let skipped = black_box(&raw mut unused);
        for (index, &position) in positions.iter().enumerate() {
            let row = row_of(position);
            let own = rows.as_mut_ptr().wrapping_add(row);
            let slot = select_unpredictable(row < rows.len(), own, skipped);
            // SAFETY: the slot is one of the rows, or else a local of the same type.
            unsafe { *slot = values[index * step] };
        }
    }, _ => {
        let row_count = bytes.len() / row_bytes;
        for (index, &position) in positions.iter().enumerate() {
            let row = row_of(position);
            if row < row_count {
                let value = &values[index * step * row_bytes..][..row_bytes];
                bytes[row * row_bytes..][..row_bytes].copy_from_slice(value);
            }
        }
    })
}

/// Writes the next of `values` to each element whose flag is not 0, until either runs out. An element
/// has 1, 2, 4, 8 or 16 bytes.
pub fn masked(target: &mut [u8], itemsize: usize, flags: &[u8], values: &[u8]) {
    by_size!(itemsize, T => {
        let target: &mut [T] = cast_mut(target);
        let values: &[T] = cast(values);
        let mut taken = 0;
        let mut unused = T::default();
        // If the compiler saw that nothing reads this, it would skip the store with a branch.
        let skipped = black_box(&mut unused);
        each_flagged_block(flags, |start, block| {
            for (element, &flag) in target[start..].iter_mut().zip(block) {
                let Some(&value) = values.get(taken) else { break };
                *select_unpredictable(flag != 0, element, &mut *skipped) = value;
                taken += usize::from(flag != 0);
            }
        });
    }, _ => panic!("a masked element has a number's size"))
}

/// Writes `item` to each element whose flag is not 0. All are aligned, and have 1, 2, 4 or 8 bytes.
pub fn fill_masked(isa: Isa, target: &mut [u8], flags: &[u8], item: &[u8]) {
    by_width!(@each [1 u8, 2 u16, 4 u32, 8 u64] item.len(), T, {
        isa.run(FillMasked::<T> { target: cast_mut(target), flags, item: cast(item)[0] })
    })
    .expect("a masked element has a real number's size")
}

struct FillMasked<'a, T> {
    target: &'a mut [T],
    flags: &'a [u8],
    item: T,
}

impl<T: Copy> SafeKernel for FillMasked<'_, T> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        for (element, &flag) in self.target.iter_mut().zip(self.flags) {
            *element = select_unpredictable(flag != 0, self.item, *element);
        }
    }
}
