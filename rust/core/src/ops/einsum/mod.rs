//! Einstein summation, as views, sums and products of pairs.
//!
//! Each operand becomes a [`Term`]: a view along its diagonals, summed over the labels that only it has.
//! Then the cheapest [`Pair`] of terms is replaced by its product, until one term is left.

mod labels;
mod pair;
mod subscripts;
mod term;

use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Order, checked_bytes};
use crate::tensor::Tensor;
use labels::{Extents, Label, LabelSet, Labels, Occurrences};
use pair::Pair;
use smallvec::SmallVec;
use subscripts::Subscripts;
use term::Term;

/// Writing an element of a partial result costs about as much as this many multiply-adds.
const COST_PER_RESULT: usize = 16;
/// The next pair is sought among this many terms, so that planning a long product stays quick.
const MAX_CANDIDATES: usize = 64;

/// Sums of products of the operands' elements, over the axes that `subscripts` names, as NumPy's.
///
/// Each operand has a letter for each axis, and commas part the operands. The letters after `->` are the
/// result's axes, and all others are summed over. With no `->`, the result has the letters that occur
/// once, in alphabetical order. `...` stands for any other axes, which broadcast, as do axes of length 1.
/// A letter that repeats within an operand takes its diagonal.
///
/// Operands are multiplied in pairs, the cheapest first, and narrow floats are summed in float32. The
/// result is a view if there is one operand and nothing to sum.
///
/// ```
/// use ndrs::{einsum, tensor};
///
/// let m = tensor![[1, 2], [3, 4]];
/// assert_eq!(einsum("ij,j->i", &[&m, &tensor![1, 10]])?.to_vec::<i32>()?, [21, 43]);
/// assert_eq!(einsum("ii", &[&m])?.to_vec::<i32>()?, [5]);
/// # Ok::<(), ndrs::Error>(())
/// ```
pub fn einsum(subscripts: &str, operands: &[&Tensor]) -> Result<Tensor> {
    let subscripts = Subscripts::parse(subscripts, operands)?;
    let extents = subscripts.extents(operands)?;
    let output = &subscripts.output[..];
    let device = operands[0].device();
    let mut terms = SmallVec::<[Term; 3]>::new();
    for (operand, labels) in operands.iter().zip(&subscripts.inputs) {
        operand.dtype().check_numeric("einsum")?;
        device.check_same("einsum", operand.device())?;
        terms.push(Term::of_operand(operand, labels));
    }
    let wanted = LabelSet::of(output);
    if let [only] = &terms[..]
        && (only.set - wanted).is_empty()
    {
        return Ok(only.arranged(output));
    }

    let common = DType::promote_all(operands.iter().map(|operand| operand.dtype()));
    let dtype = if common.is_fp8() { DType::F32 } else { common };
    let shape = extents.shape(output);
    checked_bytes("einsum", &shape, dtype.itemsize())?;
    if operands.iter().any(|operand| operand.size() == 0) {
        return Tensor::full_in(&shape, 0, dtype, Order::RowMajor, device);
    }

    let needed = wanted | occurrences(&terms).twice;
    let sum_dtype = if terms.len() == 1 { dtype } else { dtype.widened() };
    for term in &mut terms {
        if (term.set - needed).is_empty() {
            term.cast(dtype)?;
        } else {
            *term = term.summed(needed, sum_dtype)?;
        }
    }
    while terms.len() > 2 {
        contract_cheapest(&mut terms, wanted, &extents, dtype.widened())?;
    }
    if let [first, second] = &terms[..] {
        let order = (first.set | second.set).filter(output);
        let product = Pair { first, second, extents: &extents, order: &order, dtype }.contract()?;
        return to_result(product, output);
    }
    to_result(terms.remove(0), output)
}

fn to_result(term: Term, output: &[Label]) -> Result<Tensor> {
    if term.labels[..] == *output { Ok(term.tensor) } else { term.arranged(output).contiguous() }
}

fn occurrences(terms: &[Term]) -> Occurrences {
    let mut occurrences = Occurrences::default();
    for term in terms {
        occurrences.add(term.set);
    }
    occurrences
}

/// Replaces two of the terms by their product as `dtype`. `wanted` has the labels of the final result.
fn contract_cheapest(
    terms: &mut SmallVec<[Term; 3]>,
    wanted: LabelSet,
    extents: &Extents,
    dtype: DType,
) -> Result<()> {
    // A label that both terms have is needed afterwards only by the result, or by a third term.
    let needed = wanted | occurrences(terms).thrice;
    let kept = |a: &Term, b: &Term| (a.set ^ b.set) | (a.set & b.set & needed);
    let cost = |a: &Term, b: &Term| {
        // Outer products come last, since they make every later step larger.
        let is_outer = (a.set & b.set).is_empty() && !a.set.is_empty() && !b.set.is_empty();
        let writing = extents.size(kept(a, b)).saturating_mul(COST_PER_RESULT);
        (is_outer, extents.size(a.set | b.set).saturating_add(writing))
    };
    let candidates = terms.len().saturating_sub(MAX_CANDIDATES)..terms.len();
    let pairs = candidates
        .clone()
        .flat_map(|later| (candidates.start..later).map(move |earlier| (earlier, later)));
    let cheapest = pairs.min_by_key(|&(earlier, later)| cost(&terms[earlier], &terms[later]));
    let (earlier, later) = cheapest.expect("there are several terms");
    let second = &terms.remove(later);
    let first = &terms.remove(earlier);

    // In this order, a matrix product needs no copy of its result.
    let kept = kept(first, second);
    let first_order = first.memory_order();
    let mut order: Labels = (kept & second.set).filter(&first_order);
    order.extend_from_slice(&(kept - second.set).filter(&first_order));
    order.extend_from_slice(&(kept - first.set).filter(&second.memory_order()));
    terms.push(Pair { first, second, extents, order: &order, dtype }.contract()?);
    Ok(())
}
