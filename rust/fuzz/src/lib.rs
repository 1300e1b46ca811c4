//! What the targets share.

use ndrs::io::{Item, Reader};
use ndrs::{DType, Device, Tensor};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A few bytes of a pickle can name far more tensors than are worth reading.
const MAX_TENSORS: usize = 64;

/// Writes a file in this process's own folder.
pub fn write(name: &str, bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let path = FOLDER.path().join(name);
    // Some file systems flush a file that is truncated and written again.
    drop(std::fs::remove_file(&path));
    std::fs::write(&path, bytes).unwrap();
    path
}

/// Reads and shows all that a path holds. What opens must have the shapes that it lists.
pub fn read_all(path: &Path) {
    let Ok(reader) = Reader::open(path) else { return };
    for (position, info) in reader.list().iter().enumerate().take(MAX_TENSORS) {
        if info.nbytes() >= 1 << 20 {
            continue;
        }
        if let Ok(whole) = reader.read(position) {
            let shape = if info.opaque().is_some() { &[info.nbytes()] } else { &info.shape[..] };
            assert_eq!(show(whole).shape(), shape);
        }
        if info.opaque().is_none()
            && let Ok(part) = reader.read_part(position, 0..info.shape.iter().product())
        {
            show(part);
        }
    }
    // Loading all at once shares storages, which reading one tensor at a time does not.
    if reader.list().len() <= MAX_TENSORS
        && reader.list().iter().all(|info| info.nbytes() < 1 << 20)
    {
        drop(reader.load(Device::Cpu));
    }
}

/// Formats an item's values, and returns them.
fn show(item: Item) -> Tensor {
    let values = match item {
        Item::Tensor(tensor) => tensor,
        Item::Quantized(tensor) => tensor.dequantize(DType::F32).unwrap(),
        Item::Opaque(entry) => entry.bytes,
    };
    values.format_values(",", true).unwrap();
    values
}
