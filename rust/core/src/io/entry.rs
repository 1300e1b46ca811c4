//! What a file's header says of a tensor: where its bytes are, and what they mean.

use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Layout, Order};
use crate::quant::{Format, QuantizedTensor};
use crate::runtime::buffer::Buffer;
use crate::storage::{Access, DataPtr, Storage, View};
use crate::tensor::Tensor;

/// Words in each element whose bytes are in the opposite order to this machine's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ByteSwap {
    /// Where the first word starts, in bytes from the start of the element.
    pub offset: usize,
    pub word_bytes: usize,
    pub word_count: usize,
}

impl ByteSwap {
    /// What a number in the opposite byte order needs, unless it is a single byte.
    pub fn of_number(dtype: DType) -> Option<ByteSwap> {
        // Each half of a complex number is a word of its own.
        let word_bytes = dtype.real().itemsize();
        let word_count = dtype.itemsize() / word_bytes;
        (word_bytes > 1).then_some(ByteSwap { offset: 0, word_bytes, word_count })
    }
}

/// A dense array of elements in a file.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub order: Order,
    pub swaps: Vec<ByteSwap>,
    /// Where the first element is in the file, or in its ZIP member if that is compressed.
    pub offset: u64,
}

impl Entry {
    /// A vector of `count` bytes.
    pub fn bytes(offset: u64, count: usize) -> Entry {
        let order = Order::RowMajor;
        Entry { dtype: DType::U8, shape: vec![count], order, swaps: Vec::new(), offset }
    }

    /// The size of the elements. `Source::checked_size` must have shown that it does not overflow.
    pub fn nbytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.itemsize()
    }

    /// Makes the tensor from its bytes as they are in the file.
    ///
    /// # Safety
    ///
    /// The first [`nbytes`](Self::nbytes) bytes of `buffer` must exist and be initialised.
    pub unsafe fn tensor_from_buffer(&self, buffer: Buffer) -> Tensor {
        if !self.swaps.is_empty() {
            // SAFETY: this function owns the buffer, so nothing else refers to it, and its contract
            // says that this many bytes are initialised.
            let bytes = unsafe { std::slice::from_raw_parts_mut(buffer.ptr(), self.nbytes()) };
            self.swap_bytes(bytes);
        }
        self.tensor_over(buffer.into())
    }

    fn swap_bytes(&self, bytes: &mut [u8]) {
        for element in bytes.chunks_exact_mut(self.dtype.itemsize()) {
            for swap in &self.swaps {
                let words = &mut element[swap.offset..][..swap.word_bytes * swap.word_count];
                for word in words.chunks_exact_mut(swap.word_bytes) {
                    word.reverse();
                }
            }
        }
    }

    /// A tensor over memory that holds the elements in this machine's byte order.
    pub fn tensor_over(&self, data: DataPtr) -> Tensor {
        let storage = Storage::new(data, self.nbytes(), Device::Cpu, Access::Writable);
        let layout = Layout::dense(&self.shape, self.dtype.itemsize(), self.order);
        Tensor(View::new(storage, layout, self.dtype))
    }
}

/// How the members of a ZIP archive are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Compression {
    /// As they are, so that they can be mapped or read in parts.
    Stored,
    Deflated,
}

/// The member of a ZIP archive that holds an entry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub index: usize,
    pub compression: Compression,
    /// The bytes of the member that come before the elements.
    pub header_bytes: u64,
}

/// Bytes in a file that any number of tensors may be views of.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FileStorage {
    /// Where it starts in the file, which no other storage that has bytes does.
    pub offset: u64,
    pub nbytes: usize,
    pub member: Option<Member>,
    /// The CRC-32 of the bytes, if the file records it.
    pub checksum: Option<u32>,
}

/// How an [`Entry`] lies in a storage. The entry's offset is the storage's, plus the bytes of the
/// storage that come before element zero.
#[derive(Clone, Debug)]
pub(crate) struct StorageView {
    pub storage: FileStorage,
    /// In bytes, and never negative. They are absent if the elements are dense and row-major.
    pub strides: Option<Vec<isize>>,
    /// Whether the values are the complex conjugates of what is stored.
    pub is_conjugated: bool,
    /// Whether the values are the negatives of what is stored.
    pub is_negated: bool,
}

/// A plain tensor in one of a reader's files.
#[derive(Clone, Debug)]
pub(crate) struct TensorLocation {
    /// The file's position among the reader's open files.
    pub file: usize,
    pub entry: Entry,
    pub member: Option<Member>,
    pub view: Option<Box<StorageView>>,
}

impl TensorLocation {
    /// Whether the file's bytes at the entry's offset are the values in row-major order, so that they
    /// may be taken for another shape or dtype.
    pub fn is_verbatim(&self) -> bool {
        let is_transformed = self
            .view
            .as_ref()
            .is_some_and(|view| view.strides.is_some() || view.is_conjugated || view.is_negated);
        let is_as_in_memory = self.entry.order == Order::RowMajor && self.entry.swaps.is_empty();
        is_as_in_memory && !is_transformed && !self.is_compressed()
    }

    /// Whether the elements are compressed, so that they can only be read whole.
    pub fn is_compressed(&self) -> bool {
        self.member.is_some_and(|member| member.compression != Compression::Stored)
    }
}

/// How to make a quantised tensor from stored codes.
#[derive(Clone, Debug)]
pub(crate) struct Coding {
    pub format: Format,
    pub block: [usize; 2],
    pub scales: TensorLocation,
    /// Whether int8 codes are stored with 128 added.
    pub biased: bool,
}

impl Coding {
    /// Joins codes and scales as they were read. The rows of `codes` may end in padding.
    pub fn assemble(
        &self,
        codes: Tensor,
        scales: Tensor,
        shape: &[usize],
        block: [usize; 2],
    ) -> Result<QuantizedTensor> {
        let last_axis = shape.len() - 1;
        let (code_shape, _) = self.format.shapes(shape, block)?;
        let mut codes = codes.narrow(last_axis, 0, code_shape[last_axis])?;
        if self.biased {
            codes = (codes ^ i8::MIN)?;
        }
        QuantizedTensor::from_parts(self.format, codes, scales, shape, block)
    }
}

/// What the bytes of an entry are, when no tensor of ndrs can hold it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OpaqueKind {
    /// The elements of a .safetensors entry, with the format's name for their dtype, such as `F4`.
    Safetensors(String),
    /// The elements of a .safetensors entry that are the codes of a quantised weight, in a model
    /// that ndrs cannot decode.
    Codes {
        /// The format's name for their dtype.
        dtype: String,
        /// Why ndrs cannot decode the model.
        reason: String,
    },
    /// The blocks of a GGUF tensor, with the name of their type, such as `iq2_xs`.
    Gguf(String),
    /// A whole .npy member of a .npz, with NumPy's code for the dtype that ndrs lacks, such as `<U3`.
    Npy(String),
    /// A member of a .npz that is not an array.
    File,
    /// Something in a PyTorch file that is or holds a tensor that ndrs cannot represent, with its
    /// type, such as `sparse tensor`. It has no bytes, and cannot be saved.
    Pickled(String),
}

impl OpaqueKind {
    /// The dtype's name in the file, or `file`.
    pub fn name(&self) -> &str {
        match self {
            OpaqueKind::Safetensors(dtype)
            | OpaqueKind::Codes { dtype, .. }
            | OpaqueKind::Gguf(dtype)
            | OpaqueKind::Npy(dtype)
            | OpaqueKind::Pickled(dtype) => dtype,
            OpaqueKind::File => "file",
        }
    }
}

/// A tensor that has yet to be read.
#[derive(Clone, Debug)]
pub struct TensorInfo {
    /// Its name, which is empty if it is all that its file holds, as in .npy.
    pub name: String,
    /// The shape of its values.
    pub shape: Vec<usize>,
    /// Where its elements are, or its codes.
    pub(crate) location: TensorLocation,
    pub(crate) coding: Option<Coding>,
    /// If this is set, `location` has a row of bytes for each row of values, in this format of GGUF.
    pub(crate) block_format: Option<Format>,
    /// If this is set, `location` is a vector of bytes.
    pub(crate) opaque: Option<OpaqueKind>,
}

impl TensorInfo {
    /// A tensor that is not quantised. Its file gets a number when a reader adds it.
    pub(crate) fn plain(name: String, entry: Entry, member: Option<Member>) -> TensorInfo {
        let shape = entry.shape.clone();
        TensorInfo {
            name,
            shape,
            location: TensorLocation { file: 0, entry, member, view: None },
            coding: None,
            block_format: None,
            opaque: None,
        }
    }

    /// A view of a storage, which has no name yet.
    pub(crate) fn of_view(entry: Entry, view: StorageView) -> TensorInfo {
        let mut tensor = TensorInfo::plain(String::new(), entry, view.storage.member);
        tensor.location.view = Some(view.into());
        tensor
    }

    /// A tensor that is stored as the blocks of one of GGUF's formats.
    pub(crate) fn of_blocks(
        name: String,
        format: Format,
        shape: Vec<usize>,
        blocks: Entry,
    ) -> TensorInfo {
        TensorInfo { shape, block_format: Some(format), ..TensorInfo::plain(name, blocks, None) }
    }

    /// An entry that no tensor can hold, whose `bytes` are read as they are.
    pub(crate) fn of_bytes(
        name: String,
        kind: OpaqueKind,
        shape: Vec<usize>,
        bytes: Entry,
        member: Option<Member>,
    ) -> TensorInfo {
        TensorInfo { shape, opaque: Some(kind), ..TensorInfo::plain(name, bytes, member) }
    }

    /// What it is, if no tensor can hold it. It is then read as an [`Opaque`](crate::io::Opaque).
    pub fn opaque(&self) -> Option<&OpaqueKind> {
        self.opaque.as_ref()
    }

    /// Records which of a reader's files holds the tensor.
    pub(crate) fn set_file(&mut self, file: usize) {
        self.location.file = file;
        if let Some(coding) = &mut self.coding {
            coding.scales.file = file;
        }
    }

    /// Its dtype, or that of its codes, or uint8 if it is opaque.
    pub fn dtype(&self) -> DType {
        self.location.entry.dtype
    }

    /// Its format, if it is quantised.
    pub fn format(&self) -> Option<Format> {
        self.block_format.or(self.coding.as_ref().map(|coding| coding.format))
    }

    /// The bytes of its elements, or of its codes and scales.
    pub fn nbytes(&self) -> usize {
        let scale_bytes = self.coding.as_ref().map_or(0, |coding| coding.scales.entry.nbytes());
        self.location.entry.nbytes() + scale_bytes
    }

    /// Whether a part of it can be read without the rest. That is not so if it is compressed or in
    /// column-major order.
    pub fn is_seekable(&self) -> bool {
        self.location.entry.order == Order::RowMajor && !self.location.is_compressed()
    }
}
