//! uint8 NHWC photos in a .npy file become a normalised float16 NCHW batch, in one pass.
//!
//!     cargo run --release -p ndrs --example photos -- photos.npy batch.npy

use ndrs::{DType, Result, Tensor, io, tensor};

fn prepare(images: &Tensor) -> Result<Tensor> {
    let (mean, std) = (tensor![0.485f32, 0.456, 0.406], tensor![0.229f32, 0.224, 0.225]);
    let x = (((images.astype(DType::F32)? * (1.0 / 255.0))? - mean)? / std)?;
    x.astype(DType::F16)?.permute(&[0, 3, 1, 2])?.contiguous()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, source, target] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: photos SOURCE.npy TARGET.npy".into());
    };
    let images = io::load(source)?.into_tensor()?;
    for pass in ndrs::explain(|| prepare(&images))? {
        println!("{pass}");
    }
    Ok(io::save(target, &ndrs::fuse(|| prepare(&images))?)?)
}
