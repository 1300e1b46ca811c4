//! What to compute, the shapes of its results, and its cost.

/// The type of the matrices' elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Number {
    Float32,
    Float64,
    Complex64,
    Complex128,
}

/// How many vectors of a basis to compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    /// None.
    None,
    /// As many as the shorter side of the matrix.
    Reduced,
    /// A square matrix of them.
    Full,
}

/// A computation on one matrix. Each names the [`Outputs`] that it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// The lower Cholesky factor in `left`, from the lower triangle.
    Cholesky,
    /// The determinant in `left`.
    Determinant,
    /// The determinant's sign in `left`, and the logarithm of its magnitude in `values`.
    LogDeterminant,
    /// The inverse in `left`.
    Inverse,
    /// The solution in `left`, for a right-hand side with this many columns.
    Solve(usize),
    /// `Q` in `left`, and `R` in `right`.
    Qr(Vectors),
    /// The ascending eigenvalues of a Hermitian matrix, from its lower triangle, in `values`, and the
    /// eigenvectors in `left`.
    Eigh(Vectors),
    /// Complex eigenvalues in `values`, and complex eigenvectors in `left`.
    Eig(Vectors),
    /// `U` in `left`, the descending singular values in `values`, and `Vᴴ` in `right`.
    Svd(Vectors),
}

/// One thing for each of a task's results.
#[derive(Clone, Copy, Debug)]
pub struct Outputs<T> {
    /// A real number or vector, unless the task says otherwise.
    pub values: T,
    /// The only matrix, or the factor on the left.
    pub left: T,
    /// The factor on the right.
    pub right: T,
}

/// The shape of a result for one matrix.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    /// The task has no such result.
    Absent,
    /// One number.
    Scalar,
    /// This many numbers.
    Vector(usize),
    /// Rows and columns.
    Matrix(usize, usize),
}

impl Extent {
    /// The number of elements.
    pub(crate) fn size(self) -> usize {
        match self {
            Extent::Absent => 0,
            Extent::Scalar => 1,
            Extent::Vector(len) => len,
            Extent::Matrix(rows, cols) => rows.saturating_mul(cols),
        }
    }
}

/// The bytes of some dense, row-major and aligned matrices, and of their results.
pub struct Batch<'a> {
    /// The number of matrices.
    pub count: usize,
    /// The matrices.
    pub matrices: &'a [u8],
    /// A right-hand side for each, or nothing if the task is not [`Task::Solve`].
    pub right_sides: &'a [u8],
    /// Room for the results.
    pub outputs: Outputs<&'a mut [u8]>,
}

/// How a batch is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Several small matrices at once, in the lanes of vectors.
    SideBySide,
    /// One matrix at a time, by blocked algorithms.
    OneByOne,
}

/// Side by side, a matrix or a result with more elements than this would not stay in the cache.
const MOST_ELEMENTS_SIDE_BY_SIDE: usize = 32 * 32;
/// Fewer matrices than this leave most lanes idle, which pays only if they are tiny.
const LEAST_COUNT_SIDE_BY_SIDE: usize = 4;

/// A task for matrices of one shape. They are square, unless the task is a QR or an SVD.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Problem {
    pub task: Task,
    pub number: Number,
    pub rows: usize,
    pub cols: usize,
}

impl Problem {
    /// The shapes of the results for one matrix.
    pub fn extents(&self) -> Outputs<Extent> {
        use Extent::{Absent, Matrix, Scalar, Vector};
        let Problem { task, rows, cols, .. } = *self;
        let short = rows.min(cols);
        let (values, left, right) = match task {
            Task::Cholesky | Task::Inverse => (Absent, Matrix(rows, cols), Absent),
            Task::Determinant => (Absent, Scalar, Absent),
            Task::LogDeterminant => (Scalar, Scalar, Absent),
            Task::Solve(right_cols) => (Absent, Matrix(rows, right_cols), Absent),
            Task::Qr(Vectors::None) => (Absent, Absent, Matrix(short, cols)),
            Task::Qr(Vectors::Reduced) => (Absent, Matrix(rows, short), Matrix(short, cols)),
            Task::Qr(Vectors::Full) => (Absent, Matrix(rows, rows), Matrix(rows, cols)),
            Task::Eigh(Vectors::None) | Task::Eig(Vectors::None) | Task::Svd(Vectors::None) => {
                (Vector(short), Absent, Absent)
            }
            Task::Eigh(_) | Task::Eig(_) => (Vector(rows), Matrix(rows, rows), Absent),
            Task::Svd(Vectors::Reduced) => {
                (Vector(short), Matrix(rows, short), Matrix(short, cols))
            }
            Task::Svd(Vectors::Full) => (Vector(short), Matrix(rows, rows), Matrix(cols, cols)),
        };
        Outputs { values, left, right }
    }

    /// The quicker method for `count` matrices. Choose it before a batch is shared among threads, so
    /// that their number does not change a result.
    pub fn method(&self, count: usize) -> Method {
        let Outputs { left, right, .. } = self.extents();
        let elements = self.rows.saturating_mul(self.cols).max(left.size()).max(right.size());
        let most_elements = match self.task {
            Task::Eig(_) => 0,
            _ if count >= LEAST_COUNT_SIDE_BY_SIDE => MOST_ELEMENTS_SIDE_BY_SIDE,
            Task::Eigh(_) | Task::Svd(_) => 6 * 6,
            _ => 16 * 16,
        };
        if elements <= most_elements { Method::SideBySide } else { Method::OneByOne }
    }

    /// The rough cost of one matrix, as the bytes that could be moved in that time.
    pub fn work(&self) -> usize {
        let passes = match self.task {
            Task::Cholesky | Task::Determinant | Task::LogDeterminant => 1,
            Task::Inverse | Task::Solve(_) | Task::Qr(_) => 3,
            Task::Eigh(_) | Task::Svd(_) => 20,
            Task::Eig(_) => 200,
        };
        let elements = self.rows.saturating_mul(self.cols).max(self.extents().left.size());
        // A short loop costs about as much again as 16 of its steps.
        let steps = self.rows.min(self.cols) + 16;
        elements.saturating_mul(steps).saturating_mul(passes)
    }
}
