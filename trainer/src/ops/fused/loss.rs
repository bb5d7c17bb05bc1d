//! Losses, each summed over a batch and divided by its rows.

use candle_core::{Result, Tensor};
use onset::kernel::Vector;
use onset::kernel::vector::exponentiate;
use onset::{Kernel, with_isa};

use super::{Fused, Gradients, View, apply};

/// A loss against constants. Its slopes are found with its value, so they are what is kept.
struct Loss {
    value: f32,
    slopes: Vec<f32>,
    /// What the slopes are yet to be multiplied by.
    share: f32,
}

impl Fused for Loss {
    fn forward(&self, [x, ..]: [View; 3]) -> Vec<f32> {
        vec![self.value; x.rows()]
    }

    fn backward(&self, _: [View; 3], _: View, dy: View) -> Gradients {
        let scale = self.share * dy.values.iter().sum::<f32>();
        [Some(self.slopes.iter().map(|slope| slope * scale).collect()), None, None]
    }
}

/// `of_row` turns a row of `x` into its slopes, in place, and returns its loss.
fn loss(x: &Tensor, mut of_row: impl FnMut(usize, &mut [f32]) -> f32) -> Result<Tensor> {
    let ((rows, columns), mut slopes) = (x.dims2()?, super::values(x)?);
    let sum: f64 = slopes
        .chunks_mut(columns)
        .enumerate()
        .map(|(row, values)| f64::from(of_row(row, values)))
        .sum();
    let share = 1.0 / (rows * rows) as f32;
    apply(Loss { value: sum as f32 * share, slopes, share }, &[x])?.sum_all()
}

pub fn cross_entropy(logits: &Tensor, targets: &[f32]) -> Result<Tensor> {
    let mut weights = Vector::zeros(logits.dim(1)?);
    loss(logits, |row, logits| {
        let targets = &targets[row * logits.len()..][..logits.len()];
        weights.fill(f32::MIN);
        weights[..logits.len()].copy_from_slice(logits);
        let (largest, sum) = with_isa!(Kernel::best(), isa => exponentiate(isa, &mut weights));
        let log_sum = largest + sum.ln();
        let (total, mut value) = (targets.iter().sum::<f32>(), 0.0);
        for ((logit, target), weight) in logits.iter_mut().zip(targets).zip(weights.iter()) {
            value += target * (log_sum - *logit);
            *logit = total * weight / sum - target;
        }
        value
    })
}

pub fn huber(predictions: &Tensor, targets: &[f32], weights: &[f32]) -> Result<Tensor> {
    let mut terms = Vector::zeros(predictions.dim(1)?);
    loss(predictions, |row, predictions| {
        let weight = weights[row] / predictions.len() as f32;
        let targets = &targets[row * predictions.len()..];
        // The terms are summed apart, which lets the compiler vectorise this.
        for ((prediction, target), term) in predictions.iter_mut().zip(targets).zip(&mut *terms) {
            let error = *prediction - target;
            let slope = error.clamp(-1.0, 1.0);
            (*term, *prediction) = (slope * (error - 0.5 * slope), weight * slope);
        }
        weight * terms.iter().sum::<f32>()
    })
}

pub fn logistic(logits: &Tensor, signed_weights: &[f32]) -> Result<Tensor> {
    loss(logits, |row, logits| {
        let weights = &signed_weights[row * logits.len()..];
        let term = |(logit, weight): (&mut f32, &f32)| {
            let margin = *logit * weight.signum();
            *logit = -weight / (1.0 + margin.exp());
            weight.abs() * ((-margin).max(0.0) + (-margin.abs()).exp().ln_1p())
        };
        logits.iter_mut().zip(weights).map(term).sum()
    })
}
