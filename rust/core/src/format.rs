//! Showing tensors. Only the elements that are shown are read.

use crate::device::Device;
use crate::dtype::{DType, Field, Scalar};
use crate::error::{Result, Tuple};
use crate::layout::Layout;
use crate::tensor::Tensor;
use std::fmt;

/// A tensor with more elements than this is elided.
const MAX_SHOWN: usize = 1000;
/// The elements shown at each end of an elided axis.
const EDGE_ITEMS: usize = 3;
const LINE_WIDTH: usize = 88;

/// The part of an axis that is shown.
#[derive(Clone, Copy)]
struct ShownAxis {
    /// The elements shown from the front.
    front: usize,
    /// Whether as many are shown from the back.
    has_back: bool,
    /// Whether any are left out.
    is_elided: bool,
}

impl ShownAxis {
    /// `edge` elements from each end, or the whole axis if that is no more.
    fn ends(extent: usize, edge: usize) -> ShownAxis {
        if extent > 2 * edge {
            ShownAxis { front: edge, has_back: true, is_elided: true }
        } else {
            ShownAxis { front: extent, has_back: false, is_elided: false }
        }
    }

    fn first_only(extent: usize) -> ShownAxis {
        ShownAxis { front: 1, has_back: false, is_elided: extent > 1 }
    }

    fn len(self) -> usize {
        if self.has_back { 2 * self.front } else { self.front }
    }
}

/// Chooses what to show of each axis, so that at most [`MAX_SHOWN`] elements are.
fn choose_shown(shape: &[usize]) -> Vec<ShownAxis> {
    let is_large = shape.iter().product::<usize>() > MAX_SHOWN;
    let edge = if is_large { EDGE_ITEMS } else { MAX_SHOWN };
    let mut shown: Vec<_> = shape.iter().map(|&extent| ShownAxis::ends(extent, edge)).collect();
    let is_too_much =
        |shown: &[ShownAxis]| shown.iter().map(|axis| axis.len()).product::<usize>() > MAX_SHOWN;
    // With many axes that is still too much. From the outermost in, the axes before the last two shrink
    // to one element at each end, and then any axis shrinks to its first element.
    for axis in 0..shape.len().saturating_sub(2) {
        if is_too_much(&shown) {
            shown[axis] = ShownAxis::ends(shape[axis], 1);
        }
    }
    for axis in 0..shape.len() {
        if is_too_much(&shown) {
            shown[axis] = ShownAxis::first_only(shape[axis]);
        }
    }
    shown
}

/// The shown elements, in main memory. They are fetched through one strided view, in which an axis
/// that shows both ends becomes two: one that picks the end, and one that runs along it.
fn fetch_shown(tensor: &Tensor, shown: &[ShownAxis]) -> Result<Tensor> {
    let mut layout = Layout::element(tensor.offset());
    for ((extent, stride), axis) in tensor.layout().axes().zip(shown) {
        if axis.has_back {
            layout.shape.push(2);
            layout.strides.push(stride * (extent - axis.front) as isize);
        }
        if axis.front > 1 {
            layout.shape.push(axis.front);
            layout.strides.push(stride);
        }
    }
    tensor.with(layout).to(Device::Cpu)
}

/// A view of the element at a row-major position.
fn element(tensor: &Tensor, position: usize) -> Tensor {
    tensor.with(Layout::element(tensor.layout().offset_of(position)))
}

/// A number of digits after the first that `value` is known to need. Rust's own formatting finds it for
/// its two types of float, which saves trying each shorter text.
fn least_decimals(value: f64, dtype: DType) -> usize {
    let shortest = match dtype {
        DType::F32 => format!("{:e}", value as f32),
        DType::F64 => format!("{value:e}"),
        _ => return 0,
    };
    let mantissa = shortest.bytes().take_while(|&byte| byte != b'e');
    mantissa.filter(u8::is_ascii_digit).count() - 1
}

/// `value` rounded to the fewest digits, up to `max_digits`, that tell it from every other value of
/// `dtype`.
fn round_to_shortest(value: f64, dtype: DType, max_digits: usize) -> f64 {
    if !value.is_finite() {
        return value;
    }
    // These count the digits after the first.
    let max_decimals = max_digits - 1;
    // Whole digits are never dropped: the float16 65504 is not shown as 65500.
    let min_decimals = if value.abs() < 1e8 {
        (value.abs() as u64).checked_ilog10().unwrap_or(0) as usize
    } else {
        0
    };
    let min_decimals = min_decimals.max(least_decimals(value, dtype));
    let rounded = |decimals: usize| match format!("{value:.decimals$e}").parse::<f64>() {
        Ok(near) if near.is_finite() => near,
        _ => value,
    };
    let round_trips = |&near: &f64| {
        Scalar::Float(near).rounded("repr", dtype).is_ok_and(|back| back.to_f64() == value)
    };
    let shortest = (min_decimals..max_decimals).map(rounded).find(round_trips);
    shortest.unwrap_or_else(|| rounded(max_decimals))
}

/// `value` with the fewest digits, up to 8, that tell it from every other value of `dtype`.
fn shortest_float(value: f64, dtype: DType) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    let shortest = round_to_shortest(value, dtype, 8);
    if shortest == 0.0 || (1e-4..1e8).contains(&shortest.abs()) {
        format!("{shortest:?}")
    } else {
        format!("{shortest:e}")
    }
}

/// How values are written.
#[derive(Clone, Copy)]
struct Style<'a> {
    /// The digits after a float's point, or `None` for as few as tell it from other values.
    decimals: Option<usize>,
    true_text: &'static str,
    false_text: &'static str,
    separator: &'a str,
    /// Whether long lists show only their ends.
    elide: bool,
}

const REPR_STYLE: Style =
    Style { decimals: None, true_text: "True", false_text: "False", separator: ", ", elide: true };

fn number_text(value: Scalar, dtype: DType, style: Style) -> String {
    let float = |value: f64| match style.decimals {
        Some(decimals) => format!("{value:.decimals$}").to_lowercase(),
        None => shortest_float(value, dtype.real()),
    };
    match value {
        Scalar::Bool(true) => style.true_text.into(),
        Scalar::Bool(false) => style.false_text.into(),
        Scalar::Float(value) => float(value),
        Scalar::Complex(real, imag) => {
            let sign = if imag.is_sign_negative() && !imag.is_nan() { '-' } else { '+' };
            format!("{}{sign}{}j", float(real), float(imag.abs()))
        }
        integer => integer.to_string(),
    }
}

/// The fields of one record, in parentheses.
fn record_text(record: &Tensor, fields: &[Field], style: Style) -> Result<String> {
    let mut texts = Vec::with_capacity(fields.len());
    for field in fields {
        let values = record.field(&field.name)?;
        if values.ndim() == 0 {
            texts.extend(element_texts(&values, style)?);
        } else {
            texts.push(flat_list(&values, style)?);
        }
    }
    Ok(format!("({})", texts.join(style.separator)))
}

/// The text of each element, in row-major order.
fn element_texts(tensor: &Tensor, style: Style) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    if texts.try_reserve_exact(tensor.size()).is_err() {
        bail!(Memory, "format_values: cannot allocate for shape {}", Tuple(tensor.shape()));
    }
    if let Some(fields) = tensor.dtype().fields() {
        for position in 0..tensor.size() {
            texts.push(record_text(&element(tensor, position), fields, style)?);
        }
    } else {
        for value in tensor.to_scalars()? {
            texts.push(number_text(value, tensor.dtype(), style));
        }
    }
    Ok(texts)
}

/// The elements in row-major order, in one pair of brackets.
fn flat_list(tensor: &Tensor, style: Style) -> Result<String> {
    let size = tensor.size();
    let mut texts = Vec::new();
    if style.elide && size > 2 * EDGE_ITEMS {
        for position in (0..EDGE_ITEMS).chain(size - EDGE_ITEMS..size) {
            texts.extend(element_texts(&element(tensor, position), style)?);
        }
        texts.insert(EDGE_ITEMS, "...".into());
    } else {
        texts = element_texts(&tensor.to(Device::Cpu)?, style)?;
    }
    Ok(format!("[{}]", texts.join(style.separator)))
}

/// Pads texts to one width, with their decimal points in line.
fn align(texts: &[String], dtype: DType) -> Vec<String> {
    let point = |text: &String| match text.find(['.', 'e']) {
        Some(point) if dtype.is_float() => point,
        _ => text.len(),
    };
    let whole_width = texts.iter().map(point).max().unwrap_or(0);
    let fraction_width = texts.iter().map(|text| text.len() - point(text)).max().unwrap_or(0);
    let pad = |text: &String| {
        let (whole, fraction) = text.split_at(point(text));
        format!("{whole:>whole_width$}{fraction:fraction_width$}")
    };
    texts.iter().map(pad).collect()
}

/// Writes the next `cells` in one pair of brackets for each of the `shown` axes. The first bracket is at
/// column `indent`.
fn write_nested(
    out: &mut String,
    shown: &[ShownAxis],
    cells: &mut std::slice::Iter<String>,
    indent: usize,
) {
    let Some((axis, inner_axes)) = shown.split_first() else {
        out.extend(cells.next().map(String::as_str));
        return;
    };
    out.push('[');
    let cell_width = cells.as_slice().first().map_or(0, String::len);
    let entries = axis.len() + usize::from(axis.is_elided);
    for entry in 0..entries {
        if entry > 0 {
            let column = out.len() - out.rfind('\n').map_or(0, |newline| newline + 1);
            // Numbers wrap at the line's end. Rows start a new line, and blocks leave a blank one.
            let separator = match inner_axes.len() {
                0 if column + cell_width + ", ,".len() <= LINE_WIDTH => ", ",
                0 | 1 => ",\n",
                _ => ",\n\n",
            };
            out.push_str(separator);
            if separator.ends_with('\n') {
                out.push_str(&" ".repeat(indent + 1));
            }
        }
        if axis.is_elided && entry == axis.front {
            out.push_str("...");
        } else {
            write_nested(out, inner_axes, cells, indent + 1);
        }
    }
    out.push(']');
}

impl Tensor {
    /// The values on one line, for logs: `[1,2,3,...,5,6,7]` past six elements if `elide`, with six
    /// decimals for floats; or `<empty>`.
    pub fn format_values(&self, separator: &str, elide: bool) -> Result<String> {
        let style =
            Style { decimals: Some(6), true_text: "true", false_text: "false", separator, elide };
        if self.size() == 0 { Ok("<empty>".into()) } else { flat_list(self, style) }
    }

    /// The text that `Display` shows, or why the values could not be read.
    pub fn repr(&self) -> Result<String> {
        self.repr_in(REPR_STYLE)
    }

    fn repr_in(&self, style: Style) -> Result<String> {
        let mut out = String::from("Tensor(");
        let shown = choose_shown(self.shape());
        if self.size() == 0 {
            out.push_str("[]");
        } else {
            let texts = element_texts(&fetch_shown(self, &shown)?, style)?;
            let cells = align(&texts, self.dtype());
            let indent = out.len();
            write_nested(&mut out, &shown, &mut cells.iter(), indent);
        }
        if self.size() == 0 || shown.iter().any(|axis| axis.is_elided) {
            out += &format!(", shape={}", Tuple(self.shape()));
        }
        out += &format!(", dtype={}", self.dtype());
        if self.device() != Device::Cpu {
            out += &format!(", device='{}'", self.device());
        }
        Ok(out + ")")
    }

    /// The only element, for showing: a float is rounded to the fewest digits that tell it from
    /// every other value of its dtype, so the float32 nearest to 0.1 gives 0.1.
    pub fn shortest_item(&self) -> Result<Scalar> {
        /// This many digits tell any two floats apart.
        const MAX_DIGITS: usize = 17;
        let shorten = |value| round_to_shortest(value, self.dtype().real(), MAX_DIGITS);
        Ok(match self.item()? {
            Scalar::Float(value) => Scalar::Float(shorten(value)),
            Scalar::Complex(real, imag) => Scalar::Complex(shorten(real), shorten(imag)),
            exact => exact,
        })
    }
}

/// A precision, as in `{:.2}`, gives every float that many decimals.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = self.repr_in(Style { decimals: f.precision(), ..REPR_STYLE });
        f.write_str(&text.unwrap_or_else(|error| format!("Tensor(<{error}>)")))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
