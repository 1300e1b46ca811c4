//! Writes quantised model folders through the public API, and reads them back.
#![cfg(feature = "files")]

use ndrs::checkpoint::{ItemSpec, QuantizedModel, Scheme, ShardWriter};
use ndrs::io::{self, Archive, Item, Metadata};
use ndrs::quant::{Format, WHOLE};
use ndrs::{DType, Result, Tensor};
use serde_json::{Value, json};
use std::path::Path;

const CONFIG: &str = r#"{"model_type": "llama"}"#;
const UP: &str = "layers.0.mlp.up_proj.weight";
const DOWN: &str = "layers.0.mlp.down_proj.weight";

/// A bfloat16 matrix of values from -1 to 1.
fn matrix(rows: usize, cols: usize) -> Result<Tensor> {
    let values: Vec<f32> = (0..rows * cols).map(|n| (n as f32).sin()).collect();
    Tensor::from_vec(values, &[rows, cols])?.astype(DType::BF16)
}

fn model() -> Result<Archive> {
    let tensors =
        [("embed.weight", matrix(5, 7)?), (UP, matrix(256, 128)?), (DOWN, matrix(128, 256)?)];
    Ok(tensors.into_iter().collect())
}

fn is_linear(name: &str) -> bool {
    name.contains("_proj")
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.astype(DType::F32)?.to_vec()
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn a_quantised_folder_loads_with_nearly_the_same_values() -> Result<()> {
    let weights = model()?;
    // Each tolerance is a little over half of the format's largest step between -1 and 1.
    // That of int4 is a whole step, since its search may clip a group's extreme.
    for (format, block, tolerance) in [
        (Format::Int8, [1, WHOLE], 0.004),
        (Format::Int4, [1, 32], 0.125),
        (Format::Fp8, [128, 128], 0.036),
    ] {
        for shard_bytes in [1, usize::MAX] {
            let parent = tempfile::tempdir().unwrap();
            let folder = parent.path().join("model");
            let plan = QuantizedModel::new(&weights, CONFIG, format, is_linear)?;
            plan.shard_bytes(shard_bytes).save(&folder)?;
            assert_eq!(folder.join("model.safetensors").exists(), shard_bytes > 1);

            let loaded = io::load(&folder)?.into_archive()?;
            assert_eq!(loaded.items.len(), 3);
            assert_eq!(values(loaded.tensor("embed.weight").unwrap())?, values(&matrix(5, 7)?)?);
            for name in [UP, DOWN] {
                let Some(Item::Quantized(weight)) = loaded.get(name) else {
                    panic!("{name} is plain")
                };
                assert_eq!(weight.format(), format);
                assert_eq!(weight.block(), block);
                let original = weights.tensor(name).unwrap();
                assert_eq!(weight.shape(), original.shape());
                let decoded = values(&weight.dequantize(DType::F32)?)?;
                for (near, exact) in decoded.into_iter().zip(values(original)?) {
                    assert!((near - exact).abs() < tolerance, "{format:?}: {near} for {exact}");
                }
            }
        }
    }
    Ok(())
}

#[test]
fn the_config_and_the_index_are_those_of_compressed_tensors() -> Result<()> {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("model");
    let weights = [("embed.weight", matrix(5, 7)?), (UP, matrix(2, 192)?)].into_iter().collect();
    QuantizedModel::new(&weights, CONFIG, Format::Int4, is_linear)?.shard_bytes(1).save(&folder)?;

    let config = read_json(&folder.join("config.json"));
    let settings = &config["quantization_config"];
    assert_eq!(config["model_type"], "llama");
    assert_eq!(settings["format"], "pack-quantized");
    assert_eq!(settings["ignore"], json!(["embed", "lm_head", r"re:(?!.*\.\d+\.).*"]));
    assert_eq!(settings["config_groups"]["group_0"]["weights"]["group_size"], 32);

    let index = read_json(&folder.join("model.safetensors.index.json"));
    for part in ["packed", "scale", "shape"] {
        assert_eq!(index["weight_map"][format!("{UP}_{part}")], "model-00002-of-00002.safetensors");
    }
    // The embedding, the codes, the bfloat16 scales and the shape.
    assert_eq!(index["metadata"]["total_size"], 70 + 192 + 24 + 16);
    Ok(())
}

#[test]
fn a_refused_model_leaves_nothing() -> Result<()> {
    let parent = tempfile::tempdir().unwrap();
    let refusal = |weights: &Archive, format, folder: &Path| {
        let plan = QuantizedModel::new(weights, CONFIG, format, is_linear);
        plan.and_then(|plan| plan.save(folder)).unwrap_err().to_string()
    };
    let only = |name: &str, tensor: Tensor| Archive::from_iter([(name, tensor)]);
    let folder = parent.path().join("new/model");
    let infinite = Tensor::full(&[1, 32], f64::INFINITY, DType::F32)?;

    assert!(refusal(&only(UP, matrix(4, 48)?), Format::Int4, &folder).contains("whole blocks"));
    assert!(
        refusal(&only("a.weight", matrix(4, 32)?), Format::Int4, &folder).contains("no weight")
    );
    assert!(refusal(&only(UP, infinite), Format::Int4, &folder).contains("infinity"));
    assert!(refusal(&model()?, Format::Fp8E5M2, &folder).contains("no layout"));
    assert!(refusal(&model()?, Format::Int8, parent.path()).contains("exists"));
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);
    Ok(())
}

#[test]
fn a_shard_takes_only_the_pieces_that_it_lists() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let scheme = Scheme::new(Format::Int4)?;
    let item =
        ItemSpec::Quantized { name: UP.into(), shape: [4, 64], scheme, scale_dtype: DType::F32 };
    let start = || {
        let path = folder.path().join("model.safetensors");
        ShardWriter::create(path, std::slice::from_ref(&item), &Metadata::new())
    };
    let rows = |rows, cols, group| matrix(rows, cols)?.quantize(Format::Int4, Some([1, group]));

    let mut writer = start()?;
    assert!(writer.append(UP, matrix(2, 64)?.into()).is_err());
    assert!(writer.append(UP, rows(2, 64, 64)?.into()).is_err());
    assert!(writer.append(UP, rows(4, 32, 32)?.into()).is_err());
    writer.append(UP, rows(2, 64, 32)?.into())?;
    assert!(writer.finish().unwrap_err().to_string().contains("not complete"));

    let mut writer = start()?;
    writer.append(UP, rows(5, 64, 32)?.into())?;
    assert!(writer.finish().unwrap_err().to_string().contains("no room"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    Ok(())
}
