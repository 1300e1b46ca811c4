//! Sends a file to the format that reads it, and each read of a tensor to the file that holds it.

use super::archive::{Item, Metadata, Opaque};
use super::entry::{Entry, TensorInfo, TensorLocation};
use super::format::interface::{Contents, FileFormat};
use super::format::{FORMATS, extensions_in_words, torch};
use super::source::Source;
use super::view::read_storage;
use super::zip::ZipReader;
use crate::dtype::DType;
use crate::error::Result;
use crate::quant::{self, QuantizedTensor};
use crate::tensor::Tensor;
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

/// A reader keeps this many files open, and opens the others for each read. A process may have as few
/// as 256, and several readers.
const MAX_OPEN_FILES: usize = 32;

/// The format of a file, by its first bytes.
pub(crate) fn detect_format(source: &Source) -> Result<&'static FileFormat> {
    let start = source.read_magic()?;
    if torch::is_zipped(source) {
        return Ok(&torch::FORMAT);
    }
    if let Some(format) = FORMATS.iter().find(|format| (format.matches_magic)(&start)) {
        return Ok(format);
    }
    // A pickle starts with the opcode PROTO and its protocol's number.
    if let [0x80, 2..=5, ..] = start[..] {
        return Err(source.invalid("this is a plain pickle, and not one that torch.save wrote"));
    }
    if start.len() < 8 {
        return Err(source.invalid("the file is cut off within its header"));
    }
    Err(source
        .invalid(format!("this is not a {} file, nor one of PyTorch's", extensions_in_words())))
}

struct OpenFile {
    source: Source,
    zip: Option<ZipReader>,
}

/// The tensors and the metadata of one file.
pub(crate) struct Listing {
    pub tensors: Vec<TensorInfo>,
    pub metadata: Metadata,
}

/// What tells a storage from the others of a reader.
#[derive(PartialEq, Eq, Hash)]
struct StorageKey {
    file: usize,
    offset: u64,
    dtype: DType,
}

impl StorageKey {
    /// That of a plain tensor which is a view, and has elements.
    fn of(tensor: &TensorInfo) -> Option<StorageKey> {
        let view = tensor.location.view.as_ref()?;
        let is_plain = tensor.coding.is_none() && tensor.opaque.is_none();
        (is_plain && tensor.nbytes() > 0).then(|| StorageKey {
            file: tensor.location.file,
            offset: view.storage.offset,
            dtype: tensor.dtype(),
        })
    }
}

#[derive(Default)]
struct SharedStorage {
    /// It is held from the read of its first view to that of its last.
    elements: Option<Tensor>,
    unread_views: usize,
}

/// The positions of each group of tensors that are the same view of one storage, as tied weights are.
pub(crate) fn find_ties(tensors: &[TensorInfo]) -> Vec<Vec<usize>> {
    let mut groups: HashMap<_, Vec<usize>> = HashMap::new();
    for (position, tensor) in tensors.iter().enumerate() {
        let TensorLocation { entry, view, .. } = &tensor.location;
        let (Some(storage), Some(view)) = (StorageKey::of(tensor), view) else { continue };
        let layout = (entry.offset, &entry.shape, &view.strides);
        let key = (storage, layout, view.is_conjugated, view.is_negated);
        groups.entry(key).or_default().push(position);
    }
    let mut ties: Vec<_> = groups.into_values().filter(|group| group.len() > 1).collect();
    ties.sort();
    ties
}

/// The files that [`TensorLocation`]s refer to.
#[derive(Default)]
pub(crate) struct OpenFiles(Vec<OpenFile>);

impl OpenFiles {
    /// Reads a file's header, and keeps the file so that its tensors can be read.
    pub fn add(&mut self, mut source: Source, format: &FileFormat) -> Result<Listing> {
        let Contents { mut tensors, metadata, zip } = (format.read_contents)(&source)?;
        for tensor in &mut tensors {
            tensor.set_file(self.0.len());
        }
        if self.0.len() >= MAX_OPEN_FILES {
            source.close()?;
        }
        self.0.push(OpenFile { source, zip });
        Ok(Listing { tensors, metadata })
    }

    /// Maps every file copy-on-write.
    ///
    /// # Safety
    ///
    /// Nothing may change or truncate the files while their tensors live.
    pub unsafe fn map(&mut self) -> Result<()> {
        for file in &mut self.0 {
            // SAFETY: this function's contract says that none of the files changes while its
            // tensors live, which is what `Source::map` needs of one.
            unsafe { file.source.map() }?;
        }
        Ok(())
    }

    pub fn path_of(&self, tensor: &TensorInfo) -> &Path {
        &self.0[tensor.location.file].source.path
    }

    /// Reads tensors one at a time. Those that are views of one storage share its memory.
    pub fn read_each(&self, tensors: &[TensorInfo]) -> impl Iterator<Item = Result<Item>> {
        let mut storages: HashMap<StorageKey, SharedStorage> = HashMap::new();
        for key in tensors.iter().filter_map(StorageKey::of) {
            storages.entry(key).or_default().unread_views += 1;
        }
        tensors.iter().map(move |tensor| {
            let TensorLocation { file, entry, view, .. } = &tensor.location;
            let shared = StorageKey::of(tensor).and_then(|key| storages.get_mut(&key));
            let (Some(shared), Some(view)) = (shared, view) else { return self.read(tensor) };
            let OpenFile { source, zip } = &self.0[*file];
            let elements = match shared.elements.take() {
                Some(elements) => elements,
                None => read_storage(source, zip.as_ref(), &view.storage, entry)?,
            };
            let values = view.of_storage(&elements, entry)?;
            shared.unread_views -= 1;
            if shared.unread_views > 0 {
                shared.elements = Some(elements);
            }
            Ok(values.into())
        })
    }

    /// Reads a whole tensor.
    pub fn read(&self, tensor: &TensorInfo) -> Result<Item> {
        let elements = self.read_plain(&tensor.location)?;
        if let Some(kind) = tensor.opaque.clone() {
            return Ok(Item::Opaque(Opaque { kind, shape: tensor.shape.clone(), bytes: elements }));
        }
        if let Some(format) = tensor.block_format {
            return Ok(QuantizedTensor::from_blocks(format, elements, &tensor.shape)?.into());
        }
        let Some(coding) = &tensor.coding else { return Ok(elements.into()) };
        let scales = self.read_plain(&coding.scales)?;
        Ok(coding.assemble(elements, scales, &tensor.shape, coding.block)?.into())
    }

    /// Reads a range of a tensor's elements as a vector, or whole rows of a quantised one as a matrix.
    pub fn read_part(&self, tensor: &TensorInfo, elements: Range<usize>) -> Result<Item> {
        let TensorInfo { name, shape, location, coding, block_format, opaque } = tensor;
        if let Some(kind) = opaque {
            let path = self.path_of(tensor).display();
            bail!(Value, "load: {path}: no tensor can hold {name:?}, which is {:?}", kind.name());
        }
        // A plain tensor is read as if each element were a row.
        let cols = if tensor.format().is_some() { shape[shape.len() - 1].max(1) } else { 1 };
        if elements.is_empty()
            || elements.end > shape.iter().product()
            || !elements.start.is_multiple_of(cols)
            || !elements.end.is_multiple_of(cols)
        {
            bail!(Index, "load: elements {elements:?} are not a part of {name:?}");
        }
        let rows = elements.start / cols..elements.end / cols;
        if let Some(format) = *block_format {
            let part_shape = [rows.len(), cols];
            let blocks = self.read_rows(location, rows, location.entry.shape[shape.len() - 1])?;
            return Ok(QuantizedTensor::from_blocks(format, blocks, &part_shape)?.into());
        }
        let Some(coding) = coding else {
            let part = if !tensor.is_seekable() {
                self.read_plain(location)?.reshape(&[-1])?.narrow(0, rows.start, rows.len())?
            } else if let Some(view) = &location.view {
                view.read_part(&self.0[location.file].source, &location.entry, rows)?
            } else {
                self.read_rows(location, rows, 1)?.reshape(&[-1])?
            };
            return Ok(part.into());
        };

        let code_cols = location.entry.shape[shape.len() - 1];
        let codes = self.read_rows(location, rows.clone(), code_cols)?;
        // The rows may start within a block, so each is given its own row of scales.
        let [block_rows, block_cols] = coding.block;
        let scale_rows = rows.start / block_rows..rows.end.div_ceil(block_rows);
        let scales = self.read_rows(&coding.scales, scale_rows, coding.scales.entry.shape[1])?;
        let skipped = rows.start % block_rows;
        let scales = quant::scales_for_rows(&scales, block_rows, skipped..skipped + rows.len())?;
        Ok(coding.assemble(codes, scales, &[rows.len(), cols], [1, block_cols])?.into())
    }

    /// Reads all the elements at a location.
    pub fn read_plain(&self, location: &TensorLocation) -> Result<Tensor> {
        let OpenFile { source, zip } = &self.0[location.file];
        let entry = &location.entry;
        if let Some(view) = &location.view {
            return view.read(source, zip.as_ref(), entry);
        }
        let (Some(zip), Some(member)) = (zip, location.member) else { return source.tensor(entry) };
        // A member that has to be copied is read through the archive, which checks its checksum.
        if location.is_compressed() || source.mapping_of(entry).is_none() {
            return zip.tensor(source, entry, member);
        }
        source.tensor(entry)
    }

    /// Reads some rows of `cols` elements from a location that is row-major and not compressed.
    fn read_rows(
        &self,
        location: &TensorLocation,
        rows: Range<usize>,
        cols: usize,
    ) -> Result<Tensor> {
        let whole = &location.entry;
        let offset = whole.offset + (rows.start * cols * whole.dtype.itemsize()) as u64;
        let part = Entry { shape: vec![rows.len(), cols], offset, ..whole.clone() };
        self.0[location.file].source.tensor(&part)
    }
}
