//! Tensor files: .npy, .npz, and .safetensors alone, in shards or in a model folder.
//!
//! A file is read by its contents, and written by its name.
//!
//! ```
//! use ndrs::{io, tensor};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let path = folder.path().join("weights.safetensors");
//! io::save_archive(&path, &[("bias", tensor![1.0f32, 2.0])].into_iter().collect())?;
//! let archive = io::load(&path)?.into_archive()?;
//! assert_eq!(archive.tensor("bias").unwrap().to_vec::<f32>()?, [1.0, 2.0]);
//! # Ok::<(), ndrs::Error>(())
//! ```

mod coded;
mod literal;
mod npy;
mod npz;
mod reader;
mod replace;
mod safetensors;
mod save;
mod shards;
mod source;

pub use reader::{Reader, TensorInfo};
pub use safetensors::Writer;
pub use save::{save, save_archive};
pub use shards::save_shards;

use crate::device::Device;
use crate::error::Result;
use crate::quant::QuantizedTensor;
use crate::tensor::Tensor;
use std::collections::BTreeMap;
use std::path::Path;

/// One named thing in a file.
#[derive(Clone, Debug)]
#[allow(missing_docs, clippy::large_enum_variant)]
pub enum Item {
    Tensor(Tensor),
    Quantized(QuantizedTensor),
}

impl From<Tensor> for Item {
    fn from(tensor: Tensor) -> Item {
        Item::Tensor(tensor)
    }
}

impl From<QuantizedTensor> for Item {
    fn from(tensor: QuantizedTensor) -> Item {
        Item::Quantized(tensor)
    }
}

impl Item {
    fn to(&self, device: Device) -> Result<Item> {
        match self {
            Item::Tensor(tensor) => tensor.to(device).map(Item::from),
            Item::Quantized(tensor) => tensor.to(device).map(Item::from),
        }
    }

    fn nbytes(&self) -> usize {
        match self {
            Item::Tensor(tensor) => tensor.nbytes(),
            Item::Quantized(tensor) => tensor.nbytes(),
        }
    }
}

/// A file's own notes.
pub type Metadata = BTreeMap<String, String>;

/// Named tensors, in the order of their file.
#[derive(Clone, Debug, Default)]
pub struct Archive {
    /// The tensors and their names.
    pub items: Vec<(String, Item)>,
    /// The file's own notes.
    pub metadata: Metadata,
}

impl Archive {
    /// What has this name.
    pub fn get(&self, name: &str) -> Option<&Item> {
        self.items.iter().find(|(own, _)| own == name).map(|(_, item)| item)
    }

    /// The tensor with this name, unless it is quantised.
    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        if let Item::Tensor(tensor) = self.get(name)? { Some(tensor) } else { None }
    }
}

impl<N: Into<String>, T: Into<Item>> FromIterator<(N, T)> for Archive {
    fn from_iter<I: IntoIterator<Item = (N, T)>>(items: I) -> Archive {
        let items = items.into_iter().map(|(name, item)| (name.into(), item.into())).collect();
        Archive { items, metadata: Metadata::new() }
    }
}

/// What a file holds.
#[derive(Clone, Debug)]
pub enum Loaded {
    /// One tensor, from .npy.
    Tensor(Tensor),
    /// Named tensors.
    Archive(Archive),
}

impl Loaded {
    /// The tensor of a .npy file.
    pub fn into_tensor(self) -> Result<Tensor> {
        let Loaded::Tensor(tensor) = self else {
            bail!(Value, "load: the file holds named tensors")
        };
        Ok(tensor)
    }

    /// The named tensors of any other.
    pub fn into_archive(self) -> Result<Archive> {
        let Loaded::Archive(archive) = self else {
            bail!(Value, "load: the file holds one tensor")
        };
        Ok(archive)
    }
}

/// Reads a file, a shard index or a model folder into memory of its own.
pub fn load(path: impl AsRef<Path>) -> Result<Loaded> {
    Reader::open(path)?.load(Device::Cpu)
}

/// Maps files copy-on-write, so that writes to the tensors never reach them. Only the headers are
/// read until the tensors are used. What is compressed or in a foreign byte order is read at once.
///
/// # Safety
///
/// Nothing may change or truncate the files while the tensors live.
pub unsafe fn map(path: impl AsRef<Path>) -> Result<Loaded> {
    // SAFETY: the caller's promise.
    unsafe { Reader::open(path)?.mapped() }?.load(Device::Cpu)
}
