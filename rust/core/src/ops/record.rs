//! Tensors of records: their fields, moving them as bytes, and the ops that users give them.

use super::operand::Arg;
use crate::device::Device;
use crate::dtype::{DType, Kind, Scalar};
use crate::error::Result;
use crate::layout::{Layout, Order, checked_bytes};
use crate::program::Op;
use crate::runtime::fork::lock;
use crate::tensor::Tensor;
use std::sync::{Arc, Mutex};

type Function = Arc<dyn Fn(&[Arg]) -> Result<Tensor> + Send + Sync>;

/// A function that a user has given an op on a record dtype.
struct Registration {
    dtype: DType,
    op: Op,
    function: Function,
}

static REGISTERED: Mutex<Vec<Registration>> = Mutex::new(Vec::new());

fn find_registered(dtype: DType, op: Op) -> Option<Function> {
    let registered = lock(&REGISTERED);
    let found = registered.iter().find(|known| known.dtype == dtype && known.op == op)?;
    Some(found.function.clone())
}

/// Has `function` compute `op`, and its operator, whenever an operand is of a record dtype.
///
/// ```
/// use ndrs::{DType, Op, Tensor};
///
/// let point = DType::record(&[("x", DType::F32), ("y", DType::F32)], false)?;
/// ndrs::register_op(point, Op::Abs, |args| {
///     let points = args[0].tensor().unwrap();
///     points.field("x")?.hypot(points.field("y")?)
/// })?;
/// assert_eq!(Tensor::zeros(&[1], point)?.abs()?.to_vec::<f32>()?, [0.0]);
/// # Ok::<(), ndrs::Error>(())
/// ```
pub fn register_op(
    dtype: DType,
    op: Op,
    function: impl Fn(&[Arg]) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<()> {
    if !dtype.is_record() {
        bail!(Type, "register_op: {dtype} is not a record dtype");
    }
    let mut registered = lock(&REGISTERED);
    let position = registered.iter().position(|known| known.dtype == dtype && known.op == op);
    let replaced = position.map(|at| registered.remove(at));
    registered.push(Registration { dtype, op, function: Arc::new(function) });
    // Dropping a user's function may run any code, so the lock goes first.
    drop(registered);
    drop(replaced);
    Ok(())
}

/// An op on operands of which one is a record. Without a registered function, only selecting and
/// testing for equality work.
pub(super) fn apply(op: Op, args: &[Arg], dtype: DType) -> Result<Tensor> {
    for tensor in args.iter().filter_map(Arg::tensor) {
        if let Some(function) = find_registered(tensor.dtype(), op) {
            return function(args);
        }
    }
    match (op, args) {
        (Op::Where, [Arg::Tensor(condition), Arg::Tensor(a), Arg::Tensor(b)])
            if a.dtype() == b.dtype() && !condition.dtype().is_record() =>
        {
            let words = condition.expand_dims(&[-1])?.r#where(a.as_words()?, b.as_words()?)?;
            words.as_records(dtype)
        }
        (Op::NotEqual, [Arg::Tensor(a), Arg::Tensor(b)]) if a.dtype() == b.dtype() => {
            a.equal(*b)?.bitwise_invert()
        }
        (Op::Equal, [Arg::Tensor(a), Arg::Tensor(b)]) if a.dtype() == b.dtype() => equal(a, b),
        _ => bail!(
            Type,
            "{}: not supported for the record dtype {dtype}; take a field, or call register_op",
            op.name()
        ),
    }
}

/// Whether records of one dtype are equal in every field.
fn equal(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let mut all_equal: Option<Tensor> = None;
    for field in a.dtype().fields().unwrap_or_default() {
        let field_axes: Vec<isize> = (-(field.shape.len() as isize)..0).collect();
        let elements_equal = a.field(&field.name)?.equal(b.field(&field.name)?)?;
        let field_equal = elements_equal.all(&field_axes[..])?;
        all_equal = Some(match all_equal {
            Some(so_far) => (so_far & field_equal)?,
            None => field_equal,
        });
    }
    Ok(all_equal.expect("a record has a field"))
}

impl Tensor {
    /// A view of one field of each record. The field's own axes come last.
    pub fn field(&self, name: &str) -> Result<Tensor> {
        let Some(fields) = self.dtype().fields() else {
            bail!(Index, "index: {} has no fields", self.dtype())
        };
        let Some(field) = fields.iter().find(|field| field.name == name) else {
            bail!(Value, "index: there is no field {name:?} in {}", self.dtype());
        };
        self.subarray(field.dtype, &field.shape, field.offset)
    }

    /// A view of a dense array that lies `offset` bytes into each element.
    fn subarray(&self, dtype: DType, shape: &[usize], offset: usize) -> Result<Tensor> {
        let inner = Layout::dense(shape, dtype.itemsize(), Order::RowMajor);
        let mut layout = self.layout().clone();
        layout.shape.extend(inner.shape);
        layout.strides.extend(inner.strides);
        if checked_bytes("index", &layout.shape, dtype.itemsize())? > 0 {
            layout.offset += offset;
        }
        Ok(Tensor(self.0.retyped(layout, dtype)))
    }

    /// Each record as a last axis of unsigned integers, padding included.
    pub(super) fn as_words(&self) -> Result<Tensor> {
        let itemsize = self.dtype().itemsize();
        // The greatest power of two, up to 8, that divides the size.
        let width = 1 << itemsize.trailing_zeros().min(3);
        let word = DType::of(Kind::Unsigned, width).unwrap_or(DType::U8);
        self.subarray(word, &[itemsize / width], 0)
    }

    /// The inverse of [`as_words`](Self::as_words), for a tensor whose last axis is dense.
    fn as_records(&self, dtype: DType) -> Result<Tensor> {
        self.view(dtype)?.squeeze(Some(&[-1]))
    }

    pub(super) fn copy_records(&self) -> Result<Tensor> {
        self.as_words()?.copy()?.as_records(self.dtype())
    }

    /// Copies records, or gives every field a number.
    pub(super) fn assign_records(&self, value: Arg) -> Result<()> {
        self.check_writable("assign")?;
        let Arg::Tensor(source) = value else {
            for field in self.dtype().fields().unwrap_or_default() {
                self.field(&field.name)?.assign(value)?;
            }
            return Ok(());
        };
        source.dtype().check_cast("assign", self.dtype())?;
        let source = source.without_extra_axes(self.ndim()).broadcast_to(self.shape())?;
        self.as_words()?.assign(source.as_words()?)
    }

    /// Records with `value` in every field, and zeros for padding.
    pub(super) fn full_of_records(
        shape: &[usize],
        value: Scalar,
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        let bytes = checked_bytes("full", shape, dtype.itemsize())?;
        let zeros = Tensor::full_in(&[bytes], 0, DType::U8, Order::RowMajor, device)?;
        let records = zeros.view(dtype)?.shaped(shape)?;
        if value.is_true() {
            records.assign(value)?;
        }
        Ok(records)
    }
}
