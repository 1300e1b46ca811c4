//! The singular value decomposition.
//!
//! faer's divide and conquer misorders or miscomputes the values of some matrices of low rank, such as
//! one with rows of zeros. So its result is sorted and checked, and the QR iteration redoes a bad one.

use super::bisection::{self, Row};
use super::matrix::Matrix;
use super::qr::{Qr, Target};
use crate::element::{Element, greatest_part, unit_scale};
use crate::threads::Threads;
use ndrs_faer::{Failure, Form, Result, Scratch, SingularVectors};
use ndrs_kernels::Isa;

/// Divide and conquer leaves parts smaller than this to the QR iteration.
const LEAF: usize = 32;

/// Whether the matrix is quicker to make triangular first than to make bidiagonal at once.
fn is_tall<T>(matrix: &Matrix<T>) -> bool {
    2 * matrix.rows > 3 * matrix.cols
}

/// Adds a rounding error to the diagonal. Otherwise, what is left of a matrix of low rank may shrink at
/// each step of the bidiagonalisation, until faer takes the reciprocal of a subnormal norm.
fn perturb<T: Element>(matrix: &mut Matrix<T>) {
    for col in 0..matrix.cols {
        let element = &mut matrix.column_mut(col)[col];
        *element = T::narrow(element.widen() + T::EPSILON);
    }
}

/// `-(row · form(matrix))`.
fn negated_product<T: Element>(
    row: &Matrix<T>,
    matrix: &Matrix<T>,
    form: Form,
) -> Result<Matrix<T>> {
    let cols = match form {
        Form::Plain => matrix.cols,
        Form::Adjoint => matrix.rows,
    };
    let mut product = Matrix::zeros(1, cols)?;
    T::subtract_product(product.view_mut(), row.view(), matrix.view(), form);
    Ok(product)
}

/// The distance between `first` and `sign · second`, which are rows.
fn distance<T: Element>(first: &Matrix<T>, sign: f64, second: &Matrix<T>) -> f64 {
    let difference =
        |col: usize| first.column(col)[0].widen() - second.column(col)[0].widen() * sign;
    (0..first.cols).map(|col| difference(col).norm_sqr()).sum::<f64>().sqrt()
}

/// `U S Vᴴ`, for a matrix that is not wide and whose greatest element is near 1.
pub(super) struct Svd<T> {
    pub left: Matrix<T>,
    pub values: Vec<f64>,
    pub right: Matrix<T>,
}

impl<T: Element> Svd<T> {
    /// The SVD with `left_cols` columns of `U`.
    pub fn new(threads: Threads, matrix: Matrix<T>, left_cols: usize) -> Result<Svd<T>> {
        if !is_tall(&matrix) {
            return Svd::checked(matrix, left_cols);
        }
        let Matrix { rows, cols, .. } = matrix;
        let qr = Qr::new(threads, matrix)?;
        let of_r = Svd::checked(qr.r(cols)?, cols)?;
        let mut left = Matrix::identity(rows, left_cols)?;
        for col in 0..cols {
            left.column_mut(col)[..cols].copy_from_slice(of_r.left.column(col));
        }
        qr.q().apply(threads, left.view_mut(), Target::Any)?;
        Ok(Svd { left, ..of_r })
    }

    fn checked(mut matrix: Matrix<T>, left_cols: usize) -> Result<Svd<T>> {
        let tolerance = 8.0 * (matrix.rows + 16) as f64 * T::EPSILON;
        match Svd::by_faer(&matrix, left_cols, LEAF) {
            Ok(svd) if svd.is_within(tolerance, &matrix)? => return Ok(svd),
            Err(Failure::OutOfMemory) => return Err(Failure::OutOfMemory),
            _ => perturb(&mut matrix),
        }
        let svd = Svd::by_faer(&matrix, left_cols, usize::MAX)?;
        if svd.is_within(10.0 * tolerance, &matrix)? {
            Ok(svd)
        } else {
            Err(Failure::NoConvergence)
        }
    }

    fn by_faer(matrix: &Matrix<T>, left_cols: usize, leaf: usize) -> Result<Svd<T>> {
        let Matrix { rows, cols, .. } = *matrix;
        let mut left = Matrix::zeros(rows, left_cols)?;
        let mut values = Matrix::<T>::zeros(cols, 1)?;
        let mut right = Matrix::zeros(cols, cols)?;
        let vectors = SingularVectors { left: left.view_mut(), right: right.view_mut() };
        T::svd(
            matrix.view(),
            values.view_mut().col_mut(0),
            vectors,
            leaf,
            &mut Scratch::default(),
        )?;
        let values = values.column(0).iter().map(|value| value.widen().re.abs()).collect();
        let mut svd = Svd { left, values, right };
        svd.sort();
        Ok(svd)
    }

    fn sort(&mut self) {
        for col in 0..self.values.len() {
            let mut greatest = col;
            for other in col + 1..self.values.len() {
                if self.values[other] > self.values[greatest] {
                    greatest = other;
                }
            }
            if greatest != col {
                self.values.swap(col, greatest);
                self.left.swap_columns(col, greatest);
                self.right.swap_columns(col, greatest);
            }
        }
    }

    /// Whether `Vᴴ V`, `Uᴴ U` and `Vᴴ Aᴴ` act on an irregular row as `I`, `I` and `S Uᴴ` do.
    fn is_within(&self, tolerance: f64, matrix: &Matrix<T>) -> Result<bool> {
        const GOLDEN_RATIO: f64 = 1.618033988749895;
        let mut probe = Matrix::zeros(1, matrix.cols)?;
        let mut padded = Matrix::zeros(1, self.left.cols)?;
        let mut stretched = Matrix::zeros(1, self.left.cols)?;
        for (col, value) in self.values.iter().enumerate() {
            let element = 0.5 + ((col * col) as f64 * GOLDEN_RATIO).fract();
            probe.column_mut(col)[0] = T::from_real(element);
            padded.column_mut(col)[0] = T::from_real(element);
            stretched.column_mut(col)[0] = T::from_real(element * value);
        }
        let by_right = negated_product(&probe, &self.right, Form::Adjoint)?;
        let by_left = negated_product(&padded, &self.left, Form::Adjoint)?;
        let right_error =
            distance(&probe, 1.0, &negated_product(&by_right, &self.right, Form::Plain)?);
        let left_error =
            distance(&padded, 1.0, &negated_product(&by_left, &self.left, Form::Plain)?);
        let residual = distance(
            &negated_product(&by_right, matrix, Form::Adjoint)?,
            -1.0,
            &negated_product(&stretched, &self.left, Form::Adjoint)?,
        );
        Ok(right_error <= tolerance
            && left_error <= tolerance
            && residual <= tolerance * self.values[0])
    }
}

/// The matrix, or its transpose if it is wide, and the scale that has brought it near 1.
fn upright<T: Element>(matrix: &[T], [rows, cols]: [usize; 2]) -> Result<(Matrix<T>, f64)> {
    let greatest = greatest_part(matrix);
    if greatest.is_nan() {
        return Err(Failure::NotFinite);
    }
    let scale = unit_scale(greatest);
    if rows < cols {
        return Ok((Matrix::from_columns(matrix, cols, rows, scale)?, scale));
    }
    Ok((Matrix::from_rows(matrix, rows, cols, scale)?, scale))
}

/// Writes as many singular vectors as there is room for.
pub(super) fn svd<T: Element>(
    threads: Threads,
    matrix: &[T],
    [rows, cols]: [usize; 2],
    values_out: &mut [T::Real],
    left_out: &mut [T],
    right_out: &mut [T],
) -> Result {
    let (matrix, scale) = upright(matrix, [rows, cols])?;
    let is_wide = rows < cols;
    let left_cols = if is_wide { right_out.len() / cols } else { left_out.len() / rows };
    let mut svd = Svd::new(threads, matrix, left_cols)?;
    for (out, value) in values_out.iter_mut().zip(&svd.values) {
        *out = T::Real::from_real(value / scale);
    }

    // `A` is `U S Vᴴ`. If it is `Aᵀ` that is, then `A` is `conj(V) S Uᵀ`.
    for element in svd.right.elements_mut() {
        *element = element.conjugate();
    }
    let (columns, rows) = if is_wide { (svd.right, svd.left) } else { (svd.left, svd.right) };
    columns.write_rows(left_out);
    rows.write_columns(right_out);
    Ok(())
}

/// The tridiagonal matrix whose eigenvalues are the singular values and their negatives. Its diagonal
/// is zero, and beside that lie the elements of the bidiagonal form, from its two diagonals in turn.
fn golub_kahan_form<T: Element>(threads: Threads, mut matrix: Matrix<T>) -> Result<Vec<Row>> {
    let cols = matrix.cols;
    if is_tall(&matrix) {
        matrix = Qr::new(threads, matrix)?.r(cols)?;
    }
    let mut left_factors = Matrix::zeros(1, cols)?;
    let mut right_factors = Matrix::zeros(1, cols - 1)?;
    let scratch = &mut Scratch::default();
    T::bidiagonalise(
        matrix.view_mut(),
        left_factors.view_mut(),
        right_factors.view_mut(),
        scratch,
    )?;
    let row = |element: T| Row { diagonal: 0.0, left_squared: element.widen().norm_sqr() };
    let mut rows = Vec::new();
    for col in 0..cols {
        let column = matrix.column(col);
        rows.push(row(if col == 0 { T::zeroed() } else { column[col - 1] }));
        rows.push(row(column[col]));
    }
    Ok(rows)
}

pub(super) fn singular_values<T: Element>(
    isa: Isa,
    threads: Threads,
    matrix: &[T],
    shape: [usize; 2],
    values: &mut [T::Real],
) -> Result {
    let is_finite = |rows: &[Row]| rows.iter().all(|row| row.left_squared.is_finite());
    let (scaled, scale) = upright(matrix, shape)?;
    let mut rows = golub_kahan_form(threads, scaled)?;
    if !is_finite(&rows) {
        let (mut scaled, _) = upright(matrix, shape)?;
        perturb(&mut scaled);
        rows = golub_kahan_form(threads, scaled)?;
        if !is_finite(&rows) {
            return Err(Failure::NoConvergence);
        }
    }
    bisection::eigenvalues(isa, threads, &rows, values)?;
    values.reverse();
    for value in values {
        *value = value.scaled(scale.recip());
    }
    Ok(())
}
