//! The built-in kernels: their names, ports and options.

use super::arithmetic;
use super::graph::Function;
use super::keys::Keys;
use super::value::Value;
use crate::dtype::{DType, Kind, Scalar};
use crate::error::Result;
use crate::ops::Reduction;
use crate::tensor::Tensor;

/// A built-in kernel. Each has one input port.
#[derive(Clone, Copy)]
pub(super) enum BuiltIn {
    Cast,
    Affine,
    Clamp,
    Reduce,
    Transpose,
    Invert,
    PassThrough,
    Split,
    Sink,
}

impl BuiltIn {
    const ALL: [BuiltIn; 9] = [
        BuiltIn::Cast,
        BuiltIn::Affine,
        BuiltIn::Clamp,
        BuiltIn::Reduce,
        BuiltIn::Transpose,
        BuiltIn::Invert,
        BuiltIn::PassThrough,
        BuiltIn::Split,
        BuiltIn::Sink,
    ];

    pub fn from_name(name: &str) -> Result<BuiltIn, String> {
        BuiltIn::ALL.into_iter().find(|kernel| kernel.name() == name).ok_or_else(|| {
            let known = BuiltIn::ALL.map(BuiltIn::name).join(", ");
            format!("unknown kernel {name:?}; those built in are {known}")
        })
    }

    fn name(self) -> &'static str {
        match self {
            BuiltIn::Cast => "CastKernel",
            BuiltIn::Affine => "AffineKernel",
            BuiltIn::Clamp => "ClampKernel",
            BuiltIn::Reduce => "ReduceKernel",
            BuiltIn::Transpose => "TransposeKernel",
            BuiltIn::Invert => "InvertKernel",
            BuiltIn::PassThrough => "PassThroughKernel",
            BuiltIn::Split => "SplitKernel",
            BuiltIn::Sink => "SinkKernel",
        }
    }

    fn option_names(self) -> &'static [&'static str] {
        match self {
            BuiltIn::Cast => &["dtype"],
            BuiltIn::Affine => &["scale", "shift", "dtype", "axis"],
            BuiltIn::Clamp => &["min", "max"],
            BuiltIn::Reduce => &["op", "axis"],
            BuiltIn::Transpose => &["axes"],
            BuiltIn::Invert | BuiltIn::PassThrough | BuiltIn::Split | BuiltIn::Sink => &[],
        }
    }

    /// The function of a node with these options and numbers of ports.
    pub fn instantiate(
        self,
        options: &Keys,
        input_count: usize,
        output_count: usize,
    ) -> Result<Function, String> {
        options.refuse_unknown(self.option_names(), "option")?;
        let expected = match self {
            BuiltIn::Split => output_count,
            BuiltIn::Sink => 0,
            _ => 1,
        };
        if input_count != 1 || output_count != expected {
            return Err(format!(
                "{} has 1 input port and {expected} for output, not {input_count} and {output_count}",
                self.name()
            ));
        }
        match self {
            BuiltIn::Cast => cast(options),
            BuiltIn::Affine => affine(options),
            BuiltIn::Clamp => clamp(options),
            BuiltIn::Reduce => reduce(options),
            BuiltIn::Transpose => transpose(options),
            BuiltIn::Invert => Ok(on_real_numbers(invert)),
            BuiltIn::PassThrough | BuiltIn::Split | BuiltIn::Sink => {
                Ok(Box::new(move |inputs| Ok(vec![inputs[0].clone(); output_count])))
            }
        }
    }
}

/// The function of a node with one input and one output, which refuses complex numbers and records.
fn on_real_numbers(kernel: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Function {
    Box::new(move |inputs| {
        let x = &inputs[0];
        if x.dtype().kind() > Kind::Float {
            bail!(Type, "the kernel does not take {}", x.dtype());
        }
        Ok(vec![kernel(x)?])
    })
}

fn cast(options: &Keys) -> Result<Function, String> {
    let dtype = dtype_option(options)?.unwrap_or(DType::F32);
    Ok(on_real_numbers(move |x| arithmetic::round_to(x, dtype)))
}

fn affine(options: &Keys) -> Result<Function, String> {
    let scale = per_channel_option(options, "scale", 1.0)?;
    let shift = per_channel_option(options, "shift", 0.0)?;
    let dtype = dtype_option(options)?;
    let axis = match axes_option(options, "axis")?.as_deref() {
        None => -1,
        Some(&[axis]) => axis,
        Some(_) => return Err("axis must be one number".into()),
    };
    Ok(on_real_numbers(move |x| {
        arithmetic::affine(x, &scale, &shift, axis, dtype.unwrap_or(x.dtype()))
    }))
}

fn clamp(options: &Keys) -> Result<Function, String> {
    let bound = |key, default| match options.get(key) {
        Some(value) => to_number(value, key),
        None => Ok(Scalar::Float(default)),
    };
    let min = bound("min", f64::NEG_INFINITY)?;
    let max = bound("max", f64::INFINITY)?;
    let is_reversed = match (min, max) {
        (Scalar::Int(min), Scalar::Int(max)) => min > max,
        _ => min.to_f64() > max.to_f64(),
    };
    if is_reversed {
        return Err(format!("min {min} is above max {max}"));
    }
    Ok(on_real_numbers(move |x| arithmetic::clamp(x, min, max)))
}

fn reduce(options: &Keys) -> Result<Function, String> {
    let op = options.name("op")?.unwrap_or("mean".into());
    let axes = axes_option(options, "axis")?;
    let reduction = match op.to_ascii_lowercase().as_str() {
        "sum" => Reduction::Sum,
        "mean" => Reduction::Mean,
        "min" => Reduction::Min,
        "max" => Reduction::Max,
        _ => return Err(format!("unknown op {op:?}; expected sum, mean, min or max")),
    };
    let accumulator = matches!(reduction, Reduction::Sum | Reduction::Mean).then_some(DType::F64);
    Ok(on_real_numbers(move |x| {
        x.reduce(reduction, axes.as_deref(), false, accumulator)?.cast(DType::F64)
    }))
}

fn transpose(options: &Keys) -> Result<Function, String> {
    let axes = axes_option(options, "axes")?;
    Ok(Box::new(move |inputs| {
        let view = match &axes {
            Some(axes) => inputs[0].permute(axes)?,
            None => inputs[0].t(),
        };
        Ok(vec![view.copy()?])
    }))
}

fn invert(x: &Tensor) -> Result<Tensor> {
    if x.dtype() != DType::U8 {
        bail!(Type, "InvertKernel takes uint8, not {}", x.dtype());
    }
    x.bitwise_invert()
}

/// The `dtype` option, by ndrs's name or by a short one such as `u8`, in any letter case.
fn dtype_option(options: &Keys) -> Result<Option<DType>, String> {
    let Some(written) = options.name("dtype")?.filter(|name| !name.is_empty()) else {
        return Ok(None);
    };
    match long_dtype_name(written.to_lowercase()).parse::<DType>() {
        Ok(dtype) if dtype.kind() <= Kind::Float => Ok(Some(dtype)),
        _ => Err(format!(
            "unknown dtype {written:?}; expected one such as u8, i32, f16, bf16 or float32"
        )),
    }
}

/// `uint8` for `u8`, and so on. Any other name is returned as it is.
fn long_dtype_name(name: String) -> String {
    for (short, long) in [("u", "uint"), ("i", "int"), ("f", "float"), ("bf", "bfloat")] {
        if let Some(bits) = name.strip_prefix(short)
            && bits.parse::<u8>().is_ok()
        {
            return format!("{long}{bits}");
        }
    }
    name
}

/// A number, which may be in quotes, and cannot be NaN.
fn to_number(value: &Value, key: &str) -> Result<Scalar, String> {
    let number = match value {
        &Value::Int(int) => Some(Scalar::Int(int)),
        &Value::Float(float) => Some(Scalar::Float(float)),
        Value::Text(text) => match text.parse() {
            Ok(int) => Some(Scalar::Int(int)),
            Err(_) => text.parse().ok().map(Scalar::Float),
        },
        _ => None,
    };
    match number {
        Some(number) if !number.to_f64().is_nan() => Ok(number),
        _ => Err(format!("{key} must be a number, such as 0.5 or 1e-3, not {value}")),
    }
}

/// An option that is one number, or one for each channel.
fn per_channel_option(options: &Keys, key: &str, default: f64) -> Result<Vec<f64>, String> {
    if options.get(key).is_none() {
        return Ok(vec![default]);
    }
    let values = options.list(key);
    if values.is_empty() {
        return Err(format!("{key} is an empty list"));
    }
    values.iter().map(|value| Ok(to_number(value, key)?.to_f64())).collect()
}

/// An option that is one axis, or a list of them.
fn axes_option(options: &Keys, key: &str) -> Result<Option<Vec<isize>>, String> {
    if options.get(key).is_none() {
        return Ok(None);
    }
    let mut axes = vec![];
    for value in options.list(key) {
        match *value {
            Value::Int(axis @ -64..64) => axes.push(axis as isize),
            _ => return Err(format!("{key} cannot be {value}")),
        }
    }
    Ok(Some(axes))
}
