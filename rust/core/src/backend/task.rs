//! Programs bound to tensors: claims their memory, plans them, and hands them to an executor.

use super::cpu;
use crate::device::Device;
use crate::error::Result;
use crate::explain::{self, Execution, Role};
use crate::layout::{AxisSet, Dims, Order, inline_copy};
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
    /// The views that it reads.
    pub fn inputs(&self) -> &[View] {
        &self.views[..self.borrowed().input_count()]
    }

    /// The views that it writes, of which there is at least one.
    pub fn outputs(&self) -> &[View] {
        &self.views[self.borrowed().input_count()..]
    }

    pub fn device(&self) -> Device {
        self.outputs()[0].storage.device
    }

    pub fn run(&self, op: &str, role: Role) -> Result<()> {
        self.borrowed().run(op, role)
    }

    #[inline]
    fn borrowed(&self) -> TaskRef<'_> {
        TaskRef {
            shape: &self.shape,
            program: &self.program,
            views: &self.views,
            stores: &self.stores,
            reduce: self.reduce.as_deref(),
        }
    }

    fn plan(&self) -> Result<Loop<'_>> {
        let task = self.borrowed();
        let mut planned = task.empty_loop();
        task.plan(&mut planned.plan)?;
        Ok(planned)
    }

    /// The loop over the task's axes as they are.
    fn unplanned(&self) -> Result<Loop<'_>> {
        let task = self.borrowed();
        let mut planned = task.empty_loop();
        task.describe(&mut planned.plan)?;
        Ok(planned)
    }
}

/// The parts of a [`Task`], wherever they are. Moving them into one is a noticeable part of a small op.
pub(crate) struct TaskRef<'a> {
    pub shape: &'a [usize],
    pub program: &'a Program,
    pub views: &'a [View],
    pub stores: &'a [Value],
    pub reduce: Option<&'a Reduce>,
}

impl<'a> TaskRef<'a> {
    #[inline]
    fn input_count(&self) -> usize {
        self.views.len() - self.stores.len() - usize::from(self.reduce.is_some())
    }

    pub fn run(&self, op: &str, role: Role) -> Result<()> {
        let mut planned = self.empty_loop();
        self.plan(&mut planned.plan)?;
        let mut views: SmallVec<[&View; 4]> = SmallVec::new();
        for view in self.views {
            views.push(view);
        }
        execute(op, &views, planned.inputs, std::slice::from_ref(&planned), role)
    }

    /// The loop, with a plan that is still to be filled in.
    #[inline(always)]
    fn empty_loop(&self) -> Loop<'a> {
        let mut stores = SmallVec::new();
        for &store in self.stores {
            stores.push(store);
        }
        Loop {
            plan: Plan {
                shape: Dims::new(),
                reduced: AxisSet::default(),
                operands: Operands::new(),
            },
            program: self.program,
            inputs: self.input_count(),
            stores,
            reduce: self.reduce,
        }
    }

    /// Fills in an empty plan.
    fn plan(&self, plan: &mut Plan) -> Result<()> {
        if self.plan_as_one_run(plan)? {
            return Ok(());
        }
        self.describe(plan)?;
        let inputs = self.input_count();
        // A reduction follows its largest input through memory, and a map most of its bytes.
        let lead = if self.reduce.is_some() {
            (0..inputs).rev().max_by_key(|&input| plan.operands[input].distinct(&plan.shape))
        } else if self.views[inputs].storage.device == Device::Cpu {
            Some(Plan::heaviest(&plan.shape, &plan.operands, inputs))
        } else {
            Some(inputs)
        };
        plan.simplify(lead);
        Ok(())
    }

    /// Plans a map whose views are each row-major or a single value, and says whether this is one. The
    /// plan is what simplifying would give, for a small part of the cost.
    #[inline]
    fn plan_as_one_run(&self, plan: &mut Plan) -> Result<bool> {
        let len: usize = self.shape.iter().product();
        if self.reduce.is_some() || len == 1 {
            return Ok(false);
        }
        for view in self.views {
            let width = view.dtype.itemsize();
            let step = if view.layout.is_dense(width, Order::RowMajor) {
                width as isize
            } else if view.layout.strides.iter().all(|&stride| stride == 0) {
                0
            } else {
                plan.operands.clear();
                return Ok(false);
            };
            let address = view.address()?;
            let strides = inline_copy(&[0, step]);
            plan.operands.push(Operand { address, strides, dtype: view.dtype });
        }
        plan.shape = inline_copy(&[1, len]);
        Ok(true)
    }

    /// Fills in an empty plan with the task's axes as they are.
    #[inline]
    fn describe(&self, plan: &mut Plan) -> Result<()> {
        for view in self.views {
            let address = view.address()?;
            let strides = inline_copy(&view.layout.strides);
            plan.operands.push(Operand { address, strides, dtype: view.dtype });
        }
        plan.shape = inline_copy(self.shape);
        plan.reduced = self.reduce.map_or(AxisSet::default(), |reduce| reduce.axes);
        Ok(())
    }
}

/// A task that runs together with others, a block of rows at a time.
pub(crate) struct RowTask {
    pub task: Task,
    pub first_column_axis: usize,
}

/// One pass over memory.
#[allow(clippy::large_enum_variant)] // The large variant is the common one.
pub(crate) enum Pass {
    Single(Task, Role),
    /// The tasks have the same rows, and each reads another's output only in the row that it is on.
    ByRows(Vec<RowTask>),
}

impl Pass {
    pub fn tasks(&self) -> SmallVec<[&Task; 4]> {
        match self {
            Pass::Single(task, _) => smallvec::smallvec![task],
            Pass::ByRows(tasks) => tasks.iter().map(|row_task| &row_task.task).collect(),
        }
    }

    /// How `explain` counts it.
    pub fn role(&self) -> Role {
        match self {
            Pass::Single(_, role) => *role,
            Pass::ByRows(_) => Role::Main,
        }
    }

    /// A loop for each task.
    pub fn plan(&self) -> Result<Vec<Loop<'_>>> {
        let tasks = match self {
            Pass::Single(task, _) => return Ok(vec![task.plan()?]),
            Pass::ByRows(tasks) => tasks,
        };
        let mut loops = Vec::with_capacity(tasks.len());
        for RowTask { task, first_column_axis } in tasks {
            let mut planned = task.unplanned()?;
            planned.plan.simplify_by_rows(*first_column_axis);
            loops.push(planned);
        }
        Ok(loops)
    }

    pub fn run(&self, op: &str) -> Result<()> {
        if let Pass::Single(task, role) = self {
            return task.run(op, *role);
        }
        let tasks = self.tasks();
        let mut views: Vec<&View> = tasks.iter().flat_map(|task| task.inputs()).collect();
        let first_written = views.len();
        views.extend(tasks.iter().flat_map(|task| task.outputs()));
        execute(op, &views, first_written, &self.plan()?, Role::Main)
    }
}

/// Runs the loops of one pass over `views`, of which those from `first_written` on are written.
fn execute(
    op: &str,
    views: &[&View],
    first_written: usize,
    loops: &[Loop],
    role: Role,
) -> Result<()> {
    let execution = if views[0].storage.device == Device::Cpu {
        // SAFETY: the loops were planned from the views, which keep L2 and S4, and `on_cpu` has
        // claimed those and checked that they are in main memory.
        on_cpu(op, views, first_written, total_work(loops), || unsafe { run_on_cpu(loops) })
    } else {
        with_cuda!(super::cuda::launch::on_views(op, views, first_written, |queue| {
            // SAFETY: the loops were planned from the views, which keep L2 and S4, and `on_views`
            // has claimed those and made them ready on the queue's stream.
            unsafe { super::cuda::run(queue, loops) }
        }))
    };
    explain::log(role, loops, execution?);
    Ok(())
}

/// The time that some loops take, as the bytes that could be moved in that time.
pub(super) fn total_work(loops: &[Loop]) -> usize {
    loops.iter().map(Loop::work).fold(0, usize::saturating_add)
}

/// Runs the loops of one pass.
///
/// # Safety
///
/// The operands are in main memory, keep L2 and S4, and are claimed (S2).
pub(super) unsafe fn run_on_cpu(loops: &[Loop]) -> Result<Execution> {
    // SAFETY: the operands are valid and claimed, and a pass has several loops only if each reads
    // the others' outputs in its own row.
    unsafe {
        match loops {
            [only] => cpu::run(only),
            _ => cpu::run_by_rows(loops),
        }
    }
}

/// Calls `body`, which moves about `work` bytes, with the views claimed. Those from `first_written`
/// on are written. `body` must not wait for anything but the pool.
pub(crate) fn on_cpu<T>(
    op: &str,
    views: &[&View],
    first_written: usize,
    work: usize,
    body: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let mut claims: SmallVec<[Claim; 4]> = SmallVec::new();
    for (at, view) in views.iter().enumerate() {
        Device::Cpu.check_same(op, view.storage.device)?;
        claims.push(view.claim(at >= first_written)?);
    }
    locks::with_nonblocking(op, &claims, work, body)
}
