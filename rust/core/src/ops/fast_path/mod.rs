//! Short cuts for small tensors on the CPU: direct kernel calls, with no program and no plan.
//!
//! Building, planning and lowering a program costs more than a small op's own work. Each `try_`
//! function gives `None` where it does not apply. The general path then does the work, and reports
//! any error.

mod copy;
mod dense;
mod eligibility;
mod fold;
mod kernel_op;
mod staged;
mod strided;

pub(super) use copy::{try_assign, try_concat, try_copy};
pub(super) use dense::try_run;
pub(super) use eligibility::is_eligible;
pub(super) use fold::{SmallFold, extents_around, try_fold};
pub(super) use kernel_op::KernelOp;
