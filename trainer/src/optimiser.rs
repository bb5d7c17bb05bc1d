//! Muon for the hidden matrices and AdamW for the rest, with state that a checkpoint can hold.

use candle_core::Result;
use faer::MatRef;
use onset::Weights;
use onset::student::Tensor;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::device;
use crate::ops::{self, product};

const MOMENTUM: f32 = 0.9;
const SQUARE_MOMENTUM: f32 = 0.99;
/// The share of the steps over which the rate rises. It then falls to zero.
const WARM_UP: f32 = 0.05;
/// Muon's a, b and c, and how often they are applied.
const COEFFICIENTS: [f32; 3] = [3.4445, -4.775, 2.0315];
const ITERATIONS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Optimiser {
    pub adam_rate: f32,
    /// Zero gives the hidden matrices to Adam too.
    pub muon_rate: f32,
    pub weight_decay: f32,
    /// Whether the rate rises and falls. If not, the decay is also Adam's own L2 term, as in the paper.
    pub scheduled: bool,
}

impl Default for Optimiser {
    fn default() -> Self {
        Self { adam_rate: 3e-3, muon_rate: 0.02, weight_decay: 0.2, scheduled: true }
    }
}

/// The running means of each tensor's gradient and of its square, end to end.
pub fn moments(weights: &Weights) -> Weights {
    let mut moments = Weights::default();
    for (name, tensor) in &weights.0 {
        moments.insert(name, &[2, tensor.values.len()], vec![0.0; 2 * tensor.values.len()]);
    }
    moments
}

impl Optimiser {
    /// Takes step number `step` of `steps`. The gradients are in the order of the weights.
    pub fn update(
        &self,
        weights: &mut Weights,
        moments: &mut Weights,
        gradients: Vec<Option<Vec<f32>>>,
        step: usize,
        steps: usize,
    ) -> Result<()> {
        let progress = (step + 1) as f32 / (steps + 1) as f32;
        let pace = if self.scheduled {
            (progress / WARM_UP).min((1.0 - progress) / (1.0 - WARM_UP))
        } else {
            1.0
        };
        let tensors = weights.0.iter_mut().zip(moments.0.values_mut()).zip(gradients);
        let tensors: Vec<_> =
            tensors.filter_map(|(tensor, gradient)| Some((tensor, gradient?))).collect();
        tensors.into_par_iter().with_max_len(1).try_for_each(
            |(((name, tensor), moments), gradient)| {
                self.update_one(name, tensor, &mut moments.values, gradient, step, pace)
            },
        )
    }

    fn update_one(
        &self,
        name: &str,
        tensor: &mut Tensor,
        moments: &mut [f32],
        mut gradient: Vec<f32>,
        step: usize,
        pace: f32,
    ) -> Result<()> {
        let is_matrix = name.ends_with(".weight");
        let mut decay = if is_matrix { self.weight_decay } else { 0.0 };
        if !self.scheduled {
            gradient
                .iter_mut()
                .zip(&tensor.values)
                .for_each(|(gradient, weight)| *gradient += decay * weight);
            decay = 0.0;
        }
        let (means, squares) = moments.split_at_mut(gradient.len());
        means
            .iter_mut()
            .zip(&gradient)
            .for_each(|(mean, gradient)| *mean += (1.0 - MOMENTUM) * (gradient - *mean));
        let is_hidden = is_matrix && (name.contains(".conv.") || name.contains(".block."));
        let rate = if is_hidden && self.muon_rate > 0.0 {
            // Nesterov's look ahead.
            gradient
                .iter_mut()
                .zip(&*means)
                .for_each(|(gradient, mean)| *gradient += MOMENTUM * (mean - *gradient));
            gradient = orthogonalised(gradient, tensor.shape[0], tensor.shape[1])?;
            self.muon_rate
        } else {
            let [first, second] =
                [MOMENTUM, SQUARE_MOMENTUM].map(|beta| 1.0 - beta.powi(step as i32 + 1));
            for ((gradient, mean), square) in gradient.iter_mut().zip(&*means).zip(squares) {
                *square += (1.0 - SQUARE_MOMENTUM) * (*gradient * *gradient - *square);
                *gradient = mean / first / ((*square / second).sqrt() + 1e-8);
            }
            self.adam_rate
        };
        for (weight, direction) in tensor.values.iter_mut().zip(gradient) {
            *weight -= rate * pace * (direction + decay * *weight);
        }
        Ok(())
    }
}

/// The matrix with its singular values brought near one, by Muon's Newton-Schulz iteration:
/// X ← aX + (bA + cA²)X, where A = XXᵀ is taken over the shorter side.
fn orthogonalised(mut x: Vec<f32>, rows: usize, columns: usize) -> Result<Vec<f32>> {
    let norm = x.iter().map(|value| value * value).sum::<f32>().sqrt() + 1e-12;
    x.iter_mut().for_each(|value| *value /= norm);
    if device::is_fused() {
        Ok(iterate(x, rows, columns))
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

fn iterate(mut x: Vec<f32>, rows: usize, columns: usize) -> Vec<f32> {
    let side = rows.min(columns);
    for _ in 0..ITERATIONS {
        let matrix = MatRef::from_row_major_slice(&x, rows, columns);
        let wide = if rows <= columns { matrix } else { matrix.transpose() };
        let gram = product(wide, wide.transpose());
        let square = MatRef::from_row_major_slice(&gram, side, side);
        let mut factor = product(square, square);
        factor
            .iter_mut()
            .zip(&gram)
            .for_each(|(f, gram)| *f = COEFFICIENTS[2] * *f + COEFFICIENTS[1] * gram);
        factor.iter_mut().step_by(side + 1).for_each(|diagonal| *diagonal += COEFFICIENTS[0]);
        let factor = MatRef::from_row_major_slice(&factor, side, side);
        x = if rows <= columns { product(factor, matrix) } else { product(matrix, factor) };
    }
    x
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
}
