//! What a mask picks on a GPU.
//!
//! The host waits once, to learn the size of the result.

use super::index::Index;
use super::kernel_call::KernelCall;
use crate::backend::cuda::gpu_launch::mask::{WORDS_PER_PART, compact, pack_flags, part_count};
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::Tensor;

/// The `values` at the flags that are set, in order; or with no values, the positions of those flags.
/// The values have the shape of the flags, and are not records.
pub(super) fn pick(op: &'static str, flags: &Tensor, values: Option<&Tensor>) -> Result<Tensor> {
    let len = flags.size();
    let dtype = values.map_or(DType::I64, Tensor::dtype);
    if len == 0 {
        return Tensor::uninit(op, &[0], dtype, flags.device());
    }
    // The flags are read only here, so another thread's write cannot make the count wrong.
    let parts = part_count(len);
    let (words, counts) = KernelCall::new(op)
        .input_bytes(flags)?
        .output::<u32>(&[parts * WORDS_PER_PART])?
        .output::<i64>(&[parts])?
        .launch(|flags, (words, counts)| pack_flags(flags, words, counts))?;
    let ends = counts.cumulative_sum(0, None, false)?;
    let count = ends.index(&[Index::from(-1)])?.item()?.to_f64() as usize;

    let values = values.map(|values| values.to_row_major(dtype)).transpose()?;
    let values = values.as_ref().map(|values| &values.0);
    let call = KernelCall::new(op).input::<u32>(&words)?.input::<i64>(&ends)?;
    call.output_bytes(&[count], dtype)?.launch(|(words, ends), out| {
        // SAFETY: the words and the ends are private, were made from these flags, and gave the count.
        unsafe { compact(len, words, ends, values, out) }
    })
}
