//! Linear algebra, as in `numpy.linalg`.
//!
//! The last two axes of a tensor are a matrix, and any others are a batch. Integers are computed as
//! float64, and narrow floats as float32. A matrix that has no answer gives [`Error::LinAlg`]. A
//! tensor on a GPU is copied to main memory for a decomposition, and the results are copied back.
//!
//! ```
//! use ndrs::linalg::{self, Basis};
//! use ndrs::tensor;
//!
//! let a = tensor![[2.0, 1.0], [0.0, 4.0]];
//! assert_eq!(linalg::solve(&a, &tensor![4.0, 8.0])?.to_vec::<f64>()?, [1.0, 2.0]);
//! assert_eq!(linalg::det(&a)?.to_vec::<f64>()?, [8.0]);
//! assert_eq!(linalg::svd(&a, Basis::Reduced)?.s.shape(), [2]);
//! assert!(matches!(linalg::inv(&(&a * 0)?), Err(ndrs::Error::LinAlg(_))));
//! # Ok::<(), ndrs::Error>(())
//! ```
//!
//! Products and diagonals are methods, such as [`Tensor::matmul`](crate::Tensor::matmul).
//!
//! [`Error::LinAlg`]: crate::Error::LinAlg

mod batch;
mod cross;
mod decompose;
mod norm;
mod rank;
mod square;

pub use cross::cross;
pub use decompose::{
    Basis, Eigen, Qr, Svd, Triangle, cholesky, eig, eigh, eigvals, eigvalsh, qr, qr_r, svd, svdvals,
};
pub use norm::{MatrixNorm, cond, matrix_norm, vector_norm};
pub use rank::{Cutoff, LeastSquares, lstsq, matrix_rank, pinv};
pub use square::{LogDeterminant, det, inv, matrix_power, slogdet, solve};
