//! Writes the CUDA C++ for a [`Spec`]: one struct for each stage, which a skeleton then runs.

use super::expr;
use super::nvrtc::Unit;
use super::stage::{Body, Form, Mode, Stage, StageReduction};
use super::types::c_type;
use crate::dtype::DType;
use crate::program::{Cast, Expr, Op, Program, Value};
use smallvec::SmallVec;
use std::sync::Arc;

pub(super) const PRELUDE: &str = include_str!("device/prelude.cuh");
pub(super) const NARROW: &str = include_str!("device/narrow.cuh");
const LOOPS: &str = include_str!("device/loops.cuh");
/// What the ops call. A user's code does not see it, and so may use its names.
const MATH: &str = concat!(
    include_str!("device/arithmetic.cuh"),
    include_str!("device/math32.cuh"),
    include_str!("device/math64.cuh"),
);

/// A thread that takes this many elements divides them all by one reciprocal, if they share a divisor.
const MIN_DIVIDED_TOGETHER: usize = 4;
/// The start and the end of a loop over a thread's elements.
const FOR_EACH: &str = "    UNROLL for (int j = 0; j < V; j++) {\n";
const END_FOR: &str = "    }\n";

/// A user's name for a kernel, and code to put before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UserCode {
    pub name: Arc<str>,
    pub preamble: Arc<str>,
}

/// All that decides a kernel's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spec {
    pub form: Form,
    /// Whether indices have 64 bits.
    pub has_wide_indices: bool,
    /// Whether the kernel takes a pointer to its parameter, which is in device memory.
    pub has_indirect_params: bool,
    pub stages: SmallVec<[Stage; 1]>,
    pub user_code: Option<UserCode>,
}

pub(crate) fn unit(spec: &Spec) -> Unit {
    let name = spec.user_code.as_ref().map_or("fused", |code| &code.name);
    let helpers = match &spec.user_code {
        Some(code) => &[NARROW, &code.preamble].concat(),
        None => MATH,
    };
    let index_type = if spec.has_wide_indices { "i64" } else { "i32" };
    let pointer = if spec.has_indirect_params { "*" } else { "" };
    let member_of = if spec.has_indirect_params { "->" } else { "." };
    let skeleton = match spec.form {
        Form::Map => "run_map",
        Form::Transposed => "run_transposed",
        Form::Channels => "run_channels",
        Form::Reduce | Form::Rows => "run_reduce",
    };

    let mut text = format!("{PRELUDE}\ntypedef {index_type} Index;\n{LOOPS}\n{helpers}\n");
    let mut fields = String::new();
    let mut calls = vec![];
    for (number, stage) in spec.stages.iter().enumerate() {
        text += &format!("struct Stage{number} {{\n{}}};\n", stage_members(stage));
        fields += &format!(" Stage{number} stage{number};");
        calls.push(format!("{skeleton}(params{member_of}stage{number});"));
    }
    let calls = calls.join(" __syncthreads(); ");
    text += &format!("struct Params {{{fields} }};\n");
    text += "extern \"C\" __global__ void __launch_bounds__(BLOCK) ";
    text += &format!("{name}(const Params{pointer} params) {{ {calls} }}\n");
    Unit::own(text, name)
}

/// `T` and `U` for the expressions of a dtype.
fn typedefs(dtype: DType) -> String {
    let unsigned = if dtype.itemsize() > 4 { "u64" } else { "u32" };
    format!("typedef {} T; typedef {unsigned} U;", c_type(dtype))
}

/// Declares an argument of an expression. A bool becomes 0 or 1.
fn declare_argument(name: char, value: &str, dtype: DType) -> String {
    let to_truth = if dtype == DType::Bool { " != 0" } else { "" };
    format!(" const {} {name} = {value}{to_truth};", c_type(dtype))
}

/// The statement that computes element `j` of a value. Constants are taken from `k`, from word
/// `next_constant` on.
fn statement(program: &Program, value: Value, next_constant: &mut usize) -> String {
    let instr = &program.instrs[value];
    let operand_dtype = match instr.expr {
        Expr::Input(_) | Expr::Const(_) => instr.dtype,
        Expr::Cast(_, from) => program.dtype(from),
        Expr::Apply(_, args) => program.dtype(args[2]),
    };
    let expression = match instr.expr {
        Expr::Input(number) => format!("x{number}[j]"),
        Expr::Const(_) => {
            let word = *next_constant;
            *next_constant += instr.dtype.itemsize().div_ceil(8);
            format!("constant<R>(k + {word})")
        }
        Expr::Cast(cast, _) => expr::cast(cast, operand_dtype, instr.dtype),
        Expr::Apply(op, _) => expr::op(op, operand_dtype).into(),
    };
    // What only moves bits must not turn a bool's byte into 0 or 1.
    let moves_bits = matches!(instr.expr, Expr::Cast(Cast::Bits, _) | Expr::Apply(Op::Where, _));
    let mut arguments = String::new();
    for (name, &arg) in ['a', 'b', 'c'].into_iter().zip(instr.args()) {
        let dtype = match program.dtype(arg) {
            DType::Bool if moves_bits => DType::U8,
            other => other,
        };
        arguments += &declare_argument(name, &format!("v{arg}[j]"), dtype);
    }
    let result = c_type(instr.dtype);
    let types = typedefs(operand_dtype);
    format!("      {{ {types} typedef {result} R;{arguments} v{value}[j] = R({expression}); }}\n")
}

/// For each value of a stage's program, whether it is the same for all of a thread's elements.
fn uniform_values(stage: &Stage, program: &Program) -> Vec<bool> {
    let mut is_uniform = Vec::with_capacity(program.instrs.len());
    for instr in &program.instrs {
        is_uniform.push(match instr.expr {
            Expr::Input(number) => stage.operands[number].mode == Mode::Uniform,
            _ => instr.args().iter().all(|&arg| is_uniform[arg]),
        });
    }
    is_uniform
}

/// Code that fills the arrays `v0`, `v1`, … from `x0`, `x1`, …, and leaves a loop over `j` open. A
/// float32 division by a value for which `is_shared` holds is done for all elements at once.
fn statements(
    program: &Program,
    is_shared: impl Fn(Value) -> bool,
    next_constant: &mut usize,
) -> String {
    let mut declarations = String::from("   ");
    let mut text = String::from(FOR_EACH);
    for (value, instr) in program.instrs.iter().enumerate() {
        declarations += &format!(" {} v{value}[V];", c_type(instr.dtype));
        text += &match instr.expr {
            Expr::Apply(Op::Divide, [dividend, divisor, _])
                if instr.dtype == DType::F32 && is_shared(divisor) && !is_shared(dividend) =>
            {
                format!(
                    "{END_FOR}    divide_all(v{value}, v{dividend}, v{divisor}[0]);\n{FOR_EACH}"
                )
            }
            _ => statement(program, value, next_constant),
        };
    }
    format!("{declarations}\n{text}")
}

/// The code that moves a stage's operands between memory and the arrays `x0`, `x1`, ….
#[derive(Default)]
struct OperandCode {
    /// The members of the struct that holds the tiled or the interleaved inputs.
    shared: String,
    /// The statements that read those inputs into it.
    fill_shared: String,
    loads: String,
    stores: String,
}

impl OperandCode {
    fn of(stage: &Stage) -> OperandCode {
        let mut code = OperandCode::default();
        // A reduction's result is written by `finish`.
        let count = stage.operands.len() - usize::from(stage.reduction.is_some());
        for (n, operand) in stage.operands[..count].iter().enumerate() {
            let element = c_type(operand.dtype);
            let mode = operand.mode;
            code.loads += &format!("    {element} x{n}[V];\n");
            if mode == Mode::Tile {
                code.shared += &format!(" {element} tile{n}[SIDE * (SIDE + 1)];");
                code.fill_shared += &format!(
                    " shared.tile{n}[slot] = read<{element}, true>(loop.data[{n}] + at[{n}]);"
                );
                code.loads += &format!("    x{n}[0] = shared.tile{n}[slot];\n");
            } else if mode == Mode::Interleaved {
                code.shared += &format!(" Pixels<{element}, WIDTH, CHANNELS> pixels{n};");
                code.fill_shared += &format!(" shared.pixels{n}.load(loop.data[{n}] + at[{n}]);");
                code.loads += &format!("    shared.pixels{n}.pick(x{n}, slot);\n");
            } else if n < stage.inputs {
                code.loads += &format!("    load<{mode:?}, {n}>(x{n}, loop.data[{n}], at);\n");
            } else {
                code.stores += &format!("    store<{mode:?}, {n}>(x{n}, loop.data[{n}], at);\n");
            }
        }
        code
    }
}

/// The members with which a skeleton reduces: `Total`, `identity`, `merge` and `finish`.
fn reduction_members(reduction: &StageReduction, next_constant: &mut usize) -> String {
    let dtype = reduction.finish.dtype(0);
    let total = c_type(dtype);
    let types = typedefs(dtype);
    let expr::FoldCode { identity, merge } = expr::fold(reduction.fold, dtype);
    let arguments = declare_argument('a', "x", dtype) + &declare_argument('b', "y", dtype);
    let finish = statements(&reduction.finish, |_| false, next_constant);
    let result = reduction.finish.instrs.len() - 1;
    format!(
        "  typedef {total} Total;
  INLINE static Total identity() {{ {types} return T({identity}); }}
  INLINE static Total merge(Total x, Total y) {{ {types}{arguments} return T({merge}); }}
  INLINE void finish(Total total, char* to) const {{
    constexpr int V = 1;
    const Total x0[V] = {{total}};
{finish}      write<true>(to, v{result}[j]);
{END_FOR}  }}
"
    )
}

fn stage_members(stage: &Stage) -> String {
    let mut next_constant = 0;
    let mut per_element = match &stage.body {
        Body::Text(text) => format!("{FOR_EACH}{text}"),
        Body::Program { program, stores } => {
            let is_uniform = uniform_values(stage, program);
            let is_shared = |value: Value| stage.width >= MIN_DIVIDED_TOGETHER && is_uniform[value];
            let mut text = statements(program, is_shared, &mut next_constant);
            for (number, value) in stores.iter().enumerate() {
                text += &format!("      x{}[j] = v{value}[j];\n", stage.inputs + number);
            }
            text
        }
    };
    let reduction = match &stage.reduction {
        Some(reduction) => {
            per_element += &format!("      total[j] = merge(total[j], v{}[j]);\n", reduction.value);
            reduction_members(reduction, &mut next_constant)
        }
        None => "  typedef u8 Total;\n".into(),
    };
    let OperandCode { shared, fill_shared, loads, stores } = OperandCode::of(stage);
    let Stage { outer_rank, inner_rank, width, same_row, columns_inner, channels, .. } = *stage;
    let operands = stage.operands.len();
    let side = stage.tile_side();
    let folds = stage.reduction.is_some();
    let constant_words = stage.constant_words.max(1);
    format!(
        "  static constexpr int M = {operands}, WIDTH = {width}, SIDE = {side}, CHANNELS = {channels};
  static constexpr bool SAME_ROW = {same_row}, COLUMNS_INNER = {columns_inner}, FOLDS = {folds};
  Loop<M, {outer_rank}, {inner_rank}> loop;
  u64 k[{constant_words}];
  struct Shared {{{shared} }};
{reduction}  INLINE void fill(Shared& shared, int slot, const Index (&at)[M]) const {{{fill_shared} }}
  template <int V> INLINE void body(const Index (&at)[V][M], Total (&total)[V], const Shared& shared, int slot) const {{
{loads}{per_element}{END_FOR}{stores}  }}
"
    )
}
