//! The contents of a file or a folder, read when they are asked for.

use super::coded::{self, Coding};
use super::npz::{self, Member, Zip};
use super::replace::folder_of;
use super::save::is_named;
use super::source::{Entry, Source};
use super::{Archive, Item, Loaded, Metadata, npy, safetensors, shards};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Order;
use crate::quant::{self, Format, QuantizedTensor};
use crate::tensor::Tensor;
use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

/// A plain tensor in one of a reader's files.
#[derive(Clone, Debug)]
pub(super) struct TensorLocation {
    file: usize,
    pub entry: Entry,
    member: Option<Member>,
}

/// A tensor that has yet to be read.
#[derive(Clone, Debug)]
pub struct TensorInfo {
    /// Its name, which is empty in a .npy file.
    pub name: String,
    /// The shape of its values.
    pub shape: Vec<usize>,
    pub(super) stored: TensorLocation,
    pub(super) coding: Option<Coding>,
}

impl TensorInfo {
    fn plain(name: String, stored: TensorLocation) -> TensorInfo {
        TensorInfo { name, shape: stored.entry.shape.clone(), stored, coding: None }
    }

    /// Its dtype, or that of its codes.
    pub fn dtype(&self) -> DType {
        self.stored.entry.dtype
    }

    /// Its format, if it is quantised.
    pub fn format(&self) -> Option<Format> {
        self.coding.as_ref().map(|coding| coding.format)
    }

    /// The bytes of its elements, or of its codes and scales.
    pub fn nbytes(&self) -> usize {
        self.stored.entry.nbytes()
            + self.coding.as_ref().map_or(0, |coding| coding.scales.entry.nbytes())
    }

    /// Whether [`Reader::read_part`] reads only the part. It does not if the tensor is compressed or
    /// in column-major order.
    pub fn is_seekable(&self) -> bool {
        self.stored.entry.order == Order::RowMajor
            && self.stored.member.is_none_or(|member| member.stored)
    }
}

/// An open file, shard index or model folder. Opening reads only headers.
#[derive(Default)]
pub struct Reader {
    sources: Vec<Source>,
    zip: Option<Zip>,
    listed: Vec<TensorInfo>,
    metadata: Metadata,
    index: Option<std::path::PathBuf>,
    unnamed: bool,
    undecoded: Option<String>,
}

impl Reader {
    /// Opens a path. Given a folder or an index, it follows the `quantization_config` of config.json.
    pub fn open(path: impl AsRef<Path>) -> Result<Reader> {
        let (path, mut reader) = (path.as_ref(), Reader::default());
        let source =
            Source::open(&if path.is_dir() { shards::weights_in(path)? } else { path.into() })?;
        let folder = folder_of(&source.path).to_owned();
        if is_named(&source.path, ".json") {
            reader.add_shards(&source)?;
            reader.index = Some(source.path);
        } else {
            reader.add(source)?;
        }
        let config =
            if path.is_dir() || reader.index.is_some() { coded::config_in(&folder)? } else { None };
        let mut listed = std::mem::take(&mut reader.listed);
        reader.undecoded = config.and_then(|config| {
            coded::join_model(&mut listed, &config, |stored| reader.tensor(stored)).err()
        });
        let mut names = HashSet::new();
        if let Some(twice) = listed.iter().find(|one| !names.insert(&one.name)) {
            bail!(Value, "load: {}: there are two tensors named {:?}", path.display(), twice.name);
        }
        Ok(Reader { listed, ..reader })
    }

    fn add_shards(&mut self, index: &Source) -> Result<()> {
        for (path, mut names) in shards::read_index(index)? {
            let source = Source::open(&path)?;
            if !safetensors::matches_magic(&source.start()?) {
                return Err(source.invalid("this shard is not a .safetensors file"));
            }
            self.add_safetensors(source, |name| _ = names.remove(name))?;
            if let Some(name) = names.first() {
                return Err(
                    index.invalid(format!("{name:?} is not in its shard, {}", path.display()))
                );
            }
        }
        Ok(())
    }

    fn add_safetensors(&mut self, source: Source, mut seen: impl FnMut(&str)) -> Result<()> {
        let ((entries, mut metadata), file) =
            (safetensors::read_header(&source)?, self.sources.len());
        entries.iter().for_each(|(name, _)| seen(name));
        let mut listed = entries
            .into_iter()
            .map(|(name, entry)| {
                TensorInfo::plain(name, TensorLocation { file, entry, member: None })
            })
            .collect();
        if let Some(text) = metadata.remove(coded::KEY) {
            coded::join_own(&mut listed, &text).map_err(|why| source.invalid(why))?;
        }
        self.listed.append(&mut listed);
        self.metadata.append(&mut metadata);
        self.sources.push(source);
        Ok(())
    }

    fn add(&mut self, source: Source) -> Result<()> {
        let start = source.start()?;
        if start.starts_with(npy::MAGIC) {
            let entry = npy::read_header(source.stream()?).map_err(|why| source.invalid(why))?;
            source.check(&entry)?;
            self.listed.push(TensorInfo::plain(
                String::new(),
                TensorLocation { file: 0, entry, member: None },
            ));
            self.unnamed = true;
        } else if npz::matches_magic(&start) && start.get(8) != Some(&b'{') {
            let zip = Zip::open(&source)?;
            let members = zip.members(&source)?.into_iter();
            self.listed.extend(members.map(|(name, entry, member)| {
                TensorInfo::plain(name, TensorLocation { file: 0, entry, member: Some(member) })
            }));
            (self.metadata, self.zip) = (zip.metadata(), Some(zip));
        } else if safetensors::matches_magic(&start) {
            return self.add_safetensors(source, |_| ());
        } else {
            return Err(source.invalid(match start[..] {
                [0x80, 2..=5, ..] => "this is a pickle, which ndrs never loads",
                _ if start.len() < 8 => "the file is cut off within its header",
                _ => "this is not a .npy, .npz or .safetensors file",
            }));
        }
        self.sources.push(source);
        Ok(())
    }

    /// Maps the files, as [`map`](super::map) does.
    ///
    /// # Safety
    ///
    /// Nothing may change or truncate them while their tensors live.
    pub unsafe fn mapped(mut self) -> Result<Reader> {
        // SAFETY: the caller's promise.
        self.sources.iter_mut().try_for_each(|source| unsafe { source.map() }).map(|()| self)
    }

    /// The tensors, in the order of their files.
    pub fn list(&self) -> &[TensorInfo] {
        &self.listed
    }

    /// The notes of all the files.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The shard index, if there is one.
    pub fn index(&self) -> Option<&Path> {
        self.index.as_deref()
    }

    /// The file that holds the tensor at a position in the list.
    pub fn file(&self, at: usize) -> Result<&Path> {
        Ok(&self.sources[self.listed(at)?.stored.file].path)
    }

    /// Why a quantised model's parts are listed as the plain tensors that they are, if they are.
    pub fn undecoded(&self) -> Option<&str> {
        self.undecoded.as_deref()
    }

    fn listed(&self, at: usize) -> Result<&TensorInfo> {
        self.listed.get(at).ok_or_else(|| error!(Index, "load: there is no tensor {at}"))
    }

    fn tensor(&self, TensorLocation { file, entry, member }: &TensorLocation) -> Result<Tensor> {
        let source = &self.sources[*file];
        match self.zip.as_ref().zip(*member) {
            Some((zip, member)) if !(member.stored && source.maps(entry)) => {
                zip.tensor(source, entry, member)
            }
            _ => source.tensor(entry),
        }
    }

    /// Some rows of `cols` elements from a tensor that can be read in parts.
    fn rows(&self, stored: &TensorLocation, rows: Range<usize>, cols: usize) -> Result<Tensor> {
        let offset =
            stored.entry.offset + (rows.start * cols * stored.entry.dtype.itemsize()) as u64;
        self.sources[stored.file].tensor(&Entry {
            shape: vec![rows.len(), cols],
            offset,
            ..stored.entry.clone()
        })
    }

    /// The tensor at a position in the list.
    pub fn read(&self, at: usize) -> Result<Item> {
        let TensorInfo { shape, stored, coding, .. } = self.listed(at)?;
        let tensor = self.tensor(stored)?;
        let Some(coding) = coding else { return Ok(tensor.into()) };
        assemble(coding, tensor, self.tensor(&coding.scales)?, shape, coding.block)
    }

    /// A range of a tensor's elements in row-major order, as a vector. For a quantised tensor the range
    /// must be whole rows, and they come as a matrix.
    pub fn read_part(&self, at: usize, elements: Range<usize>) -> Result<Item> {
        let listed @ TensorInfo { name, shape, stored, coding } = self.listed(at)?;
        let cols = if coding.is_some() { shape[shape.len() - 1].max(1) } else { 1 };
        if elements.is_empty()
            || elements.end > shape.iter().product()
            || !elements.start.is_multiple_of(cols)
            || !elements.end.is_multiple_of(cols)
        {
            bail!(Index, "load: elements {elements:?} are not a part of {name:?}");
        }
        let rows = elements.start / cols..elements.end / cols;
        match coding {
            None if listed.is_seekable() => {
                self.rows(stored, rows, 1)?.reshape(&[-1]).map(Item::from)
            }
            None => self
                .tensor(stored)?
                .reshape(&[-1])?
                .narrow(0, rows.start, rows.len())
                .map(Item::from),
            Some(coding @ Coding { block: [height, width], scales, .. }) => {
                let codes = self.rows(stored, rows.clone(), stored.entry.shape[shape.len() - 1])?;
                let (first, skipped) = (rows.start / height, rows.start % height);
                let scales =
                    self.rows(scales, first..rows.end.div_ceil(*height), scales.entry.shape[1])?;
                let scales = quant::by_row(&scales, *height, skipped..skipped + rows.len())?;
                assemble(coding, codes, scales, &[rows.len(), cols], [1, *width])
            }
        }
    }

    /// Reads everything to a device, one tensor at a time.
    pub fn load(&self, device: Device) -> Result<Loaded> {
        let read = |(at, listed): (usize, &TensorInfo)| {
            Ok((listed.name.clone(), self.read(at)?.to(device)?))
        };
        let items: Vec<_> = self.listed.iter().enumerate().map(read).collect::<Result<_>>()?;
        Ok(match &items[..] {
            [(_, Item::Tensor(only))] if self.unnamed => Loaded::Tensor(only.clone()),
            _ => Loaded::Archive(Archive { items, metadata: self.metadata.clone() }),
        })
    }
}

fn assemble(
    coding: &Coding,
    codes: Tensor,
    scales: Tensor,
    shape: &[usize],
    block: [usize; 2],
) -> Result<Item> {
    let last = shape.len() - 1;
    let codes = codes.narrow(last, 0, coding.format.shapes(shape, block)?.0[last])?;
    let codes = if coding.biased { (codes ^ i8::MIN)? } else { codes };
    QuantizedTensor::from_parts(coding.format, codes, scales, shape, block).map(Item::from)
}
