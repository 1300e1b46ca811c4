//! Checks composed views against looking each element up in the result, and then in the operand.

use super::*;
use crate::layout::{Dims, Order};
use crate::testing::{Rng, indices};

const CASES: u64 = if cfg!(miri) { 50 } else { 5000 };
const WIDTH: usize = 4;

/// The offset of each element in row-major order, from the definition of strides.
fn offsets(layout: &Layout) -> Vec<isize> {
    let offset_at = |index: Vec<usize>| {
        let steps = index.iter().zip(&layout.strides).map(|(&at, stride)| at as isize * stride);
        layout.offset as isize + steps.sum::<isize>()
    };
    indices(&layout.shape).into_iter().map(offset_at).collect()
}

fn random_shape(rng: &mut Rng) -> Dims {
    (0..rng.below(5)).map(|_| rng.pick(&[1, 2, 2, 3, 4, 6])).collect()
}

/// A layout of `shape` that may be permuted, and reversed, stepped or broadcast along any axis.
fn random_operand(rng: &mut Rng, shape: &[usize]) -> Layout {
    let order = rng.pick(&[Order::RowMajor, Order::ColumnMajor]);
    let mut layout = Layout { offset: 1 << 20, ..Layout::dense(shape, 2, order) };
    for stride in &mut layout.strides {
        *stride *= rng.pick(&[1, 1, 1, -1, 2, 0]);
    }
    layout
}

/// A view that slices each axis of a dense tensor of `shape`, and then permutes them.
fn random_slicing(rng: &mut Rng, shape: &[usize]) -> Layout {
    let mut view = Layout::dense(shape, WIDTH, Order::RowMajor);
    for (axis, &extent) in shape.iter().enumerate() {
        if rng.one_in(2) {
            continue;
        }
        let start = rng.below(extent);
        let step: isize = rng.pick(&[1, 2, -1, -2]);
        let room = if step > 0 { extent - 1 - start } else { start };
        view.offset += start * view.strides[axis] as usize;
        view.shape[axis] = 1 + rng.below(room / step.unsigned_abs() + 1);
        view.strides[axis] *= step;
    }
    view.select(rng.permutation(shape.len()).into_iter())
}

/// Composes, splitting the view as often as that is asked for. An answer must be right.
fn composes(mut view: Layout, operand: &Layout) -> bool {
    let in_operand = offsets(operand);
    let look_up = |offset: isize| in_operand[offset as usize / WIDTH];
    let expected: Vec<isize> = offsets(&view).into_iter().map(look_up).collect();
    loop {
        match compose(&view, WIDTH, operand) {
            Ok(composed) => {
                assert_eq!(composed.shape, view.shape);
                assert_eq!(offsets(&composed), expected, "{view:?} of {operand:?}");
                return true;
            }
            Err(Obstacle::NeedsSplit(split)) => {
                assert!(1 < split.inner && split.inner < view.shape[split.axis], "{split:?}");
                split.apply(&mut view);
            }
            Err(Obstacle::Irregular) => return false,
        }
    }
}

#[test]
fn slices_and_permutations_always_compose() {
    for seed in 0..CASES {
        let rng = &mut Rng::new(seed);
        let shape = random_shape(rng);
        let operand = random_operand(rng, &shape);
        assert!(composes(random_slicing(rng, &shape), &operand), "seed {seed}");
    }
}

#[test]
fn flattening_always_composes() {
    for seed in 0..CASES {
        let rng = &mut Rng::new(seed);
        let shape = random_shape(rng);
        let operand = random_operand(rng, &shape);
        let flat = Layout::dense(&[operand.size()], WIDTH, Order::RowMajor);
        assert!(composes(flat, &operand), "seed {seed}");
    }
}

#[test]
fn a_slice_of_a_reshaped_result_is_composed_rightly_or_refused() {
    let mut composed = 0;
    for seed in 0..CASES {
        let rng = &mut Rng::new(seed);
        let shape = random_shape(rng);
        let operand = random_operand(rng, &shape);
        let mut reshaped: Dims =
            rng.permutation(shape.len()).into_iter().map(|axis| shape[axis]).collect();
        if reshaped.len() > 1 && rng.one_in(2) {
            let inner = reshaped.remove(1);
            reshaped[0] *= inner;
        }
        composed += u64::from(composes(random_slicing(rng, &reshaped), &operand));
    }
    assert!(CASES / 2 < composed && composed < CASES, "{composed} of {CASES}");
}

#[test]
fn a_view_that_straddles_elements_is_refused() {
    let operand = Layout::dense(&[8], WIDTH, Order::RowMajor);
    let shifted = Layout { offset: 2, ..Layout::dense(&[3], WIDTH, Order::RowMajor) };
    let uneven = Layout::dense(&[3], 6, Order::RowMajor);
    for view in [shifted, uneven] {
        assert!(matches!(compose(&view, WIDTH, &operand), Err(Obstacle::Irregular)));
    }
}
