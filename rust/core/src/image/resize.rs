//! Resizing tensors of images.

use super::refusal::MAX_PIXELS;
use crate::dtype::{DType, Element};
use crate::error::{Result, Tuple};
use crate::ops::kernel_call::KernelCall;
use crate::tensor::Tensor;
use ndrs_kernels::Plain;
use ndrs_kernels::resize::{Axis, Filter, Resizer, Sample, Sampling};

/// The longest side of an image or of its result.
const MAX_SIDE: usize = 1 << 24;
/// A thread takes at least this many rows of an image. Neighbouring strips repeat the first pass on
/// the rows that they both read.
const MIN_STRIP: usize = 64;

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
    let [.., height, width, _] = *images.shape() else {
        bail!(
            Value,
            "resize: expected (…, height, width, channels), not {}",
            Tuple(images.shape())
        );
    };
    Resize::new([height, width], size, filter, sampling)?.run(images)
}

/// A resize, of which only a part may be wanted.
#[derive(Clone)]
pub(super) struct Resize {
    pub axes: [Axis; 2],
    filter: Filter,
    sampling: Sampling,
}

impl Resize {
    pub fn new(
        from: [usize; 2],
        to: [usize; 2],
        filter: Filter,
        sampling: Sampling,
    ) -> Result<Resize> {
        if !from.iter().chain(&to).all(|side| (1..=MAX_SIDE).contains(side)) {
            bail!(
                Value,
                "resize: cannot go from {} to {}; each side must be from 1 to {MAX_SIDE}",
                Tuple(&from),
                Tuple(&to)
            );
        }
        let axes = [0, 1].map(|axis| Axis { from: from[axis], to: to[axis], kept: 0..to[axis] });
        Ok(Resize { axes, filter, sampling })
    }

    /// The number of rows, from the top, past which it reads none.
    pub fn rows_needed(&self) -> usize {
        self.axes[0].reach(self.filter)
    }

    /// Resizes images of the size that it was made for. They may end after `rows_needed` rows.
    pub fn run(&self, images: &Tensor) -> Result<Tensor> {
        match images.dtype() {
            DType::U8 => self.run_as::<u8>(images),
            DType::F64 => self.run_as::<f64>(images),
            dtype if dtype.is_float() => self.run_as::<f32>(images)?.cast(dtype),
            dtype => bail!(Type, "resize: expected uint8 or a float, not {dtype}"),
        }
    }

    fn run_as<T: Sample + Element + Plain>(&self, images: &Tensor) -> Result<Tensor> {
        let row_axis = images.ndim() - 3;
        let channels = images.shape()[row_axis + 2];
        let [height, width] = [0, 1].map(|axis| self.axes[axis].kept.len());
        let shape = [&images.shape()[..row_axis], &[height, width, channels]].concat();
        if height as u64 * width as u64 > MAX_PIXELS {
            bail!(Value, "resize: {height} × {width} is past the limit of {MAX_PIXELS} pixels");
        }

        let resizer = Resizer::<T>::new(self.filter, self.sampling, &self.axes, channels);
        let [rows, columns] = &resizer.reads;
        let read = images.narrow(row_axis, rows.start, rows.len())?;
        let read = read.narrow(row_axis + 1, columns.start, columns.len())?;
        let count: usize = images.shape()[..row_axis].iter().product();
        let source_len = columns.len() * channels;
        let (read, pitch) = match span_of_crop::<T>(&read)? {
            Some(span) => (span, read.strides()[0] as usize / size_of::<T>()),
            None => (read, source_len),
        };
        let image_len = (rows.len() - 1) * pitch + source_len;
        let row_len = width * channels;

        let call = KernelCall::new("resize").input::<T>(&read)?.output::<T>(&shape)?;
        call.extra_work(count.saturating_mul(resizer.multiplications())).run(
            |cpu, images, mut results| {
                // A batch is shared by whole images if it has enough of them.
                let strips = cpu.threads_for(count * height.div_ceil(MIN_STRIP)).div_ceil(count);
                let strip = height.div_ceil(strips);
                let mut parts = vec![];
                for image in images.chunks_exact(image_len) {
                    for first_row in (0..height).step_by(strip) {
                        let rows = first_row..height.min(first_row + strip);
                        let target = results.split_off_front(rows.len() * row_len);
                        parts.push((image, rows, target));
                    }
                }
                cpu.par_each(parts, |(image, rows, mut target)| {
                    let target = target.write_with(rows.len() * row_len, |_| T::default());
                    let done = resizer.resize_rows(cpu.isa, image, pitch, rows, target);
                    done.map_err(|_| {
                        error!(Memory, "resize: cannot allocate for shape {}", Tuple(&shape))
                    })
                })
            },
        )
    }
}

/// The elements from the first of one image to its last, as a vector, if each row is dense. That lets a
/// crop be read where it lies.
fn span_of_crop<T: Element>(image: &Tensor) -> Result<Option<Tensor>> {
    let &[height @ 2..=usize::MAX, width, channels] = image.shape() else { return Ok(None) };
    let element = size_of::<T>() as isize;
    let pitch = image.strides()[0];
    let has_dense_rows = image.dtype() == T::DTYPE && image.narrow(0, 0, 1)?.is_contiguous();
    if !has_dense_rows || image.size() == 0 || pitch <= 0 || pitch % element != 0 {
        return Ok(None);
    }
    let len = (height - 1) * (pitch / element) as usize + width * channels;
    image.as_strided(&[len], &[element], 0).map(Some)
}
