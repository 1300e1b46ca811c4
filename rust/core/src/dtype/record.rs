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

/// The largest record.
const MAX_BYTES: usize = 1 << 30;
/// The most fields in a record, counting those of the records in it.
const MAX_FIELDS: usize = 1 << 16;
/// The most levels of records within records.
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
    /// The size of the field in bytes.
    pub fn nbytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.itemsize()
    }
}

/// A handle to the definition of a record dtype. See [`DType::record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Record(u16);

/// What a [`Record`] handle refers to.
pub(crate) struct Definition {
    pub fields: Vec<Field>,
    pub itemsize: usize,
    pub name: String,
    /// The levels of records, counting this one.
    depth: usize,
    /// The fields at every level.
    total_fields: usize,
}

/// Every record, in a hash table with linear probing. A [`Record`] is an index into it. It needs no
/// lock, and so is safe across `fork`.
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
    /// assert_eq!(pixel.itemsize(), 5);
    /// assert_eq!(pixels.format_values(",", true)?, "[(0,1.500000),(0,1.500000)]");
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn record(fields: &[(&str, DType)], aligned: bool) -> Result<DType> {
        let mut placed = Vec::with_capacity(fields.len());
        let mut end = 0usize;
        let mut record_alignment = 1;
        for &(name, dtype) in fields {
            let alignment = if aligned { dtype.c_alignment() } else { 1 };
            let offset = end.next_multiple_of(alignment);
            placed.push(Field { name: name.into(), dtype, shape: vec![], offset });
            end = offset + dtype.itemsize();
            record_alignment = record_alignment.max(alignment);
        }
        DType::record_with(placed, end.next_multiple_of(record_alignment))
    }

    /// A record of `itemsize` bytes, with each field at its own `offset`.
    pub fn record_with(fields: Vec<Field>, itemsize: usize) -> Result<DType> {
        if fields.is_empty() || !(1..=MAX_BYTES).contains(&itemsize) {
            bail!(Value, "dtype: a record needs a field, and from 1 to {MAX_BYTES} bytes");
        }
        let mut names = HashSet::new();
        let mut depth = 1;
        let mut total_fields = fields.len();
        for Field { name, dtype, shape, offset } in &fields {
            if name.is_empty() || !names.insert(name) {
                bail!(Value, "dtype: the field name {name:?} is empty or repeated");
            }
            let field_bytes = checked_bytes("dtype", shape, dtype.itemsize())?;
            if offset.saturating_add(field_bytes) > itemsize {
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
        for step in 0..=u16::MAX {
            let slot = hash.wrapping_add(step);
            let found = RECORDS[usize::from(slot)].get_or_init(define);
            if found.fields == fields && found.itemsize == itemsize {
                return Ok(DType::Record(Record(slot)));
            }
        }
        bail!(Memory, "dtype: a process is limited to {} record dtypes", RECORDS.len())
    }

    /// The fields, if this is a record.
    pub fn fields(self) -> Option<&'static [Field]> {
        if let DType::Record(record) = self { Some(&record.definition().fields) } else { None }
    }

    /// The alignment that this dtype has as a member of a C struct.
    fn c_alignment(self) -> usize {
        match self.fields() {
            Some(fields) => fields.iter().map(|field| field.dtype.c_alignment()).max().unwrap_or(1),
            None => self.real().itemsize(),
        }
    }
}

/// Whether the fields follow one another in order, with no padding between or after them.
fn is_packed(fields: &[Field], itemsize: usize) -> bool {
    let mut end = 0;
    for field in fields {
        if field.offset != end {
            return false;
        }
        end += field.nbytes();
    }
    end == itemsize
}

/// A record's name, such as `[("a", int8), ("b", float32, (3,))]`. The offsets and the size follow
/// unless the record is packed.
fn describe(fields: &[Field], itemsize: usize) -> String {
    let describe_field = |Field { name, dtype, shape, .. }: &Field| match shape[..] {
        [] => format!("({name:?}, {dtype})"),
        _ => format!("({name:?}, {dtype}, {})", Tuple(shape)),
    };
    let list = fields.iter().map(describe_field).collect::<Vec<_>>().join(", ");
    if is_packed(fields, itemsize) {
        return format!("[{list}]");
    }
    let offsets: Vec<usize> = fields.iter().map(|field| field.offset).collect();
    format!("[{list}] at {} of {itemsize} bytes", Tuple(&offsets))
}
