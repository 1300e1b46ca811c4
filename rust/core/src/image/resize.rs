//! Resizing tensors of images.

use crate::dtype::{DType, Element};
use crate::error::{Result, Tuple};
use crate::ops::kernel_call::KernelCall;
use crate::tensor::Tensor;
use ndrs_kernels::Plain;
use ndrs_kernels::resize::{Filter, Resizer, Sample, Sampling, Size};
use std::ops::Range;

/// The longest side of an image or of its result.
const MAX_SIDE: usize = 1 << 24;
/// Threads share the rows of an image in strips of this many. Neighbouring strips repeat the first
/// pass on the rows that they both read.
const STRIP: usize = 64;

/// Resizes images of shape (…, height, width, channels) to `[height, width]`.
///
/// uint8 and float32 give Pillow's values, bit for bit. Narrow floats are computed as float32. Each
/// channel is resized by itself, so alpha is not multiplied in. It runs on the CPU only.
pub fn resize(
    images: &Tensor,
    size: [usize; 2],
    filter: Filter,
    sampling: Sampling,
) -> Result<Tensor> {
    let [ref batch @ .., height, width, channels] = *images.shape() else {
        bail!(
            Value,
            "resize: expected (…, height, width, channels), not {}",
            Tuple(images.shape())
        );
    };
    if ![height, width, size[0], size[1]].iter().all(|side| (1..=MAX_SIDE).contains(side)) {
        bail!(
            Value,
            "resize: cannot go from {} to {}; each side must be from 1 to {MAX_SIDE}",
            Tuple(&[height, width]),
            Tuple(&size)
        );
    }
    let job = Job {
        from: Size { height, width },
        to: Size { height: size[0], width: size[1] },
        channels,
        filter,
        sampling,
    };
    let shape = [batch, &size, &[channels]].concat();
    match images.dtype() {
        DType::U8 => job.run::<u8>(images, &shape),
        DType::F64 => job.run::<f64>(images, &shape),
        dtype if dtype.is_float() => job.run::<f32>(images, &shape)?.cast(dtype),
        dtype => bail!(Type, "resize: expected uint8 or a float, not {dtype}"),
    }
}

struct Job {
    from: Size,
    to: Size,
    channels: usize,
    filter: Filter,
    sampling: Sampling,
}

impl Job {
    fn run<T: Sample + Element + Plain>(&self, images: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let Job { from, to, channels, filter, sampling } = *self;
        let call = KernelCall::new("resize").input::<T>(images)?.output::<T>(shape)?;
        call.extra_work(images.nbytes()).run(|cpu, images, mut results| {
            let resizer = Resizer::<T>::new(filter, sampling, from, to, channels);
            let image_len = from.height * from.width * channels;
            let row_len = to.width * channels;
            let count = images.len() / image_len;
            let cpu = cpu.with_work(count.saturating_mul(resizer.multiplications() + image_len));

            // A batch is shared by whole images if it has enough of them.
            let strips = cpu.threads_for(count * to.height.div_ceil(STRIP)).div_ceil(count);
            let strip = to.height.div_ceil(strips);
            let mut parts = vec![];
            for image in images.chunks_exact(image_len) {
                for first_row in (0..to.height).step_by(strip) {
                    let rows: Range<usize> = first_row..to.height.min(first_row + strip);
                    let target = results.split_off_front(rows.len() * row_len);
                    parts.push((image, rows, target));
                }
            }
            cpu.par_each(parts, |(image, rows, mut target)| {
                let target = target.write_with(rows.len() * row_len, |_| T::default());
                let done = resizer.resize_rows(cpu.isa, image, rows, target);
                done.map_err(|_| {
                    error!(Memory, "resize: cannot allocate for shape {}", Tuple(shape))
                })
            })
        })
    }
}
