use super::read::read_contents;
use super::values::HeaderWriter;
use super::write::write;
use crate::dtype::DType;
use crate::error::Result;
use crate::io::archive::Archive;
use crate::io::format::interface::Contents;
use crate::io::metadata::{Numbers, Value};
use crate::io::source::Source;
use crate::io::write::replace_file;
use crate::tensor::Tensor;

fn read(bytes: &[u8]) -> Result<Contents> {
    read_contents(&Source::with_contents(bytes))
}

fn failure(bytes: &[u8]) -> String {
    read(bytes).err().expect("the file must be refused").to_string()
}

fn start(tensor_count: u64, key_count: u64) -> HeaderWriter {
    let mut header = HeaderWriter(b"GGUF".into());
    header.u32(3);
    header.u64(tensor_count);
    header.u64(key_count);
    header
}

/// A file of vectors, each given as its length, its type and its offset.
fn file_of_vectors(rows: &[(u64, u32, u64)], data_bytes: usize) -> Vec<u8> {
    let mut header = start(rows.len() as u64, 0);
    for (position, &(len, type_id, offset)) in rows.iter().enumerate() {
        header.string(format!("t{position}").as_bytes());
        header.u32(1);
        header.u64(len);
        header.u32(type_id);
        header.u64(offset);
    }
    header.0.resize(header.0.len().next_multiple_of(32) + data_bytes, 0);
    header.0
}

#[test]
fn reads_what_it_writes_and_refuses_every_cut() -> Result<()> {
    let mut archive = Archive::from_iter([("w", Tensor::zeros(&[2, 8], DType::F32)?)]);
    let numbers = Value::Numbers(Numbers::from_bytes(DType::I16, vec![1, 0, 255, 255])?);
    archive.metadata.insert("count".into(), 7u32.into());
    archive.metadata.insert("nested".into(), Value::List(vec![numbers, Value::List(Vec::new())]));
    archive.metadata.insert("words".into(), Value::List(vec!["é".into(), Value::Bytes(vec![255])]));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.gguf");
    replace_file(&path, |file| write(file, &archive, &path))?;

    let bytes = std::fs::read(path).unwrap();
    let contents = read(&bytes)?;
    assert_eq!(contents.metadata, archive.metadata);
    assert_eq!(contents.tensors[0].shape, [2, 8]);
    for len in 0..bytes.len() {
        assert!(failure(&bytes[..len]).contains("cut off"), "{len}");
    }
    Ok(())
}

#[test]
fn checks_counts_before_it_allocates() {
    assert!(failure(&start(u64::MAX, 0).0).contains("cut off"));
    assert!(failure(&start(0, 1 << 40).0).contains("cut off"));
    for element_type in [0, 8, 9, 12] {
        let mut header = start(0, 1);
        header.string(b"key");
        header.u32(9);
        header.u32(element_type);
        header.u64(u64::MAX / 4);
        assert!(failure(&header.0).contains("cut off"));
    }
}

#[test]
fn limits_nesting() {
    let nested = |depth| {
        let mut header = start(0, 1);
        header.string(b"key");
        header.u32(9);
        for _ in 1..depth {
            header.u32(9);
            header.u64(1);
        }
        header.u32(0);
        header.u64(0);
        header.0
    };
    assert!(read(&nested(32)).is_ok());
    assert!(failure(&nested(33)).contains("nest past the limit of 32"));
}

#[test]
fn refuses_tensors_that_do_not_fit_their_places() {
    assert!(read(&file_of_vectors(&[(8, 0, 32), (0, 0, 32), (8, 0, 0)], 64)).is_ok());
    assert!(failure(&file_of_vectors(&[(8, 0, 0), (8, 0, 0)], 64)).contains("overlaps"));
    assert!(failure(&file_of_vectors(&[(9, 0, 0), (8, 0, 32)], 64)).contains("overlaps"));
    assert!(failure(&file_of_vectors(&[(1, 0, 4)], 64)).contains("multiple of 32"));
    assert!(failure(&file_of_vectors(&[(33, 2, 0)], 64)).contains("not whole blocks of q4_0"));
    assert!(failure(&file_of_vectors(&[(1, 0, u64::MAX - 31)], 64)).contains("cut off"));
    assert!(read(&file_of_vectors(&[(u64::MAX, 0, 0)], 64)).is_err());
}

#[test]
fn a_newer_type_reaches_to_the_next_tensor() -> Result<()> {
    let contents = read(&file_of_vectors(&[(5, 999, 0), (8, 0, 64)], 96))?;
    assert_eq!(contents.tensors[0].opaque().unwrap().name(), "gguf_type_999");
    assert_eq!(contents.tensors[0].nbytes(), 64);
    Ok(())
}
