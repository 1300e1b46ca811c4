//! The routines of faer that ndrs uses, compiled once for each scalar type.
//!
//! faer is generic, so its code is compiled in whichever crate names a scalar type, and that takes
//! minutes. No method here is generic or inlined, and this crate depends on nothing else of ndrs, so
//! only a change to this file compiles faer again. Every routine runs on the calling thread.

pub use faer::{ColMut, MatMut, MatRef, c32, c64, reborrow};

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::evd::{self, ComputeEigenvectors, SelfAdjointEvdParams, tridiag};
use faer::linalg::lu::partial_pivoting::factor as lu;
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams, bidiag};
use faer::linalg::{householder, matmul, triangular_solve};
use faer::{Accum, Auto, ColRef, Conj, Par};

/// Why a routine gave no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A pivot is zero.
    Singular,
    /// A Cholesky factorisation met a pivot that is not positive.
    NotPositiveDefinite,
    /// The matrix holds NaN or infinity.
    NotFinite,
    /// An iteration reached its limit.
    NoConvergence,
    /// There is no room for the scratch space.
    OutOfMemory,
}

/// The outcome of a routine.
pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Scratch space, which grows as it is needed and serves any number of calls.
#[derive(Default)]
pub struct Scratch(Option<MemBuffer>);

impl Scratch {
    fn stack(&mut self, need: StackReq) -> Result<&mut MemStack> {
        let fits = self.0.as_mut().is_some_and(|buffer| MemStack::new(buffer).can_hold(need));
        if !fits {
            self.0 = None;
            self.0 = Some(MemBuffer::try_new(need).map_err(|_| Failure::OutOfMemory)?);
        }
        Ok(MemStack::new(self.0.as_mut().expect("the buffer has been allocated")))
    }
}

/// The part of a square matrix that a triangular solve reads.
#[derive(Clone, Copy)]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// What is below the diagonal, with ones on it.
    UnitLower,
    /// The diagonal and what is above it.
    Upper,
}

/// Whether an operand is used as it is, or as its conjugate transpose.
#[derive(Clone, Copy)]
pub enum Form {
    /// As it is.
    Plain,
    /// Its conjugate transpose.
    Adjoint,
}

/// The singular vectors to compute, as columns.
pub struct SingularVectors<'a, T> {
    /// `U`, which is square or has a column for each singular value.
    pub left: MatMut<'a, T>,
    /// `V`, which is square.
    pub right: MatMut<'a, T>,
}

/// The routines for every scalar type.
///
/// A *block reflector* is `I - V T⁻¹ Vᴴ`. Its *basis* `V` is the part of a matrix below the diagonal,
/// with ones on the diagonal, and its *factor* `T` is upper triangular. The factors of a sequence of
/// block reflectors lie side by side in one matrix, whose height is the width of a block.
pub trait Routines: Sized {
    /// Subtracts `left` times that form of `right` from `target`.
    fn subtract_product(target: MatMut<Self>, left: MatRef<Self>, right: MatRef<Self>, form: Form);

    /// Replaces `right` with the solution of `triangle · X = right`.
    fn solve_triangular(matrix: MatRef<Self>, triangle: Triangle, right: MatMut<Self>);

    /// Replaces a matrix that is not wide with its LU factors, and returns the number of row swaps.
    /// Row `i` of their product is row `order[i]` of the matrix. What follows a zero pivot is NaN.
    fn lu(matrix: MatMut<Self>, order: &mut [usize], scratch: &mut Scratch) -> Result<usize>;

    /// Replaces the lower triangle with its Cholesky factor.
    fn cholesky(matrix: MatMut<Self>, scratch: &mut Scratch) -> Result;

    /// Finds the reflector that zeroes `tail`. `head` becomes the element that is left, and `tail`
    /// the basis. It returns the factor, which is infinite if there was nothing to zero.
    fn make_reflector(head: &mut Self, tail: ColMut<Self>) -> Self;

    /// Completes the square factor of a block reflector from its diagonal blocks of `known` columns.
    fn join_reflectors(basis: MatRef<Self>, factor: MatMut<Self>, known: usize);

    /// Multiplies `target` on the left by that form of a block reflector.
    fn reflect(
        basis: MatRef<Self>,
        factor: MatRef<Self>,
        form: Form,
        target: MatMut<Self>,
        scratch: &mut Scratch,
    ) -> Result;

    /// Reduces a Hermitian matrix, given by its lower triangle, to a tridiagonal one. The bases of
    /// the reflectors are left below the subdiagonal.
    fn tridiagonalise(matrix: MatMut<Self>, factors: MatMut<Self>, scratch: &mut Scratch)
    -> Result;

    /// Reduces a matrix that is not wide to an upper bidiagonal one.
    fn bidiagonalise(
        matrix: MatMut<Self>,
        left_factors: MatMut<Self>,
        right_factors: MatMut<Self>,
        scratch: &mut Scratch,
    ) -> Result;

    /// The singular value decomposition of a finite matrix that is not wide. Divide and
    /// conquer leaves parts of under `leaf` columns to the QR iteration.
    fn svd(
        matrix: MatRef<Self>,
        values: ColMut<Self>,
        vectors: SingularVectors<Self>,
        leaf: usize,
        scratch: &mut Scratch,
    ) -> Result;
}

/// The routines for real types alone.
pub trait RealRoutines: Routines {
    /// The ascending eigenvalues of a symmetric tridiagonal matrix, and its eigenvectors. Its greatest
    /// element must be near 1, since some of faer's tolerances are absolute. `leaf` is as in
    /// [`Routines::svd`].
    fn tridiagonal_eigen(
        diagonal: &[Self],
        subdiagonal: &[Self],
        values: &mut [Self],
        vectors: MatMut<Self>,
        leaf: usize,
        scratch: &mut Scratch,
    ) -> Result;
}

macro_rules! routines {
    ($($T:ty: $minus_one:expr),+) => {$(
        impl Routines for $T {
            #[inline(never)]
            fn subtract_product(target: MatMut<$T>, left: MatRef<$T>, right: MatRef<$T>, form: Form) {
                let (right, conj) = match form {
                    Form::Plain => (right, Conj::No),
                    Form::Adjoint => (right.transpose(), Conj::Yes),
                };
                matmul::matmul_with_conj(
                    target, Accum::Add, left, Conj::No, right, conj, $minus_one, Par::Seq,
                );
            }

            #[inline(never)]
            fn solve_triangular(matrix: MatRef<$T>, triangle: Triangle, right: MatMut<$T>) {
                use triangular_solve::*;
                match triangle {
                    Triangle::Lower => solve_lower_triangular_in_place(matrix, right, Par::Seq),
                    Triangle::UnitLower => {
                        solve_unit_lower_triangular_in_place(matrix, right, Par::Seq)
                    }
                    Triangle::Upper => solve_upper_triangular_in_place(matrix, right, Par::Seq),
                }
            }

            #[inline(never)]
            fn lu(matrix: MatMut<$T>, order: &mut [usize], scratch: &mut Scratch) -> Result<usize> {
                let (rows, cols) = matrix.shape();
                let params = Default::default();
                let need = lu::lu_in_place_scratch::<usize, $T>(rows, cols, Par::Seq, params);
                let stack = scratch.stack(need.and(StackReq::new::<usize>(rows)))?;
                let (mut inverse_order, stack) = stack.make_with(rows, |_| 0);
                let (info, _) =
                    lu::lu_in_place(matrix, order, &mut inverse_order, Par::Seq, stack, params);
                Ok(info.transposition_count)
            }

            #[inline(never)]
            fn cholesky(matrix: MatMut<$T>, scratch: &mut Scratch) -> Result {
                let params = Default::default();
                let need = llt::cholesky_in_place_scratch::<$T>(matrix.nrows(), Par::Seq, params);
                let stack = scratch.stack(need)?;
                match llt::cholesky_in_place(matrix, Default::default(), Par::Seq, stack, params) {
                    Ok(_) => Ok(()),
                    Err(_) => Err(Failure::NotPositiveDefinite),
                }
            }

            #[inline(never)]
            fn make_reflector(head: &mut $T, tail: ColMut<$T>) -> $T {
                householder::make_householder_in_place(head, tail).tau.into()
            }

            #[inline(never)]
            fn join_reflectors(basis: MatRef<$T>, factor: MatMut<$T>, known: usize) {
                householder::upgrade_householder_factor(factor, basis, basis.ncols(), known, Par::Seq);
            }

            #[inline(never)]
            fn reflect(
                basis: MatRef<$T>,
                factor: MatRef<$T>,
                form: Form,
                target: MatMut<$T>,
                scratch: &mut Scratch,
            ) -> Result {
                use householder::*;
                let (rows, width) = basis.shape();
                let need =
                    apply_block_householder_on_the_left_in_place_scratch::<$T>(rows, width, target.ncols());
                let stack = scratch.stack(need)?;
                match form {
                    Form::Plain => apply_block_householder_on_the_left_in_place_with_conj(
                        basis, factor, Conj::No, target, Par::Seq, stack,
                    ),
                    Form::Adjoint => apply_block_householder_transpose_on_the_left_in_place_with_conj(
                        basis, factor, Conj::Yes, target, Par::Seq, stack,
                    ),
                }
                Ok(())
            }

            #[inline(never)]
            fn tridiagonalise(matrix: MatMut<$T>, factors: MatMut<$T>, scratch: &mut Scratch) -> Result {
                let params = Default::default();
                let need = tridiag::tridiag_in_place_scratch::<$T>(matrix.nrows(), Par::Seq, params);
                tridiag::tridiag_in_place(matrix, factors, Par::Seq, scratch.stack(need)?, params);
                Ok(())
            }

            #[inline(never)]
            fn bidiagonalise(
                matrix: MatMut<$T>,
                left_factors: MatMut<$T>,
                right_factors: MatMut<$T>,
                scratch: &mut Scratch,
            ) -> Result {
                let (rows, cols) = matrix.shape();
                let params = Default::default();
                let need = bidiag::bidiag_in_place_scratch::<$T>(rows, cols, Par::Seq, params);
                let stack = scratch.stack(need)?;
                bidiag::bidiag_in_place(matrix, left_factors, right_factors, Par::Seq, stack, params);
                Ok(())
            }

            #[inline(never)]
            fn svd(
                matrix: MatRef<$T>,
                values: ColMut<$T>,
                vectors: SingularVectors<$T>,
                leaf: usize,
                scratch: &mut Scratch,
            ) -> Result {
                let (rows, cols) = matrix.shape();
                let mut params = <SvdParams as Auto<$T>>::auto();
                params.recursion_threshold = leaf;
                // faer's QR drops a column that is small beside its height, which loses singular values.
                params.qr_ratio_threshold = f64::INFINITY;
                let wanted = ComputeSvdVectors::Full;
                let need = svd::svd_scratch::<$T>(rows, cols, wanted, wanted, Par::Seq, params.into());
                let left = Some(vectors.left);
                let right = Some(vectors.right);
                let values = values.as_diagonal_mut();
                svd::svd(matrix, values, left, right, Par::Seq, scratch.stack(need)?, params.into())
                    .map_err(|_| Failure::NoConvergence)
            }
        }
    )+};
}
routines!(f32: -1.0, f64: -1.0, c32: c32::new(-1.0, 0.0), c64: c64::new(-1.0, 0.0));

macro_rules! real_routines {
    ($($T:ty),+) => {$(
        impl RealRoutines for $T {
            #[inline(never)]
            fn tridiagonal_eigen(
                diagonal: &[$T],
                subdiagonal: &[$T],
                values: &mut [$T],
                vectors: MatMut<$T>,
                leaf: usize,
                scratch: &mut Scratch,
            ) -> Result {
                let mut params = <SelfAdjointEvdParams as Auto<$T>>::auto();
                params.recursion_threshold = leaf;
                let need = evd::self_adjoint_evd_scratch::<$T>(
                    diagonal.len(), ComputeEigenvectors::Yes, Par::Seq, params.into(),
                );
                evd::tridiagonal_self_adjoint_evd(
                    ColRef::from_slice(diagonal).as_diagonal(),
                    ColRef::from_slice(subdiagonal).as_diagonal(),
                    ColMut::from_slice_mut(values).as_diagonal_mut(),
                    Some(vectors),
                    Par::Seq,
                    scratch.stack(need)?,
                    params.into(),
                )
                .map_err(|_| Failure::NoConvergence)
            }
        }
    )+};
}
real_routines!(f32, f64);

fn wanted(vectors: &Option<impl Sized>) -> ComputeEigenvectors {
    if vectors.is_some() { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No }
}

/// The eigenvalues of a finite real matrix, as real and imaginary parts, and its right eigenvectors
/// at any scale. Two adjacent columns hold the parts of the vector for the first of a conjugate pair.
#[inline(never)]
pub fn real_eigen(
    matrix: MatRef<f64>,
    real_parts: ColMut<f64>,
    imaginary_parts: ColMut<f64>,
    vectors: Option<MatMut<f64>>,
    scratch: &mut Scratch,
) -> Result {
    let params = Default::default();
    let left = ComputeEigenvectors::No;
    let need = evd::evd_scratch::<f64>(matrix.nrows(), left, wanted(&vectors), Par::Seq, params);
    evd::evd_real(
        matrix,
        real_parts.as_diagonal_mut(),
        imaginary_parts.as_diagonal_mut(),
        None,
        vectors,
        Par::Seq,
        scratch.stack(need)?,
        params,
    )
    .map_err(|_| Failure::NoConvergence)
}

/// The eigenvalues of a finite complex matrix, and its right eigenvectors at any scale.
#[inline(never)]
pub fn complex_eigen(
    matrix: MatRef<c64>,
    values: ColMut<c64>,
    vectors: Option<MatMut<c64>>,
    scratch: &mut Scratch,
) -> Result {
    let params = Default::default();
    let left = ComputeEigenvectors::No;
    let need = evd::evd_scratch::<c64>(matrix.nrows(), left, wanted(&vectors), Par::Seq, params);
    let stack = scratch.stack(need)?;
    evd::evd_cplx(matrix, values.as_diagonal_mut(), None, vectors, Par::Seq, stack, params)
        .map_err(|_| Failure::NoConvergence)
}
