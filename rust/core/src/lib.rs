//! Tensors with NumPy's indexing, narrow floats, and fusion with no compile step.
//!
//! ```
//! use ndrs::{DType, Tensor};
//!
//! let images = Tensor::full(&[2, 4, 4, 3], 255, DType::U8)?;
//! let mean = Tensor::from_vec(vec![0.5f32, 0.25, 0.0], &[3])?;
//! let batch = ndrs::fuse(|| {
//!     let x = ((images.astype(DType::F32)? / 255)? - &mean)?;
//!     x.astype(DType::F16)?.permute(&[0, 3, 1, 2])?.contiguous()
//! })?;
//! assert_eq!(batch.shape(), [2, 3, 4, 4]);
//! assert_eq!(batch.max(..)?.item()?.to_f64(), 1.0);
//! # Ok::<(), ndrs::Error>(())
//! ```

// Some arguments are used only when the `cuda` feature is on.
#![cfg_attr(not(feature = "cuda"), allow(unused_variables))]

#[macro_use]
mod error;

/// The value of an expression that needs the `cuda` feature, or an error without it.
macro_rules! with_cuda {
    ($body:expr) => {{
        #[cfg(feature = "cuda")]
        let result = $body;
        #[cfg(not(feature = "cuda"))]
        let result = Err(error!(Device, "cuda: this build of ndrs lacks the `cuda` feature"));
        result
    }};
}

mod backend;
#[cfg(feature = "files")]
pub mod checkpoint;
#[cfg(feature = "cuda")]
pub mod cuda;
mod device;
pub mod dlpack;
mod dtype;
mod explain;
#[cfg(feature = "fft")]
pub mod fft;
mod format;
#[doc(hidden)]
pub mod formula;
mod graph;
#[cfg(feature = "image")]
pub mod image;
mod layout;
#[cfg(feature = "linalg")]
pub mod linalg;
#[doc(hidden)]
pub mod macros;
#[cfg(feature = "ndarray")]
mod ndarray;
pub mod nn;
mod ops;
#[cfg(feature = "pipeline")]
pub mod pipeline;
mod plan;
mod program;
pub mod quant;
pub mod random;
pub mod runtime;
mod storage;
mod tensor;
#[cfg(test)]
mod testing;

/// Tensor files: .npy, .npz, .gguf, and .safetensors alone, in shards or in a model folder.
///
/// A file is read by its contents, and written by its name. One file may also be in memory or in a stream.
///
/// ```
/// use ndrs::{io, tensor};
///
/// # let folder = tempfile::tempdir().unwrap();
/// let path = folder.path().join("weights.safetensors");
/// io::save_archive(&path, &[("bias", tensor![1.0f32, 2.0])].into_iter().collect())?;
/// let archive = io::load(&path)?.into_archive()?;
/// assert_eq!(archive.tensor("bias").unwrap().to_vec::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), ndrs::Error>(())
/// ```
// The files in `io/` handle one file at a time, and `checkpoint` builds on them. The functions that
// take any path come from `checkpoint`, so the public module is put together here, above both.
#[cfg(feature = "files")]
pub mod io {
    pub(crate) mod archive;
    pub(crate) mod entry;
    pub(crate) mod file_type;
    pub(crate) mod format;
    pub(crate) mod medium;
    pub(crate) mod metadata;
    pub(crate) mod reader;
    pub(crate) mod save;
    pub(crate) mod sink;
    pub(crate) mod slots;
    pub(crate) mod snapshot;
    pub(crate) mod source;
    pub(crate) mod stage;
    pub(crate) mod stream;
    pub(crate) mod view;
    pub(crate) mod write;
    pub(crate) mod zip;

    pub use crate::checkpoint::load::{
        load, load_bytes, load_from_reader, load_next, load_to, map,
    };
    pub use crate::checkpoint::reader::Reader;
    pub use crate::checkpoint::save::{save, save_archive, save_bytes, save_to_writer};
    pub use crate::checkpoint::shards::save_shards;
    pub use archive::{Archive, Item, Loaded, Metadata, Opaque};
    pub use entry::{OpaqueKind, TensorInfo};
    pub use file_type::FileType;
    pub use format::gguf::{GgufTensorSpec, GgufType, GgufWriter};
    pub use format::safetensors::{TensorSpec, Writer};
    pub use metadata::{Numbers, Value};
    pub use save::Savable;
    #[doc(hidden)]
    pub use source::MAX_JSON_BYTES;
}

pub use device::Device;
pub use dtype::{DType, Element, Field, FloatInfo, Kind, Record, Scalar};
pub use error::{Error, Result};
pub use explain::Pass;
pub use graph::set_records_small_ops;
pub use layout::{MAX_RANK, Order};
#[cfg(feature = "ndarray")]
pub use ndarray::ArrayGuard;
pub use ndrs_kernels::search::Extreme;
#[doc(hidden)]
pub use ops::ScalarWriter;
pub use ops::fusion::{explain, explain_over, fuse, fuse_over};
pub use ops::{
    Arg, AsArg, Axes, Index, Padding, Reduction, Slice, Tolerance, Unique, UniqueCounts, apply,
    apply_as, apply_into, broadcast_shapes, clip, keepdims, register_op,
};
pub use ops::{Bins, Histogram, Outside, UniqueOptions, UniqueParts, einsum};
pub use ops::{Extent, Iter, NewShape, concat, stack};
pub use ops::{QuantileMethod, TopK};
pub use plan::Class;
pub use program::Op;
pub use storage::{Access, CpuBytes, DataPtr};
pub use tensor::{CpuSlice, CpuSliceMut, Foreign, Origin, ReadGuard, Tensor};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
