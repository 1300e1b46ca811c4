//! Turns a program into steps over runs of elements.
//!
//! Consecutive float32 instructions become one chain for the register machine. Everything else is a
//! slice kernel between buffers that stay in the L1 cache. What depends only on values that are
//! uniform along a run is computed once per run.

use super::steps::{Sink, Slot, Step, Steps, Temp};
use crate::dtype::{DType, Item};
use crate::program::{Cast, Expr, Instr, Op, Program, Value};
use ndrs_kernels::chain::{self, Code};
use ndrs_kernels::{Isa, Kernel};
use smallvec::{SmallVec, smallvec};

/// What is known of a value.
#[derive(Clone, Copy, Default)]
struct State {
    uses: usize,
    uniform: bool,
    constant: bool,
    home: Option<Slot>,
    /// For a uniform value, the run that repeats it.
    filled: Option<Slot>,
    /// Whether its home can be reused after its last use.
    temporary: bool,
}

struct Lowering<'a> {
    program: &'a Program,
    isa: Isa,
    inputs: usize,
    operands: usize,
    stores: &'a [(Value, Sink)],
    written: SmallVec<[bool; 2]>,
    values: SmallVec<[State; 8]>,
    free: SmallVec<[(usize, Slot); 4]>,
    /// The value in the accumulator, and where the open chain starts.
    held: Option<Value>,
    chain_start: usize,
    /// How many of the first steps are for uniform values.
    prelude: usize,
    steps: Steps,
}

/// Lowers `program`. The operands are one per entry of `uniform`, then the stores, and then any others
/// up to `operands`. Inputs that are `far` are fetched ahead of their use.
pub(super) fn lower(
    program: &Program,
    isa: Isa,
    uniform: &[bool],
    far: &[bool],
    stores: &[(Value, Sink)],
    reduced: Option<Value>,
    operands: usize,
) -> Steps {
    let mut values: SmallVec<[State; 8]> = smallvec![State::default(); program.instrs.len()];
    for value in stores.iter().map(|store| store.0).chain(reduced) {
        values[value].uses += 1;
    }
    for (value, instr) in program.instrs.iter().enumerate().rev() {
        if values[value].uses > 0 {
            instr.args().iter().for_each(|&arg| values[arg].uses += 1);
        }
    }
    let mut lowering = Lowering {
        program,
        isa,
        inputs: uniform.len(),
        operands,
        stores,
        written: smallvec![false; stores.len()],
        values,
        free: SmallVec::new(),
        held: None,
        chain_start: 0,
        prelude: 0,
        steps: Steps::default(),
    };
    for (value, instr) in program.instrs.iter().enumerate() {
        if lowering.values[value].uses > 0 {
            lowering.instr(value, instr, uniform);
        }
    }
    lowering.end_chain();
    if let Some(Step::Chain(last)) =
        lowering.steps.each_run.iter_mut().rfind(|step| matches!(step, Step::Chain(_)))
    {
        let fetches = (0..far.len()).filter(|&input| far[input]);
        lowering
            .steps
            .chain
            .extend(fetches.map(|input| chain::Instr { code: Code::Fetch, slot: input as u32 }));
        last.end = lowering.steps.chain.len();
    }
    for (store, &(value, _)) in stores.iter().enumerate() {
        let from = (!lowering.written[store]).then(|| lowering.run_of(value));
        lowering.steps.copies.push(from);
    }
    lowering.steps.reduced = reduced.map(|value| lowering.run_of(value));
    lowering.steps
}

fn chain_code(op: Op) -> Option<Code> {
    Some(match op {
        Op::Add => Code::Add,
        Op::Subtract => Code::Sub,
        Op::Multiply => Code::Mul,
        Op::Divide => Code::Div,
        Op::Minimum => Code::Min,
        Op::Maximum => Code::Max,
        Op::Negative => Code::Neg,
        Op::Abs => Code::Abs,
        Op::Sqrt => Code::Sqrt,
        Op::Round => Code::Round,
        Op::Square => Code::Square,
        _ => return None,
    })
}

impl Lowering<'_> {
    fn instr(&mut self, value: Value, instr: &Instr, uniform_inputs: &[bool]) {
        let f32_args = instr.args().iter().all(|&arg| self.program.dtype(arg) == DType::F32);
        match instr.expr {
            Expr::Input(input) => {
                self.values[value].home = Some(input);
                self.values[value].uniform = uniform_inputs[input];
            }
            Expr::Const(item) => {
                let home = Some(self.temp(Temp::Cell(item)));
                self.values[value] =
                    State { home, uniform: true, constant: true, ..self.values[value] };
            }
            _ if instr.args().iter().all(|&arg| self.values[arg].uniform) => {
                self.once(value, instr)
            }
            Expr::Cast(Cast::Plain, from) => {
                let load = Code::load(self.program.dtype(from).elem())
                    .filter(|_| instr.dtype == DType::F32);
                match (load, Code::store(instr.dtype.elem()).filter(|_| f32_args)) {
                    (Some(load), _) => {
                        self.spill();
                        let slot = self.run_of(from);
                        self.emit(load, slot);
                        self.used(from);
                        self.computed(value);
                    }
                    (_, Some(store)) => {
                        self.hold(from);
                        self.used(from);
                        self.store(value, store);
                        self.keep(value, store);
                    }
                    _ => self.kernel(value, instr),
                }
            }
            Expr::Apply(op, [a, b, _]) if f32_args => match chain_code(op) {
                Some(code) => self.arithmetic(value, code, a, (op.arity() == 2).then_some(b)),
                None => self.kernel(value, instr),
            },
            _ => self.kernel(value, instr),
        }
    }

    fn temp(&mut self, temp: Temp) -> Slot {
        self.steps.temps.push(temp);
        self.operands + self.steps.temps.len() - 1
    }

    /// Gives `value` a buffer. A chain works block by block, so only a buffer of the same width is
    /// safe to reuse within it.
    fn allocate(&mut self, value: Value) -> Slot {
        let width = self.program.dtype(value).itemsize();
        let slot = match self.free.iter().rposition(|free| free.0 == width) {
            Some(at) => self.free.remove(at).1,
            None => self.temp(Temp::Run(width)),
        };
        self.values[value] = State { home: Some(slot), temporary: true, ..self.values[value] };
        slot
    }

    fn used(&mut self, value: Value) {
        let state = &mut self.values[value];
        state.uses -= 1;
        if let (0, true, Some(slot)) = (state.uses, state.temporary, state.home) {
            self.free.push((self.program.dtype(value).itemsize(), slot));
        }
    }

    fn slice_kernel(&self, instr: &Instr) -> Kernel {
        let kernel = match instr.expr {
            Expr::Cast(cast, from) => cast.kernel(self.program.dtype(from), instr.dtype, self.isa),
            Expr::Apply(op, args) => op.kernel(self.program.dtype(args[2]), self.isa),
            Expr::Input(_) | Expr::Const(_) => None,
        };
        kernel.expect("programs hold only casts and ops that have kernels")
    }

    fn before_runs(&mut self, step: Step, constant: bool) {
        if constant {
            self.steps.setup.push(step);
        } else {
            self.steps.each_run.insert(self.prelude, step);
            self.prelude += 1;
        }
    }

    fn once(&mut self, value: Value, instr: &Instr) {
        let (out, mut args) = (self.temp(Temp::Cell(Item([0; 16]))), [0; 3]);
        for (slot, &arg) in args.iter_mut().zip(instr.args()) {
            *slot = self.home(arg);
        }
        let constant = instr.args().iter().all(|&arg| self.values[arg].constant);
        self.before_runs(
            Step::Kernel { kernel: self.slice_kernel(instr), out, args, once: true },
            constant,
        );
        self.values[value] =
            State { home: Some(out), uniform: true, constant, ..self.values[value] };
    }

    /// Where `value` is in memory. Only the accumulator's value can be without a home.
    fn home(&mut self, value: Value) -> Slot {
        self.keep(value, Code::StoreF32);
        self.values[value].home.expect("a value that is still used has been kept")
    }

    /// Where `value` is as a whole run.
    fn run_of(&mut self, value: Value) -> Slot {
        let (from, State { uniform, constant, filled, .. }) =
            (self.home(value), self.values[value]);
        if !uniform {
            return from;
        }
        filled.unwrap_or_else(|| {
            let width = self.program.dtype(value).itemsize();
            let out = self.temp(Temp::Run(width));
            self.before_runs(Step::Fill { out, from, width }, constant);
            *self.values[value].filled.insert(out)
        })
    }

    fn kernel(&mut self, value: Value, instr: &Instr) {
        self.end_chain();
        let mut args = [0; 3];
        for (slot, &arg) in args.iter_mut().zip(instr.args()) {
            *slot = self.run_of(arg);
        }
        let out =
            match self.stores.iter().position(|store| {
                store.0 == value && matches!(store.1, Sink::Dense | Sink::Strided)
            }) {
                Some(store) => {
                    self.written[store] = true;
                    *self.values[value].home.insert(self.inputs + store)
                }
                None => self.allocate(value),
            };
        self.steps.each_run.push(Step::Kernel {
            kernel: self.slice_kernel(instr),
            out,
            args,
            once: false,
        });
        instr.args().iter().for_each(|&arg| self.used(arg));
    }

    fn emit(&mut self, code: Code, slot: Slot) {
        self.steps.chain.push(chain::Instr { code, slot: slot as u32 });
    }

    /// Stores the accumulator as `value`, if that will be used and has no home yet.
    fn keep(&mut self, value: Value, store: Code) {
        if self.values[value].uses > 0 && self.values[value].home.is_none() {
            let slot = self.allocate(value);
            self.emit(store, slot);
        }
    }

    fn spill(&mut self) {
        if let Some(held) = self.held.take() {
            self.keep(held, Code::StoreF32);
        }
    }

    fn end_chain(&mut self) {
        self.spill();
        let start = std::mem::replace(&mut self.chain_start, self.steps.chain.len());
        if start < self.chain_start {
            self.steps.each_run.push(Step::Chain(start..self.chain_start));
        }
    }

    /// Brings `value` into the accumulator.
    fn hold(&mut self, value: Value) {
        if self.held != Some(value) {
            self.spill();
            let slot = self.home(value);
            self.emit(if self.values[value].uniform { Code::LoadK } else { Code::LoadF32 }, slot);
            self.held = Some(value);
        }
    }

    /// Writes the accumulator straight to each store of `value` that allows it.
    fn store(&mut self, value: Value, code: Code) {
        for (store, &(_, sink)) in
            self.stores.iter().enumerate().filter(|(_, store)| store.0 == value)
        {
            let slot = self.inputs + store;
            match (sink, code.streamed()) {
                (Sink::Stream, Some(stream)) => self.emit(stream, slot),
                (Sink::Dense | Sink::Aliased | Sink::Strided, _) => {
                    self.emit(code, slot);
                    self.values[value].home = Some(slot);
                }
                _ => continue,
            }
            self.written[store] = true;
            self.used(value);
        }
    }

    fn computed(&mut self, value: Value) {
        self.held = Some(value);
        self.store(value, Code::StoreF32);
    }

    fn arithmetic(&mut self, value: Value, code: Code, a: Value, b: Option<Value>) {
        let form =
            |other: Value| if self.values[other].uniform { code.uniform() } else { Some(code) };
        let (code, first, other) = match b {
            None => (Some(code), a, None),
            Some(b) if a == b && code == Code::Mul => (Some(Code::Square), a, None),
            Some(b) => match form(a).and_then(Code::swapped) {
                Some(swapped) if self.held == Some(b) || self.values[a].uniform => {
                    (Some(swapped), b, Some(a))
                }
                _ => (form(b), a, Some(b)),
            },
        };
        self.hold(first);
        let slot = other.map_or(0, |other| self.home(other));
        // The accumulator is about to change, so what it holds is kept if anything else needs it.
        if self.values[first].uses > 1 + usize::from(b == Some(a)) {
            self.home(first);
        }
        self.emit(code.expect("every binary code has a uniform form"), slot);
        [a].into_iter().chain(b).for_each(|arg| self.used(arg));
        self.computed(value);
    }
}
