//! Programs bound to tensors: claims their memory, plans them, and hands them to an executor.

use crate::cpu;
use crate::error::Result;
use crate::explain::{self, Role};
use crate::layout::{AxisSet, Dims};
use crate::plan::{Loop, Operand, Operands, Plan};
use crate::program::{Program, Reduce, Value};
use crate::runtime::locks::{self, Claim};
use crate::storage::View;
use smallvec::SmallVec;

/// A program over views that all have the loop's shape, which is not empty.
pub(crate) struct Task {
    pub shape: Dims,
    pub program: Program,
    /// The program's inputs, then one view per store, then the reduction's result with stride 0 on
    /// the reduced axes. Those that are written keep S4.
    pub views: SmallVec<[View; 3]>,
    pub stores: SmallVec<[Value; 2]>,
    pub reduce: Option<Box<Reduce>>,
}

impl Task {
    pub fn inputs(&self) -> usize {
        self.views.len() - self.stores.len() - usize::from(self.reduce.is_some())
    }

    /// Plans it, with the axes from `split` on as its columns if that is given.
    fn plan(&self, split: Option<usize>) -> Result<Loop<'_>> {
        let mut operands = Operands::new();
        for view in &self.views {
            operands.push(Operand {
                address: view.address()?,
                strides: view.layout.strides[..].into(),
                dtype: view.dtype,
            });
        }
        let (inputs, reduce) = (self.inputs(), self.reduce.as_deref());
        let reduced = reduce.map_or(AxisSet::default(), |reduce| reduce.axes);
        // A map follows its output through memory, and a reduction its largest input.
        let lead = match reduce {
            None => Some(inputs),
            Some(_) => (0..inputs).rev().max_by_key(|&input| operands[input].distinct(&self.shape)),
        };
        let plan = match split {
            None => Plan::new(&self.shape, reduced, operands, lead),
            Some(split) => Plan::by_rows(&self.shape, reduced, operands, split),
        };
        Ok(Loop { plan, program: &self.program, inputs, stores: self.stores.clone(), reduce })
    }

    fn claim(&self, claims: &mut SmallVec<[Claim; 4]>) -> Result<()> {
        for (at, view) in self.views.iter().enumerate() {
            claims.push(view.claim(at >= self.inputs())?);
        }
        Ok(())
    }

    pub fn run(&self, op: &str, role: Role) -> Result<()> {
        let (task, mut claims) = (self.plan(None)?, SmallVec::new());
        self.claim(&mut claims)?;
        // SAFETY: the views keep L2 and S4, and are claimed.
        let execution = locks::with(op, &claims, task.work(), || unsafe { cpu::run(&task) })?;
        explain::log(role, &[task], execution);
        Ok(())
    }
}

/// Runs tasks together a block of rows at a time. Each comes with the axis at which its columns
/// start. They have the same rows, and a task reads another's output only in the row that it is on.
pub(crate) fn run_by_rows(op: &str, tasks: &[(Task, usize)]) -> Result<()> {
    let (mut loops, mut claims) = (vec![], SmallVec::new());
    for (task, split) in tasks {
        loops.push(task.plan(Some(*split))?);
        task.claim(&mut claims)?;
    }
    let work = loops.iter().map(Loop::work).fold(0, usize::saturating_add);
    // SAFETY: as in `Task::run`, with the promise above.
    let execution = locks::with(op, &claims, work, || unsafe { cpu::run_by_rows(&loops) })?;
    explain::log(Role::Main, &loops, execution);
    Ok(())
}
