//! The streaming network over whole chunks at once. The runtime computes the same, a frame at a time.

use candle_core::{Result, Tensor};
use onset::kernel::vector::padded;
use onset::student::TrunkShape;
use rand::RngExt;

use crate::ops::{self, Chunks};
use crate::parameters::Parameters;
use crate::random::Random;

/// A score so low that a softmax ignores it.
pub const EXCLUDED: f32 = -1e30;

/// The share of each residual change that is dropped, and where the choice comes from.
pub struct Dropout<'a>(pub f32, pub Option<&'a mut Random>);

impl Dropout<'_> {
    pub const NONE: Self = Self(0.0, None);

    fn add(&mut self, state: &Tensor, change: &Tensor) -> Result<Tensor> {
        ops::residual(state, change, self.0, self.1.as_mut().map_or(0, |random| random.random()))
    }
}

/// The logits of the mask's two factors, A[t − lag, j] = g[t, lag]·s[t − lag, j].
pub struct Mask {
    pub select: Tensor,
    pub gate: Tensor,
}

/// `table` with its lags padded to whole vectors.
fn padded_lags(table: &Tensor) -> Result<Tensor> {
    let (heads, lags) = table.dims2()?;
    match padded(lags) - lags {
        0 => Ok(table.clone()),
        more => Tensor::cat(&[table, &Tensor::full(EXCLUDED, (heads, more), table.device())?], 1),
    }
}

pub fn mask(parameters: &Parameters, frames: &Tensor, chunks: &Chunks) -> Result<Mask> {
    let summary = ops::silu(&parameters.linear("mask.hidden", frames)?)?;
    let [query, key] = parameters.linear_halves("mask.gate", &summary)?;
    let bias = padded_lags(&parameters.get("mask.lag_bias").unsqueeze(0)?)?;
    Ok(Mask {
        select: parameters.linear("mask.select", &summary)?,
        gate: ops::lagged_scores(&query, &key, &bias, 1.0, chunks)?,
    })
}

/// The body's last hidden layer for each of the standardised `frames`. A teacher has no mask.
pub fn summarise(
    shape: &TrunkShape,
    parameters: &Parameters,
    frames: &Tensor,
    chunks: &Chunks,
    dropout: Dropout,
) -> Result<Tensor> {
    let body = Trunk { name: "body", shape, parameters, chunks };
    if !parameters.has("mask.lag_bias") {
        return body.apply(frames, None, dropout);
    }
    let mask = mask(parameters, frames, chunks)?;
    body.apply(&ops::select(&mask.select, frames)?, Some(&mask.gate), dropout)
}

/// An embedding, its causal convolutions and its attention blocks.
pub struct Trunk<'a> {
    pub name: &'a str,
    pub shape: &'a TrunkShape,
    pub parameters: &'a Parameters,
    pub chunks: &'a Chunks,
}

impl Trunk<'_> {
    /// The last hidden layer. Keys and values come from the convolutions in every block, unless the
    /// chunks are whole windows.
    pub fn apply(
        &self,
        frames: &Tensor,
        gate: Option<&Tensor>,
        mut dropout: Dropout,
    ) -> Result<Tensor> {
        let Self { name, shape, parameters, chunks } = *self;
        let mut state = parameters.linear(&format!("{name}.embed"), frames)?;
        if chunks.wrap {
            state = (state
                + parameters
                    .get(&format!("{name}.position"))
                    .repeat((chunks.lengths.len(), 1))?)?;
        }
        for (at, &dilation) in shape.dilations.iter().enumerate() {
            let taps = ops::taps(&ops::normalise(&state)?, chunks, dilation)?;
            state = dropout.add(
                &state,
                &ops::silu(&parameters.linear(&format!("{name}.conv.{at}"), &taps)?)?,
            )?;
        }
        let memory = ops::normalise(&state)?;
        let mut normal = memory.clone();
        for at in 0..shape.blocks {
            let memory = if chunks.wrap { &normal } else { &memory };
            let block = format!("{name}.block.{at}");
            state = dropout.add(&state, &self.attend(&block, &normal, memory, gate)?)?;
            let hidden =
                ops::silu(&parameters.linear(&format!("{block}.up"), &ops::normalise(&state)?)?)?;
            state = dropout.add(&state, &parameters.linear(&format!("{block}.down"), &hidden)?)?;
            normal = ops::normalise(&state)?;
        }
        Ok(normal)
    }

    fn attend(
        &self,
        block: &str,
        normal: &Tensor,
        memory: &Tensor,
        gate: Option<&Tensor>,
    ) -> Result<Tensor> {
        let Self { shape, parameters, chunks, .. } = *self;
        let query = parameters.linear(&format!("{block}.query"), normal)?;
        let [key, value] = parameters.linear_halves(&format!("{block}.key_value"), memory)?;
        let bias = padded_lags(parameters.get(&format!("{block}.lag_bias")))?;
        let scores = ops::lagged_scores(
            &query,
            &key,
            &bias,
            (shape.heads as f32 / shape.width as f32).sqrt(),
            chunks,
        )?;
        let weights = ops::softmax(&scores, bias.dim(1)?, gate)?;
        parameters.linear(
            &format!("{block}.output"),
            &ops::lagged_mix(&weights, &value, shape.heads, chunks)?,
        )
    }
}
