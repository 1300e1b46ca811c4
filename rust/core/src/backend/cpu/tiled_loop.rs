//! Evaluates a loop's program one tile at a time.
//!
//! A tile is a block of the plan's rows and columns. Its inputs are made dense, if they are not, by
//! one copy into a buffer that stays in the cache. The steps then see only contiguous *runs*: each
//! row, or the whole tile if rows are short.

use super::lower::lower;
use super::steps::{Sink, Steps, Temp};
use super::tile::{RUN, Tile};
use crate::layout::Dims;
use crate::plan::{Loop, Operand, Plan};
use crate::runtime::cache_size;
use ndrs_kernels::{Isa, copy};
use smallvec::{SmallVec, smallvec};

/// A loop that is ready to run. Threads share it.
pub(super) struct TiledLoop<'a> {
    pub plan: &'a Plan,
    pub tile: Tile,
    pub isa: Isa,
    pub inputs: usize,
    pub sinks: SmallVec<[Sink; 2]>,
    pub steps: Steps,
}

impl<'a> TiledLoop<'a> {
    pub fn new(task: &'a Loop, isa: Isa) -> TiledLoop<'a> {
        TiledLoop::reducing(task, None, isa)
    }

    /// A tiled loop that also gives the runs of a value to reduce.
    pub fn reducing(
        task: &'a Loop,
        reduced: Option<crate::program::Value>,
        isa: Isa,
    ) -> TiledLoop<'a> {
        let mut tiled = TiledLoop::unlowered(&task.plan, task.inputs, task.stores.len(), isa);
        let inputs = &task.plan.operands[..task.inputs];
        let uniform: SmallVec<[bool; 8]> =
            inputs.iter().map(|input| tiled.tile.is_uniform(input)).collect();
        // Memory keeps pace with a cheap program by itself. A costly one must ask for what comes next.
        let is_far = |input: &Operand| {
            input.dtype == crate::DType::F32
                && tiled.tile.is_dense(input)
                && 4 * input.distinct(&task.plan.shape) >= cache_size() / 4
                && task.program.cost() >= 8
        };
        let far: SmallVec<[bool; 8]> = inputs.iter().map(is_far).collect();
        let stores: SmallVec<[_; 2]> =
            task.stores.iter().copied().zip(tiled.sinks.iter().copied()).collect();

        tiled.steps =
            lower(task.program, isa, &uniform, &far, &stores, reduced, task.plan.operands.len());
        if reduced.is_none() {
            tiled.widen_tile();
        }
        if let (Some(input), [Sink::Stream]) = (tiled.copied_input(), &tiled.sinks[..]) {
            let cols = copy::BAND / task.plan.operands[input].dtype.itemsize();
            (tiled.tile.rows, tiled.tile.cols) =
                (task.plan.rows().min(4096), task.plan.cols().min(cols));
        }
        tiled
    }

    /// Lengthens runs that are cut short only for the sake of buffers which are narrow, or not there.
    pub fn widen_tile(&mut self) {
        let TiledLoop { plan, tile, steps, .. } = self;
        if !tile.flat
            && tile.rows == 1
            && plan
                .operands
                .iter()
                .all(|operand| tile.is_dense(operand) || tile.is_uniform(operand))
        {
            let widest = steps
                .temps
                .iter()
                .map(|temp| if let Temp::Run(width) = temp { *width } else { 0 })
                .max()
                .unwrap_or(0);
            let factor = if widest == 0 && steps.each_run.len() <= 1 {
                4
            } else {
                (4 / widest.max(1)).max(1)
            };
            tile.cols = plan.cols().min(factor * RUN);
        }
    }

    /// The input that is itself what is reduced, if its rows are dense and nothing else is done.
    pub fn direct_input(&self) -> Option<usize> {
        let bare = self.steps.each_run.is_empty() && self.sinks.is_empty() && !self.tile.flat;
        self.steps.reduced.filter(|&slot| {
            bare && slot < self.inputs && self.tile.is_dense(&self.plan.operands[slot])
        })
    }

    /// The input that is only copied to the one output, if that is best done with no buffer between.
    pub fn copied_input(&self) -> Option<usize> {
        let (&[Some(from)], &[sink], true) = (
            &self.steps.copies[..],
            &self.sinks[..],
            self.steps.each_run.is_empty() && self.steps.reduced.is_none(),
        ) else {
            return None;
        };
        let [input, output] =
            [self.plan.operands[..self.inputs].get(from)?, &self.plan.operands[self.inputs]];
        let whole_lines = output.strides[..output.strides.len() - 1]
            .iter()
            .fold(output.address, |bits, &stride| bits | stride as usize)
            % 64
            == 0;
        let streams = sink == Sink::Stream
            && whole_lines
            && self.plan.is_transposed(input)
            && self.tile.rows >= 16;
        (streams || sink != Sink::Stream && input.address != output.address).then_some(from)
    }

    /// A tiled loop that has yet to be given its steps.
    pub fn unlowered(plan: &'a Plan, inputs: usize, stores: usize, isa: Isa) -> TiledLoop<'a> {
        let tile = Tile::new(plan);
        let sink = |store: &Operand| match () {
            _ if !tile.is_dense(store) => Sink::Strided,
            _ if plan.operands[..inputs].iter().any(|input| input.address == store.address) => {
                Sink::Aliased
            }
            _ if plan.size() * store.dtype.itemsize() >= cache_size() && tile.run() >= 256 => {
                Sink::Stream
            }
            _ => Sink::Dense,
        };
        let sinks = plan.operands[inputs..][..stores].iter().map(sink).collect();
        TiledLoop { plan, tile, isa, inputs, sinks, steps: Steps::default() }
    }

    /// The size of the tile whose corner is `at`, which ends by row `end` at the latest.
    pub fn extent(&self, at: &[usize], end: usize) -> (usize, usize) {
        let [.., row, col] = *at else { unreachable!("a plan has two axes or more") };
        (self.tile.rows.min(end - row), self.tile.cols.min(self.plan.cols() - col))
    }

    pub fn origin(&self) -> Dims {
        smallvec![0; self.plan.shape.len()]
    }
}
