//! Merges rows into totals, element by element.

use super::rule::Rule;

/// This many rows are merged with each other before the totals are read and written.
const GROUP: usize = 8;

/// What rows are merged into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Nothing. The totals are only written, and need not be initialised.
    Empty,
    /// The totals as they are.
    Totals,
}

/// Some rows to merge, of which there is at least one.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Rows {
    /// A run of `cols` totals.
    pub totals: *mut u8,
    pub start: Start,
    /// The first row. Each is dense, and none overlaps the totals.
    pub values: *const u8,
    /// The bytes from one row to the next.
    pub pitch: isize,
    pub rows: usize,
    pub cols: usize,
}

impl Rows {
    #[inline(always)]
    fn value<V>(&self, row: usize, col: usize) -> *const V {
        self.values.wrapping_offset(row as isize * self.pitch).cast::<V>().wrapping_add(col)
    }
}

/// Merges the rows by a rule.
///
/// # Safety
///
/// The rows hold the rule's values, and may be read. The totals may be written, and read unless they
/// start empty.
#[inline(always)]
pub(super) unsafe fn merge<R: Rule>(job: Rows) {
    let totals = job.totals.cast::<R::Total>();
    // SAFETY: every column is under `cols` and every row under `rows`, and no total is read before it
    // is initialised.
    unsafe {
        let mut next = 0;
        if job.start == Start::Empty && job.rows < GROUP {
            for col in 0..job.cols {
                let value = job.value::<R::Value>(0, col).read_unaligned();
                totals.add(col).write_unaligned(R::merge(R::IDENTITY, R::term(value)));
            }
            next = 1;
        } else if job.start == Start::Empty {
            for col in 0..job.cols {
                totals.add(col).write_unaligned(R::IDENTITY);
            }
        }
        macro_rules! merge_rows {
            ($first:expr, $count:expr) => {
                #[allow(clippy::reversed_empty_ranges)] // A lone row has none below it.
                for col in 0..job.cols {
                    let before = totals.add(col).read_unaligned();
                    let first = R::term(job.value::<R::Value>($first, col).read_unaligned());
                    let mut total = if R::IS_ORDERED { R::merge(before, first) } else { first };
                    for below in 1..$count {
                        let value = job.value::<R::Value>($first + below, col).read_unaligned();
                        total = R::merge(total, R::term(value));
                    }
                    if !R::IS_ORDERED {
                        total = R::merge(before, total);
                    }
                    totals.add(col).write_unaligned(total);
                }
            };
        }
        while next + GROUP <= job.rows {
            merge_rows!(next, GROUP);
            next += GROUP;
        }
        for row in next..job.rows {
            merge_rows!(row, 1);
        }
    }
}
