//! The CUDA executor: chooses a kernel's form and launch shape for each loop.

use super::launch::Kernels;
use super::params::{BLOCK, WARP};
use super::source::{self, Spec, UserCode};
use super::stage::{BoundStage, Form, ParamWords, Sharing};
use crate::error::Result;
use crate::explain::Execution;
use crate::layout::{AxisSet, Dims, Layout, Order};
use crate::plan::{Loop, Operand, Plan};
use crate::program::{Expr, Program, Reduce};
use crate::runtime::cuda::memory::address_of;
use crate::runtime::cuda::stream::Queue;
use cudarc::driver::result;
use smallvec::smallvec;

/// A thread adds at most this many values in order. The rest of a sum is a tree.
const MAX_STEPS: usize = 64;
/// A reduction of few results is cut into about this many blocks, to keep a large GPU busy.
const ENOUGH_BLOCKS: usize = 1024;
/// It is not cut so far that a thread has fewer values than this, which would not repay a second launch.
const MIN_STEPS: usize = 8;
/// A parameter of more than this many words goes through device memory.
const MAX_DIRECT_WORDS: usize = 500;

static KERNELS: Kernels<Spec> = Kernels::new();

/// A generated kernel and its parameter.
pub(crate) struct Launch {
    pub spec: Spec,
    params: ParamWords,
    blocks: usize,
    /// In a reduction, the blocks that share each result. Each writes a partial one.
    parts: usize,
}

impl Launch {
    fn new(form: Form, stages: Vec<BoundStage>, sharing: Sharing, blocks: usize) -> Launch {
        let mut params = ParamWords::new();
        for stage in &stages {
            stage.push_params(sharing, &mut params);
        }
        let spec = Spec {
            form,
            has_wide_indices: stages.iter().any(BoundStage::needs_wide_indices),
            has_indirect_params: params.len() > MAX_DIRECT_WORDS,
            stages: stages.into_iter().map(|bound| bound.stage).collect(),
            user_code: None,
        };
        Launch { spec, params, blocks, parts: sharing.parts }
    }

    /// The launch for a loop that has no reduction.
    pub fn map(form: Form, bound: BoundStage) -> Launch {
        let blocks = if form == Form::Transposed {
            let side = bound.stage.tile_side();
            let tiles = bound.plan.rows().div_ceil(side) * bound.plan.cols().div_ceil(side);
            bound.outer_groups() * tiles
        } else {
            bound.outer_groups().div_ceil(BLOCK)
        };
        Launch::new(form, vec![bound], Sharing::default(), blocks)
    }

    /// The launch for loops that were planned by rows.
    pub fn rows(loops: &[Loop]) -> Launch {
        let stages: Vec<_> = loops.iter().map(|one| BoundStage::of_loop(one, Form::Rows)).collect();
        let rows = stages[0].outer_groups();
        let span = stages.iter().map(BoundStage::inner_groups).max().unwrap_or(1);
        let lanes = span.div_ceil(2).next_power_of_two().min(BLOCK);
        let sharing = Sharing { lanes, parts: 1, span, part_stride: 0 };
        Launch::new(Form::Rows, stages, sharing, rows.div_ceil(BLOCK / lanes))
    }

    /// The launch for a reduction. If blocks share a result, their partial ones are `part_stride` apart.
    pub fn reduce(reduction: &Loop, part_stride: usize) -> Launch {
        let bound = BoundStage::of_loop(reduction, Form::Reduce);
        let outer = bound.outer_groups();
        let inner = bound.inner_groups();
        // Neighbouring threads must take neighbouring memory, so columns that are kept get a warp.
        let max_lanes = if bound.stage.columns_inner {
            BLOCK
        } else {
            BLOCK / outer.next_power_of_two().min(WARP)
        };
        let lanes = inner.div_ceil(4).next_power_of_two().min(max_lanes);
        let blocks_per_part = outer.div_ceil(BLOCK / lanes);
        let all_steps = inner.div_ceil(lanes).saturating_mul(blocks_per_part);
        let span = inner.min(lanes * all_steps.div_ceil(ENOUGH_BLOCKS).clamp(MIN_STEPS, MAX_STEPS));
        let parts = inner.div_ceil(span);
        let blocks = blocks_per_part.saturating_mul(parts);
        Launch::new(Form::Reduce, vec![bound], Sharing { lanes, parts, span, part_stride }, blocks)
    }

    /// Names it, and gives it the code that a user's statements need.
    pub fn with_user_code(mut self, user_code: UserCode) -> Launch {
        self.spec.user_code = Some(user_code);
        self
    }

    /// Queues it, and returns the number of threads.
    ///
    /// # Safety
    ///
    /// The operands keep L2 and S4, and are ready for use on `queue`.
    pub unsafe fn run(self, queue: &Queue) -> Result<usize> {
        let Launch { spec, params, blocks, .. } = self;
        let is_indirect = spec.has_indirect_params;
        let function = KERNELS.get(queue.gpu, spec, source::unit)?;
        // SAFETY: the words are the kernel's `Params`. A copy from pageable memory has read them by
        // the time it returns, and their buffer is freed in stream order.
        unsafe {
            if is_indirect {
                let buffer = queue.allocate("launch", size_of_val(&params[..]))?;
                let address = address_of(&buffer);
                result::memcpy_htod_async(address as u64, &params, queue.stream.cu_stream())?;
                queue.launch(function, blocks, &address)?;
            } else {
                queue.launch(function, blocks, &params[..])?;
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
pub(crate) unsafe fn run(queue: &Queue, loops: &[Loop]) -> Result<Execution> {
    let execution = |method, threads| Execution { isa: "cuda", threads, method };
    // SAFETY: each launch touches only the loops' operands, which the caller has made ready.
    unsafe {
        let [only] = loops else { return Ok(execution("rows", Launch::rows(loops).run(queue)?)) };
        if let Some(reduce) = only.reduce {
            return Ok(execution("reduce", run_reduce(queue, only, reduce)?));
        }
        let form = Form::of_map(&only.plan, only.inputs);
        let threads = Launch::map(form, BoundStage::of_loop(only, form)).run(queue)?;
        Ok(execution(if form == Form::Transposed { "tiles" } else { "registers" }, threads))
    }
}

/// Queues a reduction, and returns the threads of its first launch.
///
/// If blocks must share a result, each writes a partial one, and those are reduced in turn. No atomics
/// are used, so a sum is the same on every run.
///
/// # Safety
///
/// The operands keep L2 and S4, and are ready for use on `queue`.
unsafe fn run_reduce(queue: &Queue, reduction: &Loop, reduce: &Reduce) -> Result<usize> {
    let whole = Launch::reduce(reduction, 0);
    if whole.parts == 1 {
        // SAFETY: the launch touches only the loop's operands, which the caller has made ready.
        return unsafe { whole.run(queue) };
    }

    // The partial results are one dense copy of the result for each part.
    let plan = &reduction.plan;
    let dtype = reduction.program.dtype(reduce.value);
    let result_shape: Dims = (0..plan.shape.len())
        .map(|axis| if plan.reduced.has(axis) { 1 } else { plan.shape[axis] })
        .collect();
    let one_part = Layout::dense(&result_shape, dtype.itemsize(), Order::RowMajor);
    let part_stride = one_part.size() * dtype.itemsize();
    let mut partials = Operand {
        // A placeholder, until the number of parts is known.
        address: 0,
        strides: one_part.broadcast_to("reduce", &plan.shape)?.strides,
        dtype,
    };
    let mut identity = Program::default();
    let partial = identity.push(dtype, Expr::Input(0));

    // The first loop writes them in place of the result, and leaves them unfinished.
    let mut first_plan = plan.clone();
    let last_operand = first_plan.operands.last_mut().expect("a reduction has a result");
    let mut result = std::mem::replace(last_operand, partials.clone());
    let unfinished = Reduce { finish: identity.clone(), ..reduce.clone() };
    let mut first = Loop {
        plan: first_plan,
        stores: reduction.stores.clone(),
        reduce: Some(&unfinished),
        ..*reduction
    };

    // Partial results that are wider than the final ones can change how the work is cut.
    let parts = Launch::reduce(&first, part_stride).parts;
    let buffer = queue.allocate("reduce", parts * part_stride)?;
    partials.address = address_of(&buffer);
    *first.plan.operands.last_mut().expect("a reduction has a result") = partials.clone();

    // The second reduces them along a new first axis, which counts the parts.
    let mut shape = result_shape;
    shape.insert(0, parts);
    partials.strides.insert(0, part_stride as isize);
    result.strides.insert(0, 0);
    let finished = Reduce { value: partial, ..reduce.clone() };
    let second = Loop {
        plan: Plan::new(&shape, AxisSet::from_iter([0]), smallvec![partials, result], Some(0)),
        program: &identity,
        inputs: 1,
        stores: smallvec![],
        reduce: Some(&finished),
    };
    // SAFETY: the two loops touch only the given loop's operands, and the buffer. The first fills that
    // before the second reads it, and it is freed in stream order.
    unsafe {
        let threads = Launch::reduce(&first, part_stride).run(queue)?;
        run_reduce(queue, &second, &finished)?;
        Ok(threads)
    }
}
