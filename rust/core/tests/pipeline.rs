//! The acceptance values of preprocessing, through a pipeline and through `fuse`.
#![cfg(feature = "pipeline")]

use ndrs::DType::*;
use ndrs::pipeline::{Kernels, Pipeline, Value};
use ndrs::{Error, Result, Tensor, fuse, tensor};

fn yaml(steps: &[(&str, &str)]) -> String {
    let node = |(at, (kernel, options)): (usize, &(&str, &str))| {
        format!(
            "  - {{ name: n{at}, kernel: {kernel}Kernel, input_ports: [p{at}], output_ports: [p{}], options: {{ {options} }} }}\n",
            at + 1
        )
    };
    format!(
        "nodes:\n{}input_ports: [p0]\noutput_ports: [p{}]",
        steps.iter().enumerate().map(node).collect::<String>(),
        steps.len()
    )
}

fn check(
    x: Tensor,
    steps: &[(&str, &str)],
    function: fn(&Tensor) -> Result<Tensor>,
    want: Tensor,
) -> Result<()> {
    for got in [fuse(|| function(&x))?, Pipeline::from_yaml(&yaml(steps))?.run(&[x])?.remove(0)] {
        assert_eq!(
            (got.dtype(), got.shape(), got.to_scalars()?),
            (want.dtype(), want.shape(), want.to_scalars()?),
            "{steps:?}"
        );
    }
    Ok(())
}

#[test]
fn acceptance_values() -> Result<()> {
    let (cast, half, scale) =
        (("Cast", ""), ("Cast", "dtype: f16"), ("Affine", "scale: 0.00392156862745098"));
    let (bytes, quarters, number) = (
        || tensor![0u8, 128, 255],
        || tensor![0u8, 64, 128, 255],
        |value: f64| Tensor::full(&[], value, F64),
    );
    check(bytes(), &[cast], |x| x.astype(F32), tensor![0f32, 128.0, 255.0])?;
    check(
        tensor![10u8, 20],
        &[("Affine", "scale: 2, shift: 1, dtype: f64")],
        |x| (x.astype(F64)? * 2)? + 1,
        tensor![21.0, 41.0],
    )?;
    check(
        bytes(),
        &[("Clamp", "min: 50, max: 200")],
        |x| x.clip(50, 200),
        tensor![50u8, 128, 200],
    )?;
    check(tensor![2u8, 4, 6], &[("Reduce", "")], |x| x.mean(..), number(4.0)?)?;
    check(
        bytes(),
        &[cast, scale, ("Clamp", "min: 0, max: 1")],
        |x| (x.astype(F32)? * (1.0 / 255.0))?.clip(0, 1),
        tensor![0f32, 128.0 / 255.0, 1.0],
    )?;
    check(
        tensor![0u16, 0x3800, 0xbe00, 0x4000].view(F16)?,
        &[cast],
        |x| x.astype(F32),
        tensor![0f32, 0.5, -1.5, 2.0],
    )?;
    check(
        quarters(),
        &[half],
        |x| x.astype(F16),
        tensor![0u16, 0x5400, 0x5800, 0x5bf8].view(F16)?,
    )?;
    check(
        quarters(),
        &[cast, scale, half],
        |x| (x.astype(F32)? * (1.0 / 255.0))?.astype(F16),
        tensor![0u16, 0x3404, 0x3804, 0x3c00].view(F16)?,
    )?;
    check(
        tensor![0x3c00u16, 0x4000, 0x4200].view(F16)?,
        &[("Reduce", "op: mean")],
        |x| x.astype(F64)?.mean(..),
        number(2.0)?,
    )
}

#[test]
fn bad_buffers_are_errors() {
    use ndrs::dlpack::{DLTensor, Legacy, Managed, import};
    let error = tensor![0u8, 0, 0, 0].as_strided(&[4], &[2], 0).unwrap_err();
    assert!(error.to_string().contains("leaves its storage"));
    let null = std::ptr::null_mut();
    let tensor = DLTensor {
        data: null,
        device_type: 1,
        device_id: 0,
        ndim: 0,
        code: 99,
        bits: 8,
        lanes: 1,
        shape: null.cast(),
        strides: null.cast(),
        byte_offset: 0,
    };
    let mut managed = Legacy { tensor, manager_ctx: null, deleter: None };
    // SAFETY: the descriptor is ours, and is refused before its data is looked at.
    let error = unsafe { import(Managed::Legacy((&mut managed).into())) }.unwrap_err();
    assert!(error.to_string().contains("code 99"));
}

#[test]
fn a_stream_between_threads_ends_with_its_failed_node() -> Result<()> {
    let kernels = Kernels::default().with("OwnKernel", |inputs, options| {
        assert!(Value::Int(inputs[0].to_vec::<i64>()?[0].into()) != options["last"], "on purpose");
        Ok(vec![(&inputs[0] * 2)?])
    });
    let pipeline = Pipeline::with_kernels(yaml(&[("Own", "last: 50")]).as_bytes(), &kernels)?;
    let (stream, buffer) = (pipeline.stream(Some(2))?, tensor![0i64]);
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            (0..).try_for_each(|n| {
                buffer.assign(n).and_then(|()| stream.send("p0", &buffer, Some(n), None))
            })
        });
        for n in 0..50 {
            let (timestamp, frame) = stream.poll("p1", None)?.unwrap();
            assert_eq!((timestamp, frame.to_vec::<i64>()?), (n, vec![2 * n]));
        }
        for outcome in
            [sender.join().unwrap(), stream.wait(None), stream.poll("p1", None).map(drop)]
        {
            assert!(matches!(outcome, Err(Error::Node { name, .. }) if name == "n0"));
        }
        let doubled = pipeline
            .map((0..5i64).map(|n| tensor![n]), 2)?
            .map(|outputs| outputs?[0].get::<i64>(&[0]));
        assert_eq!(doubled.collect::<Result<Vec<_>>>()?, [0, 2, 4, 6, 8]);
        Ok(())
    })
}
