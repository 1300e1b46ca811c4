//! A graph file. One that loads must give the same outputs when called and when streamed.
#![no_main]

use ndrs::pipeline::{Kernels, Pipeline};

libfuzzer_sys::fuzz_target!(|yaml: &[u8]| {
    let kernels = Kernels::default().with("Own", |inputs, _| Ok(vec![inputs[0].clone()]));
    let Ok(pipeline) = Pipeline::with_kernels(yaml, &kernels) else { return };
    let frame = vec![ndrs::tensor![[0u8, 7, 255], [1, 2, 3]]; pipeline.inputs().len()];
    let Ok(called) = pipeline.run(&frame) else { return };
    let streamed = pipeline.map([frame], 1).unwrap().next().unwrap().unwrap();
    assert_eq!(format!("{called:?}"), format!("{streamed:?}"));
});
