//! Checks plans against the addresses that the loop's own axes and strides give.

use super::*;
use crate::testing::{Rng, indices};

const CASES: u64 = if cfg!(miri) { 20 } else { 2000 };

/// For each element of a loop, in the loop's order, its address in each operand.
fn addresses(plan: &Plan) -> Vec<Vec<isize>> {
    let address = |operand: &Operand, index: &[usize]| {
        let steps = index.iter().zip(&operand.strides).map(|(&at, stride)| at as isize * stride);
        operand.address as isize + steps.sum::<isize>()
    };
    let at = |index: Vec<usize>| plan.operands.iter().map(|one| address(one, &index)).collect();
    indices(&plan.shape).into_iter().map(at).collect()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// An operand that is dense with the axes in `order`, outermost first.
fn dense(shape: &[usize], order: &[usize], dtype: DType) -> Operand {
    let mut strides: Strides = inline_zeros(shape.len());
    let mut stride = dtype.itemsize() as isize;
    for &axis in order.iter().rev() {
        strides[axis] = stride;
        stride *= shape[axis] as isize;
    }
    Operand { address: 1 << 20, strides, dtype }
}

fn row_major(shape: &[usize], dtype: DType) -> Operand {
    dense(shape, &Vec::from_iter(0..shape.len()), dtype)
}

/// An operand that may be permuted, and reversed, stepped or broadcast along any axis.
fn random_operand(rng: &mut Rng, shape: &[usize]) -> Operand {
    let dtype = rng.pick(&[DType::U8, DType::F32, DType::F64]);
    let mut operand = row_major(shape, dtype);
    if rng.one_in(3) {
        operand = dense(shape, &rng.permutation(shape.len()), dtype);
    }
    for stride in &mut operand.strides {
        *stride *= rng.pick(&[1, 1, 1, 1, 1, 1, 1, -1, 2, 0]);
    }
    operand
}

/// A loop that has not been simplified.
fn random_loop(rng: &mut Rng) -> Plan {
    let shape: Dims = (0..rng.below(6)).map(|_| rng.pick(&[1, 2, 2, 3, 4])).collect();
    let operands = (0..=rng.below(3)).map(|_| random_operand(rng, &shape)).collect();
    Plan { shape, reduced: AxisSet::default(), operands }
}

fn simplified(rng: &mut Rng, plan: &Plan) -> Plan {
    let lead = (!rng.one_in(4)).then(|| rng.below(plan.operands.len()));
    Plan::new(&plan.shape, plan.reduced, plan.operands.clone(), lead)
}

#[test]
fn a_plan_visits_the_same_elements_together() {
    for seed in 0..CASES {
        let rng = &mut Rng::new(seed);
        let original = random_loop(rng);
        let plan = simplified(rng, &original);
        assert_eq!(sorted(addresses(&plan)), sorted(addresses(&original)), "{original:?}");
        assert!(plan.shape.len() >= 2, "{plan:?}");
        assert!(plan.shape.len() == 2 || !plan.shape.contains(&1), "{plan:?}");
        for (index, expected) in indices(&plan.shape).iter().zip(addresses(&plan)) {
            assert_eq!(plan.operands[0].at(index) as isize, expected[0]);
        }
    }
}

#[test]
fn a_plan_reduces_the_same_elements_into_each_result() {
    /// The elements of each result, whatever their order and that of the results.
    fn by_result(plan: &Plan) -> Vec<Vec<Vec<isize>>> {
        let mut results = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (mut index, element) in indices(&plan.shape).into_iter().zip(addresses(plan)) {
            for axis in (0..index.len()).filter(|&axis| plan.reduced.has(axis)) {
                index[axis] = 0;
            }
            results.entry(index).or_default().push(element);
        }
        sorted(results.into_values().map(sorted).collect())
    }
    for seed in 0..CASES {
        let rng = &mut Rng::new(seed);
        let mut original = random_loop(rng);
        original.reduced = (0..original.shape.len()).filter(|_| rng.one_in(2)).collect();
        assert_eq!(by_result(&simplified(rng, &original)), by_result(&original), "{original:?}");
    }
}

#[test]
fn operands_that_are_dense_in_one_order_become_one_forward_run() {
    for seed in 0..CASES {
        let rng = &mut Rng::new(seed);
        let shape = random_loop(rng).shape;
        let order = rng.permutation(shape.len());
        let mut operands: Operands =
            [DType::U8, DType::F32].iter().map(|&dtype| dense(&shape, &order, dtype)).collect();
        for axis in (0..shape.len()).filter(|_| rng.one_in(3)) {
            for operand in &mut operands {
                operand.strides[axis] *= -1;
            }
        }
        let plan = Plan::new(&shape, AxisSet::default(), operands, Some(1));
        assert_eq!(plan.shape[..], [1, shape.iter().product()]);
        for operand in &plan.operands {
            assert_eq!(plan.class(operand), Class::Contiguous, "{plan:?}");
        }
    }
}

#[test]
fn a_plan_by_rows_keeps_the_order_and_the_rows() {
    for seed in 0..CASES {
        let rng = &mut Rng::new(seed);
        let mut original = random_loop(rng);
        let first_column_axis = rng.below(original.shape.len() + 1);
        let columns = &original.shape[first_column_axis..];
        for operand in &mut original.operands {
            let step = rng.pick(&[1, -1, 3, 0]);
            let merging = row_major(columns, operand.dtype).strides;
            for (stride, dense) in operand.strides[first_column_axis..].iter_mut().zip(merging) {
                *stride = step * dense;
            }
        }
        let mut plan = original.clone();
        plan.simplify_by_rows(first_column_axis);
        assert_eq!(addresses(&plan), addresses(&original), "{original:?}");
        assert_eq!(plan.cols(), columns.iter().product::<usize>(), "{original:?}");
    }
}

#[test]
fn the_rows_are_the_axis_that_a_transposed_operand_runs_along() {
    let shape = [5, 6, 7];
    let operands = [dense(&shape, &[2, 1, 0], DType::F32), row_major(&shape, DType::F32)];
    let plan = Plan::new(&shape, AxisSet::default(), operands.into_iter().collect(), Some(1));
    assert_eq!(plan.shape[..], [6, 5, 7]);
    assert_eq!(plan.class(&plan.operands[0]), Class::Transposed);
}

#[test]
fn a_map_follows_most_of_its_bytes_unless_those_rows_are_short() {
    let lead = |shape: [usize; 2], from, to| {
        Plan::heaviest(&shape, &[dense(&shape, &[1, 0], from), row_major(&shape, to)], 1)
    };
    assert_eq!(lead([40, 50], DType::F64, DType::U8), 0);
    assert_eq!(lead([40, 50], DType::F32, DType::F32), 1);
    assert_eq!(lead([3, 50], DType::F64, DType::U8), 1);
}
