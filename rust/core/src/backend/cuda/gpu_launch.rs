//! The GPU forms of the ops that are kernels of their own.
//!
//! Each constructor makes its kernel's parameter from views, and panics unless those have the sizes
//! that the kernel will touch. So a [`GpuLaunch`] is safe to run.

use super::params::{self, DevicePtr, Params};
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::explain;
use crate::layout::Order;
use crate::storage::View;
use ndrs_kernels::Extents;
use ndrs_kernels::gather::RunLayout;
use ndrs_kernels::packed::Packing;
use ndrs_kernels::random::Draw;
use ndrs_kernels::scan::Scan;
use ndrs_kernels::search::Extreme;
use smallvec::SmallVec;
use std::sync::Arc;

/// In a scan, a thread takes this many elements of a lane.
pub(crate) const SCAN_CHUNK_LEN: usize = 64;
/// In a search, a thread takes this many elements of a lane.
pub(crate) const SEARCH_PART_LEN: usize = 128;
/// In a product with quantised weights, this many threads share one result.
const THREADS_PER_RESULT: usize = 32;

/// What a scan writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScanOutput {
    /// The total of each chunk of each lane.
    ChunkTotals,
    /// The running value at each element.
    Running,
}

/// Which way a transfer copies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transfer {
    /// From the runs of an array to dense memory.
    Gather,
    /// From dense memory to the runs of an array.
    Scatter,
}

/// The two launches that drop repeated offsets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RepeatsPhase {
    /// Records the last position of each offset in a hash table.
    FindLast,
    /// Marks the offsets at all other positions as bad.
    MarkOthers,
}

/// A kernel of `device/static_kernels.cuh`, bound to the views that it touches.
pub(crate) struct GpuLaunch {
    params: Params,
    /// The kernel's template argument, if it has one.
    dtype: Option<DType>,
    read: SmallVec<[View; 3]>,
    written: View,
    /// Whether every element of `written` is.
    writes_all: bool,
}

/// The address of a view that must be row-major, dense and aligned, with this dtype and size.
fn dense(view: &View, dtype: DType, size: usize) -> Result<DevicePtr> {
    let address = view.address()?;
    let is_dense = view.layout.is_dense(dtype.itemsize(), Order::RowMajor);
    let is_aligned = address.is_multiple_of(dtype.alignment());
    assert!(
        view.dtype == dtype && view.layout.size() == size && is_dense && is_aligned,
        "a GPU kernel needs {size} dense, aligned elements of {dtype}"
    );
    Ok(DevicePtr(address as u64))
}

/// The bits that are set in some stride of a view. Its elements share any alignment that those lack.
fn stride_bits(view: &View) -> usize {
    let mut bits = 0;
    for (&extent, &stride) in view.layout.shape.iter().zip(&view.layout.strides) {
        if extent > 1 {
            bits |= stride as usize;
        }
    }
    bits
}

impl GpuLaunch {
    /// A kernel that fills `out`.
    fn filling(params: Params, dtype: Option<DType>, read: &[&View], out: &View) -> GpuLaunch {
        let read = read.iter().map(|&view| view.clone()).collect();
        GpuLaunch { params, dtype, read, written: out.clone(), writes_all: true }
    }

    /// Scans each chunk of each lane. `carries` has the running totals of the chunks, to start from.
    pub fn scan(
        scan: Scan,
        extents: Extents,
        input: &View,
        carries: Option<&View>,
        output: ScanOutput,
        out: &View,
    ) -> Result<GpuLaunch> {
        let dtype = input.dtype;
        let chunks = Extents { len: extents.len.div_ceil(SCAN_CHUNK_LEN), ..extents };
        let totals_only = output == ScanOutput::ChunkTotals;
        let params = params::Scan {
            threads: chunks.size() as i64,
            out: dense(out, dtype, if totals_only { chunks.size() } else { extents.size() })?,
            input: dense(input, dtype, extents.size())?,
            carries: match carries {
                Some(carries) => dense(carries, dtype, chunks.size())?,
                None => DevicePtr(0),
            },
            len: extents.len as i64,
            inner: extents.inner as i64,
            chunk_len: SCAN_CHUNK_LEN as i64,
            is_product: scan == Scan::Product,
            totals_only,
        };
        let read: &[&View] = if let Some(carries) = carries { &[input, carries] } else { &[input] };
        Ok(GpuLaunch::filling(Params::Scan(params), Some(dtype), read, out))
    }

    /// Finds the position in its lane of the best element of each part of each lane.
    pub fn best_positions(
        extreme: Extreme,
        extents: Extents,
        input: &View,
        out: &View,
    ) -> Result<GpuLaunch> {
        let parts = Extents { len: extents.len.div_ceil(SEARCH_PART_LEN), ..extents };
        let params = params::Search {
            threads: parts.size() as i64,
            out: dense(out, DType::I64, parts.size())?,
            input: dense(input, input.dtype, extents.size())?,
            len: extents.len as i64,
            inner: extents.inner as i64,
            part_len: SEARCH_PART_LEN as i64,
            seeks_greatest: extreme == Extreme::Greatest,
        };
        Ok(GpuLaunch::filling(Params::Search(params), Some(input.dtype), &[input], out))
    }

    /// Copies between the runs of `array` and `values`, which has all their elements
    /// end to end, or else one element to scatter everywhere.
    ///
    /// # Safety
    ///
    /// With each of the offsets, every element of the runs is an element of `array`. Only in a scatter
    /// may an offset instead be `i64::MIN`, which is skipped.
    pub unsafe fn transfer(
        direction: Transfer,
        array: &View,
        runs: RunLayout,
        offsets: &View,
        values: &View,
    ) -> Result<GpuLaunch> {
        let is_scatter = direction == Transfer::Scatter;
        let itemsize = array.dtype.itemsize();
        let offset_count = offsets.layout.size();
        let size = runs.blocks * offset_count * runs.len;
        let repeats_one_value = is_scatter && values.layout.size() == 1;
        let first_block = array.address()?.wrapping_add_signed(runs.start);
        // Elements are moved in the widest pieces, of up to 8 bytes, to which everything is aligned.
        let bits = first_block | values.address()? | stride_bits(array) | itemsize | 8;
        let piece_size = 1 << bits.trailing_zeros();
        let params = Params::Transfer(params::Transfer {
            threads: size as i64,
            first_block: DevicePtr(first_block as u64),
            offsets: dense(offsets, DType::I64, offset_count)?,
            dense: dense(values, array.dtype, if repeats_one_value { 1 } else { size })?,
            offset_count: offset_count as i64,
            block_stride: runs.block_stride as i64,
            run_len: runs.len as i64,
            run_stride: runs.stride as i64,
            dense_stride: if repeats_one_value { 0 } else { itemsize as i64 },
            pieces: (itemsize / piece_size) as i64,
            is_scatter,
        });
        let piece = DType::of(Kind::Unsigned, piece_size);
        Ok(match direction {
            Transfer::Gather => GpuLaunch::filling(params, piece, &[offsets, array], values),
            Transfer::Scatter => GpuLaunch {
                writes_all: false,
                ..GpuLaunch::filling(params, piece, &[offsets, values], array)
            },
        })
    }

    /// One phase of marking all but the last of each repeated offset as `i64::MIN`. `table` starts full
    /// of that, with two columns, and rows that are a power of two and more than the offsets.
    pub fn keep_last(phase: RepeatsPhase, offsets: &View, table: &View) -> Result<GpuLaunch> {
        let count = offsets.layout.size();
        let slots = table.layout.size() / 2;
        assert!(slots.is_power_of_two() && slots > count, "a hash table has too few slots");
        let params = Params::Repeats(params::Repeats {
            threads: count as i64,
            offsets: dense(offsets, DType::I64, count)?,
            table: dense(table, DType::I64, 2 * slots)?,
            slots: slots as i64,
            marks: phase == RepeatsPhase::MarkOthers,
        });
        let launch = match phase {
            RepeatsPhase::FindLast => GpuLaunch::filling(params, None, &[offsets], table),
            RepeatsPhase::MarkOthers => GpuLaunch::filling(params, None, &[table], offsets),
        };
        Ok(GpuLaunch { writes_all: false, ..launch })
    }

    /// The products of two aligned batches of integer matrices, each of three axes.
    pub fn integer_matmul(left: &View, right: &View, out: &View) -> Result<GpuLaunch> {
        let dtype = out.dtype;
        let &[batch, rows, depth] = &left.layout.shape[..] else {
            panic!("a batch of matrices has three axes")
        };
        let cols = right.layout.shape[2];
        assert!(right.layout.shape[..] == [batch, depth, cols], "the matrices do not multiply");
        let address = |view: &View| -> Result<DevicePtr> {
            let address = view.address()?;
            let is_aligned = (address | stride_bits(view)).is_multiple_of(dtype.alignment());
            assert!(view.dtype == dtype && is_aligned, "a matrix is not aligned {dtype}");
            Ok(DevicePtr(address as u64))
        };
        let strides = |view: &View| std::array::from_fn(|axis| view.layout.strides[axis] as i64);
        let size = batch * rows * cols;
        let params = params::Product {
            threads: size as i64,
            out: dense(out, dtype, size)?,
            left: address(left)?,
            right: address(right)?,
            rows: rows as i64,
            cols: cols as i64,
            depth: depth as i64,
            left_strides: strides(left),
            right_strides: strides(right),
        };
        Ok(GpuLaunch::filling(Params::Product(params), Some(dtype), &[left, right], out))
    }

    /// Fills `out` from consecutive blocks of the Philox stream for `key`.
    pub fn philox(key: u64, first_block: u64, draw: Draw, out: &View) -> Result<GpuLaunch> {
        let blocks = out.layout.size() / draw.words_per_block();
        let params = params::Random {
            threads: blocks as i64,
            out: dense(out, DType::U64, blocks * draw.words_per_block())?,
            key,
            first_block,
            most: if let Draw::UpTo(most) = draw { most } else { 0 },
            is_bounded: draw != Draw::Bits,
        };
        Ok(GpuLaunch::filling(Params::Random(params), None, &[], out))
    }

    /// `inputs @ weights.T`, for weights that are given as codes and scales.
    pub fn packed_linear(
        packing: Packing,
        inputs: &View,
        codes: &View,
        scales: &View,
        out: &View,
    ) -> Result<GpuLaunch> {
        packing.check(codes.layout.size(), scales.layout.size());
        let input_count = inputs.layout.size() / packing.cols;
        let results = input_count * packing.rows;
        let params = params::Packed {
            threads: (THREADS_PER_RESULT * results) as i64,
            out: dense(out, DType::F32, results)?,
            inputs: dense(inputs, DType::F32, input_count * packing.cols)?,
            codes: dense(codes, codes.dtype, codes.layout.size())?,
            scales: dense(scales, DType::F32, scales.layout.size())?,
            rows: packing.rows as i64,
            cols: packing.cols as i64,
            block_rows: packing.block_rows as i64,
            block_cols: packing.block_cols as i64,
            code: packing.code as i32,
        };
        Ok(GpuLaunch::filling(Params::Packed(params), None, &[inputs, codes, scales], out))
    }

    /// Whether it writes every element of `view`.
    pub fn fills(&self, view: &View) -> bool {
        self.writes_all
            && Arc::ptr_eq(&self.written.storage, &view.storage)
            && self.written.layout == view.layout
    }

    /// Queues it on the current stream of its views' device. It must have some work.
    pub fn run(self, op: &'static str) -> Result<()> {
        let mut views: SmallVec<[&View; 4]> = self.read.iter().collect();
        views.push(&self.written);
        let (read, written) = views.split_at(self.read.len());
        with_cuda!({
            // SAFETY: the constructor made the parameter from these views, and checked that the kernel
            // stays within them. It writes only the last.
            unsafe { super::static_kernels::launch(op, &self.params, self.dtype, &views) }
        })?;
        explain::log_kernel(op, read, written, "cuda", self.params.threads());
        Ok(())
    }
}
