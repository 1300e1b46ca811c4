//! Runs lowered programs, and compares them with an interpreter that has no chains and reuses nothing.

use super::*;
use crate::backend::cpu::tile::Grid;
use crate::backend::cpu::tiled_loop::TiledLoop;
use crate::backend::cpu::worker::Worker;
use crate::dtype::Scalar;
use crate::layout::AxisSet;
use crate::plan::{Operand, Plan};
use crate::program::Op;
use crate::testing::{Rng, interpret};

const ROWS: usize = 2;
const DTYPES: &[DType] = &[
    DType::F32,
    DType::F32,
    DType::F32,
    DType::F16,
    DType::BF16,
    DType::F8E4M3,
    DType::U8,
    DType::I16,
    DType::F64,
    DType::I32,
    DType::U64,
];
/// The dtypes that the register machine computes in.
const COMPUTE_DTYPES: &[DType] =
    &[DType::F32, DType::F32, DType::F64, DType::I32, DType::I64, DType::U32, DType::U64];
const COMPARISONS: &[Op] =
    &[Op::Less, Op::LessEqual, Op::Greater, Op::GreaterEqual, Op::Equal, Op::NotEqual];
/// Every op of the register machine, and one that needs a kernel.
const OPS: &[Op] = &[
    Op::Add,
    Op::Subtract,
    Op::Multiply,
    Op::Divide,
    Op::Minimum,
    Op::Maximum,
    Op::Negative,
    Op::Abs,
    Op::Sqrt,
    Op::Round,
    Op::Square,
    Op::BitwiseAnd,
    Op::BitwiseOr,
    Op::BitwiseXor,
    Op::BitwiseLeftShift,
    Op::BitwiseRightShift,
    Op::Floor,
    Op::Where,
    Op::Where,
];

/// A matrix in memory of its own.
#[derive(Clone)]
struct Matrix {
    dtype: DType,
    bytes: Vec<u8>,
    /// The strides, in elements.
    row_step: usize,
    col_step: usize,
}

impl Matrix {
    /// Random values, `col_step` elements apart. With a step of 0, each row has one value.
    fn random(rng: &mut Rng, dtype: DType, cols: usize, col_step: usize) -> Matrix {
        let row_step = (cols * col_step).max(1);
        let mut bytes = Vec::new();
        for _ in 0..ROWS * row_step {
            let value = Scalar::Float((rng.below(800) as f64 - 300.0) / 8.0);
            bytes.extend(&value.encode("test", dtype).unwrap().0[..dtype.itemsize()]);
        }
        Matrix { dtype, bytes, row_step, col_step }
    }

    fn operand(&mut self) -> Operand {
        let steps = [self.row_step, self.col_step];
        let strides = steps.iter().map(|step| (step * self.dtype.itemsize()) as isize).collect();
        Operand { address: self.bytes.as_mut_ptr().expose_provenance(), strides, dtype: self.dtype }
    }

    fn get(&self, row: usize, col: usize) -> Item {
        let width = self.dtype.itemsize();
        let start = (row * self.row_step + col * self.col_step) * width;
        let mut item = Item([0; 16]);
        item.0[..width].copy_from_slice(&self.bytes[start..][..width]);
        item
    }
}

/// A value of the program as `dtype`. Recent values are the likeliest, so that chains form.
fn random_operand(rng: &mut Rng, program: &mut Program, dtype: DType) -> Value {
    let len = program.instrs.len();
    let value = match rng.below(6) {
        0 => program.constant(rng.below(9) as f64 - 2.5, DType::F32),
        1 | 2 => len - 1,
        _ => rng.below(len),
    };
    program.cast(value, dtype)
}

fn random_program(rng: &mut Rng, inputs: &[Matrix]) -> Program {
    let mut program = Program::default();
    for (position, input) in inputs.iter().enumerate() {
        program.push(input.dtype, Expr::Input(position));
    }
    let mut dtype = rng.pick(COMPUTE_DTYPES);
    for _ in 0..rng.below(14) {
        if rng.one_in(6) {
            dtype = rng.pick(COMPUTE_DTYPES);
        }
        let op = rng.pick(OPS);
        if !op.supports(dtype) {
            continue;
        }
        let mut args: Vec<Value> =
            (0..op.arity()).map(|_| random_operand(rng, &mut program, dtype)).collect();
        if op == Op::Where {
            let other = random_operand(rng, &mut program, dtype);
            args[0] = program.apply(rng.pick(COMPARISONS), &[args[0], other]);
        }
        let result = program.apply(op, &args);
        if rng.one_in(4) {
            program.cast(result, rng.pick(DTYPES));
        }
    }
    program
}

/// Lowers `program` and runs it on one thread. The operands are the inputs, and then the outputs.
fn run(program: &Program, plan: &Plan, stores: &[Store], isa: Isa) {
    let input_count = plan.operands.len() - stores.len();
    let mut tiled = TiledLoop::unlowered(plan, input_count, stores.len(), isa);
    tiled.sinks = stores.iter().map(|store| store.sink).collect();
    let describe = |operand: &Operand| Input {
        uniform: tiled.tile.is_uniform(operand),
        is_large: tiled.tile.is_dense(operand),
    };
    let inputs: Vec<Input> = plan.operands[..input_count].iter().map(describe).collect();
    tiled.steps = lower(program, isa, &inputs, stores, None, plan.operands.len());

    let grid = Grid::over_kept(plan, tiled.tile);
    let mut worker = Worker::new(&tiled);
    let mut corner = tiled.origin();
    for _ in 0..grid.len() {
        let (rows, cols) = tiled.extent(&corner, plan.rows());
        // SAFETY: the operands are the test's own matrices, and an output is a separate one or exactly an input.
        unsafe { worker.tile(&corner, rows, cols, |_, _| ()) };
        grid.advance(&mut corner);
    }
    worker.flush();
}

/// Whether two elements have the same bits, or are both NaN.
fn are_same(dtype: DType, a: Item, b: Item) -> bool {
    let is_nan = |item: Item| Scalar::decode(dtype, &item.0).to_f64().is_nan();
    a == b || (is_nan(a) && is_nan(b))
}

fn check_random_program(seed: u64) {
    let mut rng = Rng::new(seed);
    // Short rows make the whole tile one run, and long ones make each row a run.
    let cols = rng.pick(&[3, 19, 131, 300]);
    let mut inputs = Vec::new();
    for _ in 0..1 + rng.below(3) {
        let dtype = rng.pick(DTYPES);
        let col_step = rng.pick(&[1, 1, 0, 2]);
        inputs.push(Matrix::random(&mut rng, dtype, cols, col_step));
    }
    let program = random_program(&mut rng, &inputs);

    let last = program.instrs.len() - 1;
    let in_place =
        inputs[0].dtype == program.dtype(last) && inputs[0].col_step == 1 && rng.one_in(2);
    let mut stores = Vec::new();
    let mut outputs = Vec::new();
    if in_place {
        stores.push(Store { value: last, sink: Sink::Aliased });
    } else {
        for index in 0..1 + rng.below(3) {
            let value = if index == 0 { last } else { rng.below(last + 1) };
            let sink = rng.pick(&[Sink::Dense, Sink::Stream, Sink::Strided]);
            let col_step = if sink == Sink::Strided { 3 } else { 1 };
            stores.push(Store { value, sink });
            outputs.push(Matrix::random(&mut rng, program.dtype(value), cols, col_step));
        }
    }

    let mut expected = Vec::new();
    for element in 0..ROWS * cols {
        let items: Vec<Item> =
            inputs.iter().map(|input| input.get(element / cols, element % cols)).collect();
        expected.push(interpret(&program, &items));
    }
    for isa in Isa::available() {
        let mut matrices = [&inputs[..], &outputs[..]].concat();
        let operands = matrices.iter_mut().map(Matrix::operand).collect();
        let mut plan = Plan { shape: smallvec![ROWS, cols], reduced: AxisSet::default(), operands };
        if in_place {
            plan.operands.push(plan.operands[0].clone());
        }
        run(&program, &plan, &stores, isa);

        let written = if in_place { &matrices[..1] } else { &matrices[inputs.len()..] };
        for (store, output) in stores.iter().zip(written) {
            for (element, values) in expected.iter().enumerate() {
                let got = output.get(element / cols, element % cols);
                assert!(
                    are_same(output.dtype, got, values[store.value]),
                    "seed {seed} on {}: element {element} of {store:?} in {program:?}",
                    isa.name()
                );
            }
        }
    }
}

#[test]
fn random_programs_give_the_bits_of_one_kernel_per_instruction() {
    (0..2000).for_each(check_random_program);
}

const VARYING: Input = Input { uniform: false, is_large: false };
const UNIFORM: Input = Input { uniform: true, is_large: false };

fn lower_to_dense(program: &Program, inputs: &[Input], value: Value) -> Steps {
    let stores = [Store { value, sink: Sink::Dense }];
    lower(program, Isa::BASELINE, inputs, &stores, None, inputs.len() + 1)
}

fn run_buffers(steps: &Steps) -> usize {
    steps.temps.iter().filter(|temp| matches!(temp, Temp::Run(_))).count()
}

#[test]
fn normalising_an_image_is_one_chain_with_no_buffer() {
    let mut program = Program::default();
    let pixel = program.push(DType::U8, Expr::Input(0));
    let mean = program.push(DType::F32, Expr::Input(1));
    let scale = program.constant(255, DType::F32);
    let wide = program.cast(pixel, DType::F32);
    program.apply(Op::Exp, &[wide]); // Nothing uses this.
    let scaled = program.apply(Op::Divide, &[wide, scale]);
    let centred = program.apply(Op::Subtract, &[mean, scaled]);
    let narrow = program.cast(centred, DType::F16);

    let steps = lower_to_dense(&program, &[VARYING, UNIFORM], narrow);
    let codes: Vec<Code> = steps.chain.iter().map(|instr| instr.code).collect();
    assert_eq!(codes, [Code::LoadU8, Code::DivK, Code::SubRK, Code::StoreF16]);
    assert!(matches!(steps.each_run[..], [Step::Chain { .. }]));
    assert_eq!(run_buffers(&steps), 0);
    assert_eq!(steps.copies[..], [None]);
}

#[test]
fn inputs_are_converted_where_they_are_first_used() {
    let mut program = Program::default();
    let pixels = [0, 1].map(|input| program.push(DType::U8, Expr::Input(input)));
    let wide = pixels.map(|pixel| program.cast(pixel, DType::F32));
    let weight = program.constant(0.3, DType::F32);
    let scaled = wide.map(|channel| program.apply(Op::Multiply, &[channel, weight]));
    let sum = program.apply(Op::Add, &scaled);

    let steps = lower_to_dense(&program, &[VARYING, VARYING], sum);
    let codes: Vec<Code> = steps.chain.iter().map(|instr| instr.code).collect();
    use Code::*;
    assert_eq!(codes, [LoadU8, MulK, Store, LoadU8, MulK, Add, Store]);
}

#[test]
fn a_lone_op_on_large_inputs_is_a_slice_kernel() {
    let mut program = Program::default();
    let left = program.push(DType::F32, Expr::Input(0));
    let right = program.push(DType::F32, Expr::Input(1));
    let sum = program.apply(Op::Add, &[left, right]);
    let product = program.apply(Op::Multiply, &[sum, right]);

    let large = Input { is_large: true, ..VARYING };
    let steps_for = |inputs: [Input; 2], value| lower_to_dense(&program, &inputs, value).each_run;
    assert!(matches!(steps_for([large, large], sum)[..], [Step::Kernel { .. }]));
    assert!(matches!(steps_for([large, UNIFORM], sum)[..], [Step::Chain { .. }]));
    assert!(matches!(steps_for([large, large], product)[..], [Step::Chain { .. }]));
}

#[test]
fn uniform_values_are_computed_once_per_run_and_constants_once() {
    let mut program = Program::default();
    let varying = program.push(DType::F32, Expr::Input(0));
    let uniform = program.push(DType::F32, Expr::Input(1));
    let negated = program.apply(Op::Negative, &[varying]);
    let two = program.constant(2, DType::F32);
    let root = program.apply(Op::Sqrt, &[two]);
    let factor = program.apply(Op::Add, &[uniform, root]);
    let product = program.apply(Op::Multiply, &[negated, factor]);

    let steps = lower_to_dense(&program, &[VARYING, UNIFORM], product);
    assert!(matches!(steps.setup[..], [Step::Kernel { once: true, .. }]));
    assert!(matches!(steps.each_run[..], [Step::Kernel { once: true, .. }, Step::Chain { .. }]));
}

#[test]
fn a_long_line_of_kernels_takes_turns_in_two_buffers() {
    let mut program = Program::default();
    let mut value = program.push(DType::F64, Expr::Input(0));
    for _ in 0..20 {
        value = program.apply(Op::Sin, &[value]);
    }
    let steps = lower_to_dense(&program, &[VARYING], value);
    assert_eq!(steps.each_run.len(), 20);
    assert_eq!(run_buffers(&steps), 2);
}

#[test]
fn a_value_that_waits_within_a_chain_needs_no_run() {
    let mut program = Program::default();
    let x = program.push(DType::I64, Expr::Input(0));
    let square = program.apply(Op::Square, &[x]);
    let negated = program.apply(Op::Negative, &[x]);
    let difference = program.apply(Op::Subtract, &[square, negated]);

    let steps = lower_to_dense(&program, &[VARYING], difference);
    assert!(matches!(steps.temps[..], [Temp::Block]));
}

#[test]
fn a_where_takes_its_comparison_into_the_chain() {
    let mut program = Program::default();
    let x = program.push(DType::F64, Expr::Input(0));
    let zero = program.constant(0, DType::F64);
    let is_positive = program.apply(Op::Greater, &[x, zero]);
    let slope = program.constant(0.01, DType::F64);
    let leak = program.apply(Op::Multiply, &[slope, x]);
    let chosen = program.apply(Op::Where, &[is_positive, x, leak]);

    let steps = lower_to_dense(&program, &[VARYING], chosen);
    let codes: Vec<Code> = steps.chain.iter().map(|instr| instr.code).collect();
    assert_eq!(codes, [Code::Load, Code::MulK, Code::TakeIfLess, Code::Store]);
    assert!(matches!(steps.each_run[..], [Step::Chain { lane: LaneType::F64, .. }]));
}
