//! Turning codes and scales back into values. But for GGUF's formats it is all fused ops, so every device
//! has kernels for it.

use super::blocks::{map_groups, matrix, scales_for_rows};
use super::{Format, QuantizedTensor, gguf};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::fuse_built_in;
use crate::tensor::Tensor;
use std::ops::Range;

/// One int4 code to a byte, from two, for a matrix of `cols` columns.
fn unpack_int4(codes: &Tensor, cols: usize) -> Result<Tensor> {
    let pairs = codes.astype(DType::U16)?;
    let spread = ((&pairs | (&pairs << 4)?)? & 0x0f0f)?;
    spread.view(DType::U8)?.narrow(1, 0, cols)
}

impl QuantizedTensor {
    /// The values: each product in float32, or in float64 if that is asked for, cast to `dtype`. GGUF
    /// defines its formats' values as float32.
    pub fn dequantize(&self, dtype: DType) -> Result<Tensor> {
        if !dtype.is_float() {
            bail!(Type, "dequantize: {dtype} is not a floating-point dtype");
        }
        let [rows, _] = matrix(self.shape());
        self.decode_rows(0..rows, dtype)?.shaped(self.shape())
    }

    /// The values in some rows, as a matrix.
    pub(super) fn decode_rows(&self, rows: Range<usize>, dtype: DType) -> Result<Tensor> {
        let [_, cols] = matrix(self.shape());
        if rows.is_empty() || cols == 0 {
            return Tensor::uninit("dequantize", &[rows.len(), cols], dtype, self.device());
        }
        let all_codes = self.codes().shaped(&matrix(self.codes().shape()))?;
        let codes = all_codes.narrow(0, rows.start, rows.len())?;
        if let Some(format) = self.format().block_format() {
            return gguf::decode(format, &codes, cols)?.cast(dtype);
        }
        let [block_rows, block_cols] = self.block();
        let scales = scales_for_rows(self.scales(), block_rows, rows)?;
        let is_int4 = self.format() == Format::Int4;
        fuse_built_in(|| {
            let codes = if is_int4 { unpack_int4(&codes, cols)? } else { codes };
            map_groups(&codes, block_cols, |groups| {
                let mut levels = groups.values.astype(dtype.widened())?;
                if is_int4 {
                    levels = (levels - 8)?;
                }
                (levels * groups.select_scales(&scales)?)?.cast(dtype)
            })
        })
    }
}
