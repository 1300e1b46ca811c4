//! The main job: a folder with a subfolder of photos for each class becomes augmented batches.
//!
//!     cargo run --release -p ndrs --features image --example loader -- FOLDER

use ndrs::DType;
use ndrs::image::{
    Compose, Filter, ImageFolder, Layout, Loader, LoaderOptions, Normalize, Sampling, Source, Step,
};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = ImageFolder::open(std::env::args_os().nth(1).ok_or("usage: loader FOLDER")?)?;
    let crop = Step::RandomResizedCrop {
        size: [224, 224],
        scale: [0.08, 1.0],
        ratio: [3.0 / 4.0, 4.0 / 3.0],
        filter: Filter::Bilinear,
        sampling: Sampling::Antialiased,
    };
    let normalize =
        Normalize { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], dtype: DType::F16 };
    let steps = vec![crop, Step::RandomHorizontalFlip(0.5)];
    let compose = Compose::new(steps, Some(normalize), Layout::Nchw)?;

    let sources = folder.paths.into_iter().map(Source::Path).collect();
    let options = LoaderOptions { shuffle: true, ..LoaderOptions::new(64) };
    for batch in Loader::new(sources, folder.labels, compose, options)?.epoch(0)? {
        let batch = batch?;
        let first_class = &folder.classes[batch.labels.get::<i64>(&[0])? as usize];
        println!("{:?}, starting with a photo of {first_class}", batch.images.shape());
    }
    Ok(())
}
