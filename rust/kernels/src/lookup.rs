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
    let one = |i: usize, index: u8| {
        // SAFETY: `i < len`, and the table covers every base and index, by the contracts above.
        unsafe {
            let base = if BANKED { base.cast::<u16>().add(i).read_unaligned() } else { 0 };
            let entry = table.cast::<T>().add(usize::from(base) + usize::from(index));
            run.out.cast::<T>().add(i).write_unaligned(entry.read_unaligned());
        }
    };
    // Loads are the limit, so eight indices come in one.
    let whole = run.len / 8 * 8;
    for i in (0..whole).step_by(8) {
        // SAFETY: `i + 8 <= len`.
        let eight = u64::from_le(unsafe { index.add(i).cast::<u64>().read_unaligned() });
        for k in 0..8 {
            one(i + k, (eight >> (8 * k)) as u8);
        }
    }
    for i in whole..run.len {
        // SAFETY: `i < len`.
        one(i, unsafe { *index.add(i) });
    }
}
