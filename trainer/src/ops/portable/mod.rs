//! The operations from candle's stock ones, which exist on every device and pass gradients.

mod lagged;
mod loss;

use candle_core::{DType, Result, Tensor};
use candle_nn::ops::sigmoid;
pub use lagged::{lagged_mix, lagged_scores, taps};
pub use loss::{cross_entropy, huber, logistic};
use onset::kernel::vector::NORM_EPSILON;

use super::fused::dropout_factors;

pub fn linear(x: &Tensor, weight: &Tensor, bias: &Tensor) -> Result<Tensor> {
    // cuBLAS takes only contiguous matrices and their transposes.
    x.contiguous()?.matmul(&weight.contiguous()?.t()?)?.broadcast_add(bias)
}

pub fn silu(x: &Tensor) -> Result<Tensor> {
    x * sigmoid(x)?
}

pub fn select(logits: &Tensor, x: &Tensor) -> Result<Tensor> {
    (sigmoid(logits)? * 2.0)? * x
}

pub fn residual(state: &Tensor, change: &Tensor, dropout: f32, seed: u32) -> Result<Tensor> {
    if dropout == 0.0 {
        return state + change;
    }
    // candle's generator is shared by the shards, so its draws would depend on their timing.
    let factors = dropout_factors(change.elem_count(), dropout, seed);
    state + (change * Tensor::from_vec(factors, change.shape(), change.device())?)?
}

pub fn normalise(x: &Tensor) -> Result<Tensor> {
    x.broadcast_div(&(x.sqr()?.mean_keepdim(1)? + f64::from(NORM_EPSILON))?.sqrt()?)
}

pub fn softmax(scores: &Tensor, group: usize, gate: Option<&Tensor>) -> Result<Tensor> {
    let mut groups = scores.reshape((scores.dim(0)?, (), group))?;
    if let Some(gate) = gate {
        groups = groups.broadcast_add(&ln_sigmoid(&gate.narrow(1, 0, group)?)?.unsqueeze(1)?)?;
    }
    let weights = below_largest(&groups, 2)?.exp()?;
    weights.broadcast_div(&weights.sum_keepdim(2)?)?.reshape(scores.shape())
}

/// `x` less its largest along `dim`, which keeps a softmax in range and changes no gradient of it.
fn below_largest(x: &Tensor, dim: usize) -> Result<Tensor> {
    x.broadcast_sub(&x.detach().max_keepdim(dim)?)
}

/// ln σ(x) = m − ln(eᵐ + eᵐ⁻ˣ) for any m. With the constant m = min(x, 0) nothing overflows, and
/// the slope is right at zero too, where that of |x| is not.
fn ln_sigmoid(x: &Tensor) -> Result<Tensor> {
    let m = x.detach().minimum(0.0)?;
    &m - (m.exp()? + (&m - x)?.exp()?)?.log()?
}

/// Stirling's series at y = x + 6 (Abramowitz and Stegun 6.1.41), brought back by Γ(x + 1) = x·Γ(x).
pub fn ln_gamma(x: &Tensor) -> Result<Tensor> {
    let x = x.to_dtype(DType::F64)?;
    let factors = (1..6).try_fold(x.clone(), |product, k| product * (&x + f64::from(k))?)?;
    let y = (x + 6.0)?;
    let inverse = y.recip()?;
    let series = (inverse.sqr()?.affine(-1.0 / 360.0, 1.0 / 12.0)? * inverse)?;
    let leading = ((((&y - 0.5)? * y.log()?)? - y)? + 0.5 * std::f64::consts::TAU.ln())?;
    ((leading + series)? - factors.log()?)?.to_dtype(DType::F32)
}
