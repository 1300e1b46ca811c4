//! Writing a model's shards in pieces, and their index.

use super::index;
use super::layout::interface::WeightParts;
use super::scheme::Scheme;
use crate::dtype::DType;
use crate::error::{Result, io_error};
use crate::io::archive::{Item, Metadata};
use crate::io::format::safetensors::{TensorSpec, Writer};
use crate::quant::QuantizedTensor;
use crate::runtime::fork::lock;
use crate::runtime::host;
use crate::tensor::Tensor;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

/// A tensor that a shard is to hold.
#[derive(Clone, Debug)]
pub enum ItemSpec {
    /// One that is stored as it is.
    Plain(TensorSpec),
    /// A weight that is stored as codes and scales.
    Quantized {
        /// Its name, such as `layers.0.mlp.up_proj.weight`.
        name: String,
        /// The shape of its values, which must be whole blocks.
        shape: [usize; 2],
        /// How it is quantised and stored.
        scheme: Scheme,
        /// The dtype that its scales are rounded to. See [`Scheme::scale_dtype`].
        scale_dtype: DType,
    },
}

impl ItemSpec {
    /// The plain tensors that a file holds for it.
    pub fn stored(&self) -> Result<Vec<TensorSpec>> {
        match self {
            ItemSpec::Plain(tensor) => Ok(vec![tensor.clone()]),
            ItemSpec::Quantized { name, shape, scheme, scale_dtype } => {
                let parts = scheme.parts(name, *shape, *scale_dtype)?;
                let mut stored = vec![parts.codes, parts.scales];
                for (name, value) in parts.constants {
                    stored.push(TensorSpec::new(name, value.dtype(), value.shape()));
                }
                Ok(stored)
            }
        }
    }

    /// The bytes of the plain tensors that a file holds for it.
    pub fn nbytes(&self) -> Result<usize> {
        let mut bytes = 0usize;
        for tensor in self.stored()? {
            bytes = bytes.saturating_add(tensor.nbytes()?);
        }
        Ok(bytes)
    }
}

/// One file of a sharded checkpoint.
#[derive(Clone, Debug)]
pub struct ShardSpec {
    /// Its path from the index's folder.
    pub file: String,
    /// What it holds.
    pub items: Vec<ItemSpec>,
}

/// Writes the index of some shards. If `template` names another index, its other keys are kept.
pub fn write_index(
    path: impl AsRef<Path>,
    shards: &[ShardSpec],
    template: Option<&Path>,
) -> Result<()> {
    let mut rows = Vec::new();
    for shard in shards {
        for item in &shard.items {
            for tensor in item.stored()? {
                let nbytes = tensor.nbytes()?;
                rows.push(index::Row { name: tensor.name, file: &shard.file, nbytes });
            }
        }
    }
    index::write(path.as_ref(), &rows, template)
}

/// Elements to add to some of a file's plain tensors, by name.
type Pieces = Vec<(String, Tensor)>;

/// A quantised weight of a shard that is being written.
struct Weight {
    scheme: Scheme,
    cols: usize,
    parts: WeightParts,
}

impl Weight {
    /// What some of its rows add to its parts, or `None` if they cannot be its rows.
    fn pieces(&self, rows: &QuantizedTensor) -> Result<Option<Pieces>> {
        let Weight { scheme, cols, parts } = self;
        let is_same_scheme = rows.format() == scheme.format() && rows.block() == scheme.block();
        if !is_same_scheme || !scheme.fits(rows.shape()) || rows.shape()[1] != *cols {
            return Ok(None);
        }
        Ok(Some(vec![
            (parts.codes.name.clone(), scheme.layout.stored_codes(rows)?),
            (parts.scales.name.clone(), rows.scales().cast(parts.scales.dtype)?),
        ]))
    }
}

/// Writes one .safetensors file of a model in pieces, so that no tensor need fit in memory.
///
/// A thread writes each piece while the caller makes the next. So a piece must not be changed once it
/// has been appended, and a failed write is reported by a later call. The file appears at its path,
/// whole, only on [`finish`](Self::finish).
pub struct ShardWriter {
    path: PathBuf,
    weights: HashMap<String, Weight>,
    /// `None` once the thread has been stopped.
    background: Option<Background>,
}

struct Background {
    /// It has no buffer, so at most one piece is held while the next is made.
    sender: SyncSender<Pieces>,
    /// The pieces that have been written. They are dropped on the caller's thread, since freeing
    /// memory that Python owns takes the GIL.
    written: Arc<Mutex<Vec<Pieces>>>,
    thread: JoinHandle<Result<Writer>>,
}

/// Writes pieces until there are no more or a write fails. It gives them back, and then the file.
fn write_in_background(
    mut writer: Writer,
    receiver: Receiver<Pieces>,
    written: Arc<Mutex<Vec<Pieces>>>,
) -> Result<Writer> {
    for pieces in receiver {
        let outcome = pieces.iter().try_for_each(|(name, elements)| writer.append(name, elements));
        lock(&written).push(pieces);
        outcome?;
    }
    Ok(writer)
}

impl ShardWriter {
    /// Starts a file for these items.
    pub fn create(
        path: impl AsRef<Path>,
        items: &[ItemSpec],
        metadata: &Metadata,
    ) -> Result<ShardWriter> {
        let path = path.as_ref();
        let mut stored = Vec::new();
        let mut weights = HashMap::new();
        for item in items {
            stored.extend(item.stored()?);
            if let ItemSpec::Quantized { name, shape, scheme, scale_dtype } = item {
                let parts = scheme.parts(name, *shape, *scale_dtype)?;
                weights.insert(name.clone(), Weight { scheme: *scheme, cols: shape[1], parts });
            }
        }
        let mut writer = Writer::create(path, &stored, metadata)?;
        for (name, value) in weights.values().flat_map(|weight| &weight.parts.constants) {
            writer.append(name, value)?;
        }

        let (sender, receiver) = mpsc::sync_channel(0);
        let written = Arc::default();
        let handed_back = Arc::clone(&written);
        let thread = thread::Builder::new()
            .name("ndrs-writer".into())
            .spawn(move || write_in_background(writer, receiver, handed_back))
            .map_err(io_error(path))?;
        let background = Some(Background { sender, written, thread });
        Ok(ShardWriter { path: path.into(), weights, background })
    }

    /// Adds to an item: elements in row-major order if it is plain, and otherwise rows of whole
    /// blocks that have been quantised by its scheme.
    pub fn append(&mut self, name: &str, piece: Item) -> Result<()> {
        let pieces = match (piece, self.weights.get(name)) {
            (Item::Tensor(elements), None) => Some(vec![(name.into(), elements)]),
            (Item::Quantized(rows), Some(weight)) => weight.pieces(&rows)?,
            _ => None,
        };
        let Some(pieces) = pieces else {
            bail!(
                Value,
                "save: {}: a piece of {name:?} is not quantised as the file says that it is",
                self.path.display()
            );
        };
        // Computing a pending piece drops its operands, so that is done on this thread too.
        for (_, elements) in &pieces {
            elements.data_ptr()?;
        }
        if let Some(Background { sender, written, .. }) = &self.background
            && host::without_gil(|| sender.send(pieces)).is_ok()
        {
            // The mutex is released first, since dropping a piece may run Python code (S5).
            let finished = std::mem::take(&mut *lock(written));
            drop(finished);
            return Ok(());
        }
        // The thread stops early only when a write fails, and stopping it gives that error.
        self.stop().map(drop)
    }

    /// Puts the file in place. Every item must be complete.
    pub fn finish(mut self) -> Result<()> {
        self.stop()?.finish()
    }

    /// Waits for the thread to write what it has, and takes the file back.
    fn stop(&mut self) -> Result<Writer> {
        let Some(Background { sender, written, thread }) = self.background.take() else {
            bail!(Value, "save: {}: an earlier write failed", self.path.display());
        };
        drop(sender);
        let outcome = host::without_gil(|| thread.join());
        drop(written);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for ShardWriter {
    /// Waits for the thread, so that the unfinished file is gone when this returns.
    fn drop(&mut self) {
        let _ = self.stop();
    }
}
