//! An image file, from its bytes to a batch. It gives an error or a batch of the size that was asked for.
#![no_main]

use ndrs::DType;
use ndrs::image::{Compose, Filter, Layout, Normalize, SampleKey, Sampling, Source, Step};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let crop = Step::RandomResizedCrop {
        size: [17, 19],
        scale: [0.08, 1.0],
        ratio: [0.75, 1.33],
        filter: Filter::Bicubic,
        sampling: Sampling::Antialiased,
    };
    let normalize = Normalize { mean: [0.5; 3], std: [0.25; 3], dtype: DType::F16 };
    let compose = Compose::new(vec![crop], Some(normalize), Layout::Nchw).unwrap();
    if let Ok(batch) = compose.batch(&[Source::Encoded(bytes.to_vec())], SampleKey::default()) {
        assert_eq!(batch.shape(), [1, 3, 17, 19]);
    }
});
