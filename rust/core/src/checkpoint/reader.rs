//! Reading any path: a file, a shard index or a model folder.

use super::layout::codes::{self, Evidence};
use super::layout::decoder::Decoder;
use super::layout::{self, native};
use super::{config, folder, index, split_gguf};
use crate::device::Device;
use crate::error::Result;
use crate::io::archive::{Archive, Item, Loaded, Metadata};
use crate::io::entry::{Entry, OpaqueKind, TensorInfo};
use crate::io::format::interface::{FileFormat, Holds};
use crate::io::format::{gguf, safetensors, torch};
use crate::io::reader::{Listing, OpenFiles, detect_format, find_ties};
use crate::io::source::Source;
use crate::io::write::{folder_of, is_named};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// An open file, shard index or model folder. Opening reads only headers.
#[derive(Default)]
pub struct Reader {
    files: OpenFiles,
    tensors: Vec<TensorInfo>,
    /// By the names of the weights that `files` alone would misread.
    decoders: HashMap<String, Decoder>,
    metadata: Metadata,
    index: Option<PathBuf>,
    /// Whether the file holds one tensor with no name, as .npy does.
    is_unnamed: bool,
    undecoded: Option<String>,
}

impl Reader {
    /// Opens a path. Given a folder or an index, it follows the `quantization_config` of config.json.
    pub fn open(path: impl AsRef<Path>) -> Result<Reader> {
        let path = path.as_ref();
        let is_folder = path.is_dir();
        let file = if is_folder { folder::find_weights(path)? } else { path.into() };
        let is_index = is_named(&file, ".json");

        let mut reader = Reader::default();
        let source = Source::open(&file)?;
        if is_index {
            reader.add_shards(&source)?;
            reader.index = Some(source.path);
        } else {
            let format = detect_format(&source)?;
            reader.add_file(source, format)?;
        }
        // Joining looks parts up by name, so it would hide a duplicate. It can also make one.
        reader.check_names_differ(path)?;
        if is_folder || is_index {
            reader.join_quantized_weights(folder_of(&file))?;
            reader.check_names_differ(path)?;
        }
        Ok(reader)
    }

    /// Opens one file, which may be in memory.
    pub(super) fn of_source(source: Source) -> Result<Reader> {
        let path = source.path.clone();
        let format = detect_format(&source)?;
        let mut reader = Reader::default();
        reader.add_file(source, format)?;
        reader.check_names_differ(&path)?;
        Ok(reader)
    }

    fn check_names_differ(&self, path: &Path) -> Result<()> {
        let mut names = HashSet::new();
        for TensorInfo { name, .. } in &self.tensors {
            if !names.insert(name) {
                bail!(Value, "load: {}: there are two tensors named {name:?}", path.display());
            }
        }
        Ok(())
    }

    fn add_file(&mut self, source: Source, format: &FileFormat) -> Result<()> {
        let path = source.path.clone();
        let mut listing = self.files.add(source, format)?;
        if format.extension == gguf::FORMAT.extension {
            split_gguf::add_other_parts(&mut listing, &path, &mut self.files)?;
        }
        self.is_unnamed = !matches!(format.holds, Holds::NamedTensors { .. })
            && listing.tensors.iter().all(|tensor| tensor.name.is_empty());
        self.add_listing(listing, format, &path)
    }

    fn add_shards(&mut self, index: &Source) -> Result<()> {
        for (path, mut missing) in index::read(index)? {
            let source = Source::open(&path)?;
            let format = shard_format(&source)?;
            let listing = self.files.add(source, format)?;
            for tensor in &listing.tensors {
                missing.remove(&tensor.name);
            }
            self.add_listing(listing, format, &path)?;
            if let Some(name) = missing.first() {
                let reason = format!("{name:?} is not in its shard, {}", path.display());
                return Err(index.invalid(reason));
            }
        }
        Ok(())
    }

    fn add_listing(
        &mut self,
        mut listing: Listing,
        format: &FileFormat,
        path: &Path,
    ) -> Result<()> {
        if format.extension == safetensors::EXTENSION {
            native::join(&mut listing, &self.files)
                .map_err(|reason| error!(Value, "load: {}: {reason}", path.display()))?;
        }
        self.tensors.append(&mut listing.tensors);
        self.metadata.append(&mut listing.metadata);
        Ok(())
    }

    fn join_quantized_weights(&mut self, folder: &Path) -> Result<()> {
        let mut evidence = Evidence::Names;
        if let Some(config) = config::read_quantization(folder)? {
            evidence = Evidence::Config;
            // A layout takes the bytes of a weight's parts for other shapes and dtypes.
            let joined = match self.tensors.iter().find(|tensor| !tensor.location.is_verbatim()) {
                Some(TensorInfo { name, .. }) => {
                    Err(format!("{name:?} is strided, compressed or byte-swapped in its file"))
                }
                None => layout::join_model(&self.tensors, &config, &self.files),
            };
            match joined {
                Ok(model) => {
                    self.tensors = model.tensors;
                    self.decoders = model.decoders;
                }
                Err(reason) => self.undecoded = Some(reason),
            }
        } else if !folder.join(config::FILE_NAME).exists() {
            return Ok(());
        }
        for position in codes::find_bare(&self.tensors, evidence) {
            let reason = self.undecoded.get_or_insert_with(|| {
                format!(
                    "its weights have scales, but {} does not say how to apply them",
                    config::FILE_NAME
                )
            });
            self.tensors[position] = as_codes(&self.tensors[position], reason);
        }
        Ok(())
    }

    /// The name of a tensor that is listed as plain but seems to hold quantised codes, if any does.
    /// A shard that is opened alone has such tensors.
    pub fn find_bare_codes(&self) -> Option<&str> {
        let folder = folder_of(self.files.path_of(self.tensors.first()?));
        let evidence = match config::read_quantization(folder) {
            Ok(Some(_)) => Evidence::Config,
            // A config.json that cannot be read may belong to any program.
            Ok(None) | Err(_) => Evidence::Names,
        };
        let &position = codes::find_bare(&self.tensors, evidence).first()?;
        Some(&self.tensors[position].name)
    }

    /// The positions of each group of tensors that are one and the same in their file, as a tied
    /// embedding and head are in PyTorch's.
    pub fn find_ties(&self) -> Vec<Vec<usize>> {
        find_ties(&self.tensors)
    }

    /// Maps the files, as [`map`](crate::io::map) does.
    ///
    /// # Safety
    ///
    /// Nothing may change or truncate them while their tensors live.
    pub unsafe fn mapped(mut self) -> Result<Reader> {
        // SAFETY: these are the reader's files, which this function's contract keeps unchanged
        // while their tensors live.
        unsafe { self.files.map() }?;
        Ok(self)
    }

    /// The tensors, in the order of their files.
    pub fn list(&self) -> &[TensorInfo] {
        &self.tensors
    }

    /// The metadata of all the files.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The shard index, if there is one.
    pub fn index(&self) -> Option<&Path> {
        self.index.as_deref()
    }

    /// The file that holds the tensor at a position in the list.
    pub fn file(&self, position: usize) -> Result<&Path> {
        Ok(self.files.path_of(self.info(position)?))
    }

    /// If this is a quantised model that ndrs cannot decode, the reason. The parts of its weights
    /// are then listed as they are stored, and codes that could be taken for values are opaque.
    pub fn undecoded(&self) -> Option<&str> {
        self.undecoded.as_deref()
    }

    fn info(&self, position: usize) -> Result<&TensorInfo> {
        let info = self.tensors.get(position);
        info.ok_or_else(|| error!(Index, "load: there is no tensor {position}"))
    }

    /// The tensor at a position in the list. An asymmetric or activation-ordered weight comes in
    /// the smallest form that holds its values, which is int8 or plain float32.
    pub fn read(&self, position: usize) -> Result<Item> {
        let tensor = self.info(position)?;
        match self.decoders.get(&tensor.name) {
            Some(decoder) => decoder.read(&self.files, tensor, 0..tensor.shape.iter().product()),
            None => self.files.read(tensor),
        }
    }

    /// A range of a tensor's elements in row-major order, as a vector. For a quantised tensor the range
    /// must be whole rows, and they come as a matrix.
    pub fn read_part(&self, position: usize, elements: Range<usize>) -> Result<Item> {
        let tensor = self.info(position)?;
        match self.decoders.get(&tensor.name) {
            Some(decoder) => decoder.read(&self.files, tensor, elements),
            None => self.files.read_part(tensor, elements),
        }
    }

    /// Reads everything to a device, one tensor at a time.
    pub fn load(&self, device: Device) -> Result<Loaded> {
        let mut items = Vec::with_capacity(self.tensors.len());
        let mut direct = self.tensors.clone();
        direct.retain(|tensor| !self.decoders.contains_key(&tensor.name));
        let mut direct_items = self.files.read_each(&direct);
        for (position, tensor) in self.tensors.iter().enumerate() {
            let item = if self.decoders.contains_key(&tensor.name) {
                self.read(position)
            } else {
                direct_items.next().expect("each tensor with no decoder has an item")
            };
            items.push((tensor.name.clone(), item?.to(device)?));
        }
        if self.is_unnamed
            && let [(_, Item::Tensor(only))] = items.as_slice()
        {
            return Ok(Loaded::Tensor(only.clone()));
        }
        Ok(Loaded::Archive(Archive { items, metadata: self.metadata.clone() }))
    }
}

fn shard_format(source: &Source) -> Result<&'static FileFormat> {
    let start = source.read_magic()?;
    if torch::is_zipped(source) || (torch::FORMAT.matches_magic)(&start) {
        return Ok(&torch::FORMAT);
    }
    if !safetensors::matches_magic(&start) {
        return Err(source.invalid("this shard is not a .safetensors file, nor one of PyTorch's"));
    }
    Ok(&safetensors::FORMAT)
}

/// An entry of a model's file as opaque codes, which cannot be decoded for this reason.
fn as_codes(tensor: &TensorInfo, reason: &str) -> TensorInfo {
    if !tensor.location.is_verbatim() || matches!(tensor.opaque, Some(OpaqueKind::Pickled(_))) {
        // There are no bytes that a .safetensors file could hold as they are.
        let mut codes = tensor.clone();
        codes.location.entry = Entry::bytes(0, 0);
        codes.opaque = Some(OpaqueKind::Pickled("tensor of quantised codes".into()));
        return codes;
    }
    let dtype = match tensor.opaque() {
        Some(kind) => kind.name().into(),
        None => safetensors::dtype_name(tensor.dtype()),
    };
    let mut codes = tensor.clone();
    codes.location.entry = Entry::bytes(tensor.location.entry.offset, tensor.nbytes());
    codes.opaque = Some(OpaqueKind::Codes { dtype, reason: reason.into() });
    codes
}
