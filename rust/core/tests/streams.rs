//! Files in memory, and in Rust's readers and writers.
#![cfg(feature = "files")]

use ndrs::io::{self, Archive, FileType};
use ndrs::{DType, Error, Result, Tensor, tensor};
use std::io::{ErrorKind, Read, Write};

/// Tensors whose order is not that of a .safetensors file, and which GGUF has to pad.
fn archive() -> Result<Archive> {
    let items = [
        ("narrow", tensor![1i8, 2, 3]),
        ("strided", tensor![[1.0f64, 2.0], [3.0, 4.0]].t()),
        ("empty", Tensor::zeros(&[0, 2], DType::F32)?),
        ("last", tensor![5i16]),
    ];
    let mut archive = Archive::from_iter(items);
    archive.metadata.insert("note".into(), "text".into());
    Ok(archive)
}

/// A stream that moves at most three bytes at a time, as a socket may.
struct Trickle<T>(T);

impl<T: Read> Read for Trickle<T> {
    fn read(&mut self, into: &mut [u8]) -> std::io::Result<usize> {
        self.0.by_ref().take(3).read(into)
    }
}

impl<T: Write> Write for Trickle<T> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(3)])
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

#[test]
fn a_stream_gets_the_bytes_of_the_file() -> Result<()> {
    let archive = archive()?;
    let folder = tempfile::tempdir().unwrap();
    for extension in ["npz", "safetensors", "gguf"] {
        let path = folder.path().join(format!("file.{extension}"));
        io::save_archive(&path, &archive)?;
        let file = std::fs::read(path).unwrap();
        let file_type: FileType = extension.parse()?;

        let mut stream = Vec::new();
        io::save_to_writer(Trickle(&mut stream), &archive, file_type)?;
        assert_eq!(stream, file, "{extension}");
        assert_eq!(io::save_bytes(&archive, file_type)?, file, "{extension}");

        for loaded in [io::load_bytes(&file)?, io::load_from_reader(Trickle(&file[..]))?] {
            let loaded = loaded.into_archive()?;
            assert_eq!(loaded.items.len(), 4);
            assert_eq!(loaded.metadata, archive.metadata);
            assert_eq!(loaded.tensor("strided").unwrap().to_vec::<f64>()?, [1.0, 3.0, 2.0, 4.0]);
        }
    }
    Ok(())
}

#[test]
fn npy_files_follow_each_other() -> Result<()> {
    let mut stream = Vec::new();
    io::save_to_writer(&mut stream, &tensor![1, 2, 3], FileType::Npy)?;
    io::save_to_writer(&mut stream, &tensor![4], FileType::Npy)?;

    let mut reader = Trickle(&stream[..]);
    let mut rest = &stream[..];
    for want in [&[1, 2, 3][..], &[4]] {
        assert_eq!(io::load_from_reader(&mut reader)?.into_tensor()?.to_vec::<i32>()?, want);
        assert_eq!(io::load_next(&mut rest)?.into_tensor()?.to_vec::<i32>()?, want);
    }
    for end in [io::load_from_reader(reader), io::load_next(&mut rest)] {
        let Err(Error::Io { source, .. }) = end else { panic!("the stream has not ended") };
        assert_eq!(source.kind(), ErrorKind::UnexpectedEof);
    }
    Ok(())
}

#[test]
fn a_full_writer_is_an_error() -> Result<()> {
    for file_type in [FileType::Npy, FileType::CompressedNpz, FileType::Safetensors, FileType::Gguf]
    {
        let outcome = io::save_to_writer(&mut [0; 70][..], &tensor![1, 2, 3], file_type);
        let Err(Error::Io { source, .. }) = outcome else { panic!("{file_type:?} has fitted") };
        assert_eq!(source.kind(), ErrorKind::WriteZero);
    }
    assert!(matches!(io::save_bytes(&archive()?, FileType::Npy), Err(Error::Value(_))));
    Ok(())
}
