//! Losses, each summed over a batch and divided by its rows.

use candle_core::{Result, Tensor};

use super::{below_largest, ln_sigmoid};

fn like(x: &Tensor, values: &[f32]) -> Result<Tensor> {
    Tensor::from_slice(values, x.shape(), x.device())
}

fn mean_of_rows(terms: Tensor) -> Result<Tensor> {
    terms.sum(1)?.mean_all()
}

pub fn cross_entropy(logits: &Tensor, targets: &[f32]) -> Result<Tensor> {
    let logits = below_largest(logits, 1)?;
    let surprise = logits.exp()?.sum_keepdim(1)?.log()?.broadcast_sub(&logits)?;
    mean_of_rows((surprise * like(&logits, targets)?)?)
}

pub fn huber(predictions: &Tensor, targets: &[f32], weights: &[f32]) -> Result<Tensor> {
    let error = (predictions - like(predictions, targets)?)?;
    let slope = error.detach().clamp(-1.0, 1.0)?;
    let rows = (&slope * (error - (&slope * 0.5)?)?)?.mean(1)?;
    (&rows * like(&rows, weights)?)?.mean_all()
}

pub fn logistic(logits: &Tensor, signed_weights: &[f32]) -> Result<Tensor> {
    let weights = like(logits, signed_weights)?;
    mean_of_rows((ln_sigmoid(&(logits * weights.sign()?)?)? * weights.abs()?.neg()?)?)
}
