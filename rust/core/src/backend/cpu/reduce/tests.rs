//! Checks reductions of every kind of tile against a plain loop.

use crate::layout::{Layout, Order};
use crate::ops::keepdims;
use crate::testing::Rng;
use crate::{DType, Result, Tensor};

/// Sums the permuted view of a random tensor over random axes.
fn check_random_sum(rng: &mut Rng, shape: &[usize]) -> Result<()> {
    let size = shape.iter().product();
    let values: Vec<i64> = (0..size).map(|_| rng.below(64) as i64 - 32).collect();
    let is_reduced: Vec<bool> = shape.iter().map(|_| rng.one_in(2)).collect();

    // A view of the totals, with the shape of the input, names the total of each element.
    let kept_extent = |(&extent, &is_reduced): (&usize, &bool)| if is_reduced { 1 } else { extent };
    let kept: Vec<usize> = shape.iter().zip(&is_reduced).map(kept_extent).collect();
    let totals = Layout::dense(&kept, 1, Order::RowMajor);
    let mut want = vec![0; totals.size()];
    for (total, value) in totals.broadcast_to("test", shape)?.offsets().zip(&values) {
        want[total] += value;
    }

    let order = rng.permutation(shape.len());
    let forward: Vec<isize> = order.iter().map(|&axis| axis as isize).collect();
    let mut backward = vec![0; order.len()];
    let mut axes = Vec::new();
    for (position, &axis) in order.iter().enumerate() {
        backward[axis] = position as isize;
        if is_reduced[axis] {
            axes.push(position as isize);
        }
    }
    // float32 is added pairwise, and is exact on these values. int16 goes through a widening step.
    let dtype = rng.pick(&[DType::F32, DType::I64, DType::I16]);
    let x = Tensor::from_vec(values, shape)?.astype(dtype)?.permute(&forward)?;
    let sums = x.sum(keepdims(&axes[..]))?.permute(&backward)?;
    assert!(
        sums.astype(DType::I64)?.to_vec::<i64>()? == want,
        "{dtype} {shape:?} over {is_reduced:?}"
    );
    Ok(())
}

#[test]
fn sums_over_any_axes_match_a_plain_loop() -> Result<()> {
    let mut rng = Rng::new(0);
    let mut cases = 0;
    while cases < 200 {
        let extents = [1, 2, 3, 5, 31, 33, 70, 127, 130, 2100];
        let shape: Vec<usize> = (0..1 + rng.below(4)).map(|_| rng.pick(&extents)).collect();
        if shape.iter().product::<usize>() < 15_000 {
            check_random_sum(&mut rng, &shape)?;
            cases += 1;
        }
    }
    Ok(())
}

#[test]
fn sums_that_are_split_into_parts_match_a_plain_loop() -> Result<()> {
    let mut rng = Rng::new(0);
    for shape in [[70_001, 3], [3, 70_001], [1500, 140]] {
        for _ in 0..4 {
            check_random_sum(&mut rng, &shape)?;
        }
    }
    Ok(())
}

#[test]
fn a_long_float_sum_does_not_lose_small_terms() -> Result<()> {
    // Added in order, the total would be off by about 1%.
    let rows = 1 << 20;
    let tenths = Tensor::full(&[rows, 2], 0.1, DType::F32)?;
    let exact = f64::from(0.1f32) * rows as f64;
    for total in tenths.sum(0)?.to_vec::<f32>()? {
        assert!((f64::from(total) / exact - 1.0).abs() < 1e-6, "{total}");
    }
    Ok(())
}
