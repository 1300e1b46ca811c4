//! Takes a sum again with scaled terms, for the lanes where the plain sum left its range.
//!
//! The plain reduction leaves NaN as the result of such a lane, and this replaces only those. So a
//! lane's result never depends on the other lanes.

use super::reduce::{Reduction, Writes, finish_loop};
use crate::plan::Loop;
use crate::program::{Reduce, Scaling};
use ndrs_kernels::Isa;
use smallvec::smallvec;

/// Calls `run` with the scaled form of the reduction of `task`, which has a `Retry`. That reads the
/// task's inputs, and writes only its reduction's result.
#[cold]
pub(super) fn with_scaled<T>(
    task: &Loop,
    scaling: Scaling,
    isa: Isa,
    run: impl FnOnce(&Reduction) -> T,
) -> T {
    let plain = task.reduce.expect("the loop is a reduction");
    let retry = plain.retry.as_ref().expect("only a reduction with a retry asks for one");
    let mut program = task.program.clone();
    let value = retry.moment.summand(&mut program, &retry.operands, scaling);
    let reduce = Reduce { value, finish: retry.moment.finish(scaling), retry: None, ..*plain };
    let scaled = Loop {
        plan: task.plan.clone(),
        program: &program,
        inputs: task.inputs,
        stores: smallvec![],
        reduce: Some(&reduce),
    };
    let finish = finish_loop(&scaled);
    let mut reduction = Reduction::new(&scaled, &reduce, finish.as_ref(), isa);
    reduction.writes = Writes::OverNans;
    run(&reduction)
}
