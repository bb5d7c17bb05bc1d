//! A Gaussian posterior over the teacher's last layer (the paper's equations 5 and 6).
//!
//! The curvature is the generalised Gauss-Newton matrix, H = Σ (diag p − p·pᵀ) ⊗ φ·φᵀ, where φ is a
//! frame's last hidden layer with a one appended for the bias.

use anyhow::{Result, anyhow};
use faer::{Mat, MatRef, Side};

use crate::random::{Random, normal};

/// The most parameters for which the full matrix is used. Beyond, it is Kronecker-factored.
pub const FULL_LIMIT: usize = 1200;

/// The eigenvectors of the curvature.
enum Basis {
    Full(Mat<f64>),
    /// Over classes and over inputs.
    Factored(Mat<f64>, Mat<f64>),
}

/// Over the layer as a matrix with a row for each class and the bias as its last column.
pub struct Posterior {
    mean: Mat<f64>,
    basis: Basis,
    /// The standard deviation along each eigenvector.
    spreads: Vec<f64>,
}

/// The eigenvectors and eigenvalues of a positive semi-definite matrix.
pub fn eigen(matrix: &Mat<f64>) -> Result<(Mat<f64>, Vec<f64>)> {
    let found = matrix
        .self_adjoint_eigen(Side::Lower)
        .map_err(|_| anyhow!("an eigendecomposition did not converge"))?;
    Ok((
        found.U().to_owned(),
        found.S().column_vector().iter().map(|value| value.max(0.0)).collect(),
    ))
}

/// The prior precision λ that maximises the marginal likelihood, given the curvature's eigenvalues
/// and the squared length of the weights: the fixed point of λ = Σ e/(e + λ) / |θ|² (MacKay, 1992).
pub fn prior_precision(curvatures: &[f64], squared_length: f64) -> f64 {
    let improve = |prior: f64, _| {
        (curvatures.iter().map(|e| e / (e + prior)).sum::<f64>() / squared_length).clamp(1e-3, 1e6)
    };
    (0..50).fold(1.0, improve)
}

impl Posterior {
    /// Fits to the rows of `inputs` (φ) and `p`, each of which stands for `weight` training frames.
    pub fn fit(
        mean: Mat<f64>,
        inputs: MatRef<f64>,
        p: MatRef<f64>,
        weight: f64,
        full_limit: usize,
    ) -> Result<Self> {
        let (frames, classes, width) = (inputs.nrows(), mean.nrows(), mean.ncols());
        let (basis, curvatures) = if classes * width <= full_limit {
            let mut curvature = Mat::zeros(classes * width, classes * width);
            for first in (0..frames).step_by(1024) {
                let rows = 1024.min(frames - first);
                let outer = Mat::from_fn(rows, classes * width, |n, at| {
                    p[(first + n, at / width)] * inputs[(first + n, at % width)]
                });
                curvature -= outer.transpose() * &outer;
                let diagonal = outer.transpose() * inputs.subrows(first, rows);
                for class in 0..classes {
                    let mut block =
                        curvature.submatrix_mut(class * width, class * width, width, width);
                    block += diagonal.subrows(class * width, width);
                }
            }
            let (vectors, values) = eigen(&(curvature * weight))?;
            (Basis::Full(vectors), values)
        } else {
            let mut over_classes = -(p.transpose() * p);
            (0..classes).for_each(|class| over_classes[(class, class)] += p.col(class).sum());
            let (class_vectors, class_values) = eigen(&(over_classes * (weight / frames as f64)))?;
            let (input_vectors, input_values) = eigen(&(inputs.transpose() * inputs))?;
            let values = class_values.iter().flat_map(|a| input_values.iter().map(move |b| a * b));
            (Basis::Factored(class_vectors, input_vectors), values.collect())
        };
        let prior = prior_precision(&curvatures, mean.squared_norm_l2());
        Ok(Self {
            mean,
            basis,
            spreads: curvatures.iter().map(|e| (e + prior).sqrt().recip()).collect(),
        })
    }

    /// One last layer.
    pub fn draw(&self, random: &mut Random) -> Mat<f64> {
        let (classes, width) = (self.mean.nrows(), self.mean.ncols());
        let noise: Vec<f64> =
            self.spreads.iter().map(|spread| spread * f64::from(normal(random))).collect();
        let change = match &self.basis {
            Basis::Full(vectors) => {
                let flat = vectors * MatRef::from_column_major_slice(&noise, noise.len(), 1);
                Mat::from_fn(classes, width, |class, input| flat[(class * width + input, 0)])
            }
            Basis::Factored(a, b) => {
                a * MatRef::from_row_major_slice(&noise, classes, width) * b.transpose()
            }
        };
        &self.mean + change
    }
}

#[cfg(test)]
mod tests {
    use faer::linalg::solvers::DenseSolveCore;

    use super::*;
    use crate::random::generator;

    const CLASSES: usize = 3;
    const WIDTH: usize = 2;

    fn softmax(logits: Mat<f64>) -> Mat<f64> {
        let sum = |n: usize| logits.row(n).iter().map(|logit| logit.exp()).sum::<f64>();
        Mat::from_fn(logits.nrows(), CLASSES, |n, class| logits[(n, class)].exp() / sum(n))
    }

    /// The Hessian of the summed cross-entropy by finite differences. For a last layer it equals the
    /// Gauss-Newton matrix, and only the log-partition term has one.
    fn hessian(mean: &Mat<f64>, inputs: &Mat<f64>) -> Mat<f64> {
        const STEP: f64 = 1e-3;
        let loss = |moves: [(usize, f64); 2]| {
            let mut layer = mean.clone();
            moves.iter().for_each(|&(at, sign)| layer[(at / WIDTH, at % WIDTH)] += sign * STEP);
            (inputs * layer.transpose())
                .row_iter()
                .map(|row| row.iter().map(|x| x.exp()).sum::<f64>().ln())
                .sum::<f64>()
        };
        let second = |i, j| {
            [(1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0)]
                .map(|(a, b)| a * b * loss([(i, a), (j, b)]))
        };
        Mat::from_fn(CLASSES * WIDTH, CLASSES * WIDTH, |i, j| {
            second(i, j).iter().sum::<f64>() / (4.0 * STEP * STEP)
        })
    }

    #[test]
    fn draws_have_the_inverse_hessian_as_their_covariance() {
        let mut random = generator(0, "test", 0);
        let inputs =
            Mat::from_fn(
                40,
                WIDTH,
                |_, at| if at == 0 { f64::from(normal(&mut random)) } else { 1.0 },
            );
        // The factored form is exact when every frame has the same p: when only the biases are set.
        for (slope, full_limit) in [(0.7, FULL_LIMIT), (0.0, 0)] {
            let mean = Mat::from_fn(CLASSES, WIDTH, |class, at| {
                (class as f64 - 0.8) * if at == 0 { slope } else { 0.9 }
            });
            let p = softmax(&inputs * mean.transpose());
            let posterior =
                Posterior::fit(mean.clone(), inputs.as_ref(), p.as_ref(), 2.0, full_limit).unwrap();

            let hessian = hessian(&mean, &inputs) * 2.0;
            let prior = prior_precision(&eigen(&hessian).unwrap().1, mean.squared_norm_l2());
            let expected =
                (hessian + Mat::<f64>::identity(6, 6) * prior).partial_piv_lu().inverse();
            let draws: Vec<Mat<f64>> =
                (0..60_000).map(|_| posterior.draw(&mut random) - &mean).collect();
            let flat =
                Mat::from_fn(draws.len(), 6, |draw, at| draws[draw][(at / WIDTH, at % WIDTH)]);
            let error = flat.transpose() * &flat * (1.0 / draws.len() as f64) - &expected;
            assert!(error.norm_l2() < 0.02 * expected.norm_l2());
        }
    }

    #[test]
    fn the_prior_maximises_the_marginal_likelihood() {
        let (curvatures, length) = ([0.0, 0.3, 5.0, 80.0, 900.0], 2.5);
        let evidence = |prior: f64| {
            curvatures.iter().map(|e| (prior / (e + prior)).ln()).sum::<f64>() - prior * length
        };
        let best = prior_precision(&curvatures, length);
        assert!(evidence(best) > evidence(best * 1.02) && evidence(best) > evidence(best / 1.02));
    }
}
