//! Batches of a data set, made ahead of their use on ndrs's own threads.

use super::compose::Compose;
use super::dataset::Dataset;
use super::draws::{Draws, SampleKey};
use super::source::Source;
use crate::error::Result;
use crate::runtime::{fork, host};
use crate::tensor::Tensor;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

/// The finished batches that may wait to be taken. One more is in the making.
const READ_AHEAD: usize = 2;
/// The index whose random stream shuffles an epoch. No sample has it.
const SHUFFLE_INDEX: u64 = u64::MAX;

/// What a loader does with a file that it cannot use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    /// The epoch ends with the error.
    Raise,
    /// The file is recorded, and a good sample takes its place, so that batches stay full.
    Skip,
}

/// A loader's settings.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct LoaderOptions {
    pub batch_size: usize,
    pub shuffle: bool,
    /// It decides the order and the random steps. Every rank needs the same one.
    pub seed: u64,
    /// Whether to leave out a last batch that is short.
    pub drop_last: bool,
    pub on_error: OnError,
    /// The most bytes of decoded pixels to keep for later epochs.
    pub cache_bytes: usize,
    /// Which of `world_size` processes this is. Each gets its own share of every epoch.
    pub rank: usize,
    pub world_size: usize,
}

impl LoaderOptions {
    /// One process, in order, with no cache.
    pub fn new(batch_size: usize) -> LoaderOptions {
        LoaderOptions {
            batch_size,
            shuffle: false,
            seed: 0,
            drop_last: false,
            on_error: OnError::Raise,
            cache_bytes: 0,
            rank: 0,
            world_size: 1,
        }
    }
}

/// Images and their int64 labels.
#[allow(missing_docs)]
pub struct Batch {
    pub images: Tensor,
    pub labels: Tensor,
}

/// A data set that is read in batches, an epoch at a time.
#[derive(Clone)]
pub struct Loader {
    dataset: Arc<Dataset>,
    options: LoaderOptions,
}

impl Loader {
    /// A loader over some images, with one label for each.
    pub fn new(
        sources: Vec<Source>,
        labels: Vec<i64>,
        compose: Compose,
        options: LoaderOptions,
    ) -> Result<Loader> {
        let LoaderOptions { batch_size, rank, world_size, cache_bytes, .. } = options;
        if labels.len() != sources.len() {
            bail!(Value, "loader: there are {} images but {} labels", sources.len(), labels.len());
        }
        if batch_size == 0 {
            bail!(Value, "loader: batch_size must be at least 1");
        }
        if rank >= world_size {
            bail!(Value, "loader: rank {rank} is not below world_size {world_size}");
        }
        Ok(Loader {
            dataset: Arc::new(Dataset::new(sources, labels, compose, cache_bytes)),
            options,
        })
    }

    /// The samples that this rank gets in an epoch. Every rank gets as many, or training would hang,
    /// so a few are repeated unless `drop_last` is set.
    fn samples_per_epoch(&self) -> usize {
        let LoaderOptions { batch_size, drop_last, world_size, .. } = self.options;
        let total = self.dataset.sources.len();
        if drop_last {
            total / world_size / batch_size * batch_size
        } else {
            total.div_ceil(world_size)
        }
    }

    /// The number of batches in an epoch.
    pub fn batches(&self) -> usize {
        self.samples_per_epoch().div_ceil(self.options.batch_size)
    }

    /// The index of each sample that has been skipped, and the cause.
    pub fn skipped(&self) -> Vec<(usize, String)> {
        self.dataset.skipped()
    }

    /// Starts to make the batches of an epoch. The same number gives the same batches.
    pub fn epoch(&self, number: u64) -> Result<Epoch> {
        let (sender, receiver) = sync_channel(READ_AHEAD);
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let producer =
            Producer { loader: self.clone(), epoch: number, is_cancelled: is_cancelled.clone() };
        let thread = std::thread::Builder::new()
            .name("ndrs-loader".into())
            .spawn(move || host::run_in_background(|| producer.run(&sender)))
            .map_err(|error| error!(Memory, "loader: cannot start a thread: {error}"))?;
        Ok(Epoch {
            running: Some((receiver, thread)),
            is_cancelled,
            generation: fork::generation(),
            _loader: self.clone(),
        })
    }
}

struct Producer {
    loader: Loader,
    epoch: u64,
    is_cancelled: Arc<AtomicBool>,
}

impl Producer {
    fn run(&self, batches: &SyncSender<Result<Batch>>) {
        let LoaderOptions { batch_size, rank, world_size, .. } = self.loader.options;
        let order = self.order();
        let samples = self.loader.samples_per_epoch();
        for first in (0..samples).step_by(batch_size) {
            let own = first..samples.min(first.saturating_add(batch_size));
            let places: Vec<usize> =
                own.map(|nth| (nth * world_size + rank) % order.len()).collect();
            let batch = self.batch(&order, &places);
            let is_last = batch.is_err();
            if batches.send(batch).is_err() || is_last {
                return;
            }
        }
    }

    fn key(&self, index: u64) -> SampleKey {
        SampleKey { seed: self.loader.options.seed, epoch: self.epoch, index }
    }

    /// The order of the whole data set in this epoch, which is the same on every rank.
    fn order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.loader.dataset.sources.len()).collect();
        if self.loader.options.shuffle {
            let mut draws = Draws::new(self.key(SHUFFLE_INDEX));
            for last in (1..order.len()).rev() {
                order.swap(last, draws.up_to(last));
            }
        }
        order
    }

    /// The batch of the samples at some places in `order`.
    fn batch(&self, order: &[usize], places: &[usize]) -> Result<Batch> {
        let dataset = &self.loader.dataset;
        let chosen: Vec<AtomicUsize> = places.iter().map(|_| AtomicUsize::new(0)).collect();
        let images = dataset.compose.collate(places.len(), &|slot| {
            let (index, pixels) = self.first_usable(order, places[slot])?;
            chosen[slot].store(index, Relaxed);
            Ok(pixels)
        })?;
        let labels = chosen.into_iter().map(|index| dataset.labels[index.into_inner()]).collect();
        Ok(Batch { images, labels: Tensor::from_vec(labels, &[places.len()])? })
    }

    /// The sample at a place in `order`, or the next good one if that is skipped.
    fn first_usable(&self, order: &[usize], place: usize) -> Result<(usize, Tensor)> {
        let dataset = &self.loader.dataset;
        for &index in order[place..].iter().chain(&order[..place]) {
            if self.is_cancelled.load(Relaxed) {
                bail!(Value, "loader: the epoch was cancelled");
            }
            let key = self.key(index as u64);
            let pixels = match self.loader.options.on_error {
                OnError::Raise => Some(dataset.prepare(key)?),
                OnError::Skip => dataset.prepare_or_skip(key)?,
            };
            if let Some(pixels) = pixels {
                return Ok((index, pixels));
            }
        }
        bail!(
            Value,
            "loader: no image can be used; the first failure was {}",
            dataset.skipped()[0].1
        )
    }
}

/// The batches of one epoch. Dropping it stops the work within one image's time.
pub struct Epoch {
    running: Option<(Receiver<Result<Batch>>, JoinHandle<()>)>,
    is_cancelled: Arc<AtomicBool>,
    /// The fork generation in which its thread exists.
    generation: usize,
    /// This outlives the thread, which so never drops a source that the host language owns.
    _loader: Loader,
}

impl Epoch {
    /// The next batch, or `None` after the last. It gives [`Error::Timeout`](crate::Error::Timeout) if none is ready in time.
    pub fn next_within(&mut self, timeout: Duration) -> Result<Option<Batch>> {
        if self.generation != fork::generation() {
            bail!(Value, "loader: an epoch cannot go on after fork; start a new one");
        }
        let Some((batches, _)) = &self.running else { return Ok(None) };
        match host::without_gil(|| batches.recv_timeout(timeout)) {
            Ok(batch) => batch.map(Some),
            Err(RecvTimeoutError::Timeout) => bail!(Timeout, "loader: no batch is ready"),
            Err(RecvTimeoutError::Disconnected) => self.stop().map(|()| None),
        }
    }

    fn stop(&mut self) -> Result<()> {
        let Some((batches, thread)) = self.running.take() else { return Ok(()) };
        self.is_cancelled.store(true, Relaxed);
        drop(batches);
        host::without_gil(|| thread.join())
            .map_err(|_| error!(Value, "loader: its thread panicked"))
    }
}

impl Iterator for Epoch {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        self.next_within(Duration::MAX).transpose()
    }
}

impl Drop for Epoch {
    fn drop(&mut self) {
        if self.generation == fork::generation() {
            // A panic has already been printed, and there is nobody left to tell.
            let _ = self.stop();
        } else {
            // The thread does not exist in this process, and may have held the channel's lock.
            std::mem::forget(self.running.take());
        }
    }
}
