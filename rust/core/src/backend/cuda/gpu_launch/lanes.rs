//! Scans and searches along an axis.

use super::launch::{GpuLaunch, dense, dense_or_null};
use crate::backend::cuda::params::{self, Divisor, Params, WARP};
use crate::backend::cuda::types::value_type;
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::storage::View;
use ndrs_kernels::Extents;
use ndrs_kernels::scan::Scan;
use ndrs_kernels::search::Extreme;

/// This many threads keep the largest GPUs busy.
const ENOUGH_THREADS: usize = 1 << 19;
/// A lane is not cut into parts that give a thread fewer elements than this.
const MIN_STEPS: usize = 32;
/// The kernels count the elements of a part in 32 bits.
const MAX_PART_LEN: usize = 1 << 30;
/// With this many lanes side by side, threads that each take one still read whole sectors together.
const MIN_NEIGHBOURING_LANES: usize = 8;

/// How the lanes of an array are shared among teams of threads. It depends on the shape alone, so a
/// sum is the same on every GPU.
#[derive(Clone, Copy)]
pub(crate) struct Teams {
    extents: Extents,
    /// The threads in a team.
    size: usize,
    part_len: usize,
}

impl Teams {
    /// For extents that are not empty.
    pub fn new(extents: Extents) -> Teams {
        let is_long_and_narrow = extents.len >= WARP && extents.inner < MIN_NEIGHBOURING_LANES;
        let size = if is_long_and_narrow { WARP } else { 1 };
        let parts = ENOUGH_THREADS.div_ceil(extents.outer * extents.inner * size);
        let part_len = extents.len.div_ceil(parts).next_multiple_of(MIN_STEPS * size);
        Teams { extents, size, part_len: part_len.min(MAX_PART_LEN) }
    }

    /// The extents of an array that has an element for each part of each lane.
    pub fn parts(self) -> Extents {
        Extents { len: self.extents.len.div_ceil(self.part_len), ..self.extents }
    }

    fn threads(self) -> usize {
        self.parts().size() * self.size
    }

    fn params(self) -> params::Lanes {
        params::Lanes {
            teams: self.parts().size() as i64,
            len: self.extents.len as i64,
            part_len: self.part_len as i64,
            columns: Divisor::new(self.extents.inner),
            parts: Divisor::new(self.parts().len),
        }
    }
}

/// What a scan writes.
#[derive(Clone, Copy)]
pub(crate) enum ScanOutput<'a> {
    /// The total of each part of each lane.
    PartTotals,
    /// The running value at each element. A lane of several parts needs the running totals of those.
    Running { carries: Option<&'a View> },
}

/// The dtype in which a scan of `dtype` accumulates.
pub(crate) fn total_dtype(dtype: DType) -> DType {
    match dtype.kind() {
        Kind::Complex => DType::C128,
        Kind::Float => DType::F64,
        _ => DType::U64,
    }
}

/// Scans each part of each lane. The input and the output are both integers, floats or complex.
pub(crate) fn scan(
    scan: Scan,
    teams: Teams,
    input: &View,
    output: ScanOutput,
    out: &View,
) -> Result<GpuLaunch> {
    let total = total_dtype(input.dtype);
    let (written, carries) = match output {
        ScanOutput::PartTotals => (teams.parts(), None),
        ScanOutput::Running { carries } => (teams.extents, carries),
    };
    let params = params::Scan {
        out: dense(out, out.dtype, written.size())?,
        input: dense(input, input.dtype, teams.extents.size())?,
        carries: dense_or_null(carries, total, teams.parts().size())?,
        lanes: teams.params(),
        totals_only: matches!(output, ScanOutput::PartTotals),
    };
    let types = [input.dtype, total, out.dtype].map(value_type).join(", ");
    let kernel = format!("scan<{types}, {}, {}>", scan == Scan::Product, teams.size);
    let launch = GpuLaunch::new(kernel, Params::Scan(params), teams.threads());
    Ok(launch.reading([input]).reading(carries).filling(out))
}

/// Finds the row of the best element of each part of each lane of `input`. If there are `candidates`,
/// the teams share those, and only the rows that they name are looked at.
///
/// # Safety
///
/// The candidates are rows of the input, and nothing changes them.
pub(crate) unsafe fn best_positions(
    extreme: Extreme,
    teams: Teams,
    input: &View,
    candidates: Option<&View>,
    out: &View,
) -> Result<GpuLaunch> {
    let Extents { outer, len, inner } = teams.extents;
    let input_len = if candidates.is_some() { input.layout.size() / (outer * inner) } else { len };
    let params = params::Search {
        out: dense(out, DType::I64, teams.parts().size())?,
        input: dense(input, input.dtype, outer * input_len * inner)?,
        candidates: dense_or_null(candidates, DType::I64, teams.extents.size())?,
        input_len: input_len as i64,
        lanes: teams.params(),
    };
    let compared = if input.dtype == DType::Bool { DType::U32 } else { input.dtype.widened() };
    let types = [input.dtype, compared].map(value_type).join(", ");
    let seeks_greatest = extreme == Extreme::Greatest;
    let has_candidates = candidates.is_some();
    let kernel =
        format!("best_position<{types}, {seeks_greatest}, {has_candidates}, {}>", teams.size);
    let launch = GpuLaunch::new(kernel, Params::Search(params), teams.threads());
    Ok(launch.reading([input]).reading(candidates).filling(out))
}
