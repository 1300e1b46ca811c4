use super::*;
use crate::dtype::DType;
use crate::layout::AxisSet;
use smallvec::smallvec;

const COLS: usize = 1000;
const ROW_BYTES: usize = 4 * COLS;
/// So many rows are larger than any cache.
const MANY_ROWS: usize = 100_000;
/// The distance between two tensors that have nothing to do with each other.
const FAR: usize = 1 << 32;

fn matrix(address: usize, row_stride: usize) -> Operand {
    Operand { address, strides: smallvec![row_stride as isize, 4], dtype: DType::F32 }
}

/// The operands that a loop prefetches. The last operand is its output.
fn chosen(rows: usize, operands: &[Operand], sink: Sink) -> Vec<Slot> {
    let plan = Plan {
        shape: smallvec![rows, COLS],
        reduced: AxisSet::default(),
        operands: operands.into(),
    };
    choose(&plan, Tile::new(&plan), operands.len() - 1, &[sink]).to_vec()
}

#[test]
fn large_operands_are_prefetched_unless_they_are_written_past_the_cache() {
    let operands = [1, 2, 3].map(|place| matrix(place * FAR, ROW_BYTES));
    assert_eq!(chosen(MANY_ROWS, &operands, Sink::Dense), [0, 1, 2]);
    assert_eq!(chosen(MANY_ROWS, &operands, Sink::Stream), [0, 1]);
    assert!(chosen(70, &operands, Sink::Dense).is_empty());
}

#[test]
fn a_stencil_prefetches_only_its_leading_slice() {
    let slice = |row: usize| matrix(FAR + row * (ROW_BYTES + 8), ROW_BYTES + 8);
    let operands = [slice(0), slice(2), slice(1), matrix(2 * FAR, ROW_BYTES)];
    assert_eq!(chosen(MANY_ROWS, &operands, Sink::Dense), [1, 3]);
}

#[test]
fn an_operand_that_is_written_in_place_is_prefetched_once() {
    let target = matrix(FAR, ROW_BYTES);
    assert_eq!(chosen(MANY_ROWS, &[target.clone(), target], Sink::Aliased), [0]);
}

#[test]
fn a_repeated_row_and_a_few_columns_of_a_wide_matrix_are_left_alone() {
    let operands = [matrix(FAR, 0), matrix(2 * FAR, 3 * ROW_BYTES), matrix(3 * FAR, ROW_BYTES)];
    assert_eq!(chosen(MANY_ROWS, &operands, Sink::Dense), [2]);
}
