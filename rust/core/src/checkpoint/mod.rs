//! Model folders: shards, their index, and the layouts that store quantised weights.

mod config;
mod folder;
mod index;
mod layout;
pub(crate) mod reader;
pub(crate) mod save;
pub(crate) mod shards;
