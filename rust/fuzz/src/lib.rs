//! What the targets share.

use ndrs::io::{Item, Reader};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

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
    for (at, listed) in reader.list().iter().enumerate().filter(|(_, one)| one.nbytes() < 1 << 20) {
        let whole = reader.read(at);
        let part = reader.read_part(at, 0..listed.shape.iter().product());
        for (item, is_whole) in [(whole, true), (part, false)] {
            let tensor = match item {
                Ok(Item::Tensor(tensor)) => tensor,
                Ok(Item::Quantized(coded)) => coded.dequantize(ndrs::DType::F32).unwrap(),
                Err(_) => continue,
            };
            assert!(!is_whole || tensor.shape() == listed.shape);
            tensor.format_values(",", true).unwrap();
        }
    }
}
