//! The built-in kernels. Each value is as if computed in float64 and rounded once to its dtype.

use super::value::{Keys, Value};
use super::{Function, Kernels};
use crate::dtype::{DType, Kind, Scalar};
use crate::error::{Result, Tuple};
use crate::layout::resolve_axis;
use crate::ops::Reduction;
use crate::tensor::Tensor;

/// Each kernel's options, and its number of outputs if that is fixed. Each has one input.
const BUILT_IN: [(&str, &[&str], Option<usize>); 9] = [
    ("CastKernel", &["dtype"], Some(1)),
    ("AffineKernel", &["scale", "shift", "dtype", "axis"], Some(1)),
    ("ClampKernel", &["min", "max"], Some(1)),
    ("ReduceKernel", &["op", "axis"], Some(1)),
    ("TransposeKernel", &["axes"], Some(1)),
    ("InvertKernel", &[], Some(1)),
    ("PassThroughKernel", &[], Some(1)),
    ("SplitKernel", &[], None),
    ("SinkKernel", &[], Some(0)),
];

/// The function of a node that has these numbers of input and output ports.
pub(super) fn find(
    kernel: &str,
    options: &Keys,
    [inputs, outputs]: [usize; 2],
    own: &Kernels,
) -> Result<Function, String> {
    if let Some(function) = own.0.get(kernel).cloned() {
        let options = options.0.cloned().unwrap_or_default();
        if inputs == 0 {
            return Err("source nodes, which have no input ports, are not supported".into());
        }
        return Ok(Box::new(move |inputs| function(inputs, &options)));
    }
    let Some(&(_, known, wanted)) = BUILT_IN.iter().find(|built_in| built_in.0 == kernel) else {
        return Err(format!(
            "unknown kernel {kernel:?}; those built in are {}",
            BUILT_IN.map(|built_in| built_in.0).join(", ")
        ));
    };
    options.allow(known, "option")?;
    if (inputs, outputs) != (1, wanted.unwrap_or(outputs)) {
        return Err(format!(
            "{kernel} has 1 input port and {} for output, not {inputs} and {outputs}",
            wanted.unwrap_or(outputs)
        ));
    }
    fn numeric(each: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Function {
        Box::new(move |inputs| match inputs[0].dtype() {
            dtype if dtype.kind() > Kind::Float => bail!(Type, "the kernel does not take {dtype}"),
            _ => Ok(vec![each(&inputs[0])?]),
        })
    }
    Ok(match kernel {
        "CastKernel" => {
            let dtype = dtype(options)?.unwrap_or(DType::F32);
            numeric(move |x| convert(x, dtype))
        }
        "AffineKernel" => {
            let (scale, shift, dtype) =
                (numbers(options, "scale", 1.0)?, numbers(options, "shift", 0.0)?, dtype(options)?);
            let axis = match axes(options, "axis")?.as_deref() {
                None => -1,
                Some(&[axis]) => axis,
                _ => return Err("axis must be one number".into()),
            };
            numeric(move |x| affine(x, &scale, &shift, axis, dtype.unwrap_or(x.dtype())))
        }
        "ClampKernel" => {
            let bound = |key, default: f64| {
                options.get(key).map_or(Ok(default.into()), |value| number(value, key))
            };
            let (min, max) = (bound("min", f64::NEG_INFINITY)?, bound("max", f64::INFINITY)?);
            if min.to_f64() > max.to_f64()
                || matches!((min, max), (Scalar::Int(min), Scalar::Int(max)) if min > max)
            {
                return Err(format!("min {min} is above max {max}"));
            }
            numeric(move |x| clamp(x, [min, max]))
        }
        "ReduceKernel" => {
            let (op, axes) = (options.text("op")?.unwrap_or("mean".into()), axes(options, "axis")?);
            let ops = [
                ("sum", Reduction::Sum),
                ("mean", Reduction::Mean),
                ("min", Reduction::Min),
                ("max", Reduction::Max),
            ];
            let Some((_, how)) = ops.into_iter().find(|known| known.0.eq_ignore_ascii_case(&op))
            else {
                return Err(format!("unknown op {op:?}; expected sum, mean, min or max"));
            };
            let total = matches!(how, Reduction::Sum | Reduction::Mean).then_some(DType::F64);
            numeric(move |x| x.reduce(how, axes.as_deref(), false, total)?.cast(DType::F64))
        }
        "TransposeKernel" => {
            let axes = axes(options, "axes")?;
            Box::new(move |x| {
                Ok(vec![axes.as_ref().map_or(Ok(x[0].t()), |axes| x[0].permute(axes))?.copy()?])
            })
        }
        "InvertKernel" => numeric(|x| match x.dtype() {
            DType::U8 => !x,
            other => bail!(Type, "InvertKernel takes uint8, not {other}"),
        }),
        _ => Box::new(move |inputs| Ok(vec![inputs[0].clone(); outputs])),
    })
}

fn dtype(options: &Keys) -> Result<Option<DType>, String> {
    let Some(name) = options.text("dtype")?.filter(|name| !name.is_empty()) else {
        return Ok(None);
    };
    let lower = name.to_lowercase();
    let short = [("u", "uint"), ("i", "int"), ("f", "float"), ("bf", "bfloat")];
    let long = short.into_iter().find_map(|(short, long)| {
        lower
            .strip_prefix(short)
            .filter(|bits| bits.parse::<u8>().is_ok())
            .map(|bits| format!("{long}{bits}"))
    });
    let found =
        long.unwrap_or(lower).parse().ok().filter(|dtype: &DType| dtype.kind() <= Kind::Float);
    found.map(Some).ok_or(format!(
        "unknown dtype {name:?}; expected one such as u8, i32, f16, bf16 or float32"
    ))
}

fn number(value: &Value, key: &str) -> Result<Scalar, String> {
    let found = match value {
        &Value::Int(value) => Some(value.into()),
        &Value::Float(value) => Some(value.into()),
        Value::Text(text) => {
            text.parse().map(Scalar::Int).or_else(|_| text.parse().map(Scalar::Float)).ok()
        }
        _ => None,
    };
    found
        .filter(|number| !number.to_f64().is_nan())
        .ok_or(format!("{key} must be a number, such as 0.5 or 1e-3, not {value}"))
}

/// One number, or one for each channel.
fn numbers(options: &Keys, key: &str, default: f64) -> Result<Vec<f64>, String> {
    match options.list(key) {
        [] if options.get(key).is_some() => Err(format!("{key} is an empty list")),
        [] => Ok(vec![default]),
        values => values.iter().map(|value| number(value, key).map(Scalar::to_f64)).collect(),
    }
}

fn axes(options: &Keys, key: &str) -> Result<Option<Vec<isize>>, String> {
    let axis = |value: &Value| match *value {
        Value::Int(axis @ -64..64) => Ok(axis as isize),
        _ => Err(format!("{key} cannot be {value}")),
    };
    options.get(key).map(|_| options.list(key).iter().map(axis).collect()).transpose()
}

/// `x` as `dtype`. Into an integer it rounds half to even and saturates.
fn convert(x: &Tensor, dtype: DType) -> Result<Tensor> {
    match (x.dtype().int_range(), dtype.int_range()) {
        (None, Some(_)) if x.dtype().is_float() => x.round()?.astype(dtype),
        (Some(from), Some(to)) if from.0 < to.0 || from.1 > to.1 => {
            x.clip(to.0, to.1)?.astype(dtype)
        }
        _ => x.astype(dtype),
    }
}

fn affine(x: &Tensor, scale: &[f64], shift: &[f64], axis: isize, dtype: DType) -> Result<Tensor> {
    let is_single = |value: f64| f64::from(value as f32) == value;
    // One float32 op on float32 operands rounds as it would by way of float64.
    if dtype == DType::F32 && x.dtype().promote(dtype) == dtype {
        match (scale, shift) {
            (&[1.0], &[shift]) if is_single(shift) => return x.cast(dtype)? + shift,
            // Adding the zero first gives a zero product its sign, and leaves one that underflows alone.
            (&[scale], &[shift]) if is_single(scale) && scale > 0.0 && shift == 0.0 => {
                return (x.cast(dtype)? + shift)? * scale;
            }
            _ => {}
        }
    }
    let apply = |op, left: Tensor, values: &[f64]| {
        if let &[value] = values {
            return crate::apply(
                op,
                &[crate::Arg::Tensor(&left), crate::Arg::Scalar(value.into())],
            );
        }
        let own = resolve_axis("AffineKernel", axis, x.ndim())?;
        if x.shape()[own] != values.len() {
            bail!(
                Value,
                "{} channels do not match axis {axis} of shape {}",
                values.len(),
                Tuple(x.shape())
            );
        }
        let shape: Vec<usize> =
            (own..x.ndim()).map(|axis| if axis == own { values.len() } else { 1 }).collect();
        let values = Tensor::from_vec(values.to_vec(), &shape)?.to(x.device())?;
        crate::apply(op, &[crate::Arg::Tensor(&left), crate::Arg::Tensor(&values)])
    };
    let scaled = apply(crate::Op::Multiply, x.cast(DType::F64)?, scale)?;
    convert(&apply(crate::Op::Add, scaled, shift)?, dtype)
}

/// Rounding keeps order, so the bounds are rounded to the dtype, and not each element.
fn clamp(x: &Tensor, bounds: [Scalar; 2]) -> Result<Tensor> {
    let dtype = x.dtype();
    if let Some((low, high)) = dtype.int_range() {
        let [min, max] = bounds.map(|bound| match bound {
            Scalar::Int(exact) => exact.clamp(low, high),
            _ => (bound.to_f64().round_ties_even() as i128).clamp(low, high),
        });
        return x.clip(min, max);
    }
    let [min, max] = [bounds[0].rounded("clamp", dtype)?, bounds[1].rounded("clamp", dtype)?]
        .map(Scalar::to_f64);
    // A bound that rounds to a zero would no longer decide the sign of one.
    if dtype == DType::Bool
        || [min, max].iter().zip(bounds).any(|(&near, exact)| near == 0.0 && exact.is_true())
    {
        return x.cast(DType::F64)?.clip(bounds[0].to_f64(), bounds[1].to_f64())?.astype(dtype);
    }
    x.clip(min, max)
}
