//! A softmax over each group of columns, optionally weighted by the mask's gate.

use candle_core::{Result, Tensor};
use onset::kernel::math::sigmoid;
use onset::kernel::vector::{dot, exponentiate, load, starts, store};
use onset::{Kernel, with_isa};

use super::{Fused, Gradients, View, apply};

struct Softmax {
    group: usize,
    gated: bool,
}

impl Fused for Softmax {
    fn forward(&self, [scores, gate, _]: [View; 3]) -> Vec<f32> {
        let (mut weights, mut gates) = (scores.values.to_vec(), vec![1.0; self.group]);
        with_isa!(Kernel::best(), isa => for (row, weights) in weights.chunks_mut(scores.columns).enumerate() {
            for at in starts(if self.gated { self.group } else { 0 }) {
                store(sigmoid(load(isa, gate.values, row * gate.columns + at)), &mut gates, at);
            }
            for weights in weights.chunks_mut(self.group) {
                exponentiate(isa, weights);
                let factor = 1.0 / dot(isa, weights, &gates);
                for at in starts(self.group) {
                    store(load(isa, weights, at) * load(isa, &gates, at) * factor, weights, at);
                }
            }
        });
        weights
    }

    /// ds = p·(dp − Σ p·dp). The gate adds ln σ(z) to every group, whose slope is σ(−z).
    fn backward(&self, [_, gate, _]: [View; 3], p: View, dp: View) -> Gradients {
        let mut ds = vec![0.0; p.values.len()];
        let mut dz = self.gated.then(|| vec![0.0; gate.values.len()]);
        with_isa!(Kernel::best(), isa => for (index, ds) in ds.chunks_mut(self.group).enumerate() {
            let first = index * self.group;
            let (weights, slopes) = (&p.values[first..][..self.group], &dp.values[first..]);
            let mean = dot(isa, weights, slopes);
            for at in starts(self.group) {
                let slope = load(isa, weights, at) * (load(isa, slopes, at) - mean);
                store(slope, ds, at);
                if let Some(dz) = &mut dz {
                    let at = first / p.columns * gate.columns + at;
                    store(load(isa, dz, at) + slope * sigmoid(-load(isa, gate.values, at)), dz, at);
                }
            }
        });
        [Some(ds), dz, None]
    }
}

pub fn softmax(scores: &Tensor, group: usize, gate: Option<&Tensor>) -> Result<Tensor> {
    apply(Softmax { group, gated: gate.is_some() }, &[scores, gate.unwrap_or(scores)])
}
