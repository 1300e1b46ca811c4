//! Runs the independent parts of one op side by side, such as the images of a batch.

use super::task::{Pass, Task, run_on_cpu, total_work};
use crate::device::Device;
use crate::error::Result;
use crate::explain::{self, Execution, Role};
use crate::plan::Loop;
use crate::runtime::locks::{self, Claim};
use crate::runtime::pool;
use crate::runtime::range_set::RangeSet;
use std::collections::BTreeMap;
use std::sync::OnceLock;

/// Passes that run in order. The last of them writes the part's share of the op's result.
pub(crate) type Part = Vec<Pass>;

/// Parts with no more elements than this in all are not worth planning together.
const FEW_ELEMENTS: usize = 1 << 12;

/// As [`run`], for parts that are one task each.
pub(crate) fn run_tasks(op: &str, tasks: Vec<Task>) -> Result<()> {
    if is_better_in_turn(tasks.iter()) {
        return tasks.iter().try_for_each(|task| task.run(op, Role::Main));
    }
    let as_part = |task| vec![Pass::Single(task, Role::Main)];
    run(op, &tasks.into_iter().map(as_part).collect::<Vec<_>>())
}

/// Runs parts that are all on one device. No part may touch a byte that another writes.
pub(crate) fn run(op: &str, parts: &[Part]) -> Result<()> {
    if parts.len() < 2 || is_better_in_turn(parts.iter().flatten().flat_map(Pass::tasks)) {
        return parts.iter().flatten().try_for_each(|pass| pass.run(op));
    }
    let planned: Vec<PlannedPart> = parts.iter().map(PlannedPart::new).collect::<Result<_>>()?;
    let work: Vec<usize> = planned.iter().map(PlannedPart::work).collect();
    let total = work.iter().copied().fold(0, usize::saturating_add);
    let output_spread =
        result_address(&parts[parts.len() - 1])?.abs_diff(result_address(&parts[0])?);

    let outcomes: Vec<OnceLock<Result<Vec<Execution>>>> =
        parts.iter().map(|_| OnceLock::new()).collect();
    let run_part = |part: usize| {
        // SAFETY: the loops were planned from views in main memory that keep L2 and S4. All are
        // claimed below, and no part touches a byte that another writes.
        outcomes[part].get_or_init(|| unsafe { planned[part].run() });
    };
    let threads = locks::with_nonblocking(op, &claims(parts)?, total, || {
        Ok(pool::for_each_part(&work, output_spread, &run_part))
    })?;

    let mut reports = vec![];
    for (part, outcome) in planned.iter().zip(outcomes) {
        let executions = outcome.into_inner().expect("every part has run")?;
        if explain::is_logging() {
            reports.push(part.report(executions));
        }
    }
    for pass in merge_reports(reports) {
        explain::log_pass(explain::Pass { threads: pass.threads.max(threads), ..pass });
    }
    Ok(())
}

/// Whether tasks are on a GPU, or are tiny and need not be reported as one pass.
fn is_better_in_turn<'a>(tasks: impl Iterator<Item = &'a Task>) -> bool {
    let mut elements: usize = 0;
    for task in tasks {
        if task.device() != Device::Cpu {
            return true;
        }
        elements = elements.saturating_add(task.shape.iter().product());
    }
    elements <= FEW_ELEMENTS && !explain::is_logging()
}

/// The address at which a part's share of the result starts.
fn result_address(part: &Part) -> Result<usize> {
    let tasks = part[part.len() - 1].tasks();
    tasks[tasks.len() - 1].outputs()[0].address()
}

/// Claims on all that the parts touch. Neighbouring ranges are merged, to keep the lock table short.
fn claims(parts: &[Part]) -> Result<Vec<Claim>> {
    let mut read = RangeSet::default();
    let mut written = RangeSet::default();
    for task in parts.iter().flatten().flat_map(Pass::tasks) {
        debug_assert!(task.views.iter().all(|view| view.storage.device == Device::Cpu));
        for input in task.inputs() {
            read.insert(input.addresses()?);
        }
        for output in task.outputs() {
            written.insert(output.addresses()?);
        }
    }
    let reads = read.ranges().map(|range| Claim { range, write: false });
    let writes = written.ranges().map(|range| Claim { range, write: true });
    Ok(reads.chain(writes).collect())
}

struct PlannedPass<'a> {
    loops: Vec<Loop<'a>>,
    role: Role,
}

struct PlannedPart<'a>(Vec<PlannedPass<'a>>);

impl<'a> PlannedPart<'a> {
    fn new(part: &'a Part) -> Result<PlannedPart<'a>> {
        let mut passes = Vec::with_capacity(part.len());
        for pass in part {
            passes.push(PlannedPass { loops: pass.plan()?, role: pass.role() });
        }
        Ok(PlannedPart(passes))
    }

    fn work(&self) -> usize {
        self.0.iter().map(|pass| total_work(&pass.loops)).fold(0, usize::saturating_add)
    }

    /// # Safety
    ///
    /// The operands are in main memory, keep L2 and S4, and are claimed (S2). No other thread touches
    /// those that are written.
    unsafe fn run(&self) -> Result<Vec<Execution>> {
        // SAFETY: the operands of each pass are valid and claimed, and only this thread writes them.
        self.0.iter().map(|pass| unsafe { run_on_cpu(&pass.loops) }).collect()
    }

    /// What `explain` would say of this part alone.
    fn report(&self, executions: Vec<Execution>) -> Vec<explain::Pass> {
        let log_passes = || {
            for (pass, execution) in self.0.iter().zip(executions) {
                explain::log(pass.role, &pass.loops, execution);
            }
        };
        explain::record(log_passes).1
    }
}

/// One pass for each set of the parts' passes that have the same position and the same ops.
fn merge_reports(parts: Vec<Vec<explain::Pass>>) -> Vec<explain::Pass> {
    let mut alike: BTreeMap<_, Vec<explain::Pass>> = BTreeMap::new();
    for passes in parts {
        for (position, pass) in passes.into_iter().enumerate() {
            alike.entry((position, pass.ops.clone())).or_default().push(pass);
        }
    }
    alike.into_values().map(|passes| merge_passes(&passes)).collect()
}

/// The parts count as an outer axis if they have one shape, and otherwise only their elements do.
fn merge_passes(passes: &[explain::Pass]) -> explain::Pass {
    let mut merged = passes[0].clone();
    for pass in &passes[1..] {
        merged.bytes_read += pass.bytes_read;
        merged.bytes_written += pass.bytes_written;
        merged.threads = merged.threads.max(pass.threads);
    }
    if passes.iter().any(|pass| pass.shape != merged.shape) {
        let elements = passes.iter().map(|pass| pass.shape.iter().product::<usize>());
        merged.shape = vec![elements.sum()];
    } else if passes.len() > 1 {
        merged.shape.insert(0, passes.len());
    }
    merged
}
