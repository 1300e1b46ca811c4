//! Runs a loop that normalises images with one kernel, which also changes their layout.
//!
//! The loop qualifies if its program is a [`Chain`] over one input, and its axes have a [`Geometry`]
//! of pixels with up to four channels. The results have the bits that the program would give.

mod chain;
mod geometry;

use super::table;
use crate::dtype::DType;
use crate::plan::Loop;
use crate::runtime::{cache_size, pool};
use chain::Chain;
use geometry::{Geometry, TILE_PIXELS};
use ndrs_kernels::normalise::{
    self, Channels, Formula, MAX_CHANNELS, Normaliser, Rows, TargetLayout,
};
use ndrs_kernels::{Isa, copy};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;

/// Fewer elements than this do not repay the planning of the kernel.
const MIN_ELEMENTS: usize = 1024;
/// The searches for a formula that each thread remembers.
const REMEMBERED_FITS: usize = 8;

/// A loop that is ready to run. Threads share it.
pub(super) struct Normalisation<'a> {
    geometry: Geometry<'a>,
    kernel: Normaliser,
    /// Whether the output is too large for the cache. The kernel then writes each tile to a buffer,
    /// from which it is streamed.
    streams: bool,
    /// The time that it takes, as the bytes that could be moved in that time.
    work: usize,
}

impl<'a> Normalisation<'a> {
    /// Plans the kernel for a loop, if it has one and that is quicker than the general executor.
    ///
    /// # Safety
    ///
    /// The loop's inputs are claimed.
    pub unsafe fn new(task: &'a Loop, isa: Isa) -> Option<Normalisation<'a>> {
        let image = image_input(task, isa)?;
        let geometry = Geometry::new(&task.plan, image)?;
        // SAFETY: the inputs are claimed, and the geometry is that of this loop and image.
        let formulas = unsafe { formulas(task, image, &geometry, isa) }?;
        if geometry.output_overlaps_image() {
            return None;
        }

        let source = geometry.source_layout();
        let mut target = geometry.target_layout();
        let elements = task.plan.size();
        let streams = elements * target.elem.width() >= cache_size();
        if streams && let Channels::Planar { plane_stride } = &mut target.channels {
            *plane_stride = TileBuffer::PLANE_BYTES as isize;
        }
        let division_cost = if matches!(formulas[0], Formula::Exact { .. }) { 6 } else { 0 };
        let work =
            elements.saturating_mul(source.elem.width() + target.elem.width() + division_cost);
        let kernel = Normaliser::new(isa, source, target, &formulas)?;
        Some(Normalisation { geometry, kernel, streams, work })
    }

    /// Runs it, and returns the number of threads used.
    ///
    /// # Safety
    ///
    /// The loop's operands are claimed (S2).
    pub unsafe fn run(&self) -> usize {
        let tiles = self.geometry.tiles();
        let threads = pool::threads_for(tiles, self.work);
        pool::for_each(threads, tiles, &|tiles| {
            for tile in tiles.map(|position| self.geometry.tile(position)) {
                // SAFETY: the claim on the image covers its whole span, gaps included, and the output
                // lies outside that span. No other thread has this tile.
                unsafe { if self.streams { self.stream(tile) } else { self.kernel.run(tile) } }
            }
            if self.streams {
                copy::fence();
            }
        });
        threads
    }

    /// Computes a tile in a buffer, and writes it past the cache.
    ///
    /// # Safety
    ///
    /// As [`Normaliser::run`], for a tile of the geometry.
    unsafe fn stream(&self, tile: Rows) {
        debug_assert!(tile.count * tile.pixels <= TILE_PIXELS);
        let TargetLayout { elem, channels } = self.geometry.target_layout();
        let mut row_bytes = tile.pixels * elem.width();
        let (planes, plane_stride) = match channels {
            Channels::Planar { plane_stride } => (self.geometry.channels(), plane_stride),
            Channels::Interleaved => {
                row_bytes *= self.geometry.channels();
                (1, 0)
            }
        };

        let mut buffer = MaybeUninit::<TileBuffer>::uninit();
        let buffer = buffer.as_mut_ptr().cast::<u8>();
        // SAFETY: the kernel was planned with the buffer's plane stride, and a tile fits the buffer.
        unsafe {
            self.kernel.run(Rows { target: buffer, target_stride: row_bytes as isize, ..tile })
        };

        let is_dense = tile.target_stride == row_bytes as isize;
        let (runs, run_bytes) =
            if is_dense { (1, tile.count * row_bytes) } else { (tile.count, row_bytes) };
        for plane in 0..planes {
            for run in 0..runs {
                let offset = plane as isize * plane_stride + run as isize * tile.target_stride;
                let results = plane * TileBuffer::PLANE_BYTES + run * row_bytes;
                // SAFETY: the kernel has filled this run of the buffer, and the target is the same
                // run of the tile. `run` fences once its tiles are done.
                unsafe { copy::stream(tile.target.offset(offset), buffer.add(results), run_bytes) };
            }
        }
    }
}

/// Room for the results of a tile, planar or interleaved.
#[repr(C, align(64))]
struct TileBuffer([[f32; TILE_PIXELS]; MAX_CHANNELS]);

impl TileBuffer {
    const PLANE_BYTES: usize = TILE_PIXELS * size_of::<f32>();
}

/// The largest input, if the kernel takes its dtype and the rest of the loop could suit the kernel.
fn image_input(task: &Loop, isa: Isa) -> Option<usize> {
    use DType::{BF16, F16, F32, U8, U16};
    let plan = &task.plan;
    // The baseline has neither byte shuffles nor a fused multiply-add.
    if plan.size() < MIN_ELEMENTS || task.stores.len() != 1 || isa == Isa::BASELINE {
        return None;
    }
    let image = table::largest_input(task)?;
    let is_supported = matches!(plan.operands[image].dtype, U8 | U16 | F16 | BF16 | F32)
        && matches!(plan.operands[task.inputs].dtype, F16 | BF16 | F32);
    is_supported.then_some(image)
}

/// The cheapest formulas that give the program's bits, if the kernel is worth running with them.
///
/// # Safety
///
/// The loop's inputs are claimed, and `geometry` was made from its plan and `image`.
unsafe fn formulas(
    task: &Loop,
    image: usize,
    geometry: &Geometry,
    isa: Isa,
) -> Option<Vec<Formula>> {
    let dtype = task.plan.operands[image].dtype;
    let can_fit = dtype == DType::U8 && table::is_worth_building(&task.plan, geometry.channels());
    if geometry.is_plain() && !can_fit {
        return None;
    }
    // SAFETY: the inputs are claimed, and a geometry's constants vary only along its few channels.
    let chain = unsafe { Chain::new(task, image, geometry.channel_axis) }?;
    // A float that is only moved or cast must keep its NaN as it is, which arithmetic would not.
    if !chain.has_arithmetic() && (geometry.is_plain() || dtype.is_float()) {
        return None;
    }
    if can_fit {
        // SAFETY: the inputs are claimed, and vary as the chain's did.
        if let Some(fitted) = unsafe { fit(task, image, geometry, &chain, isa) } {
            return Some(fitted);
        }
    }
    if geometry.is_plain() { None } else { chain.exact_formulas() }
}

/// The outcome of a search for formulas that match a chain over bytes.
struct Fit {
    chain: Chain,
    isa: Isa,
    formulas: Option<Vec<Formula>>,
}

/// Searches for formulas that match the program's table. Recent searches are remembered, since one
/// takes about as long as a small image does, and the images of a batch repeat it.
///
/// # Safety
///
/// The loop's inputs are claimed, `image` is `U8`, and the others vary only by channel.
unsafe fn fit(
    task: &Loop,
    image: usize,
    geometry: &Geometry,
    chain: &Chain,
    isa: Isa,
) -> Option<Vec<Formula>> {
    thread_local!(static RECENT: RefCell<VecDeque<Fit>> = const { RefCell::new(VecDeque::new()) });
    let remembered = RECENT.with_borrow(|recent| {
        let found = recent.iter().find(|fit| fit.isa == isa && fit.chain == *chain);
        found.map(|fit| fit.formulas.clone())
    });
    if let Some(formulas) = remembered {
        return formulas;
    }

    // SAFETY: the inputs are claimed, the image has 8 bits, and the others vary only by channel.
    let entries = unsafe { table::tabulate(task, image, geometry.channel_axis, isa) };
    let formulas = normalise::fit(isa, geometry.target_layout().elem, &entries, &chain.estimates());
    RECENT.with_borrow_mut(|recent| {
        recent.truncate(REMEMBERED_FITS - 1);
        recent.push_front(Fit { chain: chain.clone(), isa, formulas: formulas.clone() });
    });
    formulas
}
