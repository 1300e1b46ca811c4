//! Dense copies of the tiles of operands that are not dense.

use super::scratch::Scratch;
use super::tile::Tile;
use super::tiled_loop::TiledLoop;
use crate::plan::Operand;
use ndrs_kernels::Isa;
use ndrs_kernels::compact::Compactor;
use ndrs_kernels::copy::{Rect, copy};
use smallvec::SmallVec;
use std::ptr::null_mut;

const CACHE_LINE: usize = 64;
/// The most channels that one copy splits.
const MAX_CHANNELS: usize = 4;
/// A shorter run does not repay the planning of anything but a plain copy.
const MIN_PLANNED_RUN: usize = 128;

/// A dense copy of one operand's tile.
pub(super) struct TileBuffer {
    /// The operand's position in the plan.
    pub operand: usize,
    pub rect: Rect,
    /// The rows that it has room for.
    rows: usize,
}

impl TileBuffer {
    /// A buffer whose memory has yet to be assigned.
    pub fn new(position: usize, operand: &Operand, tile: Tile, rows: usize) -> TileBuffer {
        let width = operand.dtype.itemsize();
        let row_bytes = tile.cols * width;
        // An odd number of lines per row spreads a column over all the cache's sets.
        let pitch =
            if tile.flat { row_bytes } else { (row_bytes.div_ceil(CACHE_LINE) | 1) * CACHE_LINE };
        let rect = Rect { ptr: null_mut(), row: pitch as isize, col: width as isize };
        TileBuffer { operand: position, rect, rows }
    }

    pub fn bytes(&self) -> usize {
        self.rows * self.rect.row as usize
    }

    pub fn width(&self) -> usize {
        self.rect.col as usize
    }
}

/// How an input's buffer is filled.
#[derive(Clone, Copy)]
enum Method {
    Copy,
    /// The short rows of a flat tile are packed by shuffles.
    CompactTile(Compactor),
    /// The elements of each row are packed by shuffles.
    CompactRows(Compactor),
    /// It is the first of this many interleaved channels, which are all inputs, and are split at once.
    FirstChannel(usize),
    /// Its buffer lies in that of the gathered input `first`, which fills it.
    LaterChannel {
        first: usize,
        channel: usize,
    },
}

/// The buffer of an input that is not dense, and the part of the input that it holds.
struct GatheredInput {
    buffer: TileBuffer,
    method: Method,
    source: *mut u8,
    rows: usize,
    cols: usize,
}

impl GatheredInput {
    /// The scratch that it takes.
    fn bytes(&self) -> usize {
        match self.method {
            Method::FirstChannel(channels) => channels * self.buffer.bytes(),
            Method::LaterChannel { .. } => 0,
            _ => self.buffer.bytes(),
        }
    }

    /// # Safety
    ///
    /// `source` is the input's tile of `rows` by `cols` elements, for which the buffer has room. The
    /// loop's inputs are claimed, and a claim covers an input's gaps too.
    #[inline]
    unsafe fn fill(&self, isa: Isa, source: Rect, rows: usize, cols: usize) {
        let target = self.buffer.rect;
        let width = self.buffer.width();
        // SAFETY: each method was planned for the input's strides. The rows of a flat tile are whole,
        // and the other channels of each pixel are elements of other inputs.
        unsafe {
            match self.method {
                Method::Copy => copy(isa, target, source, rows, cols, width),
                Method::CompactTile(compactor) => compactor.run(target.ptr, source.ptr, rows),
                Method::CompactRows(compactor) => {
                    for row in 0..rows {
                        compactor.run(target.at(row, 0), source.at(row, 0), cols);
                    }
                }
                Method::FirstChannel(channels) => {
                    for row in 0..rows {
                        let planes =
                            Rect { row: self.buffer.bytes() as isize, ..target.from(row, 0) };
                        let pixels = Rect { row: width as isize, ..source.from(row, 0) };
                        copy(isa, planes, pixels, channels, cols, width);
                    }
                }
                Method::LaterChannel { .. } => {}
            }
        }
    }
}

/// The inputs of a loop that are neither dense nor uniform.
#[derive(Default)]
pub(super) struct GatheredInputs(SmallVec<[GatheredInput; 2]>);

impl GatheredInputs {
    /// Plans their buffers, whose memory has yet to be assigned.
    #[inline]
    pub fn plan(&mut self, tiled: &TiledLoop) {
        let tile = tiled.tile;
        for (position, operand) in tiled.plan.operands[..tiled.inputs].iter().enumerate() {
            if !tile.is_dense(operand) && !tile.is_uniform(operand) {
                let (row_stride, _) = operand.tile_strides();
                let rows = if !tile.flat && row_stride == 0 { 1 } else { tile.rows };
                let buffer = TileBuffer::new(position, operand, tile, rows);
                let method = choose_method(tiled, operand);
                self.0.push(GatheredInput { buffer, method, source: null_mut(), rows: 0, cols: 0 });
            }
        }
        if !tile.flat && tile.run() >= MIN_PLANNED_RUN {
            for first in 0..self.0.len() {
                self.join_channels(first, &tiled.plan.operands);
            }
        }
    }

    /// Has input `first` fill the buffers of the other channels of its pixels, if all are inputs.
    fn join_channels(&mut self, first: usize, operands: &[Operand]) -> Option<()> {
        let is_free = |input: &GatheredInput| {
            !matches!(input.method, Method::FirstChannel(_) | Method::LaterChannel { .. })
        };
        let leader = &operands[self.0[first].buffer.operand];
        let width = leader.dtype.itemsize();
        let (_, col_stride) = leader.tile_strides();
        let channels = (2..=MAX_CHANNELS).find(|&count| (count * width) as isize == col_stride)?;
        if !is_free(&self.0[first]) {
            return None;
        }
        let mut members = [first; MAX_CHANNELS];
        for (channel, member) in members[..channels].iter_mut().enumerate().skip(1) {
            *member = self.0.iter().position(|input| {
                let other = &operands[input.buffer.operand];
                is_free(input)
                    && other.address == leader.address + channel * width
                    && other.dtype.itemsize() == width
                    && other.strides == leader.strides
            })?;
        }
        for (channel, &member) in members[..channels].iter().enumerate() {
            self.0[member].method = Method::LaterChannel { first, channel };
        }
        self.0[first].method = Method::FirstChannel(channels);
        Some(())
    }

    /// The sizes of the pieces of scratch that they take.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(GatheredInput::bytes).filter(|&bytes| bytes > 0)
    }

    #[inline]
    pub fn assign_memory(&mut self, scratch: &mut Scratch) {
        for input in self.0.iter_mut().filter(|input| input.bytes() > 0) {
            input.buffer.rect.ptr = scratch.take(input.bytes());
        }
        for at in 0..self.0.len() {
            if let Method::LaterChannel { first, channel } = self.0[at].method {
                let shared = &self.0[first].buffer;
                self.0[at].buffer.rect.ptr = shared.rect.ptr.wrapping_add(channel * shared.bytes());
            }
        }
    }

    /// Copies each to its buffer, and points its entry in `rects` there.
    ///
    /// # Safety
    ///
    /// `rects` has the tile of each of the loop's inputs, which are claimed. It has `rows` by `cols`
    /// elements, which is within the tile size.
    #[inline(always)]
    pub unsafe fn gather(&mut self, isa: Isa, rects: &mut [Rect], rows: usize, cols: usize) {
        for input in &mut self.0 {
            let source = rects[input.buffer.operand];
            let rows = rows.min(input.buffer.rows);
            // A broadcast input is often the same from one tile to the next.
            if input.source != source.ptr || input.rows < rows || input.cols != cols {
                // SAFETY: the source is this input's claimed tile, and the buffer has room for it.
                unsafe { input.fill(isa, source, rows, cols) };
                input.source = source.ptr;
                input.rows = rows;
                input.cols = cols;
            }
            let buffer = &input.buffer;
            let row = if buffer.rows == 1 { 0 } else { buffer.rect.row };
            rects[buffer.operand] = Rect { row, ..buffer.rect };
        }
    }
}

/// How to gather an input by itself.
fn choose_method(tiled: &TiledLoop, input: &Operand) -> Method {
    let TiledLoop { plan, tile, isa, .. } = *tiled;
    // Shuffles read the gaps between elements, which could be another thread's share of an output.
    let is_written =
        || plan.operands[tiled.inputs..].iter().any(|out| out.address == input.address);
    if tile.run() < MIN_PLANNED_RUN || plan.is_transposed(input) || is_written() {
        return Method::Copy;
    }
    let width = input.dtype.itemsize();
    let (_, col_stride) = input.tile_strides();
    let method = if tile.flat {
        Compactor::new(isa, input.tile_strides(), plan.cols(), width).map(Method::CompactTile)
    } else if col_stride > 3 * width as isize {
        // A copy has loops of its own for the shorter steps.
        Compactor::new(isa, (col_stride, 0), 1, width).map(Method::CompactRows)
    } else {
        None
    };
    method.unwrap_or(Method::Copy)
}
