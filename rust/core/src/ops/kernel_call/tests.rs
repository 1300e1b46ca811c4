use super::{KernelCall, write_tensor};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::ops::fusion::explain;
use crate::runtime;
use crate::tensor::Tensor;
use ndrs_kernels::Tiling;

/// Enough work for every thread to be worth waking, so that small operands are shared out.
const HEAVY: usize = 1 << 30;

fn counting(shape: &[usize]) -> Tensor {
    let values = (0..shape.iter().product()).map(|index: usize| index as f32).collect();
    Tensor::from_vec(values, shape).unwrap()
}

fn double(x: &Tensor, work: usize) -> Result<Tensor> {
    KernelCall::new("double").input::<f32>(x)?.output::<f32>(x.shape())?.extra_work(work).par_rows(
        x.size(),
        |_isa, source, mut target| {
            target.write_with(source.len(), |i| 2.0 * source[i]);
        },
    )
}

#[test]
fn inputs_arrive_row_major_aligned_and_cast() -> Result<()> {
    let transposed = Tensor::from_vec(vec![1i16, 2, 3, 4, 5, 6], &[2, 3])?.t();
    assert_eq!(double(&transposed, 0)?.to_vec::<f32>()?, [2.0, 8.0, 4.0, 10.0, 6.0, 12.0]);

    let bytes = Tensor::zeros(&[9], DType::U8)?;
    let misaligned = bytes.narrow(0, 1, 8)?.view(DType::F32)?;
    misaligned.assign(1.5)?;
    assert_eq!(double(&misaligned, 0)?.to_vec::<f32>()?, [3.0, 3.0]);
    Ok(())
}

#[test]
fn shares_cover_every_row_once() -> Result<()> {
    for len in [1, 2, 3, 13, 100, 101] {
        let expected: Vec<f32> = (0..len).map(|index| 2.0 * index as f32).collect();
        assert_eq!(double(&counting(&[len]), HEAVY)?.to_vec::<f32>()?, expected);
    }
    Ok(())
}

#[test]
fn a_call_takes_several_inputs_and_outputs() -> Result<()> {
    let rows = 7;
    let x = counting(&[rows, 3]);
    let weights = Tensor::from_vec(vec![1.0f32, -1.0, 2.0], &[3])?;
    let (least, greatest) = KernelCall::new("weighted_range")
        .input::<f32>(&x)?
        .input::<f32>(&weights)?
        .output::<f32>(&[rows])?
        .output::<f32>(&[rows])?
        .extra_work(HEAVY)
        .run(|cpu, (x, weights), (least, greatest)| {
            cpu.par_rows(rows, (x, least, greatest), |(x, mut least, mut greatest)| {
                let mut scratch = Vec::with_capacity(weights.len());
                for row in x.chunks_exact(weights.len()) {
                    scratch.clear();
                    scratch.extend(row.iter().zip(weights).map(|(x, weight)| x * weight));
                    scratch.sort_by(f32::total_cmp);
                    least.push(scratch[0]);
                    greatest.push(scratch[scratch.len() - 1]);
                }
            })
        })?;
    assert_eq!(least.to_vec::<f32>()?, [-1.0, -4.0, -7.0, -10.0, -13.0, -16.0, -19.0]);
    assert_eq!(greatest.to_vec::<f32>()?, [4.0, 10.0, 16.0, 22.0, 28.0, 34.0, 40.0]);
    Ok(())
}

#[test]
fn tiles_cover_every_element_once() -> Result<()> {
    for (tile_rows, tile_cols) in [(1, 1), (2, 3), (5, 2), (3, 7), (9, 9)] {
        let tiling = Tiling { matrices: 3, rows: 5, cols: 7, tile_rows, tile_cols };
        let call = KernelCall::new("count").output::<u32>(&[3, 5, 7])?.extra_work(HEAVY);
        let numbers = call.run(|cpu, (), out| {
            cpu.par_tiles(tiling, out, |mut tiles| {
                while let Some(mut tile) = tiles.next_tile() {
                    for row in tile.rows() {
                        let first = (tile.matrix() * 5 + row) * 7 + tile.cols().start;
                        tile.write_row(|col| (first + col) as u32);
                    }
                }
            })
        })?;
        assert_eq!(numbers.to_vec::<u32>()?, Vec::from_iter(0..105));
    }
    Ok(())
}

#[test]
#[should_panic(expected = "short: the kernel wrote 12 of its 16 bytes")]
fn an_output_left_short_is_never_returned() {
    let call = KernelCall::new("short").output::<f32>(&[4]).unwrap();
    let _ = call.run(|_, (), mut out| {
        out.write_with(3, |_| 0.0);
    });
}

#[test]
#[should_panic(expected = "the kernel wrote 8 of its 16 bytes")]
fn filling_one_output_does_not_excuse_another() {
    let call = KernelCall::new("half").output::<u8>(&[8]).unwrap().output::<u8>(&[8]).unwrap();
    let _ = call.run(|_, (), (mut first, _second)| first.fill_remaining(1));
}

#[test]
#[should_panic(expected = "the kernel wrote 4 of its 6 bytes")]
fn a_skipped_tile_is_noticed() {
    let tiling = Tiling { matrices: 1, rows: 1, cols: 6, tile_rows: 1, tile_cols: 4 };
    let call = KernelCall::new("skip").output::<u8>(&[6]).unwrap();
    let _ = call.run(|cpu, (), out| {
        cpu.par_tiles(tiling, out, |mut tiles| {
            tiles.next_tile().unwrap().write_row(|_| 1);
        })
    });
}

#[test]
#[should_panic(expected = "the kernel wrote 0 of its 2 bytes")]
fn a_tensor_that_is_sized_by_the_kernel_is_checked_too() {
    let _ = write_tensor("empty", &[2], DType::U8, |_| {});
}

#[test]
fn an_error_in_one_share_fails_the_call() -> Result<()> {
    let x = counting(&[50]);
    let call = KernelCall::new("picky").input::<f32>(&x)?.output::<f32>(&[50])?;
    let result = call.extra_work(HEAVY).par_rows(50, |_, source, mut target| {
        if source.contains(&41.0) {
            bail!(Value, "picky: not 41");
        }
        target.write_slice(source);
        Ok(())
    });
    assert!(matches!(result, Err(Error::Value(message)) if message == "picky: not 41"));
    Ok(())
}

#[test]
fn a_kernel_is_not_called_for_an_empty_output() -> Result<()> {
    let call = KernelCall::new("never").output::<f32>(&[3, 0])?;
    let out = call.run(|_, (), _| -> Result<()> { bail!(Value, "it was called") })?;
    assert_eq!(out.shape(), [3, 0]);
    Ok(())
}

#[test]
fn a_destination_must_be_dense_and_apart_from_the_inputs() -> Result<()> {
    let x = Tensor::from_vec(vec![1u8, 2, 3, 4], &[4])?;
    let copy = |from: usize, to: usize| {
        let source = x.narrow(0, from, 2)?;
        let target = x.narrow(0, to, 2)?;
        let call = KernelCall::new("copy").input::<u8>(&source)?.in_place_bytes(&target)?;
        call.run(|_, source, target| target.copy_from_slice(source))
    };
    assert!(copy(0, 1).unwrap_err().to_string().contains("overlaps another operand"));
    copy(0, 2)?;
    assert_eq!(x.to_vec::<u8>()?, [1, 2, 1, 2]);

    let transposed = counting(&[2, 3]).t();
    assert!(KernelCall::new("copy").in_place_bytes(&transposed).is_err());
    Ok(())
}

#[test]
fn inputs_are_claimed() -> Result<()> {
    let x = counting(&[4]);
    let _writing = x.as_slice_mut::<f32>()?;
    assert!(matches!(double(&x, 0), Err(Error::Buffer(_))));
    Ok(())
}

#[test]
fn a_call_is_explained_as_one_pass() -> Result<()> {
    let x = counting(&[2000]);
    let passes = explain(|| double(&x, HEAVY))?;
    let [pass] = &passes[..] else { panic!("expected one pass, not {passes:?}") };
    assert_eq!(pass.ops, ["double"]);
    assert_eq!(pass.bytes_read, 8000);
    assert_eq!(pass.bytes_written, 8000);
    assert_eq!(pass.threads, runtime::num_threads()?);
    Ok(())
}
