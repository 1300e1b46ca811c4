//! Runs a task on one group of matrices. This is the code that is compiled for each instruction set.

use super::field::{Complex, Field};
use super::group::Group;
use super::{eliminate, householder, jacobi};
use crate::lanes::{LaneKernel, Lanes};
use crate::problem::Task;
use bytemuck::cast_slice_mut;
use ndrs_faer::Result;

/// The matrices of one group and their results, in the layouts that the task's algorithm takes.
pub(super) struct Workspace {
    pub task: Task,
    pub is_complex: bool,
    pub rows: usize,
    /// The columns of `matrix`, which include those of a right-hand side.
    pub cols: usize,
    /// The relative size at which Jacobi's method leaves a pair of columns alone.
    pub tolerance: f64,
    pub matrix: Group,
    pub values: Group,
    pub left: Group,
    pub right: Group,
    pub taus: Group,
}

impl LaneKernel for &mut Workspace {
    type Output = Result;

    #[inline(always)]
    fn run<L: Lanes>(self) -> Result {
        if self.is_complex { self.compute::<Complex<L>>() } else { self.compute::<L>() }
    }
}

impl Workspace {
    #[inline(always)]
    fn compute<F: Field>(&mut self) -> Result {
        let Workspace { task, rows, cols, tolerance, .. } = *self;
        let matrix: &mut [F] = cast_slice_mut(&mut self.matrix.0);
        let values: &mut [F::Real] = cast_slice_mut(&mut self.values.0);
        let left: &mut [F] = cast_slice_mut(&mut self.left.0);
        let right: &mut [F] = cast_slice_mut(&mut self.right.0);
        let taus: &mut [F] = cast_slice_mut(&mut self.taus.0);
        match task {
            Task::Cholesky => eliminate::cholesky(matrix, rows),
            Task::Determinant | Task::LogDeterminant | Task::Inverse | Task::Solve(_) => {
                if task == Task::Inverse {
                    for (row, elements) in matrix.chunks_exact_mut(cols).enumerate() {
                        elements[rows..].fill(F::zeroed());
                        elements[rows + row] = F::constant(1.0);
                    }
                }
                let sign = eliminate::triangulate(matrix, rows, cols);
                if cols > rows {
                    return eliminate::substitute(matrix, rows, cols);
                }
                // With this sign, the product of the diagonal is the determinant.
                matrix[0] = matrix[0].scaled(sign);
                Ok(())
            }
            Task::Qr(_) => {
                householder::qr(matrix, rows, cols, taus, left);
                Ok(())
            }
            Task::Eigh(_) => jacobi::eigh(matrix, values, left, tolerance),
            Task::Svd(_) => {
                jacobi::svd(matrix, rows, jacobi::Svd { values, left, right, taus }, tolerance)
            }
            Task::Eig(_) => unreachable!("general eigenproblems are solved one by one"),
        }
    }
}
