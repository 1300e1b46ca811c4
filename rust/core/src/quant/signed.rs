//! int4 in groups of 32 whose scales may be negative, as model folders hold it.
//!
//! int4 has one more level below zero than above. A negative scale gives that level to a group whose
//! largest magnitude is positive.

use super::blocks::matrix;
use super::encode::{int4_codes, pack_int4};
use super::{Format, QuantizedTensor};
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph::fuse_built_in;
use crate::ops::kernel_call::KernelCall;
use crate::tensor::Tensor;
use ndrs_kernels::scale_search::{GROUP, Levels, ScaleType, Symmetric, symmetric_scales};

/// The rows and columns that share a scale.
pub(crate) const SIGNED_INT4_BLOCK: [usize; 2] = [1, GROUP];

const LEVELS: Levels = Levels { lowest: -8, highest: 7 };

/// Searching for a value's scale takes about as long as moving this many bytes.
const SEARCH_WORK: usize = 16;

/// Quantises a matrix in main memory, whose rows are whole groups. Its scales lose nothing when they are
/// stored as `scale_dtype`.
pub(crate) fn quantize_signed_int4(x: &Tensor, scale_dtype: DType) -> Result<QuantizedTensor> {
    let scale_type = match scale_dtype {
        DType::F16 => ScaleType::F16,
        DType::BF16 => ScaleType::BF16,
        DType::F32 => ScaleType::F32,
        _ => bail!(Type, "quantize: scales cannot be {scale_dtype}"),
    };
    if x.size() == 0 {
        return x.quantize_for(Format::Int4, Some(SIGNED_INT4_BLOCK), scale_dtype);
    }
    x.dtype().check_cast("quantize", DType::F32)?;
    let group_count = x.size() / GROUP;
    let groups = x.cast(DType::F32)?.shaped(&[group_count, GROUP])?;

    // Loaders multiply codes by scales in the scales' dtype, so each product must be finite in it.
    let largest_value = scale_dtype.float_info().expect("the scales are floats").max;
    let absmax = fuse_built_in(|| groups.abs()?.max(..))?.item()?.to_f64();
    if absmax.is_nan() || absmax > largest_value {
        bail!(
            Value,
            "quantize: the {} tensor of shape {} has NaN, infinity or a value too large for {scale_dtype}",
            x.dtype(),
            Tuple(x.shape())
        );
    }
    let largest_scale = largest_value as f32 / -f32::from(LEVELS.lowest);
    let format = Symmetric { levels: LEVELS, scale_type, largest_scale };

    let scales = KernelCall::new("quantize")
        .input::<f32>(&groups)?
        .output::<f32>(&[group_count, 1])?
        .extra_work(x.size().saturating_mul(SEARCH_WORK))
        .par_rows(group_count, |isa, values, out| symmetric_scales(isa, format, values, out))?;
    let codes = fuse_built_in(|| int4_codes(&(&groups / &scales)?))?;

    let [rows, cols] = matrix(x.shape());
    QuantizedTensor::from_parts(
        Format::Int4,
        pack_int4(&codes.shaped(&[rows, cols])?)?,
        scales.shaped(&[rows, cols / GROUP])?,
        x.shape(),
        SIGNED_INT4_BLOCK,
    )
}
