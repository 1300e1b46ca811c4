//! Runs a program over one 8-bit input as a look-up.
//!
//! Such an input has 256 values. If the other inputs vary only by channel, the program is run once
//! on all 256 for each channel, which is exact whatever it computes.

use super::steps::{Sink, Step, Temp};
use super::tile::Tile;
use super::tiled_loop::TiledLoop;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::AxisSet;
use crate::plan::{Loop, Operand, Plan};
use crate::runtime::buffer::Buffer;
use ndrs_kernels::{Isa, lookup};
use smallvec::smallvec;

const MAX_CHANNELS: usize = 16;
/// Building a table must be a small part of the work.
const USES_PER_ENTRY: usize = 16;

static BYTES: [u8; 256] = {
    let (mut bytes, mut i) = ([0; 256], 0);
    while i < 256 {
        bytes[i] = i as u8;
        i += 1;
    }
    bytes
};

/// Where each channel's entries start.
static BASES: [u16; MAX_CHANNELS] = {
    let (mut bases, mut i) = ([0; MAX_CHANNELS], 0);
    while i < MAX_CHANNELS {
        bases[i] = 256 * i as u16;
        i += 1;
    }
    bases
};

pub(super) struct Table {
    /// The operands are the index, the table, the bases if `banked`, and the output.
    plan: Plan,
    banked: bool,
    _entries: Buffer,
}

impl Table {
    /// Builds the table for a loop, if it can have one and that is quicker than computing.
    ///
    /// # Safety
    ///
    /// The loop's inputs are claimed.
    pub unsafe fn new(task: &Loop, isa: Isa) -> Result<Option<Table>> {
        let Some((index, channel)) = Table::roles(task, isa) else { return Ok(None) };
        let (plan, output) = (&task.plan, &task.plan.operands[task.inputs]);
        let (channels, width) =
            (channel.map_or(1, |axis| plan.shape[axis]), output.dtype.itemsize() as isize);
        let entries = Buffer::uninit("table", channels * 256 * width as usize)?;
        let address = entries.ptr().expose_provenance();

        let mut operands = plan.operands.clone();
        for operand in &mut operands {
            operand.strides = smallvec![channel.map_or(0, |axis| operand.strides[axis]), 0];
        }
        operands[index] = Operand {
            address: BYTES.as_ptr().expose_provenance(),
            strides: smallvec![0, 1],
            ..operands[index]
        };
        operands[task.inputs] =
            Operand { address, strides: smallvec![256 * width, width], ..*output };
        let all_values =
            Plan { shape: smallvec![channels, 256], reduced: AxisSet::default(), operands };
        let all_values = Loop { plan: all_values, stores: task.stores.clone(), ..*task };
        // SAFETY: the caller's promise, and the index and the output are this function's own.
        unsafe { super::map(&TiledLoop::new(&all_values, isa), 0) };

        let per_channel = |address, stride: isize, dtype| {
            let strides =
                (0..plan.shape.len()).map(|axis| if Some(axis) == channel { stride } else { 0 });
            Operand { address, strides: strides.collect(), dtype }
        };
        let table = per_channel(address, 256 * width, output.dtype);
        let banked = !Tile::new(plan).is_uniform(&table);
        let mut operands = smallvec![plan.operands[index].clone(), table, output.clone()];
        if banked {
            let bases = per_channel(BASES.as_ptr().expose_provenance(), 2, DType::U16);
            operands = smallvec![
                plan.operands[index].clone(),
                per_channel(address, 0, output.dtype),
                bases,
                output.clone()
            ];
        }
        Ok(Some(Table {
            plan: Plan { operands, shape: plan.shape.clone(), ..*plan },
            banked,
            _entries: entries,
        }))
    }

    /// The input that is the index, and the axis that is the channel.
    fn roles(task: &Loop, isa: Isa) -> Option<(usize, Option<usize>)> {
        let (plan, inputs) = (&task.plan, &task.plan.operands[..task.inputs]);
        if plan.size() < 256 * USES_PER_ENTRY || task.reduce.is_some() || task.stores.len() != 1 {
            return None;
        }
        let index = (0..inputs.len()).max_by_key(|&input| inputs[input].distinct(&plan.shape))?;
        let others = || inputs.iter().enumerate().filter(|&(input, _)| input != index);
        let mut varying = (0..plan.shape.len())
            .filter(|&axis| others().any(|(_, other)| other.strides[axis] != 0));
        let channel = varying.next();
        let channels = channel.map_or(1, |axis| plan.shape[axis]);
        let banked = others().any(|(_, other)| !Tile::new(plan).is_uniform(other));
        let is_eligible = inputs[index].dtype.itemsize() == 1
            && task.program.cost()
                >= lookup::cost(plan.operands[task.inputs].dtype.itemsize(), banked, isa)
            && !Tile::new(plan).is_uniform(&inputs[index])
            && varying.next().is_none()
            && channels <= MAX_CHANNELS
            && plan.size() >= channels * 256 * USES_PER_ENTRY;
        is_eligible.then_some((index, channel))
    }

    pub fn tiled_loop(&self, isa: Isa) -> TiledLoop<'_> {
        let inputs = self.plan.operands.len() - 1;
        let mut tiled = TiledLoop::unlowered(&self.plan, inputs, 1, isa);
        let width = self.plan.operands[inputs].dtype.itemsize();
        let kernel = if self.banked { lookup::banked(width) } else { lookup::single(width, isa) };
        let buffered = tiled.sinks[0] != Sink::Dense;
        tiled.steps.temps.extend(buffered.then_some(Temp::Run(width)));
        let out = inputs + usize::from(buffered);
        tiled.steps.copies.push(buffered.then_some(out));
        let kernel = kernel.expect("every numeric width has a look-up");
        tiled.steps.each_run.push(Step::Kernel { kernel, out, args: [0, 1, 2], once: false });
        tiled.widen_tile();
        tiled
    }
}
