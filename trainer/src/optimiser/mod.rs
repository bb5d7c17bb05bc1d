//! Muon for the hidden matrices and AdamW for the rest, with state that a checkpoint can hold.

mod muon;

use std::cmp::Reverse;

use candle_core::Result;
use onset::Weights;
use onset::student::Tensor;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::ops;

const MOMENTUM: f32 = 0.9;
const SQUARE_MOMENTUM: f32 = 0.99;
/// The share of the steps over which the rate rises. It then falls to zero.
const WARM_UP: f32 = 0.05;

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
    /// Takes step number `step` of `steps`, on the mean of the shards' gradients. Each shard's are
    /// in the order of the weights.
    pub fn update(
        &self,
        weights: &mut Weights,
        moments: &mut Weights,
        mut shards: Vec<Vec<Option<Vec<f32>>>>,
        step: usize,
        steps: usize,
    ) -> Result<()> {
        let progress = (step + 1) as f32 / (steps + 1) as f32;
        let pace = if self.scheduled {
            (progress / WARM_UP).min((1.0 - progress) / (1.0 - WARM_UP))
        } else {
            1.0
        };
        let share = 1.0 / shards.len() as f32;
        let mut terms =
            |at: usize| shards.iter_mut().filter_map(|shard| shard[at].take()).collect();
        let tensors = weights.0.iter_mut().zip(moments.0.values_mut()).enumerate();
        let mut tensors: Vec<(_, Vec<_>)> =
            tensors.map(|(at, tensor)| (tensor, terms(at))).collect();
        // With the largest first, no thread is left to finish one alone.
        tensors.sort_by_key(|(((_, tensor), _), _)| Reverse(tensor.values.len()));
        tensors.into_iter().par_bridge().try_for_each(|(((name, tensor), moments), terms)| {
            let Some(mut mean) = ops::sum(terms) else { return Ok(()) };
            mean.iter_mut().for_each(|gradient| *gradient *= share);
            self.update_one(name, tensor, &mut moments.values, mean, step, pace)
        })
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
            gradient = muon::orthogonalised(gradient, tensor.shape[0], tensor.shape[1])?;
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
