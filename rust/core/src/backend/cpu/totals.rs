//! The running totals of a reduction, which can be added pairwise.
//!
//! Pairwise totals are kept as a stack of rows, which works as a binary counter. Values are merged into
//! the top row. When that has taken [`MERGES_PER_ROW`] values, rows of equal level are merged as a
//! counter carries, and a fresh row is pushed. So rounding error grows with the log of the count.

use super::scratch::Scratch;
use ndrs_kernels::Run;
use ndrs_kernels::copy::Rect;
use ndrs_kernels::fold::{self, Rows, Start};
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
    /// The totals that a row has room for.
    capacity: usize,
    /// The totals in use.
    len: usize,
    rows: SmallVec<[Row; 4]>,
    /// The row that values are merged into.
    top: usize,
    /// Whether the top row has totals yet. Its first merge can then write it without reading it.
    top_start: Start,
    /// The values that each total of the top row has taken, and how many make it full.
    merges: usize,
    merges_per_row: usize,
    _scratch: Scratch,
}

impl Totals {
    /// Room for `capacity` totals, each of at most `max_merges` values.
    pub fn new(
        kernels: fold::Fold,
        capacity: usize,
        max_merges: usize,
        order: MergeOrder,
    ) -> Totals {
        let is_pairwise = order == MergeOrder::Pairwise && max_merges > MERGES_PER_ROW;
        // The counter needs a row for each of its bits, and one more that is open.
        let depth =
            if is_pairwise { (max_merges / MERGES_PER_ROW).ilog2() as usize + 2 } else { 1 };
        let row_bytes = capacity * kernels.total_width;
        let mut scratch = Scratch::new(std::iter::repeat_n(row_bytes, depth));
        let rows = (0..depth).map(|_| Row { totals: scratch.take(row_bytes), level: 0 }).collect();
        Totals {
            kernels,
            capacity,
            len: 0,
            rows,
            top: 0,
            top_start: Start::Empty,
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
        self.empty_top();
    }

    fn empty_top(&mut self) {
        self.merges = 0;
        self.rows[self.top].level = 0;
        self.top_start = Start::Empty;
    }

    /// The totals of the top row, which are initialised now if they were not.
    pub fn top(&mut self) -> *mut u8 {
        let out = self.rows[self.top].totals;
        if self.top_start == Start::Empty {
            // SAFETY: `start` checked that each row has room for `len` totals. `clear` reads no argument.
            unsafe {
                (self.kernels.clear)(Run { out, args: [std::ptr::null(); 3], len: self.len })
            };
            self.top_start = Start::Totals;
        }
        out
    }

    /// Describes the merge of one row of `cols` elements into the totals from `first` on, which the
    /// caller must then run.
    fn prepare_merge(&mut self, first: usize, values: *const u8, cols: usize) -> Rows {
        debug_assert!(first + cols <= self.len);
        let top = if cols == self.len { self.rows[self.top].totals } else { self.top() };
        let totals = top.wrapping_add(first * self.kernels.total_width);
        let start = std::mem::replace(&mut self.top_start, Start::Totals);
        Rows { totals, start, values, pitch: 0, rows: 1, cols }
    }

    /// Merges `len` values into the totals from `first` on. Once every total has taken a value, the
    /// caller calls [`count_merge`](Self::count_merge).
    ///
    /// # Safety
    ///
    /// `values` is readable for `len` values, and `first + len` is at most the number of totals.
    pub unsafe fn merge_values(&mut self, first: usize, values: *const u8, len: usize) {
        // SAFETY: the top row has room up to `first + len`, and `values` is readable.
        unsafe { (self.kernels.merge_values)(self.prepare_merge(first, values, len)) }
    }

    /// Merges every row of `values` into the first `cols` totals, and counts that as one merge.
    ///
    /// # Safety
    ///
    /// `values` is readable for `rows` dense rows of `cols` values, and there are at least `cols` totals.
    pub unsafe fn add_rows(&mut self, values: Rect, rows: usize, cols: usize) {
        let job = Rows { pitch: values.row, rows, ..self.prepare_merge(0, values.ptr, cols) };
        // SAFETY: the top row has room for `cols` totals, and the rows are readable.
        unsafe { (self.kernels.merge_values)(job) };
        self.count_merge();
    }

    /// Merges one other total into each, and counts that as a merge.
    ///
    /// # Safety
    ///
    /// `others` is readable for as many totals as were started, and is apart from them.
    pub unsafe fn add_totals(&mut self, others: *const u8) {
        // SAFETY: both runs have `len` totals.
        unsafe { (self.kernels.merge_totals)(self.prepare_merge(0, others, self.len)) };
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
            self.empty_top();
        }
    }

    /// Pops the top row, and merges it into the one below.
    fn carry(&mut self) {
        let popped = self.top();
        self.top -= 1;
        self.rows[self.top].level += 1;
        // SAFETY: the popped row is another piece of scratch, with `len` initialised totals.
        unsafe { (self.kernels.merge_totals)(self.prepare_merge(0, popped, self.len)) }
    }

    /// Merges everything down to `len` totals, and returns where they are. If more than `len` were
    /// started, those that are a multiple of `len` apart are merged with each other.
    pub fn finish(&mut self, len: usize) -> *mut u8 {
        while self.top > 0 {
            self.carry();
        }
        let totals = self.top();
        let mut groups = self.len / len;
        while groups > 1 {
            let kept = groups.div_ceil(2);
            let upper = totals.wrapping_add(kept * len * self.kernels.total_width);
            let job = self.prepare_merge(0, upper, (groups - kept) * len);
            // SAFETY: the groups from `kept` on lie within the row, after the groups that they go into.
            unsafe { (self.kernels.merge_totals)(job) };
            groups = kept;
        }
        totals
    }
}
