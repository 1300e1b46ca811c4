//! Reads SentencePiece's tokenizer.model, for `ndrs.convert` to put in a GGUF file.
//!
//! The structs hold the fields of sentencepiece_model.proto that matter here, under its numbers.

use crate::error::{Result, raise};
use prost::Message;
use pyo3::prelude::*;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

/// The largest models that are published take under 10 MB.
const MAX_BYTES: u64 = 32_000_000;
/// The value of `model_type` for byte-pair encoding.
const BPE: i32 = 2;

#[derive(Message)]
struct ModelProto {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<TrainerSpec>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<NormalizerSpec>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, optional, tag = "3", default = "1")]
    kind: Option<i32>,
}

#[derive(Message)]
struct TrainerSpec {
    #[prost(int32, optional, tag = "3", default = "1")]
    model_type: Option<i32>,
    #[prost(bool, tag = "24")]
    treat_whitespace_as_suffix: bool,
    #[prost(bool, tag = "35")]
    byte_fallback: bool,
    #[prost(int32, optional, tag = "41", default = "1")]
    bos_id: Option<i32>,
    #[prost(int32, optional, tag = "42", default = "2")]
    eos_id: Option<i32>,
}

#[derive(Message)]
struct NormalizerSpec {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes = "vec", tag = "2")]
    precompiled_charsmap: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    add_dummy_prefix: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    remove_extra_whitespaces: Option<bool>,
    #[prost(bool, optional, tag = "5", default = "true")]
    escape_whitespaces: Option<bool>,
}

/// What a model does that llama.cpp's SentencePiece does not, as the end of a sentence.
fn unsupported(trainer: &TrainerSpec, normalizer: &NormalizerSpec) -> Option<String> {
    let reason = if trainer.model_type() != BPE {
        "has a model_type other than BPE"
    } else if !trainer.byte_fallback {
        "has no byte_fallback"
    } else if trainer.treat_whitespace_as_suffix {
        "has treat_whitespace_as_suffix"
    } else if !normalizer.precompiled_charsmap.is_empty() {
        return Some(format!("normalises text by the rule {:?}", normalizer.name));
    } else if normalizer.remove_extra_whitespaces() {
        "has remove_extra_whitespaces"
    } else if !normalizer.escape_whitespaces() {
        "has no escape_whitespaces"
    } else {
        return None;
    };
    Some(reason.into())
}

/// The pieces of a tokenizer.model, each with its score and its type, and the model's settings.
#[pyclass(frozen, get_all, name = "_SentencePieceModel", module = "ndrs._native")]
struct PySentencePieceModel {
    pieces: Vec<String>,
    scores: Vec<f32>,
    types: Vec<i32>,
    bos_id: i32,
    eos_id: i32,
    add_dummy_prefix: bool,
    unsupported: Option<String>,
}

#[pymethods]
impl PySentencePieceModel {
    #[new]
    fn new(path: PathBuf) -> Result<PySentencePieceModel> {
        let mut bytes = Vec::new();
        let read =
            File::open(&path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|source| ndrs::Error::Io { path, source })?;
        if bytes.len() as u64 > MAX_BYTES {
            raise!(PyValueError, "it is past the limit of {MAX_BYTES} bytes");
        }
        let model = match ModelProto::decode(bytes.as_slice()) {
            Ok(model) => model,
            Err(error) => raise!(PyValueError, "{error}"),
        };
        // These come after the pieces, so a file that is cut off between two pieces lacks them.
        let (Some(trainer), Some(normalizer)) = (&model.trainer, &model.normalizer) else {
            raise!(PyValueError, "it has no settings, so it may be cut off")
        };
        Ok(PySentencePieceModel {
            scores: model.pieces.iter().map(|piece| piece.score).collect(),
            types: model.pieces.iter().map(Piece::kind).collect(),
            bos_id: trainer.bos_id(),
            eos_id: trainer.eos_id(),
            add_dummy_prefix: normalizer.add_dummy_prefix(),
            unsupported: unsupported(trainer, normalizer),
            pieces: model.pieces.into_iter().map(|piece| piece.text).collect(),
        })
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PySentencePieceModel>()
}
