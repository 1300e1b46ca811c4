//! Reports of the passes over memory that a function makes.

use crate::error::Tuple;
use crate::plan::{Class, Loop};
use crate::storage::View;
use std::cell::RefCell;
use std::fmt;

/// One pass over memory.
///
/// Loops that ride along with it are counted in its ops and bytes: one that prepares a small operand
/// for broadcasting, and one over the results of its reduction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pass {
    /// The loop's shape, once its axes are collapsed.
    pub shape: Vec<usize>,
    /// The ops in order. A cast goes by the name of its dtype.
    pub ops: Vec<&'static str>,
    /// How each input lies against the loop.
    pub inputs: Vec<Class>,
    /// How each output does.
    pub outputs: Vec<Class>,
    /// How it ran: `registers`, `kernels`, `normalise`, `table`, `copy`, `tiles`, `reduce`, `rows` or `images`.
    pub method: &'static str,
    /// The instruction set, or `cuda`.
    pub isa: &'static str,
    /// The number of threads.
    pub threads: usize,
    /// Bytes read from memory.
    pub bytes_read: usize,
    /// Bytes written to memory.
    pub bytes_written: usize,
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let classes = |classes: &[Class]| match classes {
            [] => "none".into(),
            _ => classes.iter().map(|class| class.name()).collect::<Vec<_>>().join(", "),
        };
        let ops = if self.ops.is_empty() { "copy".into() } else { self.ops.join(" > ") };
        writeln!(f, "{ops}")?;
        writeln!(f, "  shape    {}", Tuple(&self.shape))?;
        writeln!(f, "  layouts  {} -> {}", classes(&self.inputs), classes(&self.outputs))?;
        let plural = if self.threads == 1 { "" } else { "s" };
        writeln!(f, "  runs as  {}, {}, {} thread{plural}", self.method, self.isa, self.threads)?;
        write!(f, "  bytes    {} read, {} written", self.bytes_read, self.bytes_written)
    }
}

/// What an executor says of a run.
pub(crate) struct Execution {
    pub isa: &'static str,
    pub threads: usize,
    pub method: &'static str,
}

/// Whether loops are a pass of their own, or ride along with the next or the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Main,
    Setup,
    Finish,
}

thread_local! {
    static LOG: RefCell<Option<Vec<(Role, Pass)>>> = const { RefCell::new(None) };
}

pub(crate) fn is_logging() -> bool {
    LOG.with_borrow(Option::is_some)
}

fn push(role: Role, pass: Pass) {
    LOG.with_borrow_mut(|log| {
        if let Some(log) = log {
            log.push((role, pass));
        }
    });
}

/// Logs loops that ran together, if this thread is logging. The largest gives the shape and layouts.
pub(crate) fn log(role: Role, loops: &[Loop], Execution { isa, threads, method }: Execution) {
    if !is_logging() {
        return;
    }
    let Some(main) = loops.iter().max_by_key(|task| task.plan.size()) else { return };
    let plan = &main.plan;
    let mut inputs: Vec<Class> = plan.operands.iter().map(|operand| plan.class(operand)).collect();
    let outputs = inputs.split_off(main.inputs);
    let mut pass = Pass {
        shape: plan.shape.iter().copied().filter(|&extent| extent != 1).collect(),
        ops: vec![],
        inputs,
        outputs,
        method,
        isa,
        threads,
        bytes_read: 0,
        bytes_written: 0,
    };

    // An operand that an earlier loop has touched is in the cache, and is not read from memory again.
    // Likewise one that an earlier loop has written reaches memory only once.
    let mut cached = vec![];
    let mut written = vec![];
    for task in loops {
        pass.ops.extend(task.program.describe());
        if let Some(reduce) = task.reduce {
            pass.ops.push(reduce.fold.name());
            pass.ops.extend(reduce.finish.describe());
        }
        let mut touched = vec![];
        for (index, operand) in task.plan.operands.iter().enumerate() {
            let bytes = task.plan.bytes(index..index + 1);
            if index >= task.inputs {
                if !written.contains(&(operand.address, bytes)) {
                    written.push((operand.address, bytes));
                    pass.bytes_written += bytes;
                }
            } else if !cached.contains(&(operand.address, bytes)) {
                pass.bytes_read += bytes;
            }
            touched.push((operand.address, bytes));
        }
        cached.append(&mut touched);
    }
    push(role, pass);
}

/// Logs a pass that is already described.
pub(crate) fn log_pass(pass: Pass) {
    push(Role::Main, pass);
}

/// Logs an op that is a kernel of its own.
pub(crate) fn log_kernel(
    op: &'static str,
    inputs: &[&View],
    outputs: &[&View],
    isa: &'static str,
    threads: usize,
) {
    if !is_logging() {
        return;
    }
    let Some(out) = outputs.first() else { return };
    let class = |view: &&View| {
        if view.layout.is_compact(view.dtype.itemsize()) {
            Class::Contiguous
        } else {
            Class::General
        }
    };
    let bytes = |view: &&View| view.layout.unbroadcast().size() * view.dtype.itemsize();
    let pass = Pass {
        shape: out.layout.shape.to_vec(),
        ops: vec![op],
        inputs: inputs.iter().map(class).collect(),
        outputs: outputs.iter().map(class).collect(),
        method: "kernels",
        isa,
        threads,
        bytes_read: inputs.iter().map(bytes).sum(),
        bytes_written: outputs.iter().map(bytes).sum(),
    };
    push(Role::Main, pass);
}

/// Runs `body`, and returns the passes that this thread made meanwhile.
pub(crate) fn record<T>(body: impl FnOnce() -> T) -> (T, Vec<Pass>) {
    struct Restore(Option<Vec<(Role, Pass)>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            LOG.set(self.0.take());
        }
    }
    let _restore = Restore(LOG.replace(Some(vec![])));
    let result = body();
    (result, merge_riders(LOG.take().unwrap_or_default()))
}

/// Counts each setup loop in the pass after it, and each finishing loop in the pass before it.
fn merge_riders(log: Vec<(Role, Pass)>) -> Vec<Pass> {
    let mut passes: Vec<(Role, Pass)> = vec![];
    for (role, mut pass) in log {
        match passes.last_mut() {
            Some(last) if last.0 == Role::Setup => {
                pass.count_earlier(&last.1);
                *last = (role, pass);
            }
            Some((_, main)) if role == Role::Finish => main.count_later(&pass),
            _ => passes.push((role, pass)),
        }
    }
    passes.into_iter().map(|(_, pass)| pass).collect()
}

impl Pass {
    /// Adds the ops and bytes of a loop that ran before this one.
    fn count_earlier(&mut self, rider: &Pass) {
        self.count_later(rider);
        self.ops.rotate_right(rider.ops.len());
    }

    /// Adds the ops and bytes of a loop that ran after this one.
    fn count_later(&mut self, rider: &Pass) {
        self.ops.extend(&rider.ops);
        self.bytes_read += rider.bytes_read;
        self.bytes_written += rider.bytes_written;
    }
}
