//! From image files to a model's input, with Pillow's pixels.
//!
//! ```no_run
//! use ndrs::DType;
//! use ndrs::image::{Compose, Filter, Layout, Normalize, SampleKey, Sampling, Source, Step};
//!
//! let filter = Filter::Bilinear;
//! let sampling = Sampling::Antialiased;
//! let resize = Step::ResizeShortSide { short: 256, max_long: None, filter, sampling };
//! let normalize = Normalize { mean: [0.5; 3], std: [0.25; 3], dtype: DType::F16 };
//! let steps = vec![resize, Step::CenterCrop([224, 224])];
//! let prepare = Compose::new(steps, Some(normalize), Layout::Nchw)?;
//!
//! let sources = ["cat.jpg", "dog.png"].map(|path| Source::Path(path.into()));
//! assert_eq!(prepare.batch(&sources, SampleKey::default())?.shape(), [2, 3, 224, 224]);
//! # Ok::<(), ndrs::Error>(())
//! ```

mod compose;
mod dataset;
mod decode;
mod draws;
mod folder;
mod jpeg;
mod loader;
mod picture;
mod processor;
mod processor_config;
mod read;
mod refusal;
mod resize;
mod source;
mod step;

pub use compose::{Compose, Layout, Normalize};
pub use draws::SampleKey;
pub use folder::ImageFolder;
pub use loader::{Batch, Epoch, Loader, LoaderOptions, OnError};
pub use ndrs_kernels::resize::{Filter, Sampling};
pub use picture::{Border, Margins};
pub use processor::{ModelInputs, Processor};
pub use read::{Mode, decode, read};
pub(crate) use read::{is_image, is_image_file};
pub use refusal::MAX_PIXELS;
pub use resize::resize;
pub use source::Source;
pub use step::{Placement, Step};
