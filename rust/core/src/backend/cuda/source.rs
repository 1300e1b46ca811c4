//! Writes the CUDA C++ for a [`Spec`]: one struct for each stage, which a skeleton then runs.

use super::expr::{self, c_type};
use super::nvrtc::Unit;
use super::stage::{Body, Form, Mode, Stage, StageReduction};
use crate::dtype::DType;
use crate::program::{Cast, Expr, Op, Program};
use smallvec::SmallVec;
use std::sync::Arc;

pub(super) const PRELUDE: &str = include_str!("device/prelude.cuh");
const LOOPS: &str = include_str!("device/loops.cuh");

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
    let preamble = spec.user_code.as_ref().map_or("", |code| &code.preamble);
    let index_type = if spec.has_wide_indices { "i64" } else { "i32" };
    let pointer = if spec.has_indirect_params { "*" } else { "" };
    let member_of = if spec.has_indirect_params { "->" } else { "." };
    let skeleton = match spec.form {
        Form::Map => "run_map",
        Form::Transposed => "run_transposed",
        Form::Reduce | Form::Rows => "run_reduce",
    };

    let mut text = format!("{PRELUDE}\ntypedef {index_type} Index;\n{LOOPS}\n{preamble}\n");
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

/// Statements that define `v0`, `v1`, …. Constants are taken from `k`, from word `next_constant` on.
fn statements(
    program: &Program,
    input: impl Fn(usize) -> String,
    next_constant: &mut usize,
) -> String {
    let mut text = String::new();
    for (value, instr) in program.instrs.iter().enumerate() {
        let operand_dtype = match instr.expr {
            Expr::Input(_) | Expr::Const(_) => instr.dtype,
            Expr::Cast(_, from) => program.dtype(from),
            Expr::Apply(_, args) => program.dtype(args[2]),
        };
        let expression = match instr.expr {
            Expr::Input(number) => input(number),
            Expr::Const(_) => {
                let word = *next_constant;
                *next_constant += instr.dtype.itemsize().div_ceil(8);
                format!("constant<R>(k + {word})")
            }
            Expr::Cast(cast, _) => expr::cast(cast, operand_dtype, instr.dtype),
            Expr::Apply(op, _) => expr::op(op, operand_dtype).into(),
        };
        // What only moves bits must not turn a bool's byte into 0 or 1.
        let moves_bits =
            matches!(instr.expr, Expr::Cast(Cast::Bits, _) | Expr::Apply(Op::Where, _));
        let mut arguments = String::new();
        for (name, &arg) in ['a', 'b', 'c'].into_iter().zip(instr.args()) {
            let dtype = match program.dtype(arg) {
                DType::Bool if moves_bits => DType::U8,
                other => other,
            };
            arguments += &declare_argument(name, &format!("v{arg}"), dtype);
        }
        let result = c_type(instr.dtype);
        let types = typedefs(operand_dtype);
        text += &format!("      {result} v{value}; ");
        text +=
            &format!("{{ {types} typedef {result} R;{arguments} v{value} = R({expression}); }}\n");
    }
    text
}

/// The code that moves a stage's operands between memory and the arrays `x0`, `x1`, ….
#[derive(Default)]
struct OperandCode {
    /// The members of the struct in shared memory.
    shared: String,
    /// The statements that read one element of each tiled input into that.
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
    let finish = statements(&reduction.finish, |_| "total".into(), next_constant);
    let result = reduction.finish.instrs.len() - 1;
    format!(
        "  typedef {total} Total;
  INLINE static Total identity() {{ {types} return T({identity}); }}
  INLINE static Total merge(Total x, Total y) {{ {types}{arguments} return T({merge}); }}
  INLINE void finish(Total total, char* to) const {{
{finish}      write<true>(to, v{result});
  }}
"
    )
}

fn stage_members(stage: &Stage) -> String {
    let mut next_constant = 0;
    let mut per_element = match &stage.body {
        Body::Text(text) => text.to_string(),
        Body::Program { program, stores } => {
            let mut text = statements(program, |input| format!("x{input}[j]"), &mut next_constant);
            for (number, value) in stores.iter().enumerate() {
                text += &format!("      x{}[j] = v{value};\n", stage.inputs + number);
            }
            text
        }
    };
    let reduction = match &stage.reduction {
        Some(reduction) => {
            per_element += &format!("      total[j] = merge(total[j], v{});\n", reduction.value);
            reduction_members(reduction, &mut next_constant)
        }
        None => "  typedef u8 Total;\n".into(),
    };
    let OperandCode { shared, fill_shared, loads, stores } = OperandCode::of(stage);
    let Stage { outer_rank, inner_rank, width, same_row, columns_inner, .. } = *stage;
    let operands = stage.operands.len();
    let side = stage.tile_side();
    let folds = stage.reduction.is_some();
    let constant_words = stage.constant_words.max(1);
    format!(
        "  static constexpr int M = {operands}, WIDTH = {width}, SIDE = {side};
  static constexpr bool SAME_ROW = {same_row}, COLUMNS_INNER = {columns_inner}, FOLDS = {folds};
  Loop<M, {outer_rank}, {inner_rank}> loop;
  u64 k[{constant_words}];
  struct Shared {{{shared} }};
{reduction}  INLINE void fill(Shared& shared, int slot, const Index (&at)[M]) const {{{fill_shared} }}
  template <int V> INLINE void body(const Index (&at)[V][M], Total (&total)[V], const Shared& shared, int slot) const {{
{loads}    UNROLL for (int j = 0; j < V; j++) {{
{per_element}    }}
{stores}  }}
"
    )
}
