//! Turns a preprocessor_config.json into steps. Its class's defaults fill in what it leaves out.

use super::compose::{Compose, Layout, Normalize};
use super::step::Step;
use crate::dtype::DType;
use crate::error::Result;
use crate::io::source::Source;
use ndrs_kernels::resize::{Filter, Sampling};
use serde_json::{Map, Value, json};
use std::path::Path;

/// From this size on, ConvNeXt squashes an image and does not crop it.
const CONVNEXT_SQUASHES_FROM: usize = 384;
/// Settings that leave the pixels of an RGB image alone.
const HARMLESS: [&str; 6] = [
    "image_processor_type",
    "feature_extractor_type",
    "processor_class",
    "do_convert_rgb",
    "do_convert_annotations",
    "format",
];

pub(super) struct ProcessorConfig {
    pub compose: Compose,
    /// Whether images are padded to the largest in their batch.
    pub pads: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Vit,
    ConvNext,
    /// BiT's has the same steps and defaults.
    Clip,
    Siglip,
    Detr,
}

impl Class {
    fn from_name(name: &str) -> Option<Class> {
        let name = name.trim_end_matches("Fast").trim_end_matches("Pil");
        match name.strip_suffix("ImageProcessor").or(name.strip_suffix("FeatureExtractor"))? {
            "ViT" => Some(Class::Vit),
            "ConvNext" => Some(Class::ConvNext),
            "Bit" | "CLIP" => Some(Class::Clip),
            "Siglip" => Some(Class::Siglip),
            "Detr" => Some(Class::Detr),
            _ => None,
        }
    }

    fn from_model_type(model_type: &str) -> Option<Class> {
        match model_type {
            "vit" => Some(Class::Vit),
            "convnext" | "convnextv2" | "resnet" => Some(Class::ConvNext),
            "bit" | "dinov2" | "clip" => Some(Class::Clip),
            "siglip" => Some(Class::Siglip),
            "detr" => Some(Class::Detr),
            _ => None,
        }
    }

    /// Every setting that it takes, with its default.
    fn defaults(self) -> Map<String, Value> {
        let common = json!({
            "do_resize": true, "size": 224, "default_to_square": false, "resample": 3,
            "do_center_crop": false, "crop_size": 224, "do_pad": false,
            "do_rescale": true, "rescale_factor": 1.0 / 255.0, "data_format": "channels_first",
            "do_normalize": true, "image_mean": 0.5, "image_std": 0.5,
        });
        let own = match self {
            Class::Vit => json!({"resample": 2, "default_to_square": true}),
            Class::ConvNext => json!({"size": 384, "crop_pct": 0.875}),
            Class::Clip => json!({
                "do_center_crop": true,
                "image_mean": [0.48145466, 0.4578275, 0.40821073],
                "image_std": [0.26862954, 0.26130258, 0.27577711],
            }),
            Class::Siglip => json!({"size": {"height": 224, "width": 224}}),
            Class::Detr => json!({
                "size": 800, "max_size": 1333, "resample": 2, "do_pad": true,
                "image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225],
            }),
        };
        [common, own]
            .iter()
            .filter_map(Value::as_object)
            .flatten()
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }
}

pub(super) fn read(folder: &Path) -> Result<ProcessorConfig> {
    let path = folder.join("preprocessor_config.json");
    let refuse = |cause: String| error!(Value, "processor: {}: {cause}", path.display());
    let mut given = read_object(&path)?;
    given.retain(|key, _| !key.starts_with('_'));

    let name = ["image_processor_type", "feature_extractor_type"]
        .iter()
        .find_map(|&key| given.get(key).filter(|name| !name.is_null()));
    let class = match name {
        Some(name) => {
            name.as_str().and_then(Class::from_name).ok_or_else(|| format!("the class {name}"))
        }
        None => {
            let model_type =
                read_object(&folder.join("config.json"))?.remove("model_type").unwrap_or_default();
            model_type
                .as_str()
                .and_then(Class::from_model_type)
                .ok_or_else(|| format!("the model type {model_type}"))
        }
    };
    let class = class.map_err(|what| refuse(format!("{what} is not supported")))?;

    let mut settings = Settings { class, values: class.defaults() };
    for (key, value) in given.into_iter().filter(|(key, _)| !HARMLESS.contains(&key.as_str())) {
        let is_set = !value.is_null();
        if settings.values.insert(key.clone(), value).is_none() && is_set {
            return Err(refuse(format!("the setting {key} is not supported")));
        }
    }
    let steps = settings.steps().map_err(refuse)?;
    let normalize = settings.normalize().map_err(refuse)?;
    let pads = settings.pads().map_err(refuse)?;
    let compose = Compose::new(steps, Some(normalize), Layout::Nchw)
        .map_err(|error| refuse(error.to_string()))?;
    Ok(ProcessorConfig { compose, pads })
}

fn read_object(path: &Path) -> Result<Map<String, Value>> {
    let file = Source::open(path)?;
    serde_json::from_str(&file.read_text()?).map_err(|error| file.invalid_json(error))
}

/// The size that a setting asks for.
enum Size {
    Exact([usize; 2]),
    ShortSide(usize),
    Within { short: usize, long: usize },
}

struct Settings {
    class: Class,
    values: Map<String, Value>,
}

/// A failure is a sentence that names the setting.
type Parsed<T> = std::result::Result<T, String>;

fn whole(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

impl Settings {
    fn unsupported(&self, key: &str) -> String {
        format!("{key}: {} is not supported", self.values[key])
    }

    fn get<T>(&self, key: &str, parse: impl FnOnce(&Value) -> Option<T>) -> Parsed<T> {
        parse(&self.values[key]).ok_or_else(|| self.unsupported(key))
    }

    /// A null replaces the default, and transformers takes it for false.
    fn flag(&self, key: &str) -> Parsed<bool> {
        self.get(key, |flag| if flag.is_null() { Some(false) } else { flag.as_bool() })
    }

    /// `lone` says what a single number means.
    fn size(&self, key: &str, lone: impl FnOnce(usize) -> Size) -> Parsed<Size> {
        self.get(key, |value| match value {
            Value::Array(sides) if sides.len() == 2 => {
                Some(Size::Exact([whole(&sides[0])?, whole(&sides[1])?]))
            }
            Value::Object(sides) => {
                let side = |name: &str| whole(sides.get(name)?);
                let count = sides.values().filter(|side| !side.is_null()).count();
                match (count, side("shortest_edge")) {
                    (1, Some(short)) => Some(Size::ShortSide(short)),
                    (2, Some(short)) => Some(Size::Within { short, long: side("longest_edge")? }),
                    (2, None) => Some(Size::Exact([side("height")?, side("width")?])),
                    _ => None,
                }
            }
            value => whole(value).map(lone),
        })
    }

    fn steps(&self) -> Parsed<Vec<Step>> {
        let mut steps = if self.flag("do_resize")? { self.resize_steps()? } else { vec![] };
        if self.flag("do_center_crop")? {
            match self.size("crop_size", |side| Size::Exact([side; 2]))? {
                _ if self.class == Class::Detr => return Err(self.unsupported("do_center_crop")),
                Size::Exact(size) => steps.push(Step::CenterCropRoundingDown(size)),
                _ => return Err(self.unsupported("crop_size")),
            }
        }
        Ok(steps)
    }

    fn resize_steps(&self) -> Parsed<Vec<Step>> {
        let filter = self.get("resample", |code| Filter::ALL.get(whole(code)?).copied())?;
        let sampling = Sampling::Antialiased;
        let by_short_side =
            |short| Step::ResizeShortSide { short, max_long: None, filter, sampling };
        let size = if self.class == Class::Detr {
            let long = self.get("max_size", whole)?;
            self.size("size", |short| Size::Within { short, long })?
        } else if self.flag("default_to_square")? {
            self.size("size", |side| Size::Exact([side; 2]))?
        } else {
            self.size("size", Size::ShortSide)?
        };
        Ok(match (self.class, size) {
            (Class::ConvNext, Size::ShortSide(side @ CONVNEXT_SQUASHES_FROM..)) => {
                vec![Step::Resize { size: [side; 2], filter, sampling }]
            }
            (Class::ConvNext, Size::ShortSide(side)) => {
                let kept = self.get("crop_pct", |kept| kept.as_f64().filter(|&kept| kept > 0.0))?;
                vec![
                    by_short_side((side as f64 / kept) as usize),
                    Step::CenterCropRoundingDown([side; 2]),
                ]
            }
            (Class::ConvNext, _) | (Class::Detr, Size::ShortSide(_)) => {
                return Err(self.unsupported("size"));
            }
            (_, Size::Exact(size)) => vec![Step::Resize { size, filter, sampling }],
            (_, Size::ShortSide(short)) => vec![by_short_side(short)],
            (_, Size::Within { short, long }) => {
                vec![Step::ResizeWithin { short, long, filter, sampling }]
            }
        })
    }

    /// transformers multiplies by 1/255 in float64. For every byte that rounds as a float32 division does.
    fn normalize(&self) -> Parsed<Normalize> {
        self.get("do_rescale", |rescales| (rescales == true).then_some(()))?;
        self.get("rescale_factor", |factor| {
            ((factor.as_f64()? * 255.0 - 1.0).abs() < 1e-15).then_some(())
        })?;
        self.get("data_format", |format| (format == "channels_first").then_some(()))?;
        if !self.flag("do_normalize")? {
            return Ok(Normalize { mean: [0.0; 3], std: [1.0; 3], dtype: DType::F32 });
        }
        let per_channel = |value: &Value| {
            let wide: [f64; 3] = match value.as_f64() {
                Some(for_all) => [for_all; 3],
                None => serde_json::from_value(value.clone()).ok()?,
            };
            Some(wide.map(|constant| constant as f32))
        };
        let mean = self.get("image_mean", per_channel)?;
        let std = self.get("image_std", per_channel)?;
        Ok(Normalize { mean, std, dtype: DType::F32 })
    }

    fn pads(&self) -> Parsed<bool> {
        match self.flag("do_pad")? {
            true if self.class != Class::Detr => Err(self.unsupported("do_pad")),
            pads => Ok(pads),
        }
    }
}
