//! Turns a program into steps over runs of elements.
//!
//! Consecutive instructions of one type become one chain for the register machine, which has a single
//! accumulator. Everything else is a slice kernel between buffers that stay in the L1 cache. A value
//! that is *uniform*, or the same all along a run, is computed once per run.

use super::chain_form::{Choice, chain_code};
use super::steps::{Sink, Slot, Step, Steps, Temp};
use crate::dtype::{DType, Item};
use crate::program::{Cast, Expr, Instr, Program, Value};
use ndrs_kernels::chain::{self, Code, LaneType};
use ndrs_kernels::{Isa, Kernel};
use smallvec::{SmallVec, smallvec};

/// How a loop reads one input.
#[derive(Clone, Copy, Debug)]
pub(super) struct Input {
    /// Whether the input has one value for a whole run.
    pub uniform: bool,
    /// Whether its runs are dense, and it is too large for a core's own cache.
    pub is_large: bool,
}

/// A value that a loop writes to an output.
#[derive(Clone, Copy, Debug)]
pub(super) struct Store {
    pub value: Value,
    pub sink: Sink,
}

/// How often a value changes. An instruction's result changes as often as its most changeable operand.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Varies {
    Never,
    PerRun,
    #[default]
    PerElement,
}

/// What is known of a value at the current point of lowering.
#[derive(Clone, Copy, Default)]
struct ValueState {
    /// The instructions and outputs that have yet to read it.
    uses_left: usize,
    varies: Varies,
    /// Where it is in memory. Only the value in the accumulator can be live without a slot.
    slot: Option<Slot>,
    /// For a uniform value, the run that repeats it.
    repeated: Option<Slot>,
    /// Whether `slot` is a buffer that can be reused after the last use.
    is_temporary: bool,
    /// Whether its instruction has been put off until its first use.
    is_waiting: bool,
}

/// A buffer whose value is no longer needed.
struct FreeBuffer {
    slot: Slot,
    width: usize,
}

struct Lowering<'a> {
    program: &'a Program,
    isa: Isa,
    inputs: &'a [Input],
    stores: &'a [Store],
    /// The slot of the first [`Temp`].
    first_temp: Slot,
    /// For each store, whether a step writes it directly.
    written: SmallVec<[bool; 2]>,
    values: SmallVec<[ValueState; 8]>,
    free: SmallVec<[FreeBuffer; 4]>,
    /// The value in the accumulator.
    accumulator: Option<Value>,
    /// Where the open chain starts in [`Steps::chain`].
    chain_start: usize,
    /// The type that the open chain computes in.
    lane: LaneType,
    /// How many of the first [`Temp`]s the steps before the open chain may use.
    shared_temps: usize,
    /// How many steps at the front of [`Steps::each_run`] compute uniform values.
    uniform_steps: usize,
    steps: Steps,
}

/// Lowers `program`, for a loop that has `operands` operands: first the inputs, then the stores, then
/// any others. `reduced` is the value that the loop reduces, if there is one.
pub(super) fn lower(
    program: &Program,
    isa: Isa,
    inputs: &[Input],
    stores: &[Store],
    reduced: Option<Value>,
    operands: usize,
) -> Steps {
    debug_assert!(inputs.len() + stores.len() <= operands);
    // A loop that only copies an input needs no steps, even to repeat one that is uniform.
    if let ([Store { value, sink: Sink::Dense }], None) = (stores, reduced)
        && let Expr::Input(input) = program.instrs[*value].expr
    {
        return Steps { copies: smallvec![Some(input)], ..Steps::default() };
    }
    let results = stores.iter().map(|store| store.value).chain(reduced);
    let mut lowering = Lowering {
        program,
        isa,
        inputs,
        stores,
        first_temp: operands,
        written: smallvec![false; stores.len()],
        values: count_uses(program, results.clone()),
        free: SmallVec::new(),
        accumulator: None,
        chain_start: 0,
        lane: LaneType::F32,
        shared_temps: 0,
        uniform_steps: 0,
        steps: Steps::default(),
    };
    for (value, instr) in program.instrs.iter().enumerate() {
        if lowering.values[value].uses_left == 0 {
            continue;
        }
        if lowering.can_wait_for_use(instr) {
            lowering.values[value].is_waiting = true;
        } else {
            for_each_operand(program, instr, |operand| lowering.lower_if_waiting(operand));
            lowering.lower_instr(value, instr);
        }
    }
    results.for_each(|result| lowering.lower_if_waiting(result));
    lowering.end_chain();
    for (index, store) in stores.iter().enumerate() {
        let source =
            if lowering.written[index] { None } else { Some(lowering.run_of(store.value)) };
        lowering.steps.copies.push(source);
    }
    lowering.steps.reduced = reduced.map(|value| lowering.run_of(value));
    lowering.steps
}

/// The initial state of each value. One that no result depends on has no uses.
fn count_uses(
    program: &Program,
    results: impl Iterator<Item = Value>,
) -> SmallVec<[ValueState; 8]> {
    let mut values: SmallVec<[_; 8]> = smallvec![ValueState::default(); program.instrs.len()];
    for result in results {
        values[result].uses_left += 1;
    }
    for (value, instr) in program.instrs.iter().enumerate().rev() {
        if values[value].uses_left == 0 {
            continue;
        }
        for_each_operand(program, instr, |operand| values[operand].uses_left += 1);
    }
    values
}

/// Visits the values that an instruction reads once it is lowered.
fn for_each_operand(program: &Program, instr: &Instr, visit: impl FnMut(Value)) {
    let choice = Choice::of(program, instr).map(|choice| choice.operands());
    let operands = choice.as_ref().map_or(instr.args(), |operands| operands);
    operands.iter().copied().for_each(visit);
}

// Choosing how to compute each instruction.
impl Lowering<'_> {
    /// Whether an instruction only converts an input. Left until its first use, it goes straight to
    /// the accumulator, and is not saved and loaded again.
    fn can_wait_for_use(&self, instr: &Instr) -> bool {
        let Expr::Cast(_, from) = instr.expr else { return false };
        // An input that is also an output must be read before it is written.
        matches!(self.program.instrs[from].expr, Expr::Input(_))
            && self.stores.iter().all(|store| store.sink != Sink::Aliased)
    }

    fn lower_if_waiting(&mut self, value: Value) {
        if std::mem::take(&mut self.values[value].is_waiting) {
            self.lower_instr(value, &self.program.instrs[value]);
        }
    }

    fn lower_instr(&mut self, value: Value, instr: &Instr) {
        if let Some(choice) = Choice::of(self.program, instr) {
            return self.chain_choice(value, choice);
        }
        match instr.expr {
            Expr::Input(input) => {
                self.values[value].slot = Some(input);
                if self.inputs[input].uniform {
                    self.values[value].varies = Varies::PerRun;
                }
            }
            Expr::Const(item) => {
                self.values[value].slot = Some(self.new_temp(Temp::Scalar(item)));
                self.values[value].varies = Varies::Never;
            }
            _ if instr.args().iter().all(|&arg| self.is_uniform(arg)) => {
                self.lower_uniform(value, instr)
            }
            Expr::Cast(Cast::Plain, from) => self.lower_cast(value, instr, from),
            Expr::Apply(op, [left, right, last]) => {
                let code = chain_code(op, self.program.dtype(last));
                let Some((lane, code)) = code.filter(|_| !self.is_lone_op(value, instr)) else {
                    return self.lower_kernel(value, instr);
                };
                self.switch_lanes(lane);
                if op.arity() == 1 {
                    self.chain_unary(value, code, left)
                } else {
                    self.chain_binary(value, code, left, right)
                }
            }
            _ => self.lower_kernel(value, instr),
        }
    }

    /// Whether an instruction is all the work of a loop over large inputs. There is nothing to keep
    /// in registers then, and its slice kernel has less to do than the machine.
    fn is_lone_op(&self, value: Value, instr: &Instr) -> bool {
        let is_large_input = |&arg: &Value| match self.program.instrs[arg].expr {
            Expr::Input(input) => self.inputs[input].is_large,
            _ => false,
        };
        matches!(self.stores, [store] if store.value == value && store.sink == Sink::Dense)
            && instr.args().iter().all(is_large_input)
    }

    /// Lowers a cast to a load or a store of the register machine, if it has one for these dtypes.
    fn lower_cast(&mut self, value: Value, instr: &Instr, from: Value) {
        let from_dtype = self.program.dtype(from);
        if instr.dtype == DType::F32
            && let Some(load) = Code::load(from_dtype.elem())
        {
            self.switch_lanes(LaneType::F32);
            self.spill();
            let slot = self.run_of(from);
            self.emit(load, slot);
            self.release(from);
            self.set_accumulator(value);
        } else if from_dtype == DType::F32
            && let Some(store) = Code::store(instr.dtype.elem())
        {
            self.switch_lanes(LaneType::F32);
            self.load(from);
            self.release(from);
            self.write_outputs(value, store);
            self.save(value, store);
        } else {
            self.lower_kernel(value, instr);
        }
    }

    /// Lowers an instruction whose operands are all uniform to a kernel over one element.
    fn lower_uniform(&mut self, value: Value, instr: &Instr) {
        let out = self.new_temp(Temp::Scalar(Item([0; 16])));
        let mut args = [0; 3];
        let mut varies = Varies::Never;
        for (slot, &arg) in args.iter_mut().zip(instr.args()) {
            *slot = self.slot_of(arg);
            varies = varies.max(self.values[arg].varies);
        }
        let kernel = self.slice_kernel(instr);
        self.add_uniform_step(Step::Kernel { kernel, out, args, once: true }, varies);
        self.values[value].slot = Some(out);
        self.values[value].varies = varies;
    }

    /// Lowers an instruction to a slice kernel over the run.
    fn lower_kernel(&mut self, value: Value, instr: &Instr) {
        self.end_chain();
        let mut args = [0; 3];
        for (slot, &arg) in args.iter_mut().zip(instr.args()) {
            *slot = self.run_of(arg);
        }
        let takes_result = |store: &Store| {
            store.value == value && matches!(store.sink, Sink::Dense | Sink::Strided)
        };
        let out = match self.stores.iter().position(takes_result) {
            Some(index) => {
                self.written[index] = true;
                let slot = self.inputs.len() + index;
                self.values[value].slot = Some(slot);
                slot
            }
            None => self.allocate(value),
        };
        let kernel = self.slice_kernel(instr);
        self.steps.each_run.push(Step::Kernel { kernel, out, args, once: false });
        self.shared_temps = self.steps.temps.len();
        for &arg in instr.args() {
            self.release(arg);
        }
    }

    fn slice_kernel(&self, instr: &Instr) -> Kernel {
        let kernel = match instr.expr {
            Expr::Cast(cast, from) => cast.kernel(self.program.dtype(from), instr.dtype, self.isa),
            Expr::Apply(op, [.., last]) => op.kernel(self.program.dtype(last), self.isa),
            Expr::Input(_) | Expr::Const(_) => None,
        };
        kernel.expect("programs hold only casts and ops that have kernels")
    }

    /// Adds a step for a uniform value, ahead of every step that works on whole runs.
    fn add_uniform_step(&mut self, step: Step, varies: Varies) {
        if varies == Varies::Never {
            self.steps.setup.push(step);
        } else {
            self.steps.each_run.insert(self.uniform_steps, step);
            self.uniform_steps += 1;
        }
    }
}

// Keeping track of where values are.
impl Lowering<'_> {
    fn is_uniform(&self, value: Value) -> bool {
        self.values[value].varies != Varies::PerElement
    }

    fn new_temp(&mut self, temp: Temp) -> Slot {
        self.steps.temps.push(temp);
        self.first_temp + self.steps.temps.len() - 1
    }

    /// Gives `value` a buffer. A chain works block by block, so only a buffer of the same width is
    /// safe to reuse within it.
    fn allocate(&mut self, value: Value) -> Slot {
        let width = self.program.dtype(value).itemsize();
        let slot = match self.free.iter().rposition(|free| free.width == width) {
            Some(index) => self.free.remove(index).slot,
            None => self.new_temp(Temp::Run(width)),
        };
        self.values[value].slot = Some(slot);
        self.values[value].is_temporary = true;
        slot
    }

    /// Counts one use of `value`, and frees its buffer after the last.
    fn release(&mut self, value: Value) {
        let state = &mut self.values[value];
        state.uses_left -= 1;
        if state.uses_left == 0
            && state.is_temporary
            && let Some(slot) = state.slot
        {
            self.free.push(FreeBuffer { slot, width: self.program.dtype(value).itemsize() });
        }
    }

    /// Where `value` is in memory. If it is only in the accumulator, this saves it first.
    fn slot_of(&mut self, value: Value) -> Slot {
        self.save(value, Code::Store);
        self.values[value].slot.expect("a value that is still used has been saved")
    }

    /// Where `value` is as a whole run. A uniform value is repeated to make one.
    fn run_of(&mut self, value: Value) -> Slot {
        let slot = self.slot_of(value);
        if !self.is_uniform(value) {
            return slot;
        }
        if let Some(repeated) = self.values[value].repeated {
            return repeated;
        }
        let width = self.program.dtype(value).itemsize();
        let out = self.new_temp(Temp::Run(width));
        self.add_uniform_step(Step::Fill { out, from: slot, width }, self.values[value].varies);
        self.values[value].repeated = Some(out);
        out
    }
}

// Writing chains for the register machine.
impl Lowering<'_> {
    fn emit(&mut self, code: Code, slot: Slot) {
        self.steps.chain.push(chain::Instr::new(code, slot as u32));
    }

    /// Stores the accumulator to a buffer as `value`, if `value` will be used and has no slot yet.
    fn save(&mut self, value: Value, store: Code) {
        if self.values[value].uses_left > 0 && self.values[value].slot.is_none() {
            let slot = self.allocate(value);
            self.emit(store, slot);
        }
    }

    /// Empties the accumulator, saving its value if that is still needed.
    fn spill(&mut self) {
        if let Some(value) = self.accumulator.take() {
            self.save(value, Code::Store);
        }
    }

    /// Closes the open chain, if it has any instructions, and makes it a step.
    fn end_chain(&mut self) {
        self.spill();
        self.localise_spills();
        let instrs = self.chain_start..self.steps.chain.len();
        self.chain_start = instrs.end;
        if !instrs.is_empty() {
            let streams = chain::Streams::default();
            self.steps.each_run.push(Step::Chain { lane: self.lane, instrs, streams });
        }
    }

    /// Shrinks the buffers that only the open chain uses to one block, so that they take less cache.
    fn localise_spills(&mut self) {
        let instrs = &mut self.steps.chain[self.chain_start..];
        self.free.retain(|free| {
            let temp = free.slot - self.first_temp;
            let slot = free.slot as u32;
            if temp < self.shared_temps
                || free.width != self.lane.width()
                || instrs.iter().any(|instr| instr.compared.contains(&slot))
            {
                return true;
            }
            self.steps.temps[temp] = Temp::Block;
            for instr in instrs.iter_mut().filter(|instr| instr.slot == slot) {
                instr.is_local = true;
            }
            false
        });
        self.shared_temps = self.steps.temps.len();
    }

    /// Makes the open chain one that computes in `lane`.
    fn switch_lanes(&mut self, lane: LaneType) {
        if self.lane != lane {
            self.end_chain();
            self.lane = lane;
        }
    }

    /// Brings `value`, which the open chain's lanes hold, into the accumulator.
    fn load(&mut self, value: Value) {
        if self.accumulator != Some(value) {
            self.spill();
            let slot = self.slot_of(value);
            let code = if self.is_uniform(value) { Code::LoadK } else { Code::Load };
            self.emit(code, slot);
            self.accumulator = Some(value);
        }
    }

    /// Writes the accumulator with `code` straight to each output of `value` that allows it.
    fn write_outputs(&mut self, value: Value, code: Code) {
        for (index, store) in self.stores.iter().enumerate() {
            if store.value != value {
                continue;
            }
            let slot = self.inputs.len() + index;
            if store.sink == Sink::Stream {
                // A streamed output is not in the cache, so it does not become the value's slot.
                let Some(streaming) = code.streamed() else { continue };
                self.emit(streaming, slot);
            } else {
                self.emit(code, slot);
                self.values[value].slot = Some(slot);
            }
            self.written[index] = true;
            self.release(value);
        }
    }

    /// Notes that the last instruction left `value` in the accumulator.
    fn set_accumulator(&mut self, value: Value) {
        self.accumulator = Some(value);
        self.write_outputs(value, Code::Store);
    }

    /// Saves `operand`, which the next instruction overwrites in the accumulator, if it has more uses
    /// than that instruction's `own_uses`.
    fn save_if_used_later(&mut self, operand: Value, own_uses: usize) {
        if self.values[operand].uses_left > own_uses {
            self.save(operand, Code::Store);
        }
    }

    fn chain_unary(&mut self, value: Value, code: Code, operand: Value) {
        self.load(operand);
        self.save_if_used_later(operand, 1);
        self.emit(code, 0);
        self.release(operand);
        self.set_accumulator(value);
    }

    /// The form of the binary `code` that reads `operand` from its slot.
    fn code_for(&self, code: Code, operand: Value) -> Code {
        if self.is_uniform(operand) {
            code.uniform().expect("every binary code has a uniform form")
        } else {
            code
        }
    }

    fn chain_binary(&mut self, value: Value, code: Code, left: Value, right: Value) {
        if left == right && code == Code::Mul {
            // A square reads its operand once, not twice.
            self.release(right);
            return self.chain_unary(value, Code::Square, left);
        }
        // Swapping the operands saves a load if the right one is in the accumulator already, or if the
        // left one can be read as a scalar.
        let prefers_swap = self.accumulator == Some(right) || self.is_uniform(left);
        let (code, in_accumulator, in_memory) = match self.code_for(code, left).swapped() {
            Some(swapped) if prefers_swap => (swapped, right, left),
            _ => (self.code_for(code, right), left, right),
        };
        self.load(in_accumulator);
        let slot = self.slot_of(in_memory);
        self.save_if_used_later(in_accumulator, 1);
        self.emit(code, slot);
        self.release(left);
        self.release(right);
        self.set_accumulator(value);
    }

    fn chain_choice(&mut self, value: Value, choice: Choice) {
        let Choice { lane, code, compared, then, otherwise } = choice;
        self.switch_lanes(lane);
        let prefers_swap = self.accumulator == Some(then) || self.is_uniform(then);
        let (code, in_accumulator, in_memory) = match code.swapped() {
            Some(swapped) if prefers_swap => (swapped, then, otherwise),
            _ => (code, otherwise, then),
        };
        self.load(in_accumulator);
        let slot = self.run_of(in_memory) as u32;
        let compared = compared.map(|side| self.run_of(side) as u32);
        self.save_if_used_later(in_accumulator, 1);
        self.steps.chain.push(chain::Instr { compared, ..chain::Instr::new(code, slot) });
        for operand in choice.operands() {
            self.release(operand);
        }
        self.set_accumulator(value);
    }
}

#[cfg(test)]
mod tests;
