//! What a file holds once it has been read, or before it is written.

use super::entry::OpaqueKind;
use super::metadata::Value;
use crate::device::Device;
use crate::error::Result;
use crate::quant::QuantizedTensor;
use crate::tensor::Tensor;
use std::collections::BTreeMap;

/// One named thing in a file.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant)]
pub enum Item {
    /// A plain tensor.
    Tensor(Tensor),
    /// Codes with their scales.
    Quantized(QuantizedTensor),
    /// Anything else.
    Opaque(Opaque),
}

/// An entry that no tensor can hold, such as an array of strings. It is kept as its file has it, and
/// can be saved in the same format.
#[derive(Clone, Debug)]
pub struct Opaque {
    /// What the bytes are.
    pub kind: OpaqueKind,
    /// The shape of its values, which is empty if it is not an array.
    pub shape: Vec<usize>,
    /// A uint8 vector in main memory.
    pub bytes: Tensor,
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
    pub(crate) fn to(&self, device: Device) -> Result<Item> {
        match self {
            Item::Tensor(tensor) => tensor.to(device).map(Item::from),
            Item::Quantized(tensor) => tensor.to(device).map(Item::from),
            Item::Opaque(_) => Ok(self.clone()),
        }
    }

    pub(crate) fn nbytes(&self) -> usize {
        match self {
            Item::Tensor(tensor) => tensor.nbytes(),
            Item::Quantized(tensor) => tensor.nbytes(),
            Item::Opaque(entry) => entry.bytes.nbytes(),
        }
    }
}

/// The values that a file stores beside its tensors, by key.
pub type Metadata = BTreeMap<String, Value>;

/// Named tensors, in the order of their file.
#[derive(Clone, Debug, Default)]
pub struct Archive {
    /// The tensors and their names.
    pub items: Vec<(String, Item)>,
    /// The values that the file stores beside them.
    pub metadata: Metadata,
}

impl Archive {
    /// The item with this name.
    pub fn get(&self, name: &str) -> Option<&Item> {
        let (_, item) = self.items.iter().find(|(item_name, _)| item_name == name)?;
        Some(item)
    }

    /// The tensor with this name, unless it is quantised or opaque.
    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        match self.get(name)? {
            Item::Tensor(tensor) => Some(tensor),
            Item::Quantized(_) | Item::Opaque(_) => None,
        }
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
    /// The same, with each tensor on a device.
    pub fn to(self, device: Device) -> Result<Loaded> {
        match self {
            Loaded::Tensor(tensor) => tensor.to(device).map(Loaded::Tensor),
            Loaded::Archive(mut archive) => {
                for (_, item) in &mut archive.items {
                    *item = item.to(device)?;
                }
                Ok(Loaded::Archive(archive))
            }
        }
    }

    /// The tensor of a .npy file.
    pub fn into_tensor(self) -> Result<Tensor> {
        match self {
            Loaded::Tensor(tensor) => Ok(tensor),
            Loaded::Archive(_) => bail!(Value, "load: the file holds named tensors"),
        }
    }

    /// The named tensors of a file in any other format.
    pub fn into_archive(self) -> Result<Archive> {
        match self {
            Loaded::Archive(archive) => Ok(archive),
            Loaded::Tensor(_) => bail!(Value, "load: the file holds one tensor"),
        }
    }
}
