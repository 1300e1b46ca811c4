//! The cases of the Python benchmark, against ndarray and candle-core, as their users would write them.

use candle_core::{DType as C, Device, IndexOp};
use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use half::{bf16, f16};
use ndarray::{Array, Axis, Dimension, IntoDimension, Zip};
use ndrs::DType::{BF16, F8E4M3, F16, F32, I8};
use ndrs::keepdims;
use ndrs::{Element, Result, Tensor, fuse, nn};
use std::time::Duration;

type Candle = candle_core::Tensor;

/// The same values in each library.
struct Data<T, D>(Tensor, Array<T, D>, Candle);

fn data<T: Element + candle_core::WithDType, D: Dimension>(
    shape: impl IntoDimension<Dim = D>,
    seed: u64,
) -> Data<T, D> {
    let (shape, rng, cpu) =
        (shape.into_dimension(), ndrs::random::Generator::new(seed), ndrs::Device::Cpu);
    let dtype = <T as Element>::DTYPE;
    let x = if dtype == F32 {
        rng.normal(0, 1, shape.slice(), dtype, cpu)
    } else {
        rng.integers(0..=255, shape.slice(), dtype, cpu)
    }
    .unwrap();
    let candle = Candle::from_vec(x.to_vec::<T>().unwrap(), shape.slice(), &Device::Cpu).unwrap();
    Data(x.clone(), (&x).try_into().unwrap(), candle)
}

/// Checks ndrs against candle, to within `tolerance` of the largest value, and times each library.
fn race<A>(
    criterion: &mut Criterion,
    (name, tolerance): (&str, f64),
    own: impl Fn() -> Result<Tensor>,
    ndarray: Option<impl Fn() -> A>,
    candle: impl Fn() -> candle_core::Result<Candle>,
) {
    let want = candle().and_then(|x| x.to_dtype(C::F32)?.flatten_all()?.to_vec1::<f32>()).unwrap();
    let got = own().and_then(|x| x.astype(F32)?.to_vec::<f32>()).unwrap();
    let bound = tolerance as f32 * want.iter().fold(0f32, |most, x| most.max(x.abs()));
    assert!(
        got.len() == want.len() && got.iter().zip(&want).all(|(a, b)| (a - b).abs() <= bound),
        "{name}"
    );
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    group.bench_function("ndrs", |timer| timer.iter(&own));
    if let Some(ndarray) = ndarray {
        group.bench_function("ndarray", |timer| timer.iter(&ndarray));
    }
    group.bench_function("candle", |timer| timer.iter(&candle));
}

fn preprocessing(c: &mut Criterion) {
    let (images, frame) = (data::<u8, _>((32, 224, 224, 3), 0), data::<u8, _>((1080, 1920, 3), 0));
    let (mean, std) = ([0.485f32, 0.456, 0.406], [0.229f32, 0.224, 0.225]);
    let [own_mean, own_std] =
        [mean, std].map(|values| Tensor::from_vec(values.into(), &[3]).unwrap());
    let [candle_mean, candle_std] =
        [mean, std].map(|values| Candle::new(&values, &Device::Cpu).unwrap());
    race(
        c,
        ("image", 1e-3),
        || {
            fuse(|| {
                (((images.0.astype(F32)? * (1.0 / 255.0))? - &own_mean)? / &own_std)?
                    .astype(F16)?
                    .permute(&[0, 3, 1, 2])?
                    .contiguous()
            })
        },
        Some(|| {
            Array::from_shape_fn((32, 3, 224, 224), |(n, c, y, x)| {
                f16::from_f32(
                    (f32::from(images.1[[n, y, x, c]]) * (1.0 / 255.0) - mean[c]) / std[c],
                )
            })
        }),
        || {
            (images.2.to_dtype(C::F32)? * (1.0 / 255.0))?
                .broadcast_sub(&candle_mean)?
                .broadcast_div(&candle_std)?
                .to_dtype(C::F16)?
                .permute((0, 3, 1, 2))?
                .contiguous()
        },
    );
    race(
        c,
        ("frame", 1e-3),
        || fuse(|| (frame.0.astype(F32)? * (1.0 / 255.0))?.clip(0, 1)?.astype(F16)),
        Some(|| frame.1.mapv(|x| f16::from_f32((f32::from(x) * (1.0 / 255.0)).clamp(0.0, 1.0)))),
        || (frame.2.to_dtype(C::F32)? * (1.0 / 255.0))?.clamp(0f32, 1f32)?.to_dtype(C::F16),
    );
}

fn matrices(c: &mut Criterion) {
    let [a, b] = [0, 1].map(|seed| data::<f32, _>((4096, 4096), seed));
    let row = data::<f32, _>(4096, 2);
    race(
        c,
        ("chain", 1e-6),
        || fuse(|| (((&a.0 * &b.0)? + &a.0)? * 0.5)? - (&b.0 * &b.0)?),
        Some(|| Zip::from(&a.1).and(&b.1).map_collect(|a, b| (a * b + a) * 0.5 - b * b)),
        || (((&a.2 * &b.2)? + &a.2)? * 0.5)? - (&b.2 * &b.2)?,
    );
    // candle has no int8, and rounds ties away from zero.
    race(
        c,
        ("int8_rows", 0.008),
        || fuse(|| (&a.0 / (a.0.abs()?.max(keepdims(1))? / 127)?)?.round()?.astype(I8)),
        Some(|| {
            let scales =
                a.1.map_axis(Axis(1), |row| row.fold(0f32, |most, x| most.max(x.abs())) / 127.0)
                    .insert_axis(Axis(1));
            Zip::from(&a.1)
                .and_broadcast(&scales)
                .map_collect(|x, scale| (x / scale).round_ties_even() as i8)
        }),
        || a.2.broadcast_div(&(a.2.abs()?.max_keepdim(1)? / 127.0)?)?.round()?.to_dtype(C::I16),
    );
    race(
        c,
        ("cast_f16", 0.0),
        || a.0.astype(F16),
        Some(|| a.1.mapv(f16::from_f32)),
        || a.2.to_dtype(C::F16),
    );
    race(
        c,
        ("cast_bf16", 0.0),
        || a.0.astype(BF16),
        Some(|| a.1.mapv(bf16::from_f32)),
        || a.2.to_dtype(C::BF16),
    );
    race(c, ("cast_fp8", 0.0), || a.0.astype(F8E4M3), None::<fn()>, || a.2.to_dtype(C::F8E4M3));
    race(c, ("add", 0.0), || &a.0 + &b.0, Some(|| &a.1 + &b.1), || &a.2 + &b.2);
    race(
        c,
        ("add_row", 0.0),
        || &a.0 + &row.0,
        Some(|| &a.1 + &row.1),
        || a.2.broadcast_add(&row.2),
    );
    race(
        c,
        ("add_transposed", 0.0),
        || &a.0 + b.0.t(),
        Some(|| &a.1 + &b.1.t()),
        || &a.2 + b.2.t()?,
    );
    race(
        c,
        ("transpose_copy", 0.0),
        || a.0.t().contiguous(),
        Some(|| a.1.t().as_standard_layout().into_owned()),
        || a.2.t()?.contiguous(),
    );
    race(c, ("sum_all", 1e-2), || a.0.sum(..), Some(|| a.1.sum()), || a.2.sum_all());
    race(c, ("sum_axis0", 1e-4), || a.0.sum(0), Some(|| a.1.sum_axis(Axis(0))), || a.2.sum(0));
    race(
        c,
        ("max_axis1", 0.0),
        || a.0.max(1),
        Some(|| a.1.map_axis(Axis(1), |row| row.fold(f32::MIN, |most, &x| most.max(x)))),
        || a.2.max(1),
    );
}

fn networks(c: &mut Criterion) {
    let (x, [weight, bias]) =
        (data::<f32, _>((4096, 1024), 0), [1, 2].map(|seed| data::<f32, _>(1024, seed)));
    race(c, ("exp", 1e-6), || x.0.exp(), Some(|| x.1.exp()), || x.2.exp());
    let softmax = || {
        let mut y = x.1.clone();
        for mut row in y.rows_mut() {
            let most = row.fold(f32::MIN, |most, &x| most.max(x));
            row.mapv_inplace(|x| (x - most).exp());
            row /= row.sum();
        }
        y
    };
    race(
        c,
        ("softmax", 1e-5),
        || nn::softmax(&x.0, -1),
        Some(softmax),
        || candle_nn::ops::softmax_last_dim(&x.2),
    );
    let layer_norm = || {
        let mut y = x.1.clone();
        for mut row in y.rows_mut() {
            row -= row.sum() / row.len() as f32;
            let scale = (row.dot(&row) / row.len() as f32 + 1e-5).sqrt().recip();
            Zip::from(row)
                .and(&weight.1)
                .and(&bias.1)
                .for_each(|y, weight, bias| *y = *y * scale * weight + bias);
        }
        y
    };
    race(
        c,
        ("layer_norm", 1e-5),
        || nn::layer_norm(&x.0, Some(&weight.0), Some(&bias.0), 1e-5),
        Some(layer_norm),
        || candle_nn::ops::layer_norm(&x.2, &weight.2, &bias.2, 1e-5),
    );
    let [a, b] = [0, 1].map(|seed| data::<f32, _>((1024, 1024), seed));
    race(c, ("matmul", 1e-5), || a.0.matmul(&b.0), Some(|| a.1.dot(&b.1)), || a.2.matmul(&b.2));
}

fn small(c: &mut Criterion) {
    let [a, b] = [0, 1].map(|seed| data::<f32, _>((512, 512), seed));
    race(c, ("add_mid", 0.0), || &a.0 + &b.0, Some(|| &a.1 + &b.1), || &a.2 + &b.2);
    let ([a, b], x) = ([0, 1].map(|seed| data::<f32, _>(16, seed)), data::<f32, _>((8, 8), 0));
    race(c, ("tiny_add", 0.0), || &a.0 + &b.0, Some(|| &a.1 + &b.1), || &a.2 + &b.2);
    // candle has no stepped slice.
    race(
        c,
        ("tiny_slice", 0.0),
        || x.0.index(ndrs::s![1..3, ..;2]),
        Some(|| std::hint::black_box(&x.1).slice(ndarray::s![1..3, ..;2])),
        || x.2.reshape((8, 4, 2))?.i((1..3, .., 0)),
    );
}

criterion_group! {
    name = cases;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_millis(600));
    targets = preprocessing, matrices, networks, small
}
criterion_main!(cases);
