//! The samples of a loader: their pixels, the cache of those, and which of them have failed.

use super::compose::Compose;
use super::decode::Image;
use super::draws::SampleKey;
use super::read::{Mode, all_pixels};
use super::source::Source;
use crate::error::{Error, Result};
use crate::runtime::fork::lock;
use crate::tensor::Tensor;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

pub(super) struct Dataset {
    pub sources: Vec<Source>,
    pub labels: Vec<i64>,
    pub compose: Compose,
    /// The decoded pixels of the samples that were read while there was room. Empty with no cache.
    cache: Vec<OnceLock<Tensor>>,
    cache_room: AtomicUsize,
    /// The cause of each sample's failure, by its index.
    failed: Mutex<BTreeMap<usize, String>>,
}

impl Dataset {
    pub fn new(
        sources: Vec<Source>,
        labels: Vec<i64>,
        compose: Compose,
        cache_bytes: usize,
    ) -> Dataset {
        let cache = vec![OnceLock::new(); if cache_bytes == 0 { 0 } else { sources.len() }];
        Dataset {
            sources,
            labels,
            compose,
            cache,
            cache_room: cache_bytes.into(),
            failed: Mutex::default(),
        }
    }

    /// The transformed pixels of sample `key.index`.
    pub fn prepare(&self, key: SampleKey) -> Result<Tensor> {
        let index = key.index as usize;
        let pixels = self.image(index).and_then(|image| self.compose.transform(image, key));
        pixels.map_err(|error| self.sources[index].blame(index, error))
    }

    /// As [`prepare`](Self::prepare), but a sample that is itself at fault is recorded, and gives `None`
    /// from then on.
    pub fn prepare_or_skip(&self, key: SampleKey) -> Result<Option<Tensor>> {
        let index = key.index as usize;
        if lock(&self.failed).contains_key(&index) {
            return Ok(None);
        }
        match self.prepare(key) {
            Err(error @ (Error::Value(_) | Error::Io { .. })) => {
                lock(&self.failed).insert(index, error.to_string());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// The index of each sample that has been skipped, and the cause.
    pub fn skipped(&self) -> Vec<(usize, String)> {
        lock(&self.failed).clone().into_iter().collect()
    }

    /// A sample's image, through the cache. An epoch visits every sample once, so replacing cached
    /// ones would gain nothing.
    fn image(&self, index: usize) -> Result<Image> {
        let source = &self.sources[index];
        let slot = self.cache.get(index).filter(|_| !matches!(source, Source::Pixels(_)));
        let Some(slot) = slot else { return source.open() };
        if let Some(cached) = slot.get() {
            return Ok(Image::Decoded(cached.clone()));
        }
        let image = source.open()?;
        let [height, width] = image.size();
        let take_room = |room: usize| room.checked_sub(height * width * 3);
        if take_room(self.cache_room.load(Relaxed)).is_none() {
            return Ok(image);
        }
        let pixels = all_pixels(image, Mode::Rgb)?;
        if self.cache_room.fetch_update(Relaxed, Relaxed, take_room).is_ok() {
            slot.get_or_init(|| pixels.clone());
        }
        Ok(Image::Decoded(pixels))
    }
}
