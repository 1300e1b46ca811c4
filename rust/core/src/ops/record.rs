//! Tensors of records: their fields, moving them as bytes, and the ops that users give them.

use super::operand::{Arg, AsArg};
use crate::dtype::{DType, Kind, Scalar};
use crate::error::Result;
use crate::layout::{Layout, Order, checked_bytes};
use crate::program::Op;
use crate::runtime::fork::lock;
use crate::storage::View;
use crate::tensor::Tensor;
use std::sync::{Arc, Mutex};

type Function = Arc<dyn Fn(&[Arg]) -> Result<Tensor> + Send + Sync>;

static REGISTERED: Mutex<Vec<((DType, Op), Function)>> = Mutex::new(Vec::new());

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
    let mut all = lock(&REGISTERED);
    let _replaced = all.iter().position(|known| known.0 == (dtype, op)).map(|at| all.remove(at));
    all.push(((dtype, op), Arc::new(function)));
    drop(all);
    Ok(())
}

/// An op on operands of which one is a record. Without a registered function, only selecting and
/// testing for equality work.
pub(super) fn apply(op: Op, args: &[Arg], dtype: DType) -> Result<Tensor> {
    let dtypes = || args.iter().filter_map(Arg::tensor).map(Tensor::dtype);
    let find = |dtype| {
        lock(&REGISTERED).iter().find(|known| known.0 == (dtype, op)).map(|known| known.1.clone())
    };
    if let Some(function) = dtypes().find_map(find) {
        return function(args);
    }
    match (op, args) {
        (Op::Where, [Arg::Tensor(condition), Arg::Tensor(a), Arg::Tensor(b)])
            if a.dtype() == b.dtype() && !condition.dtype().is_record() =>
        {
            let words = condition.expand_dims(&[-1])?.r#where(a.words()?, b.words()?)?;
            words.view(dtype)?.squeeze(Some(&[-1]))
        }
        (Op::NotEqual, [Arg::Tensor(a), Arg::Tensor(b)]) if a.dtype() == b.dtype() => {
            a.equal(*b)?.bitwise_invert()
        }
        (Op::Equal, [Arg::Tensor(a), Arg::Tensor(b)]) if a.dtype() == b.dtype() => {
            let each = dtype.fields().unwrap_or_default().iter().map(|field| {
                let own: Vec<isize> = (-(field.shape.len() as isize)..0).collect();
                a.field(&field.name)?.equal(b.field(&field.name)?)?.all(Some(&own), false)
            });
            each.reduce(|all, next| all? & next?).expect("a record has a field")
        }
        _ => bail!(
            Type,
            "{}: not supported for the record dtype {dtype}; take a field, or call register_op",
            op.name()
        ),
    }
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
        self.inside(field.dtype, &field.shape, field.offset)
    }

    /// A view of a dense array that lies `offset` bytes into each element.
    fn inside(&self, dtype: DType, shape: &[usize], offset: usize) -> Result<Tensor> {
        let (inner, mut layout) =
            (Layout::dense(shape, dtype.itemsize(), Order::RowMajor), self.layout().clone());
        layout.shape.extend(inner.shape);
        layout.strides.extend(inner.strides);
        layout.offset +=
            if checked_bytes("index", &layout.shape, dtype.itemsize())? > 0 { offset } else { 0 };
        Ok(Tensor(View { storage: self.0.storage.clone(), layout, dtype }))
    }

    /// Each record as a last axis of unsigned integers, padding included.
    pub(super) fn words(&self) -> Result<Tensor> {
        let width = 1 << (self.dtype().itemsize() | 8).trailing_zeros();
        self.inside(
            DType::of(Kind::Unsigned, width).unwrap_or(DType::U8),
            &[self.dtype().itemsize() / width],
            0,
        )
    }

    pub(super) fn copy_records(&self) -> Result<Tensor> {
        self.words()?.copy()?.view(self.dtype())?.squeeze(Some(&[-1]))
    }

    /// Copies records, or gives every field a number.
    pub(super) fn assign_records(&self, value: Arg) -> Result<()> {
        self.check_writable("assign")?;
        match value {
            Arg::Tensor(source) => {
                source.dtype().check_cast("assign", self.dtype())?;
                self.words()?.assign(
                    source.without_extra_axes(self.ndim()).broadcast_to(self.shape())?.words()?,
                )
            }
            number => self
                .dtype()
                .fields()
                .unwrap_or_default()
                .iter()
                .try_for_each(|field| self.field(&field.name)?.assign(number.as_arg())),
        }
    }

    pub(super) fn full_of_records(
        shape: &[usize],
        value: Scalar,
        dtype: DType,
        device: crate::Device,
    ) -> Result<Tensor> {
        let bytes = Tensor::full_in(
            &[checked_bytes("full", shape, dtype.itemsize())?],
            0,
            DType::U8,
            Order::RowMajor,
            device,
        )?;
        let records = bytes.view(dtype)?.shaped(shape)?;
        if value.is_true() { records.assign(value).map(|()| records) } else { Ok(records) }
    }
}
