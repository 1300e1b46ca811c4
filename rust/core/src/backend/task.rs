//! Programs bound to tensors: claims their memory, plans them, and hands them to an executor.

use super::cpu;
use crate::device::Device;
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
        // A map follows most of its bytes through memory, and a reduction its largest input.
        let lead = match reduce {
            None if self.views[inputs].storage.device == Device::Cpu => {
                Some(Plan::heaviest(&self.shape, &operands, inputs))
            }
            None => Some(inputs),
            Some(_) => (0..inputs).rev().max_by_key(|&input| operands[input].distinct(&self.shape)),
        };
        let plan = match split {
            None => Plan::new(&self.shape, reduced, operands, lead),
            Some(split) => Plan::by_rows(&self.shape, reduced, operands, split),
        };
        Ok(Loop { plan, program: &self.program, inputs, stores: self.stores.clone(), reduce })
    }

    pub fn run(&self, op: &str, role: Role) -> Result<()> {
        execute(op, &[self], &[self.plan(None)?], role)
    }
}

/// Runs tasks together a block of rows at a time. Each comes with the axis at which its columns
/// start. They have the same rows, and a task reads another's output only in the row that it is on.
pub(crate) fn run_by_rows(op: &str, tasks: &[(Task, usize)]) -> Result<()> {
    let loops: Vec<Loop> =
        tasks.iter().map(|(task, split)| task.plan(Some(*split))).collect::<Result<_>>()?;
    execute(op, &tasks.iter().map(|(task, _)| task).collect::<Vec<_>>(), &loops, Role::Main)
}

fn execute(op: &str, tasks: &[&Task], loops: &[Loop], role: Role) -> Result<()> {
    let mut views: SmallVec<[&View; 4]> =
        tasks.iter().flat_map(|task| &task.views[..task.inputs()]).collect();
    let first_written = views.len();
    views.extend(tasks.iter().flat_map(|task| &task.views[task.inputs()..]));
    let work = loops.iter().map(Loop::work).fold(0, usize::saturating_add);
    // SAFETY: the views keep L2 and S4, and are claimed on their device.
    let execution = unsafe {
        match (views[0].storage.device, loops) {
            (Device::Cpu, [only]) => on_cpu(op, &views, first_written, work, || cpu::run(only)),
            (Device::Cpu, _) => on_cpu(op, &views, first_written, work, || cpu::run_by_rows(loops)),
            _ => with_cuda!(crate::backend::cuda::launch::on_views(
                op,
                &views,
                first_written,
                |queue| { crate::backend::cuda::run(queue, loops) }
            )),
        }
    };
    explain::log(role, loops, execution?);
    Ok(())
}

/// Calls `body`, which moves about `work` bytes, with the views claimed. Those from `first_written`
/// on are written. It must not wait for anything but the pool.
pub(crate) fn on_cpu<T>(
    op: &str,
    views: &[&View],
    first_written: usize,
    work: usize,
    body: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let mut claims: SmallVec<[Claim; 4]> = SmallVec::new();
    for (at, view) in views.iter().enumerate() {
        if view.storage.device != Device::Cpu {
            bail!(
                Value,
                "{op}: the tensors are on cpu and {}; move one with to()",
                view.storage.device
            );
        }
        claims.push(view.claim(at >= first_written)?);
    }
    locks::with_nonblocking(op, &claims, work, body)
}
