//! Takes images through a list of steps and into a batch.
//!
//! A thread takes one image at a time. It decodes as far as the last row that is kept, resizes only
//! the part that is kept, and normalises that straight into the image's slot while it is in the cache.

use super::decode::Image;
use super::draws::{Draws, SampleKey};
use super::picture::Picture;
use super::source::Source;
use super::step::Step;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, Tuple};
use crate::explain::{self, Pass};
use crate::graph;
use crate::plan::Class;
use crate::runtime::fork::lock;
use crate::runtime::{self, host, pool};
use crate::tensor::Tensor;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

/// `(x / 255 - mean) / std` for each channel, in float32, and then a cast.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Normalize {
    pub mean: [f32; 3],
    pub std: [f32; 3],
    /// A floating-point dtype.
    pub dtype: DType,
}

/// The order of a batch's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Images, channels, rows, columns.
    Nchw,
    /// Images, rows, columns, channels.
    Nhwc,
}

/// Steps that turn RGB images into a model's input.
#[derive(Clone)]
pub struct Compose {
    steps: Vec<Step>,
    normalize: Option<Constants>,
    layout: Layout,
}

/// A [`Normalize`], ready for use.
#[derive(Clone)]
struct Constants {
    mean: Tensor,
    std: Tensor,
    dtype: DType,
}

impl Compose {
    /// Checks the steps. Without `normalize` the results are uint8.
    pub fn new(steps: Vec<Step>, normalize: Option<Normalize>, layout: Layout) -> Result<Compose> {
        steps.iter().try_for_each(Step::check)?;
        let Some(Normalize { mean, std, dtype }) = normalize else {
            return Ok(Compose { steps, normalize: None, layout });
        };
        if !dtype.is_float() {
            bail!(Type, "normalize: expected a floating-point dtype, not {dtype}");
        }
        if std.contains(&0.0) || !mean.iter().chain(&std).all(|constant| constant.is_finite()) {
            bail!(Value, "normalize: mean and std must be finite, and std must not be zero");
        }
        let mean = Tensor::from_vec(mean.to_vec(), &[3])?;
        let std = Tensor::from_vec(std.to_vec(), &[3])?;
        Ok(Compose { steps, normalize: Some(Constants { mean, std, dtype }), layout })
    }

    /// One image, with no batch axis.
    pub fn image(&self, source: &Source, key: SampleKey) -> Result<Tensor> {
        self.batch(std::slice::from_ref(source), key)?.squeeze(Some(&[0]))
    }

    /// A batch, made on all threads. The images' keys count up from `first`.
    pub fn batch(&self, sources: &[Source], first: SampleKey) -> Result<Tensor> {
        self.collate(sources.len(), &|index| {
            let key = SampleKey { index: first.index.wrapping_add(index as u64), ..first };
            self.load(&sources[index], index, key)
        })
    }

    /// Reads the source at some place in a list, and takes it through the steps.
    pub(super) fn load(&self, source: &Source, index: usize, key: SampleKey) -> Result<Tensor> {
        let pixels = source.open().and_then(|image| self.transform(image, key));
        pixels.map_err(|error| source.blame(index, error))
    }

    /// Takes an image through the steps, as RGB.
    pub(super) fn transform(&self, image: Image, key: SampleKey) -> Result<Tensor> {
        let mut draws = Draws::new(key);
        let mut picture = Picture::new(image);
        for step in &self.steps {
            picture = step.apply(picture, &mut draws)?;
        }
        picture.into_pixels()
    }

    /// A batch of the `count` transformed images that `prepare` gives.
    pub(super) fn collate(
        &self,
        count: usize,
        prepare: &(dyn Fn(usize) -> Result<Tensor> + Sync),
    ) -> Result<Tensor> {
        // The first image to be ready decides the size.
        let batch: OnceLock<Result<Tensor, String>> = OnceLock::new();
        let fill_slot = |index: usize| -> Result<()> {
            let pixels = prepare(index)?;
            let size = [pixels.shape()[0], pixels.shape()[1]];
            match batch
                .get_or_init(|| self.allocate(count, size).map_err(|error| error.to_string()))
            {
                Ok(batch) => self.store(&pixels, &batch.narrow(0, index, 1)?),
                Err(cause) => Err(Error::Memory(cause.clone())),
            }
        };

        let threads = for_each_image(count, &fill_slot)?;

        let Some(Ok(batch)) = batch.into_inner() else {
            let size = self.steps.iter().fold(None, |size, step| step.size_after(size));
            return self.allocate(0, size.unwrap_or([0, 0]));
        };
        if explain::is_logging() {
            explain::log_pass(self.describe(&batch, threads)?);
        }
        Ok(batch)
    }

    /// A batch whose slots must all be stored before it is shown (S1).
    fn allocate(&self, count: usize, [height, width]: [usize; 2]) -> Result<Tensor> {
        let shape = match self.layout {
            Layout::Nchw => [count, 3, height, width],
            Layout::Nhwc => [count, height, width, 3],
        };
        let dtype = self.normalize.as_ref().map_or(DType::U8, |normalize| normalize.dtype);
        Tensor::uninit("compose", &shape, dtype, Device::Cpu)
    }

    /// Normalises pixels into a batch of one, in a single pass.
    pub(super) fn store(&self, pixels: &Tensor, slot: &Tensor) -> Result<()> {
        let slot = match self.layout {
            Layout::Nchw => slot.permute(&[0, 2, 3, 1])?,
            Layout::Nhwc => slot.clone(),
        };
        if slot.shape()[1..] != *pixels.shape() {
            bail!(
                Value,
                "compose: images came out as both {} and {}; end with a step that gives one size",
                Tuple(&slot.shape()[1..3]),
                Tuple(&pixels.shape()[..2])
            );
        }
        let Some(Constants { mean, std, .. }) = &self.normalize else { return slot.assign(pixels) };
        graph::fuse_built_in(|| slot.assign((((pixels.astype(DType::F32)? / 255)? - mean)? / std)?))
    }

    /// What `explain` says of a batch. Only the batch's own bytes are counted.
    fn describe(&self, batch: &Tensor, threads: usize) -> Result<Pass> {
        let mut ops = vec!["decode"];
        ops.extend(self.steps.iter().map(Step::name));
        if let Some(normalize) = &self.normalize {
            ops.extend(["normalize", normalize.dtype.name()]);
        }
        Ok(Pass {
            shape: batch.shape().to_vec(),
            ops,
            inputs: vec![],
            outputs: vec![Class::Contiguous],
            method: "images",
            isa: runtime::isa()?.name(),
            threads,
            bytes_read: 0,
            bytes_written: batch.nbytes(),
        })
    }
}

/// Calls `work` on each of `count` images, on all threads and without the GIL, and returns the number
/// of threads. If some images fail, the error is that of the first.
pub(super) fn for_each_image(
    count: usize,
    work: &(dyn Fn(usize) -> Result<()> + Sync),
) -> Result<usize> {
    graph::flush()?;
    let threads = runtime::num_threads()?.min(count);
    let next = AtomicUsize::new(0);
    let failures = Mutex::new(vec![]);
    let take_images = |_| {
        // Images differ too much in cost to be shared out beforehand.
        let mut index = next.fetch_add(1, Relaxed);
        while index < count {
            if let Err(error) = work(index) {
                next.store(count, Relaxed);
                lock(&failures).push((index, error));
            }
            index = next.fetch_add(1, Relaxed);
        }
    };
    // The ops on each image are kept out of `explain`, which would see only this thread's.
    explain::record(|| host::without_gil(|| pool::for_each(threads, threads, &take_images)));
    if let Some((_, error)) = lock(&failures).drain(..).min_by_key(|failure| failure.0) {
        return Err(error);
    }

    Ok(threads)
}
