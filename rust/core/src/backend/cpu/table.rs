//! Runs a program over one input of 8 or 16 bits as a look-up.
//!
//! Such an input has 256 or 65,536 values. If the other inputs vary only by channel, the program is run
//! once on all of those for each channel, which is exact whatever it computes.

use super::map;
use super::steps::{Sink, Step, Temp};
use super::tile::Tile;
use super::tiled_loop::TiledLoop;
use crate::dtype::DType;
use crate::layout::{AxisSet, Strides};
use crate::plan::{Loop, Operand, Plan};
use crate::program::{Expr, Instr, Op};
use ndrs_kernels::{Isa, Kernel, lookup};
use smallvec::smallvec;

const MAX_CHANNELS: usize = 16;
/// The values of a 16-bit input.
const WIDE_ENTRIES: usize = 1 << 16;
/// Building a table must be a small part of the work.
const USES_PER_ENTRY: usize = 16;

/// Where each channel's entries start.
static BASES: [u16; MAX_CHANNELS] = {
    let mut bases = [0; MAX_CHANNELS];
    let mut channel = 0;
    while channel < MAX_CHANNELS {
        bases[channel] = 256 * channel as u16;
        channel += 1;
    }
    bases
};

pub(super) struct Table {
    /// The operands are the index, the table, the bases if it is banked, and the output.
    plan: Plan,
    kernel: Kernel,
    _entries: Vec<u8>,
}

impl Table {
    /// Builds the table for a loop, if it can have one and that is quicker than computing.
    ///
    /// # Safety
    ///
    /// The loop's inputs are claimed.
    pub unsafe fn new(task: &Loop, isa: Isa) -> Option<Table> {
        let plan = &task.plan;
        if !is_worth_building(plan, 1) || task.reduce.is_some() || task.stores.len() != 1 {
            return None;
        }
        let index = largest_input(task)?;
        let tile = Tile::new(plan);
        let index_width = plan.operands[index].dtype.itemsize();
        if !matches!(index_width, 1 | 2) || tile.is_uniform(&plan.operands[index]) {
            return None;
        }

        let others =
            || (0..task.inputs).filter(|&input| input != index).map(|input| &plan.operands[input]);
        let mut varying_axes =
            (0..plan.shape.len()).filter(|&axis| others().any(|other| other.strides[axis] != 0));
        let channel_axis = varying_axes.next();
        let channels = channel_axis.map_or(1, |axis| plan.shape[axis]);
        if varying_axes.next().is_some() || channels > MAX_CHANNELS {
            return None;
        }

        let output = &plan.operands[task.inputs];
        let width = output.dtype.itemsize();
        // If the channel changes within a run, each element needs its channel's base.
        let is_banked = others().any(|other| !tile.is_uniform(other));
        let kernel = if index_width == 2 {
            let is_quicker = channel_axis.is_none()
                && plan.size() >= WIDE_ENTRIES * USES_PER_ENTRY
                && task.program.cost() > lookup::wide_cost(isa)
                && !task.program.instrs.iter().any(is_slow_for_huge_values);
            lookup::wide(width).filter(|_| is_quicker)?
        } else if !is_worth_building(plan, channels)
            || task.program.cost() < lookup::cost(width, is_banked, isa)
        {
            return None;
        } else if is_banked {
            lookup::banked(width)?
        } else {
            lookup::single(width, isa)?
        };

        // SAFETY: the inputs are claimed, the index has 8 or 16 bits, and the others vary only by channel.
        let entries = unsafe { tabulate(task, index, channel_axis, isa) };
        let per_channel = |start: *const u8, stride: usize, dtype: DType| {
            let mut strides = Strides::from_elem(0, plan.shape.len());
            if let Some(axis) = channel_axis {
                strides[axis] = stride as isize;
            }
            Operand { address: start.expose_provenance(), strides, dtype }
        };
        let index = plan.operands[index].clone();
        let operands = if is_banked {
            let table = per_channel(entries.as_ptr(), 0, output.dtype);
            let bases = per_channel(BASES.as_ptr().cast(), size_of::<u16>(), DType::U16);
            smallvec![index, table, bases, output.clone()]
        } else {
            let table = per_channel(entries.as_ptr(), 256 * width, output.dtype);
            smallvec![index, table, output.clone()]
        };
        let plan = Plan { operands, shape: plan.shape.clone(), reduced: plan.reduced };
        Some(Table { plan, kernel, _entries: entries })
    }

    /// The loop that does the look-ups.
    pub fn tiled_loop(&self, isa: Isa) -> TiledLoop<'_> {
        let output = self.plan.operands.len() - 1;
        let width = self.plan.operands[output].dtype.itemsize();
        let kernel = self.kernel;

        let mut tiled = TiledLoop::unlowered(&self.plan, output, 1, isa);
        let mut out = output;
        if tiled.sinks[0] == Sink::Dense {
            tiled.steps.copies.push(None);
        } else {
            // The results go to a buffer, whose slot follows the operands', and are copied from there.
            out += 1;
            tiled.steps.temps.push(Temp::Run(width));
            tiled.steps.copies.push(Some(out));
        }
        tiled.steps.each_run.push(Step::Kernel { kernel, out, args: [0, 1, 2], once: false });
        tiled.widen_tile();
        tiled
    }
}

/// Whether an instruction's kernel redoes huge operands one at a time. Real data has few of those, but
/// nearly half of all bfloat16 are.
fn is_slow_for_huge_values(instr: &Instr) -> bool {
    use Op::{Cos, FloorDivide, Remainder, Sin, Tan};
    instr.dtype.is_complex()
        || matches!(instr.expr, Expr::Apply(Sin | Cos | Tan | FloorDivide | Remainder, _))
}

/// The input with the most elements of its own.
pub(super) fn largest_input(task: &Loop) -> Option<usize> {
    (0..task.inputs).max_by_key(|&input| task.plan.operands[input].distinct(&task.plan.shape))
}

/// Whether a loop is long enough to repay a table of 256 entries for this many channels.
pub(super) fn is_worth_building(plan: &Plan, channels: usize) -> bool {
    plan.size() >= channels * 256 * USES_PER_ENTRY
}

/// The loop's one result for each channel and each value of input `index`, channel by channel.
///
/// # Safety
///
/// The loop's inputs are claimed. Input `index` has 8 or 16 bits, and the others vary along
/// `channel_axis` alone.
pub(super) unsafe fn tabulate(
    task: &Loop,
    index: usize,
    channel_axis: Option<usize>,
    isa: Isa,
) -> Vec<u8> {
    let index_width = task.plan.operands[index].dtype.itemsize();
    debug_assert!(task.stores.len() == 1 && matches!(index_width, 1 | 2));
    let every_word: Vec<[u8; 2]>;
    let indices = if index_width == 1 {
        &lookup::EVERY_BYTE
    } else {
        every_word = (0..WIDE_ENTRIES).map(|value| (value as u16).to_le_bytes()).collect();
        every_word.as_flattened()
    };
    let values = indices.len() / index_width;
    let channels = channel_axis.map_or(1, |axis| task.plan.shape[axis]);
    let width = task.plan.operands[task.inputs].dtype.itemsize();
    let mut entries = vec![0u8; channels * values * width];

    let mut operands = task.plan.operands.clone();
    for operand in &mut operands {
        let channel_stride = channel_axis.map_or(0, |axis| operand.strides[axis]);
        operand.strides = smallvec![channel_stride, 0];
    }
    operands[index].address = indices.as_ptr().expose_provenance();
    operands[index].strides = smallvec![0, index_width as isize];
    operands[task.inputs].address = entries.as_mut_ptr().expose_provenance();
    operands[task.inputs].strides = smallvec![(values * width) as isize, width as isize];

    let plan = Plan { shape: smallvec![channels, values], reduced: AxisSet::default(), operands };
    let every_value = Loop { plan, stores: task.stores.clone(), ..*task };
    // SAFETY: `indices` has a row of the plan, and `entries` has room for all of its results. The other
    // inputs are claimed, and are read only along their channels.
    unsafe { map::run(&TiledLoop::new(&every_value, isa), every_value.work()) };
    entries
}
