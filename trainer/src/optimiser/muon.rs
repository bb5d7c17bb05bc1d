//! Muon's Newton-Schulz iteration: X ← FX, where F = a + bA + cA², and A = XXᵀ is taken over the
//! shorter side.

use candle_core::Result;
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, ColRef, Mat, MatRef, Par};

use crate::device;
use crate::ops::{self, product};

/// a, b and c, and how often they are applied.
const COEFFICIENTS: [f32; 3] = [3.4445, -4.775, 2.0315];
const ITERATIONS: usize = 5;

/// The matrix with its singular values brought near one.
pub fn orthogonalised(mut x: Vec<f32>, rows: usize, columns: usize) -> Result<Vec<f32>> {
    let factor = 1.0 / (ColRef::from_slice(&x).norm_l2() + 1e-12);
    x.iter_mut().for_each(|value| *value *= factor);
    if device::is_fused() {
        Ok(iterate(MatRef::from_row_major_slice(&x, rows, columns)))
    } else {
        iterate_on_device(x, rows, columns)
    }
}

fn iterate_on_device(x: Vec<f32>, rows: usize, columns: usize) -> Result<Vec<f32>> {
    let turn = |x: candle_core::Tensor| if rows <= columns { Ok(x) } else { x.t()?.contiguous() };
    let (mut x, [a, b, c]) = (turn(ops::matrix(x, columns)?)?, COEFFICIENTS.map(f64::from));
    for _ in 0..ITERATIONS {
        let gram = x.matmul(&x.t()?)?;
        let factor = ((gram.matmul(&gram)? * c)? + (gram * b)?)?;
        x = (factor.matmul(&x)? + (x * a)?)?;
    }
    ops::values(&turn(x)?)
}

/// The same in under half the arithmetic. The next A is FAF, so X is needed only at both ends. In
/// between, every matrix is a polynomial in the first A, so every product is symmetric.
fn iterate(x: MatRef<f32>) -> Vec<f32> {
    let is_wide = x.nrows() <= x.ncols();
    let wide = if is_wide { x } else { x.transpose() };
    let mut gram = symmetric_product(wide, wide.transpose());
    let mut factor = polynomial(&gram);
    let mut whole = factor.clone();
    for _ in 1..ITERATIONS {
        let half = symmetric_product(factor.as_ref(), gram.as_ref());
        gram = symmetric_product(factor.as_ref(), half.as_ref());
        factor = polynomial(&gram);
        whole = symmetric_product(factor.as_ref(), whole.as_ref());
    }
    // Transposing changes no value here, and gives the layout that is multiplied fastest.
    let whole = whole.transpose();
    if is_wide { product(whole, x) } else { product(x, whole) }
}

/// F
fn polynomial(gram: &Mat<f32>) -> Mat<f32> {
    let [a, b, c] = COEFFICIENTS;
    let mut factor = symmetric_product(gram.as_ref(), gram.as_ref());
    for at in 0..gram.ncols() {
        let column = factor.col_as_slice_mut(at);
        column.iter_mut().zip(gram.col_as_slice(at)).for_each(|(f, gram)| *f = c * *f + b * gram);
        column[at] += a;
    }
    factor
}

/// `a·b`, if that is symmetric: one triangle is computed, and mirrored.
fn symmetric_product(a: MatRef<f32>, b: MatRef<f32>) -> Mat<f32> {
    /// Columns that are mirrored together, so that each cache line is fetched once.
    const STRIP: usize = 16;
    let (side, full) = (a.nrows(), BlockStructure::Rectangular);
    let (mut result, lower) = (Mat::zeros(side, side), BlockStructure::TriangularLower);
    matmul(&mut result, lower, Accum::Replace, a, full, b, full, 1.0, Par::Seq);
    for first in (0..side).step_by(STRIP) {
        for row in first..side {
            for column in first..row.min(first + STRIP) {
                result[(column, row)] = result[(row, column)];
            }
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{generator, normal};

    #[test]
    fn orthogonalising_brings_singular_values_near_one() {
        for (rows, columns) in [(16, 48), (48, 16)] {
            let mut random = generator(0, "test", 0);
            let given: Vec<f32> = (0..rows * columns).map(|_| 50.0 * normal(&mut random)).collect();
            let body = || orthogonalised(given.clone(), rows, columns).unwrap();
            let x = body();
            for other in device::tests::on_each_device(body) {
                assert!(x.iter().zip(other).all(|(x, other)| (x - other).abs() < 1e-4));
            }
            let values = MatRef::from_row_major_slice(&x, rows, columns).singular_values().unwrap();
            assert!(values.iter().all(|value| (0.6..1.25).contains(value)), "{values:?}");
        }
    }

    /// Gradients are like this, and working on A squares how badly they are conditioned.
    #[test]
    fn a_matrix_of_nearly_rank_one_comes_out_as_by_the_plain_iteration() {
        let (rows, columns, mut random) = (64, 192, generator(0, "test", 0));
        let mut draw = |count| (0..count).map(|_| normal(&mut random)).collect::<Vec<_>>();
        let (left, right, noise) = (draw(rows), draw(columns), draw(rows * columns));
        let value = |at: usize| left[at / columns] * right[at % columns] + 0.01 * noise[at];
        let body = || orthogonalised((0..noise.len()).map(value).collect(), rows, columns).unwrap();
        let x = body();
        for plain in device::tests::on_each_device(body) {
            let [x, plain] = [&x, &plain].map(|values| ColRef::from_slice(values));
            assert!((x - plain).norm_l2() < 3e-3 * plain.norm_l2());
        }
    }
}
