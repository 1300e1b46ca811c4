//! Record dtypes: named fields at fixed offsets, as NumPy's structured dtypes have.
//!
//! Each distinct record is kept for the life of the process, so that a [`DType`] stays a small value
//! that is compared by its number.

use super::DType;
use crate::error::{Result, Tuple};
use crate::layout::checked_bytes;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{LazyLock, OnceLock};

const MAX_BYTES: usize = 1 << 30;
/// The most fields in a record, counting those of the records in it.
const MAX_FIELDS: usize = 1 << 16;
const MAX_DEPTH: usize = 15;

/// A field of a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// Its own axes, which are usually none.
    pub shape: Vec<usize>,
    /// Bytes from the start of the record.
    pub offset: usize,
}

impl Field {
    /// The bytes that it takes.
    pub fn nbytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.itemsize()
    }
}

/// Stands for the fields of a record dtype. See [`DType::record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Record(u16);

pub(crate) struct Definition {
    pub fields: Vec<Field>,
    pub itemsize: usize,
    pub name: String,
    depth: usize,
    total_fields: usize,
}

/// A hash table that needs no lock, and so is safe across `fork`.
static RECORDS: LazyLock<Vec<OnceLock<Box<Definition>>>> =
    LazyLock::new(|| (0..=u16::MAX).map(|_| OnceLock::new()).collect());

impl Record {
    #[cold]
    pub(crate) fn definition(self) -> &'static Definition {
        RECORDS[usize::from(self.0)].get().expect("a record is defined before it is named")
    }
}

impl DType {
    /// A record of these fields in order: packed, or if `aligned` padded as a C struct is.
    ///
    /// ```
    /// use ndrs::{DType, Tensor};
    ///
    /// let pixel = DType::record(&[("label", DType::U8), ("depth", DType::F32)], false)?;
    /// let pixels = Tensor::zeros(&[2], pixel)?;
    /// pixels.field("depth")?.assign(1.5)?;
    /// assert_eq!((pixel.itemsize(), pixels.format_values(",", true)?), (5, "[(0,1.500000),(0,1.500000)]".into()));
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn record(fields: &[(&str, DType)], aligned: bool) -> Result<DType> {
        let (mut end, alignment) =
            (0usize, |dtype: DType| if aligned { dtype.c_alignment() } else { 1 });
        let place = |&(name, dtype): &(&str, DType)| {
            let offset = end.next_multiple_of(alignment(dtype));
            end = offset + dtype.itemsize();
            Field { name: name.into(), dtype, shape: vec![], offset }
        };
        let placed = fields.iter().map(place).collect();
        DType::record_with(
            placed,
            end.next_multiple_of(fields.iter().map(|field| alignment(field.1)).max().unwrap_or(1)),
        )
    }

    /// A record of `itemsize` bytes, with each field where it says.
    pub fn record_with(fields: Vec<Field>, itemsize: usize) -> Result<DType> {
        if fields.is_empty() || !(1..=MAX_BYTES).contains(&itemsize) {
            bail!(Value, "dtype: a record needs a field, and from 1 to {MAX_BYTES} bytes");
        }
        let (mut names, mut depth, mut total_fields) = (HashSet::new(), 1, fields.len());
        for Field { name, dtype, shape, offset } in &fields {
            if name.is_empty() || !names.insert(name) {
                bail!(Value, "dtype: the field name {name:?} is empty or repeated");
            }
            if offset.saturating_add(checked_bytes("dtype", shape, dtype.itemsize())?) > itemsize {
                bail!(Value, "dtype: field {name:?} does not fit a record of {itemsize} bytes");
            }
            if let DType::Record(inner) = dtype {
                depth = depth.max(inner.definition().depth + 1);
                total_fields += inner.definition().total_fields;
            }
        }
        if depth > MAX_DEPTH || total_fields > MAX_FIELDS {
            bail!(
                Value,
                "dtype: a record is limited to {MAX_FIELDS} fields and {MAX_DEPTH} levels"
            );
        }
        let hash =
            BuildHasherDefault::<DefaultHasher>::default().hash_one((&fields, itemsize)) as u16;
        let define = || {
            Box::new(Definition {
                name: describe(&fields, itemsize),
                fields: fields.clone(),
                itemsize,
                depth,
                total_fields,
            })
        };
        let is_ours = |slot: &u16| {
            let found = RECORDS[usize::from(*slot)].get_or_init(define);
            (&found.fields, found.itemsize) == (&fields, itemsize)
        };
        let slot = (0..=u16::MAX).map(|step| hash.wrapping_add(step)).find(is_ours);
        slot.map(|slot| DType::Record(Record(slot))).ok_or_else(|| {
            error!(Memory, "dtype: a process is limited to {} record dtypes", RECORDS.len())
        })
    }

    /// The fields, if it is a record.
    pub fn fields(self) -> Option<&'static [Field]> {
        if let DType::Record(record) = self { Some(&record.definition().fields) } else { None }
    }

    fn c_alignment(self) -> usize {
        let inner = |fields: &[Field]| fields.iter().map(|field| field.dtype.c_alignment()).max();
        self.fields().and_then(inner).unwrap_or(self.real().itemsize())
    }
}

/// `[("a", int8), ("b", float32, (3,))]`, with the offsets and the size unless it is packed.
fn describe(fields: &[Field], itemsize: usize) -> String {
    let one = |Field { name, dtype, shape, .. }: &Field| match shape[..] {
        [] => format!("({name:?}, {dtype})"),
        _ => format!("({name:?}, {dtype}, {})", Tuple(shape)),
    };
    let list = fields.iter().map(one).collect::<Vec<_>>().join(", ");
    let end =
        fields.iter().try_fold(0, |end, field| (field.offset == end).then(|| end + field.nbytes()));
    let offsets: Vec<usize> = fields.iter().map(|field| field.offset).collect();
    if end == Some(itemsize) {
        format!("[{list}]")
    } else {
        format!("[{list}] at {} of {itemsize} bytes", Tuple(&offsets))
    }
}
