//! The running totals of a reduction, which can be added pairwise.
//!
//! Pairwise totals are kept as a stack of rows, which works as a binary counter. Values are merged into
//! the top row. When that has taken [`MERGES_PER_ROW`] values, rows of equal level are merged as a
//! counter carries, and a fresh row is pushed. So rounding error grows with the log of the count.

use super::scratch::Scratch;
use ndrs_kernels::copy::Rect;
use ndrs_kernels::{Run, fold};
use smallvec::SmallVec;

/// Pairwise sums first add this many values in order.
const MERGES_PER_ROW: usize = 32;

/// The order in which values are merged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MergeOrder {
    Sequential,
    Pairwise,
}

struct Row {
    totals: *mut u8,
    /// This row is the merge of 2 to the power `level` full rows.
    level: u32,
}

/// Running totals, one for each result of a tile.
pub(super) struct Totals {
    kernels: fold::Fold,
    /// The bytes in one total.
    width: usize,
    /// The totals that a row has room for.
    capacity: usize,
    /// The totals in use.
    len: usize,
    rows: SmallVec<[Row; 4]>,
    /// The row that values are merged into.
    top: usize,
    /// The values that each total of the top row has taken, and how many make it full.
    merges: usize,
    merges_per_row: usize,
    _scratch: Scratch,
}

impl Totals {
    /// Room for `capacity` totals, each of at most `max_merges` values.
    pub fn new(
        kernels: fold::Fold,
        width: usize,
        capacity: usize,
        max_merges: usize,
        order: MergeOrder,
    ) -> Totals {
        let is_pairwise = order == MergeOrder::Pairwise && max_merges > MERGES_PER_ROW;
        // The counter needs a row for each of its bits, and one more that is open.
        let depth =
            if is_pairwise { (max_merges / MERGES_PER_ROW).ilog2() as usize + 2 } else { 1 };
        let row_bytes = capacity * width;
        let mut scratch = Scratch::new(std::iter::repeat_n(row_bytes, depth));
        let rows = (0..depth).map(|_| Row { totals: scratch.take(row_bytes), level: 0 }).collect();
        Totals {
            kernels,
            width,
            capacity,
            len: 0,
            rows,
            top: 0,
            merges: 0,
            merges_per_row: if is_pairwise { MERGES_PER_ROW } else { usize::MAX },
            _scratch: scratch,
        }
    }

    /// Starts again with `len` empty totals.
    pub fn start(&mut self, len: usize) {
        assert!(len <= self.capacity);
        self.len = len;
        self.top = 0;
        self.clear_top();
    }

    fn clear_top(&mut self) {
        self.merges = 0;
        let top = &mut self.rows[self.top];
        top.level = 0;
        // SAFETY: `start` checked that each row has room for `len` totals. `clear` reads no argument.
        unsafe {
            (self.kernels.clear)(Run {
                out: top.totals,
                args: [std::ptr::null(); 3],
                len: self.len,
            })
        }
    }

    /// Merges `len` values into the totals from `first` on. Once every total has taken a value, the
    /// caller calls [`count_merge`](Self::count_merge).
    ///
    /// # Safety
    ///
    /// `values` is readable for `len` elements, apart from those totals, and `first + len` is at most
    /// the number of totals.
    pub unsafe fn merge(&mut self, first: usize, values: *const u8, len: usize) {
        debug_assert!(first + len <= self.len);
        // SAFETY: the top row holds initialised totals up to `first + len`, and `values` is readable.
        unsafe {
            let out = self.rows[self.top].totals.add(first * self.width);
            (self.kernels.merge)(Run { out, args: [values; 3], len })
        }
    }

    /// Merges one value into each of the first `len` totals, and counts that as a merge.
    ///
    /// # Safety
    ///
    /// `values` is readable for `len` elements, and there are at least `len` totals.
    pub unsafe fn add(&mut self, values: *const u8, len: usize) {
        // SAFETY: these are the conditions of `merge`, with `first` at 0.
        unsafe { self.merge(0, values, len) };
        self.count_merge();
    }

    /// Merges every row of `values` into the first `cols` totals, and counts that as one merge.
    ///
    /// # Safety
    ///
    /// `values` is readable for `rows` dense rows of `cols` elements, and there are at least `cols` totals.
    pub unsafe fn add_rows(&mut self, values: Rect, rows: usize, cols: usize) {
        debug_assert!(cols <= self.len);
        let totals = self.rows[self.top].totals;
        // SAFETY: the top row holds `cols` initialised totals, and `values` is readable.
        unsafe { (self.kernels.merge_rows)(fold::Rows { totals, values, rows, cols }) };
        self.count_merge();
    }

    /// Notes that each total has taken one more value.
    pub fn count_merge(&mut self) {
        self.merges += 1;
        if self.merges == self.merges_per_row {
            while self.top > 0 && self.rows[self.top].level == self.rows[self.top - 1].level {
                self.carry();
            }
            self.top += 1;
            self.clear_top();
        }
    }

    /// Pops the top row, and merges it into the one below.
    fn carry(&mut self) {
        let popped = self.rows[self.top].totals;
        self.top -= 1;
        self.rows[self.top].level += 1;
        // SAFETY: the popped row is another piece of scratch, with `len` initialised totals.
        unsafe { self.merge(0, popped, self.len) }
    }

    /// Merges everything down to `len` totals, and returns where they are. If more than `len` were
    /// started, those that are a multiple of `len` apart are merged with each other.
    pub fn finish(&mut self, len: usize) -> *mut u8 {
        while self.top > 0 {
            self.carry();
        }
        let totals = self.rows[0].totals;
        let mut groups = self.len / len;
        while groups > 1 {
            let kept = groups.div_ceil(2);
            // SAFETY: the groups from `kept` on lie within the row, after the groups that they go into.
            unsafe { self.merge(0, totals.add(kept * len * self.width), (groups - kept) * len) };
            groups = kept;
        }
        totals
    }
}
