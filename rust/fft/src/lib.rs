//! Fourier transforms of contiguous lanes, on rustfft and realfft. This crate knows nothing of tensors
//! or threads.
//!
//! Those libraries are generic, so they are compiled in the crate that names their types. Nothing public
//! here is generic, which keeps them out of every crate that uses this one.

mod float;
mod lanes;
mod transform;
mod untangle;

pub use transform::{Direction, Kind, Precision, Transform};

use lanes::LanePlan;
use std::collections::TryReserveError;

/// The most that the tables for a length take, as a multiple of a complex lane. A large prime factor may
/// be transformed through a convolution of several times its length.
fn max_tables_per_lane(mut len: usize) -> usize {
    for prime in [2, 3, 5, 7] {
        while len.is_multiple_of(prime) {
            len /= prime;
        }
    }
    if len == 1 { 2 } else { 8 }
}

/// The tables for one [`Transform`]. Threads may share it.
pub struct Plan {
    transform: Transform,
    lanes: Box<dyn LanePlan>,
}

impl Plan {
    /// Plans a transform whose length is not 0. It fails if there may be no room for the tables.
    pub fn new(transform: Transform) -> Result<Plan, TryReserveError> {
        assert!(transform.len > 0, "a transform has at least one point");
        // rustfft aborts if an allocation fails, so the room is tried first.
        let lane_bytes = transform.len.saturating_mul(transform.precision.complex_bytes());
        let mut room = Vec::<u8>::new();
        room.try_reserve_exact(lane_bytes.saturating_mul(max_tables_per_lane(transform.len)))?;
        drop(std::hint::black_box(room));
        Ok(Plan { transform, lanes: lanes::plan(transform) })
    }

    /// What it was planned for.
    pub fn transform(&self) -> Transform {
        self.transform
    }

    /// The scratch memory that [`run`](Self::run) needs.
    pub fn scratch_bytes(&self) -> usize {
        self.lanes.scratch_bytes()
    }

    /// An estimate of the memory that it holds. rustfft does not report that, but an algorithm's tables
    /// grow with its scratch memory.
    pub fn table_bytes(&self) -> usize {
        self.transform.len * self.transform.precision.complex_bytes() + self.scratch_bytes()
    }

    /// Writes the transform of each lane of `input`, times `scale`, to a lane of `output`.
    ///
    /// The lanes of `output` have [`Transform::output_len`] elements. Those of `input` have from 1 to
    /// [`Transform::input_len`], and are padded with zeros.
    ///
    /// # Panics
    ///
    /// If a slice is misaligned for the precision, or the lengths do not agree.
    pub fn run(&self, input: &[u8], output: &mut [u8], scratch: &mut [u8], scale: f64) {
        self.lanes.run(input, output, scratch, scale)
    }
}
