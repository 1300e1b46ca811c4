//! Hugging Face's image processors, with the values of transformers' Pillow backend.

use super::compose::{Compose, for_each_image};
use super::draws::SampleKey;
use super::processor_config::{self, ProcessorConfig};
use super::source::Source;
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::Tensor;
use std::path::Path;
use std::sync::OnceLock;

/// Prepares images as a model's preprocessor_config.json says.
///
/// It knows the processors of ViT, ConvNeXt (and ResNet), BiT (and DINOv2), CLIP, SigLIP and DETR.
#[derive(Clone)]
pub struct Processor {
    compose: Compose,
    pads: bool,
}

/// What a model takes.
pub struct ModelInputs {
    /// float32, of shape (images, 3, height, width).
    pub pixel_values: Tensor,
    /// For a model whose images are padded to one size: int64 of shape (images, height, width), with 0
    /// in the padding.
    pub pixel_mask: Option<Tensor>,
}

impl Processor {
    /// The processor of a model folder. A class or a setting that ndrs lacks is refused by name.
    pub fn from_pretrained(folder: impl AsRef<Path>) -> Result<Processor> {
        let ProcessorConfig { compose, pads } = processor_config::read(folder.as_ref())?;
        Ok(Processor { compose, pads })
    }

    /// The inputs for some images, made on all threads.
    pub fn prepare(&self, sources: &[Source]) -> Result<ModelInputs> {
        if self.pads {
            return self.prepare_padded(sources);
        }
        let pixel_values = self.compose.batch(sources, SampleKey::default())?;
        Ok(ModelInputs { pixel_values, pixel_mask: None })
    }

    /// Puts each image at the top left of the largest height and width. Every size is needed first.
    fn prepare_padded(&self, sources: &[Source]) -> Result<ModelInputs> {
        let images = vec![OnceLock::new(); sources.len()];
        for_each_image(sources.len(), &|index| {
            let pixels = self.compose.load(&sources[index], index, SampleKey::default())?;
            images[index].get_or_init(|| pixels);
            Ok(())
        })?;
        let images: Vec<Tensor> = images.into_iter().filter_map(OnceLock::into_inner).collect();
        let [height, width] =
            [0, 1].map(|axis| images.iter().map(|image| image.shape()[axis]).max().unwrap_or(0));

        let pixel_values =
            Tensor::zeroed("processor", &[images.len(), 3, height, width], DType::F32)?;
        let pixel_mask = Tensor::zeroed("processor", &[images.len(), height, width], DType::I64)?;
        for_each_image(images.len(), &|index| {
            let image = &images[index];
            let part_of = |batch: &Tensor| {
                let rows =
                    batch.narrow(0, index, 1)?.narrow(batch.ndim() - 2, 0, image.shape()[0])?;
                rows.narrow(batch.ndim() - 1, 0, image.shape()[1])
            };
            self.compose.store(image, &part_of(&pixel_values)?)?;
            part_of(&pixel_mask)?.assign(1)
        })?;
        Ok(ModelInputs { pixel_values, pixel_mask: Some(pixel_mask) })
    }
}
