//! Showing tensors. Only the elements that are shown are read.

use crate::device::Device;
use crate::dtype::{DType, Field, Scalar};
use crate::error::{Result, Tuple};
use crate::layout::Layout;
use crate::tensor::Tensor;
use std::fmt;

/// A tensor with more elements than this is elided.
const THRESHOLD: usize = 1000;
/// The elements shown at each end of an elided axis.
const EDGE: usize = 3;
const LINE: usize = 88;

/// How much of an axis is shown: some elements from the front, and as many or none from the back.
#[derive(Clone, Copy)]
struct Shown {
    front: usize,
    back: bool,
    elided: bool,
}

impl Shown {
    fn len(self) -> usize {
        self.front << usize::from(self.back)
    }
}

fn choose(shape: &[usize]) -> Vec<Shown> {
    let ends = |extent: usize, edge: usize| match extent > 2 * edge {
        true => Shown { front: edge, back: true, elided: true },
        false => Shown { front: extent, back: false, elided: false },
    };
    let large = shape.iter().product::<usize>() > THRESHOLD;
    let mut shown: Vec<Shown> =
        shape.iter().map(|&extent| ends(extent, if large { EDGE } else { THRESHOLD })).collect();
    // With many axes that is still too much, so the outer ones shrink further.
    for step in 0..2 * shape.len() {
        let (axis, extent) = (step % shape.len(), shape[step % shape.len()]);
        if shown.iter().map(|axis| axis.len()).product::<usize>() > THRESHOLD
            && (step >= shape.len() || axis + 2 < shape.len())
        {
            shown[axis] = if step < shape.len() {
                ends(extent, 1)
            } else {
                Shown { front: 1, back: false, elided: extent > 1 }
            };
        }
    }
    shown
}

/// The shown elements, fetched through one strided view.
fn read(tensor: &Tensor, shown: &[Shown]) -> Result<Tensor> {
    let axes = tensor.layout().axes().zip(shown).flat_map(|((extent, stride), shown)| {
        [
            (1 + usize::from(shown.back), stride.wrapping_mul((extent - shown.front) as isize)),
            (shown.front, stride),
        ]
    });
    let (shape, strides) = axes.filter(|&(extent, _)| extent > 1).unzip();
    tensor.with(Layout { offset: tensor.offset(), shape, strides }).to(Device::Cpu)
}

/// The fewest digits, up to 8, that name `value` among the values of `dtype`.
fn float(value: f64, dtype: DType) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    let with = |digits: usize| {
        format!("{value:.digits$e}")
            .parse::<f64>()
            .ok()
            .filter(|near| near.is_finite())
            .unwrap_or(value)
    };
    let names_it = |&near: &f64| {
        Scalar::Float(near).rounded("repr", dtype).is_ok_and(|back| back.to_f64() == value)
    };
    // Whole digits are never dropped: the float16 65504 is not shown as 65500.
    let whole = if value.abs() < 1e8 {
        (value.abs() as u64).checked_ilog10().unwrap_or(0) as usize
    } else {
        0
    };
    let short = (whole..7).map(with).find(names_it).unwrap_or_else(|| with(7));
    if short == 0.0 || (1e-4..1e8).contains(&short.abs()) {
        format!("{short:?}")
    } else {
        format!("{short:e}")
    }
}

/// How values are written.
#[derive(Clone, Copy)]
struct Style<'a> {
    float: fn(f64, DType) -> String,
    truths: [&'static str; 2],
    separator: &'a str,
    elide: bool,
}

const SHORTEST: Style = Style { float, truths: ["False", "True"], separator: ", ", elide: true };

/// The text of each element, in row-major order.
fn texts(tensor: &Tensor, style: Style) -> Result<Vec<String>> {
    let (dtype, mut texts) = (tensor.dtype(), Vec::new());
    if texts.try_reserve_exact(tensor.size()).is_err() {
        bail!(Memory, "format_values: cannot allocate for shape {}", Tuple(tensor.shape()));
    }
    if let Some(fields) = dtype.fields() {
        for at in 0..tensor.size() {
            let field = |field: &Field| match element(tensor, at).field(&field.name)? {
                one if one.ndim() == 0 => Ok(self::texts(&one, style)?.concat()),
                many => flat(&many, style),
            };
            let fields: Vec<String> = fields.iter().map(field).collect::<Result<_>>()?;
            texts.push(format!("({})", fields.join(style.separator)));
        }
        return Ok(texts);
    }
    let float = |value: f64| (style.float)(value, dtype.real());
    texts.extend(tensor.to_scalars()?.into_iter().map(|value| match value {
        Scalar::Bool(value) => style.truths[usize::from(value)].into(),
        Scalar::Float(value) => float(value),
        Scalar::Complex(real, imag) => {
            let sign = if imag.is_sign_negative() && !imag.is_nan() { '-' } else { '+' };
            format!("{}{sign}{}j", float(real), float(imag.abs()))
        }
        other => other.to_string(),
    }));
    Ok(texts)
}

/// A view of the element at a row-major position.
fn element(tensor: &Tensor, at: usize) -> Tensor {
    tensor.with(Layout { offset: tensor.layout().offset_of(at), ..tensor.layout().select(0..0) })
}

fn flat(tensor: &Tensor, style: Style) -> Result<String> {
    let one = |at: usize| Ok(texts(&element(tensor, at), style)?.concat());
    let texts = match tensor.size() {
        size if style.elide && size > 2 * EDGE => {
            let gap = [Ok("...".into())];
            (0..EDGE).map(one).chain(gap).chain((size - EDGE..size).map(one)).collect()
        }
        _ => texts(&tensor.to(Device::Cpu)?, style),
    };
    Ok(format!("[{}]", texts?.join(style.separator)))
}

/// Texts brought to one width, with their decimal points in line.
fn cells(texts: Vec<String>, dtype: DType) -> Vec<String> {
    let point =
        |text: &String| text.find(['.', 'e']).filter(|_| dtype.is_float()).unwrap_or(text.len());
    let before = texts.iter().map(point).max().unwrap_or(0);
    let after = texts.iter().map(|text| text.len() - point(text)).max().unwrap_or(0);
    let pad =
        |text: &String| format!("{:>before$}{:after$}", &text[..point(text)], &text[point(text)..]);
    texts.iter().map(pad).collect()
}

fn nest(out: &mut String, shown: &[Shown], cells: &mut std::slice::Iter<String>, indent: usize) {
    let Some((axis, inner)) = shown.split_first() else {
        return out.extend(cells.next().map(String::as_str));
    };
    out.push('[');
    let width = cells.as_slice().first().map_or(0, String::len);
    for at in 0..axis.len() + usize::from(axis.elided) {
        if at > 0 {
            let column = out.len() - out.rfind('\n').map_or(0, |line| line + 1);
            let breaks = if inner.is_empty() {
                usize::from(column + width + 3 > LINE)
            } else {
                inner.len().min(2)
            };
            out.extend([
                ",",
                &"\n".repeat(breaks),
                &" ".repeat(if breaks > 0 { indent + 1 } else { 1 }),
            ]);
        }
        if axis.elided && at == axis.front {
            out.push_str("...")
        } else {
            nest(out, inner, cells, indent + 1)
        }
    }
    out.push(']');
}

impl Tensor {
    /// The values on one line, for logs: `[1,2,3,...,5,6,7]` past six elements if `elide`, with six
    /// decimals for floats; or `<empty>`.
    pub fn format_values(&self, separator: &str, elide: bool) -> Result<String> {
        let float = |value: f64, _| format!("{value:.6}").to_lowercase();
        let style = Style { float, truths: ["false", "true"], separator, elide };
        if self.size() == 0 { Ok("<empty>".into()) } else { flat(self, style) }
    }

    /// The text that `Display` shows, or why the values could not be read.
    pub fn repr(&self) -> Result<String> {
        let (mut out, shown) = (String::from("Tensor("), choose(self.shape()));
        if self.size() == 0 {
            out.push_str("[]");
        } else {
            nest(
                &mut out,
                &shown,
                &mut cells(texts(&read(self, &shown)?, SHORTEST)?, self.dtype()).iter(),
                "Tensor(".len(),
            );
        }
        if self.size() == 0 || shown.iter().any(|axis| axis.elided) {
            out += &format!(", shape={}", Tuple(self.shape()));
        }
        out += &format!(", dtype={}", self.dtype());
        if self.device() != Device::Cpu {
            out += &format!(", device='{}'", self.device());
        }
        Ok(out + ")")
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.repr().unwrap_or_else(|error| format!("Tensor(<{error}>)")))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
