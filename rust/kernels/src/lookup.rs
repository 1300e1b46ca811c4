//! Table look-ups by an 8-bit index.

use crate::{Kernel, Run};

/// `out[i] = table[index[i]]`, with the arguments `[index, table]`. The table has 256 entries of
/// `width` bytes. Scalar loads beat the gather instructions, so one version serves every processor.
pub fn single(width: usize) -> Option<Kernel> {
    by_width!(width, T => look_up::<T, false> as Kernel)
}

/// `out[i] = table[base[i] + index[i]]`, with the arguments `[index, table, base]`. Each base is a
/// `u16`, and the table must have 256 entries from there on.
pub fn banked(width: usize) -> Option<Kernel> {
    by_width!(width, T => look_up::<T, true> as Kernel)
}

unsafe fn look_up<T, const BANKED: bool>(run: Run) {
    let [index, table, base] = run.args;
    let entry = |i: usize, index: u8| {
        // SAFETY: `i < len`, and the table covers every base and index, by the contracts above.
        unsafe {
            let base = if BANKED { base.cast::<u16>().add(i).read_unaligned() } else { 0 };
            table.cast::<T>().add(usize::from(base) + usize::from(index))
        }
    };
    let (out, whole) = (run.out.cast::<T>(), run.len / 8 * 8);
    // SAFETY: each position is below `len`, and each entry is in the table.
    unsafe {
        // Loads and stores are the limit, so indices are read four at a time.
        for i in (0..whole).step_by(8) {
            let indices = index.add(i).cast::<[u32; 2]>().read_unaligned().map(u32::from_le);
            let nth = |k: usize| entry(i + k, (indices[k / 4] >> (k % 4 * 8)) as u8);
            #[cfg(target_arch = "x86_64")]
            if size_of::<T>() == 2 {
                use std::arch::x86_64::*;
                let word = |k: usize| nth(k).cast::<u16>().read_unaligned().into();
                let mut words = _mm_cvtsi32_si128(word(0));
                macro_rules! insert {
                    ($($k:literal)+) => { $(words = _mm_insert_epi16::<$k>(words, word($k));)+ };
                }
                insert!(1 2 3 4 5 6 7);
                _mm_storeu_si128(out.add(i).cast(), words);
                continue;
            }
            (0..8).for_each(|k| out.add(i + k).write_unaligned(nth(k).read_unaligned()));
        }
        for i in whole..run.len {
            out.add(i).write_unaligned(entry(i, *index.add(i)).read_unaligned());
        }
    }
}
