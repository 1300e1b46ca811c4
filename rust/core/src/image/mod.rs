//! Reading and resizing images, with Pillow's pixels.
//!
//! ```no_run
//! use ndrs::image::{self, Filter, Mode, Sampling};
//!
//! let photo = image::read("cat.jpg", Mode::Rgb)?;
//! let small = image::resize(&photo, [224, 224], Filter::Bilinear, Sampling::Antialiased)?;
//! assert_eq!(small.shape(), [224, 224, 3]);
//! # Ok::<(), ndrs::Error>(())
//! ```

mod decode;
mod read;
mod resize;

pub use decode::MAX_PIXELS;
pub use ndrs_kernels::resize::{Filter, Sampling};
pub use read::{Mode, decode, read};
pub use resize::resize;
