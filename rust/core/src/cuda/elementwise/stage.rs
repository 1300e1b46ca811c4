//! Wraps a user's statements as a stage of the CUDA executor.
//!
//! The user's names may hide the stage's own, so the wrapper reaches those through aliases that start
//! with an underscore, as a parameter's name cannot.

use super::signature::{Parameter, ParameterType};
use crate::backend::cuda::execute::Launch;
use crate::backend::cuda::stage::{Body, BoundStage, Form, ParamWords, push_constant};
use crate::backend::cuda::types::{c_type, value_type};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::layout::{AxisSet, Layout, Order};
use crate::plan::{Operand, Operands, Plan};
use smallvec::smallvec;

/// What the code may do with a tensor's elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Input,
    /// An output that was given, and whose elements the code sees before it writes them.
    GivenOutput,
    /// An output that was made for the call. The code sees zeros.
    NewOutput,
}

/// Gathers the parameters' arguments, in order, and the code that binds their names.
pub(super) struct StageBuilder<'a> {
    op: &'a str,
    shape: &'a [usize],
    /// The first has no memory, and gives `i`.
    reads: Operands,
    writes: Operands,
    /// The first is the number of elements.
    constants: ParamWords,
    declarations: String,
    /// The expression to store in each of `writes`.
    results: Vec<String>,
}

/// The type that a user's code sees for a dtype.
fn user_type(dtype: DType) -> String {
    if dtype == DType::Bool { "bool".into() } else { value_type(dtype) }
}

fn qualifier(role: Role) -> &'static str {
    if role == Role::Input { "const " } else { "" }
}

impl<'a> StageBuilder<'a> {
    pub fn new(op: &'a str, shape: &'a [usize]) -> Self {
        let positions = Layout::dense(shape, 1, Order::RowMajor);
        let constants = smallvec![positions.size() as u64];
        StageBuilder {
            op,
            shape,
            reads: smallvec![Operand { address: 0, strides: positions.strides, dtype: DType::I64 }],
            writes: Operands::new(),
            constants,
            declarations: String::new(),
            results: vec![],
        }
    }

    /// The C++ type of a parameter. If that is a placeholder, this defines its letter too.
    fn declare_type(&mut self, parameter: &Parameter, dtype: DType) -> String {
        let element = user_type(dtype);
        if let ParameterType::Placeholder(letter) = parameter.r#type {
            self.declarations += &format!("typedef {element} {letter}; ");
        }
        element
    }

    pub fn add_scalar(&mut self, parameter: &Parameter, dtype: DType, value: Scalar) -> Result<()> {
        let element = self.declare_type(parameter, dtype);
        let name = &parameter.name;
        let word = self.constants.len();
        push_constant(&mut self.constants, value.encode(self.op, dtype)?, dtype);
        self.declarations +=
            &format!("const {element} {name} = constant<{element}>(_k + {word});\n");
        Ok(())
    }

    /// Adds a tensor that has this layout, and element zero at `address`.
    pub fn add_tensor(
        &mut self,
        parameter: &Parameter,
        dtype: DType,
        role: Role,
        address: usize,
        layout: &Layout,
    ) -> Result<()> {
        let element = self.declare_type(parameter, dtype);
        let qualifier = qualifier(role);
        let name = &parameter.name;
        if parameter.is_raw {
            let word = self.constants.len();
            self.constants.push(address as u64);
            self.declarations +=
                &format!("{qualifier}{element}* const {name} = ({element}*)_k[{word}];\n");
            return Ok(());
        }
        let strides = layout.broadcast_to(self.op, self.shape)?.strides;
        let operand = Operand { address, strides, dtype };
        let mut initial = String::from("0.0f");
        if role != Role::NewOutput {
            let number = self.reads.len();
            self.reads.push(operand.clone());
            initial = match dtype {
                DType::Bool => format!("_x{number} != 0"),
                _ => format!("bit_cast<{element}>(_x{number})"),
            };
        }
        self.declarations += &format!("{qualifier}{element} {name} = {element}({initial});\n");
        if role != Role::Input {
            self.results.push(format!("bit_cast<{}>({name})", c_type(dtype)));
            self.writes.push(operand);
        }
        Ok(())
    }

    /// The launch that runs `operation` on each element.
    pub fn finish(self, operation: &str) -> Launch {
        let inputs = self.reads.len();
        let mut text = String::from("const u64* _k = k; ");
        for number in 0..inputs + self.writes.len() {
            text += &format!("auto& _x{number} = x{number}[j]; ");
        }
        text += "{ const i64 i = _x0; const Indexer _ind = {i64(_k[0])};\n";
        text += &self.declarations;
        // The loop lets the code leave early with `break` or `continue`.
        text += &format!("do {{\n#line 1 \"operation\"\n{operation};\n}} while (false);\n");
        for (number, result) in self.results.iter().enumerate() {
            text += &format!("_x{} = {result}; ", inputs + number);
        }
        text += "}\n";

        // Following the positions would stop axes from merging, so they count only if the code uses them.
        let mut operands = self.reads;
        let mut words = operation.split(|c: char| !c.is_alphanumeric() && c != '_');
        if !words.any(|word| word == "i") {
            operands[0].strides.fill(0);
        }
        let first_output = (!self.writes.is_empty()).then_some(inputs);
        operands.extend(self.writes);
        let plan = Plan::new(self.shape, AxisSet::default(), operands, first_output);
        let form = Form::of_map(&plan, inputs);
        let body = Body::Text(text.into());
        Launch::map(form, BoundStage::new(&plan, inputs, body, None, self.constants, form))
    }
}
