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
use geometry::Geometry;
use ndrs_kernels::normalise::{self, Formula, Normaliser, TargetLayout};
use ndrs_kernels::{Isa, copy};
use std::cell::RefCell;
use std::collections::VecDeque;

/// Fewer elements than this do not repay the planning of the kernel.
const MIN_ELEMENTS: usize = 1024;
/// The searches for a formula that each thread remembers.
const REMEMBERED_FITS: usize = 8;

/// A loop that is ready to run. Threads share it.
pub(super) struct Normalisation<'a> {
    geometry: Geometry<'a>,
    kernel: Normaliser,
    /// Whether the output is too large for the cache, and so is written past it.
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
        let elements = task.plan.size();
        let streams = elements * task.plan.operands[task.inputs].dtype.itemsize() >= cache_size();
        let target = TargetLayout { streams, ..geometry.target_layout() };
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
                unsafe { self.kernel.run(tile) };
            }
            if self.streams {
                copy::fence();
            }
        });
        threads
    }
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
