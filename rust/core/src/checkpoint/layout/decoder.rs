//! Reading weights whose stored parts are not those of any [`QuantizedTensor`].
//!
//! Each becomes the smallest thing that holds its values exactly: a quantised tensor if a format
//! can, and otherwise float32.

use crate::dtype::DType;
use crate::error::Result;
use crate::io::archive::Item;
use crate::io::entry::TensorInfo;
use crate::io::reader::OpenFiles;
use crate::quant::{Format, QuantizedTensor, WHOLE};
use crate::tensor::Tensor;
use std::ops::Range;

pub(super) const WORD_BITS: usize = 32;
/// How many neighbouring values of a row share an exponent in MXFP4.
pub(super) const MXFP4_GROUP: usize = 32;

/// How to read a matrix that has at least one element.
pub(crate) enum Decoder {
    Affine(Affine),
    Mxfp4(Mxfp4),
}

/// A value is its code, less the zero point of its group, times the scale of its group.
pub(crate) struct Affine {
    pub zero_points: Option<ZeroPoints>,
    /// The int32 number of each column's group, if a group need not be neighbouring columns.
    pub column_groups: Option<TensorInfo>,
}

/// The code that stands for zero in each block. They have the shape of the scales, unless packed.
pub(crate) enum ZeroPoints {
    /// One to an element, where a block has this many rows.
    Plain { stored: TensorInfo, block_rows: usize },
    /// Those of neighbouring rows share an int32 word, from its low bits up. Each is made unsigned
    /// by adding half its range.
    Packed { stored: TensorInfo, bits: usize },
}

/// Two uint8 matrices: 4-bit floats with the first of a pair in the low half, and for each group a
/// power of two with 127 added.
pub(crate) struct Mxfp4 {
    pub codes: TensorInfo,
    pub exponents: TensorInfo,
}

impl Decoder {
    /// Reads some whole rows of `weight`, given the range of their elements.
    pub fn read(
        &self,
        files: &OpenFiles,
        weight: &TensorInfo,
        elements: Range<usize>,
    ) -> Result<Item> {
        let cols = weight.shape[1];
        let rows = elements.start / cols..elements.end / cols;
        let is_whole_rows = elements == (rows.start * cols..rows.end * cols);
        if !is_whole_rows || rows.is_empty() || rows.end > weight.shape[0] {
            bail!(Index, "load: elements {elements:?} are not a part of {:?}", weight.name);
        }
        match self {
            Decoder::Affine(affine) => affine.read(files, weight, rows),
            Decoder::Mxfp4(mxfp4) => Ok(mxfp4.read(files, rows)?.into()),
        }
    }
}

impl Affine {
    fn read(&self, files: &OpenFiles, weight: &TensorInfo, rows: Range<usize>) -> Result<Item> {
        let cols = weight.shape[1];
        let elements = rows.start * cols..rows.end * cols;
        let Item::Quantized(symmetric) = files.read_part(weight, elements)? else {
            unreachable!("a weight with a decoder is listed as quantised");
        };
        let order = self.read_column_groups(files, weight, symmetric.scales().shape()[1])?;
        let is_in_order = order.is_none();
        let [_, block_cols] = symmetric.block();
        let groups = order.map_or_else(|| indices(0..cols, |col| col / block_cols), Ok)?;

        let mut levels = levels_of(&symmetric)?;
        if let Some(zero_points) = &self.zero_points {
            levels = (levels - zero_points.read(files, rows)?.take(&groups, 1)?)?;
        }
        // The difference of two 4-bit numbers is an int8.
        if is_in_order && matches!(self.zero_points, Some(ZeroPoints::Packed { bits: 4, .. })) {
            let codes = levels.astype(DType::I8)?;
            let scales = symmetric.scales().clone();
            let shape = symmetric.shape();
            let block = symmetric.block();
            return Ok(
                QuantizedTensor::from_parts(Format::Int8, codes, scales, shape, block)?.into()
            );
        }
        Ok((levels * symmetric.scales().take(&groups, 1)?)?.contiguous()?.into())
    }

    /// The group of each column, unless the groups are neighbouring columns.
    fn read_column_groups(
        &self,
        files: &OpenFiles,
        weight: &TensorInfo,
        group_count: usize,
    ) -> Result<Option<Tensor>> {
        let Some(stored) = &self.column_groups else { return Ok(None) };
        let groups = files.read_plain(&stored.location)?;
        let numbers = groups.to_vec::<i32>()?;
        // A layer that was never reordered has only -1.
        if numbers.iter().all(|&number| number == -1) {
            return Ok(None);
        }
        let is_group = |number| usize::try_from(number).is_ok_and(|number| number < group_count);
        if let Some(number) = numbers.into_iter().find(|&number| !is_group(number)) {
            bail!(
                Value,
                "load: {}: {:?} puts a column in group {number}, but {:?} has {group_count} groups",
                files.path_of(stored).display(),
                stored.name,
                weight.name
            );
        }
        Ok(Some(groups))
    }
}

impl ZeroPoints {
    /// Those of some rows of the weight in float32, with one row for each.
    fn read(&self, files: &OpenFiles, rows: Range<usize>) -> Result<Tensor> {
        match *self {
            ZeroPoints::Plain { ref stored, block_rows } => {
                read_shared_rows(files, stored, rows, block_rows)?.astype(DType::F32)
            }
            ZeroPoints::Packed { ref stored, bits } => {
                let rows_in_a_word = WORD_BITS / bits;
                let words = read_shared_rows(files, stored, rows.clone(), rows_in_a_word)?;
                let shifts = indices(rows, |row| row % rows_in_a_word * bits)?.expand_dims(&[1])?;
                let range = 1i32 << bits;
                let unsigned = ((words >> shifts)? & (range - 1))?;
                (unsigned - range / 2)?.astype(DType::F32)
            }
        }
    }
}

impl Mxfp4 {
    /// Some rows as GGUF's blocks: an exponent, and then 16 bytes whose low halves are the first 16
    /// codes and whose high halves are the rest.
    fn read(&self, files: &OpenFiles, rows: Range<usize>) -> Result<QuantizedTensor> {
        let group_count = self.exponents.shape[1];
        let block_count = rows.len() * group_count;
        let half = MXFP4_GROUP / 2;
        let exponents = read_rows(files, &self.exponents, rows.clone())?;
        let pairs = read_rows(files, &self.codes, rows.clone())?;

        let codes = Tensor::stack(&[(&pairs & 0x0f)?, (&pairs >> 4)?], -1)?;
        let codes = codes.contiguous()?.shaped(&[block_count, MXFP4_GROUP])?;
        let bytes = (codes.narrow(1, 0, half)? | (codes.narrow(1, half, half)? << 4)?)?;
        let blocks = Tensor::concat(&[exponents.shaped(&[block_count, 1])?, bytes], 1)?;
        let blocks = blocks.contiguous()?.shaped(&[rows.len(), group_count * (1 + half)])?;
        let shape = [rows.len(), group_count * MXFP4_GROUP];
        QuantizedTensor::from_blocks(Format::Mxfp4, blocks, &shape)
    }
}

/// The numbers that a matrix's codes stand for before they are scaled, in float32.
fn levels_of(matrix: &QuantizedTensor) -> Result<Tensor> {
    let one = Tensor::ones(&[1, 1], DType::F32)?;
    let codes = matrix.codes().clone();
    QuantizedTensor::from_parts(matrix.format(), codes, one, matrix.shape(), [WHOLE; 2])?
        .dequantize(DType::F32)
}

/// An int64 vector of `index_of` each position.
fn indices(positions: Range<usize>, index_of: impl Fn(usize) -> usize) -> Result<Tensor> {
    let count = positions.len();
    Tensor::from_vec(positions.map(|position| index_of(position) as i64).collect(), &[count])
}

/// Some rows of a plain tensor, as a matrix. A vector or a single number has one column.
fn read_rows(files: &OpenFiles, stored: &TensorInfo, rows: Range<usize>) -> Result<Tensor> {
    let cols = stored.shape.get(1).copied().unwrap_or(1);
    let Item::Tensor(elements) = files.read_part(stored, rows.start * cols..rows.end * cols)?
    else {
        unreachable!("the parts of a weight are plain tensors");
    };
    elements.shaped(&[rows.len(), cols])
}

/// A row of `stored` for each of some rows of a weight, where `sharers` neighbours share one.
fn read_shared_rows(
    files: &OpenFiles,
    stored: &TensorInfo,
    rows: Range<usize>,
    sharers: usize,
) -> Result<Tensor> {
    let first = rows.start / sharers;
    let shared = read_rows(files, stored, first..rows.end.div_ceil(sharers))?;
    shared.take(&indices(rows, |row| row / sharers - first)?, 0)
}
