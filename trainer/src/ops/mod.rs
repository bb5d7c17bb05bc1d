//! The network's operations and losses. Every tensor is a matrix with a row for each frame.
//!
//! Each exists twice: `fused` is fast on the CPU, and `portable` runs on any of candle's devices.

mod fused;
mod portable;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use candle_core::{Result, Tensor};
pub use fused::{gradients, product, sum};

use crate::device;

/// Declares operations that go to the implementation for the device in use.
macro_rules! operations {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        pub fn $name($($argument: $type),*) -> Result<Tensor> {
            if device::is_fused() {
                fused::$name($($argument),*)
            } else {
                portable::$name($($argument),*)
            }
        }
    )*};
}

operations! {
    /// `x·weightᵀ + bias`
    fn linear(x: &Tensor, weight: &Tensor, bias: &Tensor);
    /// Each row as `[x(t − 2d), x(t − d), x(t)]`.
    fn taps(x: &Tensor, chunks: &Chunks, dilation: usize);
    /// scale·query[t]·key[t − lag] + bias[head, lag], for each head and lag of `bias`.
    fn lagged_scores(query: &Tensor, key: &Tensor, bias: &Tensor, scale: f32, chunks: &Chunks);
    /// Σ weights[t, head, lag]·values[t − lag, head]
    fn lagged_mix(weights: &Tensor, values: &Tensor, heads: usize, chunks: &Chunks);
    /// softmax(scores + ln σ(gate)) within each `group` columns, which are whole vectors. Every
    /// group takes the gate's first columns.
    fn softmax(scores: &Tensor, group: usize, gate: Option<&Tensor>);
    /// `x·σ(x)`
    fn silu(x: &Tensor);
    /// `2·σ(logits)·x`
    fn select(logits: &Tensor, x: &Tensor);
    /// `state + change`, with a share of `change` dropped at random.
    fn residual(state: &Tensor, change: &Tensor, dropout: f32, seed: u32);
    /// Divides each row, of whole vectors, by its root mean square.
    fn normalise(x: &Tensor);
    /// ln Γ(x)
    fn ln_gamma(x: &Tensor);
    /// The rows' mean of −Σ target·ln softmax(logits). A row of `targets` sums to its weight.
    fn cross_entropy(logits: &Tensor, targets: &[f32]);
    /// The rows' mean of each one's weight times its mean smooth L1 error.
    fn huber(predictions: &Tensor, targets: &[f32], weights: &[f32]);
    /// The rows' mean of their logits' weighted log losses. A positive weight means yes, and a
    /// negative one no.
    fn logistic(logits: &Tensor, signed_weights: &[f32]);
}

/// How a batch's rows divide into runs of consecutive frames.
#[derive(Clone, Debug)]
pub struct Chunks {
    pub lengths: Arc<[usize]>,
    /// Whether a look before a chunk's first row wraps to its last, as in a Transformer that sees a
    /// whole window. Otherwise it finds the first row, a mean frame that stands for a fresh history.
    pub wrap: bool,
}

impl Chunks {
    pub fn causal(lengths: impl Into<Arc<[usize]>>) -> Self {
        Self { lengths: lengths.into(), wrap: false }
    }

    /// The rows of each chunk.
    pub fn ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end))
    }

    /// The row that is read for `position`, which may lie before a chunk of this length.
    #[inline(always)]
    fn source(&self, position: isize, length: usize) -> usize {
        (if self.wrap { position.rem_euclid(length as isize) } else { position.max(0) }) as usize
    }
}

/// A matrix of `values` with this many columns, on the device in use.
pub fn matrix(values: Vec<f32>, columns: usize) -> Result<Tensor> {
    Tensor::from_vec(values, ((), columns), &device::current())
}

/// A tensor's values in row-major order.
pub fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.flatten_all()?.to_vec1()
}
