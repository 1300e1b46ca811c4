//! Model folders: shards, their index, and the layouts that store quantised weights.
//!
//! [`io::load`](crate::io::load) reads a folder, and [`QuantizedModel`] writes a quantised one.
//!
//! The rest is for a converter that works on a few rows at a time. It describes each tensor by an
//! [`ItemSpec`], and fills a [`StagedPath`] with a [`ShardWriter`] for each file, [`write_index`], and
//! a config.json that holds [`Scheme::config`].

mod config;
mod folder;
mod index;
mod json;
mod layout;
pub(crate) mod load;
mod model;
mod overwrite;
pub(crate) mod reader;
pub(crate) mod save;
mod scheme;
pub(crate) mod shards;
mod split_gguf;
mod target;
mod writer;

pub use crate::io::stage::StagedPath;
pub use folder::shard_names;
pub use layout::names::{is_activation_scale, is_in_vision_tower, is_router, is_weight_part};
pub use layout::skipped::SkippedModules;
pub use model::QuantizedModel;
pub use scheme::Scheme;
pub use shards::split_by_size;
pub use writer::{ItemSpec, ShardSpec, ShardWriter, write_index};
