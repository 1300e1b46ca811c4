//! The CUDA executor: chooses a kernel's form and launch shape for each loop.

use super::launch::{BLOCK, Kernels};
use super::source::{self, Spec};
use super::stage::{Bound, Form, Sharing, Words, tile_side};
use crate::error::Result;
use crate::explain::Execution;
use crate::layout::{AxisSet, Dims, Layout, Order, Strides};
use crate::plan::{Loop, Operand, Plan};
use crate::program::{Expr, Program, Reduce};
use crate::runtime::cuda::memory::address_of;
use crate::runtime::cuda::stream::Queue;
use cudarc::driver::result;
use smallvec::smallvec;
use std::sync::Arc;

/// A thread adds at most this many values in order. The rest of a sum is a tree.
const MAX_STEPS: usize = 64;
/// Parameters past this many words go through device memory.
const MAX_WORDS: usize = 500;

static KERNELS: Kernels<Spec> = Kernels::new();

/// A kernel and its parameters.
pub(crate) struct Launch {
    pub spec: Spec,
    words: Words,
    blocks: usize,
}

impl Launch {
    fn new(form: Form, stages: Vec<Bound>, sharing: Sharing, blocks: usize) -> Launch {
        let (wide, mut words) = (stages.iter().any(Bound::is_wide), Words::new());
        stages.iter().for_each(|bound| bound.pack(sharing, &mut words));
        let stages = stages.into_iter().map(|bound| bound.stage).collect();
        Launch {
            spec: Spec { form, wide, indirect: words.len() > MAX_WORDS, stages, user: None },
            words,
            blocks,
        }
    }

    pub fn map(form: Form, bound: Bound) -> Launch {
        let (outer, _) = bound.groups();
        let blocks = match form {
            Form::Transposed => {
                let side = tile_side(&bound.stage);
                outer * bound.plan.rows().div_ceil(side) * bound.plan.cols().div_ceil(side)
            }
            _ => outer.div_ceil(BLOCK),
        };
        Launch::new(form, vec![bound], Sharing::default(), blocks)
    }

    pub fn rows(tasks: &[Loop]) -> Launch {
        let stages: Vec<Bound> =
            tasks.iter().map(|task| Bound::of_loop(task, Form::Rows)).collect();
        let (rows, span) =
            (stages[0].groups().0, stages.iter().map(|bound| bound.groups().1).max().unwrap_or(1));
        let lanes = span.div_ceil(2).next_power_of_two().min(BLOCK);
        Launch::new(
            Form::Rows,
            stages,
            Sharing { lanes, parts: 1, span, part_stride: 0 },
            rows.div_ceil(BLOCK / lanes),
        )
    }

    /// The launch for a reduction, and the number of blocks that share each result.
    pub fn reduce(task: &Loop, part_stride: usize) -> (Launch, usize) {
        let bound = Bound::of_loop(task, Form::Reduce);
        let (outer, inner) = bound.groups();
        // Neighbouring threads must take neighbouring memory, so the columns get a warp at least.
        let lanes = match bound.stage.columns_inner {
            true => inner.div_ceil(4).next_power_of_two().min(BLOCK),
            false => (BLOCK / outer.next_power_of_two().min(32))
                .min(inner.div_ceil(4).next_power_of_two()),
        };
        let (span, parts) = (inner.min(lanes * MAX_STEPS), inner.div_ceil(lanes * MAX_STEPS));
        let sharing = Sharing { lanes, parts, span, part_stride };
        (
            Launch::new(
                Form::Reduce,
                vec![bound],
                sharing,
                outer.div_ceil(BLOCK / lanes).saturating_mul(parts),
            ),
            parts,
        )
    }

    /// Names it, and gives it the code that a user's statements need.
    pub fn for_user(mut self, name: Arc<str>, preamble: Arc<str>) -> Launch {
        self.spec.user = Some((name, preamble));
        self
    }

    /// Queues it, and returns the number of threads.
    ///
    /// # Safety
    ///
    /// The operands keep L2 and S4, and are ready for use on `queue`.
    pub unsafe fn run(self, queue: &Queue) -> Result<usize> {
        let Launch { spec, words, blocks } = self;
        let indirect = spec.indirect;
        let function = KERNELS.get(queue.gpu, spec, source::unit)?;
        // SAFETY: the words are the kernel's `Params`. A copy from pageable memory has read them by
        // the time it returns, and their buffer is freed in stream order.
        unsafe {
            if indirect {
                let buffer = queue.allocate("launch", size_of_val(&words[..]))?;
                result::memcpy_htod_async(
                    address_of(&buffer) as u64,
                    &words,
                    queue.stream.cu_stream(),
                )?;
                queue.launch(function, blocks, &address_of(&buffer))?;
            } else {
                queue.launch(function, blocks, &words[..])?;
            }
        }
        Ok(blocks * BLOCK)
    }
}

/// Queues one loop, or several that were planned by rows.
///
/// # Safety
///
/// The operands keep L2 and S4, and are ready for use on `queue`.
pub(crate) unsafe fn run(queue: &Queue, tasks: &[Loop]) -> Result<Execution> {
    // SAFETY: the caller's promise.
    let (threads, method) = unsafe {
        match tasks {
            [task @ Loop { reduce: Some(reduce), .. }] => {
                (run_reduce(queue, task, reduce)?, "reduce")
            }
            [task] => {
                let form = Form::of_map(&task.plan, task.inputs);
                (
                    Launch::map(form, Bound::of_loop(task, form)).run(queue)?,
                    if form == Form::Map { "registers" } else { "tiles" },
                )
            }
            _ => (Launch::rows(tasks).run(queue)?, "rows"),
        }
    };
    Ok(Execution { isa: "cuda", threads, method })
}

/// If blocks must share a result, each writes a partial one, and those are reduced in turn. No atomics
/// are used, so a sum is the same on every run.
unsafe fn run_reduce(queue: &Queue, task: &Loop, reduce: &Reduce) -> Result<usize> {
    let (whole, parts) = Launch::reduce(task, 0);
    if parts == 1 {
        // SAFETY: the caller's promise.
        return unsafe { whole.run(queue) };
    }
    let (plan, dtype) = (&task.plan, task.program.dtype(reduce.value));
    let kept: Dims = (0..plan.shape.len())
        .map(|axis| if plan.reduced.has(axis) { 1 } else { plan.shape[axis] })
        .collect();
    let dense = Layout::dense(&kept, dtype.itemsize(), Order::RowMajor);
    let (strides, part_stride) =
        (dense.broadcast_to("reduce", &plan.shape)?.strides, dense.size() * dtype.itemsize());
    let buffer = queue.allocate("reduce", parts * part_stride)?;
    let partials = Operand { address: address_of(&buffer), strides, dtype };
    let mut identity = Program::default();
    let value = identity.push(dtype, Expr::Input(0));

    let mut first = plan.clone();
    let result = std::mem::replace(
        first.operands.last_mut().expect("a reduction has a result"),
        partials.clone(),
    );
    let unfinished = Reduce { finish: identity.clone(), ..reduce.clone() };
    let first =
        Loop { plan: first, stores: task.stores.clone(), reduce: Some(&unfinished), ..*task };

    let with_parts = |operand: Operand, stride: isize| Operand {
        strides: [stride].into_iter().chain(operand.strides).collect::<Strides>(),
        ..operand
    };
    let shape: Dims = [parts].into_iter().chain(kept).collect();
    let second = Plan::new(
        &shape,
        AxisSet(1),
        smallvec![with_parts(partials, part_stride as isize), with_parts(result, 0)],
        Some(0),
    );
    let finished = Reduce { value, ..reduce.clone() };
    let second = Loop {
        plan: second,
        program: &identity,
        inputs: 1,
        stores: smallvec![],
        reduce: Some(&finished),
    };
    // SAFETY: the caller's promise. The first launch fills the buffer, which is freed in stream order.
    unsafe {
        let threads = Launch::reduce(&first, part_stride).0.run(queue)?;
        run_reduce(queue, &second, &finished).map(|_| threads)
    }
}
