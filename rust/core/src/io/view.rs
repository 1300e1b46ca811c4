//! Reads tensors that are views of a storage in their file, with offsets and strides of their own.

use super::entry::{Compression, Entry, FileStorage, StorageView};
use super::source::Source;
use super::zip::ZipReader;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Layout, Order};
use crate::runtime::host;
use crate::storage::View;
use crate::tensor::Tensor;
use std::ops::Range;

/// A read of this many bytes costs little more than a smaller one.
const CHEAP_READ_BYTES: usize = 1 << 14;

/// Reads a whole storage as a vector, with the dtype and the byte order of `like`.
pub(super) fn read_storage(
    source: &Source,
    zip: Option<&ZipReader>,
    storage: &FileStorage,
    like: &Entry,
) -> Result<Tensor> {
    let entry = vector_like(like, storage.offset, storage.nbytes / like.dtype.itemsize());
    if let (Some(zip), Some(member)) = (zip, storage.member)
        && member.compression != Compression::Stored
    {
        return zip.tensor(source, &entry, member);
    }
    let elements = source.tensor(&entry)?;
    let is_exact_copy = source.mapping_of(&entry).is_none()
        && entry.swaps.is_empty()
        && entry.nbytes() == storage.nbytes;
    if is_exact_copy && let Some(checksum) = storage.checksum {
        let bytes = elements.view(DType::U8)?;
        let found = host::without_gil_if_heavy(storage.nbytes, || {
            bytes.as_cpu_slice().map(|bytes| crc32fast::hash(&bytes))
        })?;
        if found != checksum {
            let offset = storage.offset;
            let reason = format!("the member at byte {offset} is damaged: its checksum is wrong");
            return Err(source.invalid(reason));
        }
    }
    Ok(elements)
}

fn vector_like(like: &Entry, offset: u64, len: usize) -> Entry {
    let swaps = like.swaps.clone();
    Entry { dtype: like.dtype, shape: vec![len], order: Order::RowMajor, swaps, offset }
}

impl StorageView {
    /// Reads the tensor of `entry`. The rest of its storage is read only if that is compressed.
    pub(super) fn read(
        &self,
        source: &Source,
        zip: Option<&ZipReader>,
        entry: &Entry,
    ) -> Result<Tensor> {
        if entry.nbytes() == 0 {
            return Tensor::zeros(&entry.shape, entry.dtype);
        }
        let FileStorage { offset, nbytes, member, .. } = self.storage;
        let is_compressed = member.is_some_and(|member| member.compression != Compression::Stored);
        let is_mapped = source.mapping_of(&vector_like(entry, offset, 0)).is_some();
        if is_compressed || is_mapped || entry.nbytes() >= nbytes {
            return self.of_storage(&read_storage(source, zip, &self.storage, entry)?, entry);
        }
        self.read_part(source, entry, 0..entry.shape.iter().product())?.reshape(&entry.shape)
    }

    /// The tensor of `entry`, given what [`read_storage`] has read for it.
    pub(super) fn of_storage(&self, storage: &Tensor, entry: &Entry) -> Result<Tensor> {
        let dense = Layout::dense(&entry.shape, entry.dtype.itemsize(), Order::RowMajor);
        let strides = self.strides.as_deref().unwrap_or(&dense.strides);
        let offset = (entry.offset - self.storage.offset) as isize;
        self.apply_signs(storage.as_strided(&entry.shape, strides, offset)?)
    }

    /// Reads a range of the elements of `entry` in row-major order, as a vector. The memory that this
    /// takes is in proportion to the range, whatever the strides. The storage must not be compressed.
    pub(super) fn read_part(
        &self,
        source: &Source,
        entry: &Entry,
        elements: Range<usize>,
    ) -> Result<Tensor> {
        let stored = match &self.strides {
            None => {
                let offset = entry.offset + (elements.start * entry.dtype.itemsize()) as u64;
                source.tensor(&vector_like(entry, offset, elements.len()))?
            }
            Some(strides) => {
                let gather = Gather { source, entry, strides };
                gather.read_range(entry.offset, 0, elements)?
            }
        };
        self.apply_signs(stored)
    }

    fn apply_signs(&self, mut values: Tensor) -> Result<Tensor> {
        if self.is_conjugated {
            values = values.conj()?;
        }
        if self.is_negated {
            values = values.negative()?;
        }
        Ok(values)
    }
}

/// Copies elements out of a file in which they are not in row-major order.
struct Gather<'a> {
    source: &'a Source,
    entry: &'a Entry,
    strides: &'a [isize],
}

impl Gather<'_> {
    /// Reads a range of the elements of the block at `offset` that spans the axes from `axis` on.
    fn read_range(&self, offset: u64, axis: usize, elements: Range<usize>) -> Result<Tensor> {
        let row_shape = &self.entry.shape[axis + 1..];
        let row_len: usize = row_shape.iter().product();
        let rows = elements.start / row_len..elements.end.div_ceil(row_len);
        let offset_of = |row: usize| offset + row as u64 * self.strides[axis] as u64;
        if row_len > elements.len() {
            // The range lies in one row or two, which may be far larger than it.
            let mut parts = Vec::new();
            for row in rows {
                let first = row * row_len;
                let within = elements.start.max(first) - first..row_len.min(elements.end - first);
                parts.push(self.read_range(offset_of(row), axis + 1, within)?);
            }
            return Tensor::concat(&parts, 0);
        }
        // `fill` writes every element (S1). Zeros would be fresh pages for each part, and not reused ones.
        let shape = [&[rows.len()], row_shape].concat();
        let block = Tensor(View::uninit("load", &shape, self.entry.dtype, Device::Cpu)?);
        self.fill(&block, offset_of(rows.start), &self.strides[axis..])?;
        block.reshape(&[-1])?.narrow(0, elements.start - rows.start * row_len, elements.len())
    }

    /// Fills `block` from `offset`. One that is spread thinly over the file is halved along its widest
    /// stride, until most of each read is wanted.
    fn fill(&self, block: &Tensor, offset: u64, strides: &[isize]) -> Result<()> {
        let shape = block.shape();
        let itemsize = self.entry.dtype.itemsize();
        let layout = Layout { offset: 0, shape: shape.into(), strides: strides.into() };
        let span = layout.span(itemsize).len();
        let widest =
            (0..shape.len()).filter(|&axis| shape[axis] > 1).max_by_key(|&axis| strides[axis]);
        if span > CHEAP_READ_BYTES.max(2 * block.nbytes())
            && let Some(axis) = widest
        {
            let half = shape[axis] / 2;
            self.fill(&block.narrow(axis, 0, half)?, offset, strides)?;
            let rest = block.narrow(axis, half, shape[axis] - half)?;
            return self.fill(&rest, offset + half as u64 * strides[axis] as u64, strides);
        }
        let stored = self.source.tensor(&vector_like(self.entry, offset, span / itemsize))?;
        block.assign(&stored.as_strided(shape, strides, 0)?)
    }
}
