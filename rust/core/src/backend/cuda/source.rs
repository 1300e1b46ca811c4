//! Writes the CUDA C++ for a [`Spec`]: one struct for each stage, which a skeleton then runs.

use super::expr::{self, c_type};
use super::nvrtc::Unit;
use super::stage::{Body, Form, Mode, Stage, tile_side};
use crate::dtype::DType;
use crate::program::{Expr, Op, Program};
use smallvec::SmallVec;
use std::sync::Arc;

pub(crate) const PRELUDE: &str = include_str!("device/prelude.cuh");
const LOOPS: &str = include_str!("device/loops.cuh");

/// All that decides a kernel's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spec {
    pub form: Form,
    /// Whether indices have 64 bits.
    pub wide: bool,
    /// Whether the parameters are in device memory.
    pub indirect: bool,
    pub stages: SmallVec<[Stage; 1]>,
    /// A user's name for it, and code to put before it.
    pub user: Option<(Arc<str>, Arc<str>)>,
}

pub(crate) fn unit(spec: &Spec) -> Unit {
    let (name, preamble) =
        spec.user.as_ref().map_or(("fused", ""), |(name, preamble)| (name, preamble));
    let mut text = format!(
        "{PRELUDE}\ntypedef {} Index;\n{LOOPS}\n{preamble}\n",
        if spec.wide { "i64" } else { "i32" }
    );
    let (mut fields, mut calls) = (String::new(), vec![]);
    for (at, stage) in spec.stages.iter().enumerate() {
        text += &format!("struct Stage{at} {{\n{}}};\n", members(stage));
        fields += &format!(" Stage{at} stage{at};");
        let skeleton = match spec.form {
            Form::Map => "run_map",
            Form::Transposed => "run_transposed",
            Form::Reduce | Form::Rows => "run_reduce",
        };
        calls.push(format!(
            "{skeleton}(params{}stage{at});",
            if spec.indirect { "->" } else { "." }
        ));
    }
    text += &format!("struct Params {{{fields} }};\n");
    let (pointer, calls) = (if spec.indirect { "*" } else { "" }, calls.join(" __syncthreads(); "));
    text += &format!(
        "extern \"C\" __global__ void __launch_bounds__(BLOCK) {name}(const Params{pointer} params) {{ {calls} }}\n"
    );
    Unit::own(text, name)
}

/// `T` and `U` for the expressions of a dtype.
fn typedefs(dtype: DType) -> String {
    format!(
        "typedef {} T; typedef {} U;",
        c_type(dtype),
        if dtype.itemsize() > 4 { "u64" } else { "u32" }
    )
}

fn operand(name: char, value: &str, dtype: DType) -> String {
    let truth = if dtype == DType::Bool { " != 0" } else { "" };
    format!(" const {} {name} = {value}{truth};", c_type(dtype))
}

/// Statements that define `v0`, `v1`, …. Constants are taken from `k`, from word `next` on.
fn statements(program: &Program, input: impl Fn(usize) -> String, next: &mut usize) -> String {
    let mut text = String::new();
    for (value, instr) in program.instrs.iter().enumerate() {
        let own = c_type(instr.dtype);
        let (from, expression) = match instr.expr {
            Expr::Input(at) => (instr.dtype, input(at)),
            Expr::Const(_) => {
                let word = std::mem::replace(next, *next + instr.dtype.itemsize().div_ceil(8));
                (instr.dtype, format!("constant<R>(k + {word})"))
            }
            Expr::Cast(cast, from) => {
                (program.dtype(from), expr::cast(cast, program.dtype(from), instr.dtype))
            }
            Expr::Apply(op, args) => {
                (program.dtype(args[2]), expr::op(op, program.dtype(args[2])).into())
            }
        };
        // What only moves bits must not turn a bool's byte into 0 or 1.
        let moves = matches!(
            instr.expr,
            Expr::Cast(crate::program::Cast::Bits, _) | Expr::Apply(Op::Where, _)
        );
        let plain = |dtype: DType| if moves && dtype == DType::Bool { DType::U8 } else { dtype };
        let args = ['a', 'b', 'c'].into_iter().zip(instr.args());
        let args: String = args
            .map(|(name, &arg)| operand(name, &format!("v{arg}"), plain(program.dtype(arg))))
            .collect();
        text += &format!(
            "      {own} v{value}; {{ {} typedef {own} R;{args} v{value} = R({expression}); }}\n",
            typedefs(from)
        );
    }
    text
}

fn members(stage: &Stage) -> String {
    let Stage { ranks: (outer, inner), width, same_row, columns_inner, inputs, .. } = *stage;
    let (count, folds, side) = (stage.operands.len(), stage.fold.is_some(), tile_side(stage));
    let (mut shared, mut fill, mut before, mut after) =
        (String::new(), String::new(), String::new(), String::new());
    for (at, &(dtype, mode)) in stage.operands[..count - usize::from(folds)].iter().enumerate() {
        let own = c_type(dtype);
        before += &format!("    {own} x{at}[V];\n");
        match mode {
            Mode::Tile => {
                shared += &format!(" {own} tile{at}[SIDE * (SIDE + 1)];");
                fill += &format!(
                    " shared.tile{at}[slot] = read<{own}, true>(loop.data[{at}] + at[{at}]);"
                );
                before += &format!("    x{at}[0] = shared.tile{at}[slot];\n");
            }
            _ if at < inputs => {
                before += &format!("    load<{mode:?}, {at}>(x{at}, loop.data[{at}], at);\n")
            }
            _ => after += &format!("    store<{mode:?}, {at}>(x{at}, loop.data[{at}], at);\n"),
        }
    }
    let mut next = 0;
    let mut each = match &stage.body {
        Body::Text(text) => text.to_string(),
        Body::Program(program, stores) => {
            let stores = stores
                .iter()
                .enumerate()
                .map(|(store, value)| format!("      x{}[j] = v{value};\n", inputs + store));
            statements(program, |input| format!("x{input}[j]"), &mut next)
                + &stores.collect::<String>()
        }
    };
    let fold = stage.fold.as_deref().map_or("  typedef u8 Total;\n".into(), |(fold, value, finish)| {
        each += &format!("      total[j] = merge(total[j], v{value});\n");
        let (dtype, last) = (finish.dtype(0), finish.instrs.len() - 1);
        let ((identity, merge), types) = (expr::fold(*fold, dtype), typedefs(dtype));
        let (own, a, b) = (c_type(dtype), operand('a', "x", dtype), operand('b', "y", dtype));
        let finish = statements(finish, |_| "total".into(), &mut next);
        format!(
            "  typedef {own} Total;
  INLINE static Total identity() {{ {types} return T({identity}); }}
  INLINE static Total merge(Total x, Total y) {{ {types}{a}{b} return T({merge}); }}
  INLINE void finish(Total total, char* to) const {{\n{finish}      write<true>(to, v{last});\n  }}\n"
        )
    });
    format!(
        "  static constexpr int M = {count}, WIDTH = {width}, SIDE = {side};
  static constexpr bool SAME_ROW = {same_row}, COLUMNS_INNER = {columns_inner}, FOLDS = {folds};
  Loop<M, {outer}, {inner}> loop;
  u64 k[{}];
  struct Shared {{{shared} }};
{fold}  INLINE void fill(Shared& shared, int slot, const Index (&at)[M]) const {{{fill} }}
  template <int V> INLINE void body(const Index (&at)[V][M], Total (&total)[V], const Shared& shared, int slot) const {{
{before}    UNROLL for (int j = 0; j < V; j++) {{\n{each}    }}\n{after}  }}\n",
        stage.constants.max(1)
    )
}
