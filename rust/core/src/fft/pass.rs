//! One transform along one axis of a tensor, with its lanes shared among threads.

use super::plans::plan_for;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Dims, inline_copy};
use crate::ops::kernel_call::{Cpu, KernelCall};
use crate::runtime::Isa;
use crate::runtime::buffer::Buffer;
use crate::tensor::Tensor;
use ndrs_fft::{Kind, Plan, Precision, Transform};
use ndrs_kernels::copy::{self, Rect};
use ndrs_kernels::{Extents, Output, Tile, Tiling};

/// Contiguous lanes take each pass of a transform in groups of about this many bytes. So short a pass
/// gives the prefetcher time to get ahead of the others.
const ROW_GROUP_BYTES: usize = 4 << 10;
/// Strided lanes are transformed in groups of about this many bytes, which stay in the first cache.
const GROUP_BYTES: usize = 16 << 10;
/// Strided lanes are gathered together, so that this many bytes are read from each row at a time.
const MIN_RUN_BYTES: usize = 256;
/// Fewer are gathered if the group would otherwise be larger than this.
const MAX_GROUP_BYTES: usize = 1 << 20;
/// They are transposed in blocks of rows, each of which adds this many bytes to every lane.
const BLOCK_BYTES: usize = 128;

/// A transform, and the factor for its result.
#[derive(Clone, Copy)]
pub(super) struct Pass {
    pub op: &'static str,
    pub transform: Transform,
    pub scale: f64,
}

impl Pass {
    /// The transform of each lane along an axis of a tensor in main memory, which is first cut or padded.
    pub fn run(self, x: &Tensor, axis: usize) -> Result<Tensor> {
        let transform = self.transform;
        let mut shape: Dims = inline_copy(x.shape());
        shape[axis] = transform.output_len();
        if x.size() == 0 {
            return Tensor::zeroed(self.op, &shape, self.output_dtype());
        }
        let x = x.narrow(axis, 0, transform.input_len().min(x.shape()[axis]))?;
        let x = x.to_row_major(self.input_dtype())?;
        let extents = Extents::around(x.shape(), axis);
        let call = KernelCall::new(self.op).input_bytes(&x)?;
        let call = call.output_bytes(&shape, self.output_dtype())?;
        // Each halving of the length costs about half as much as moving the output.
        let bytes = shape.iter().product::<usize>() * self.output_dtype().itemsize();
        let work = bytes.saturating_mul(transform.len.ilog2() as usize) / 2;
        call.extra_work(work).run(|cpu, input, out| {
            let plan = plan_for(self.op, transform)?;
            if extents.inner == 1 {
                self.run_on_rows(cpu, &plan, extents, input, out)
            } else {
                self.run_on_columns(cpu, &plan, extents, input, out)
            }
        })
    }

    fn dtype(self, is_real: bool) -> DType {
        let complex = match self.transform.precision {
            Precision::Single => DType::C64,
            Precision::Double => DType::C128,
        };
        if is_real { complex.real() } else { complex }
    }

    fn input_dtype(self) -> DType {
        self.dtype(matches!(self.transform.kind, Kind::RealToComplex | Kind::RealToHalfSpectrum))
    }

    fn output_dtype(self) -> DType {
        self.dtype(self.transform.kind == Kind::HalfSpectrumToReal)
    }

    fn output_lane_bytes(self) -> usize {
        self.transform.output_len() * self.output_dtype().itemsize()
    }

    /// Contiguous lanes go straight from the input to the output.
    fn run_on_rows(
        self,
        cpu: &Cpu,
        plan: &Plan,
        extents: Extents,
        input: &[u8],
        out: Output<u8>,
    ) -> Result<()> {
        let input_lane_bytes = input.len() / extents.outer;
        let output_lane_bytes = self.output_lane_bytes();
        let group_len = (ROW_GROUP_BYTES / output_lane_bytes).max(1);
        cpu.par_rows(extents.outer, (input, out), |(input, mut out)| {
            let mut scratch = Scratch::new(self.op, plan.scratch_bytes())?;
            for group in input.chunks(group_len * input_lane_bytes) {
                let target =
                    out.write_with(group.len() / input_lane_bytes * output_lane_bytes, |_| 0);
                plan.run(group, target, scratch.bytes(), self.scale);
            }
            Ok(())
        })
    }

    /// Strided lanes are gathered a few at a time, transformed, and scattered.
    fn run_on_columns(
        self,
        cpu: &Cpu,
        plan: &Plan,
        extents: Extents,
        input: &[u8],
        out: Output<u8>,
    ) -> Result<()> {
        let input_itemsize = self.input_dtype().itemsize();
        let output_itemsize = self.output_dtype().itemsize();
        let input_lane_bytes = extents.len * input_itemsize;
        let output_lane_bytes = self.output_lane_bytes();
        let group_len = (GROUP_BYTES / output_lane_bytes)
            .max(MIN_RUN_BYTES / output_itemsize)
            .min(MAX_GROUP_BYTES / output_lane_bytes)
            .clamp(1, extents.inner);
        let output_extents = Extents { len: self.transform.output_len(), ..extents };
        let tiling = Tiling { tile_cols: group_len, ..output_extents.tiling() };
        let pitch = extents.inner * input_itemsize;
        cpu.par_tiles(tiling.in_bytes(output_itemsize), out, |mut tiles| {
            let mut scratch = Scratch::new(self.op, plan.scratch_bytes())?;
            let mut gathered = Scratch::new(self.op, group_len * input_lane_bytes)?;
            let mut transformed = Scratch::new(self.op, group_len * output_lane_bytes)?;
            while let Some(tile) = tiles.next_tile() {
                let lanes = tile.width() / output_itemsize;
                let first_lane = tile.cols().start / output_itemsize;
                let corner = tile.matrix() * extents.len * pitch + first_lane * input_itemsize;
                let source = &mut gathered.bytes()[..lanes * input_lane_bytes];
                let target = &mut transformed.bytes()[..lanes * output_lane_bytes];
                let columns = Columns { lanes, len: extents.len, itemsize: input_itemsize, pitch };
                columns.gather(cpu.isa, &input[corner..], source);
                plan.run(source, target, scratch.bytes(), self.scale);
                scatter(cpu.isa, target, output_itemsize, tile);
            }
            Ok(())
        })
    }
}

/// Some neighbouring columns of a row-major matrix.
#[derive(Clone, Copy)]
struct Columns {
    lanes: usize,
    len: usize,
    itemsize: usize,
    /// The bytes from one row of the matrix to the next.
    pitch: usize,
}

impl Columns {
    /// The columns where they lie in the matrix.
    fn in_matrix(self, corner: *mut u8) -> Rect {
        Rect { ptr: corner, row: self.pitch as isize, col: self.itemsize as isize }
    }

    /// The columns as contiguous lanes, end to end.
    fn as_lanes(self, start: *mut u8) -> Rect {
        Rect { ptr: start, row: self.itemsize as isize, col: (self.len * self.itemsize) as isize }
    }

    /// Copies the columns that start at the front of `matrix` to `lanes`.
    fn gather(self, isa: Isa, matrix: &[u8], lanes: &mut [u8]) {
        assert!(matrix.len() >= (self.len - 1) * self.pitch + self.lanes * self.itemsize);
        assert!(lanes.len() == self.lanes * self.len * self.itemsize);
        let source = self.in_matrix(matrix.as_ptr().cast_mut());
        // SAFETY: the assertions keep each rectangle inside its slice, and only `lanes` is written.
        unsafe { self.copy(isa, self.as_lanes(lanes.as_mut_ptr()), source, source) }
    }

    /// Copies a block of rows at a time. The processor cannot foresee such long strides, so the next block
    /// of `in_matrix`, which is one of the other two rectangles, is fetched meanwhile.
    ///
    /// # Safety
    ///
    /// All the columns may be read at `source` and written at `target`, and the two are apart.
    unsafe fn copy(self, isa: Isa, target: Rect, source: Rect, in_matrix: Rect) {
        let block_rows = BLOCK_BYTES / self.itemsize;
        for first in (0..self.len).step_by(block_rows) {
            let end = self.len.min(first + block_rows);
            for row in end..self.len.min(end + block_rows) {
                copy::fetch(in_matrix.at(row, 0), self.lanes * self.itemsize);
            }
            let target = target.from(first, 0);
            let source = source.from(first, 0);
            // SAFETY: the rows from `first` up to `end` are among the `len` of both rectangles.
            unsafe { copy::copy(isa, target, source, end - first, self.lanes, self.itemsize) };
        }
    }
}

/// Writes contiguous lanes as the columns of a tile.
fn scatter(isa: Isa, lanes: &[u8], itemsize: usize, mut tile: Tile<u8>) {
    let len = tile.rows().len();
    assert!(tile.width().is_multiple_of(itemsize) && lanes.len() == len * tile.width());
    let columns = Columns { lanes: tile.width() / itemsize, len, itemsize, pitch: tile.pitch() };
    let target = columns.in_matrix(tile.as_mut_ptr());
    // SAFETY: the columns are exactly the tile, which this call owns, and by the assertion exactly
    // `lanes`, which is only read. The copy therefore fills the tile.
    unsafe {
        columns.copy(isa, target, columns.as_lanes(lanes.as_ptr().cast_mut()), target);
        tile.assume_written();
    }
}

/// Aligned and initialised bytes. Large ones come from the buffer cache, and so fault in no pages.
struct Scratch {
    buffer: Buffer,
    len: usize,
}

impl Scratch {
    fn new(op: &str, len: usize) -> Result<Scratch> {
        Ok(Scratch { buffer: Buffer::zeroed(op, len)?, len })
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the buffer has `len` bytes, which were zeroed, and nothing else refers to it.
        unsafe { std::slice::from_raw_parts_mut(self.buffer.ptr(), self.len) }
    }
}
