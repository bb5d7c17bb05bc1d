//! A network's named tensors.

use std::collections::BTreeMap;

use candle_core::{Result, Tensor, Var};
use onset::Weights;
use rand::RngExt;

use crate::random::Random;
use crate::{device, ops};

/// Tensors by the names that the runtime knows them by.
#[derive(Clone, Debug)]
pub struct Parameters(pub BTreeMap<String, Tensor>);

impl Parameters {
    /// Constants, through which no gradient is recorded.
    pub fn fixed(weights: &Weights) -> Result<Self> {
        Self::tracked(weights, |_| false)
    }

    /// Tensors of which those that `is_trained` record their gradients.
    pub fn tracked(weights: &Weights, is_trained: impl Fn(&str) -> bool) -> Result<Self> {
        let tensor = |(name, tensor): (&String, &onset::student::Tensor)| {
            let (values, shape) = (&tensor.values[..], &tensor.shape[..]);
            let tensor = match is_trained(name) {
                true => Var::from_slice(values, shape, &device::current())?.into_inner(),
                false => Tensor::from_slice(values, shape, &device::current())?,
            };
            Ok((name.clone(), tensor))
        };
        weights.0.iter().map(tensor).collect::<Result<_>>().map(Self)
    }

    pub fn get(&self, name: &str) -> &Tensor {
        &self.0[name]
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The layer `NAME.weight`, `NAME.bias`, applied to `x`.
    pub fn linear(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        ops::linear(x, self.get(&format!("{name}.weight")), self.get(&format!("{name}.bias")))
    }

    /// The first and second halves of a layer's outputs.
    pub fn linear_halves(&self, name: &str, x: &Tensor) -> Result<[Tensor; 2]> {
        let [weight, bias] =
            ["weight", "bias"].map(|part| self.get(&format!("{name}.{part}")).chunk(2, 0));
        let (weight, bias) = (weight?, bias?);
        Ok([ops::linear(x, &weight[0], &bias[0])?, ops::linear(x, &weight[1], &bias[1])?])
    }
}

/// Weights to start training from. Each attention head begins by preferring recent frames, each
/// over another distance, as in ALiBi.
pub fn initial(tensors: &[(String, Vec<usize>)], random: &mut Random) -> Weights {
    let mut weights = Weights::default();
    for (name, shape) in tensors {
        let value = |at: usize| match shape[..] {
            [_, lags] if name.ends_with("lag_bias") => {
                -((at % lags) as f32) * 0.5f32.powi(2 * (at / lags % 4) as i32 + 1)
            }
            [_, columns] => random.random_range(-1.0..1.0) / (columns as f32).sqrt(),
            // With no bias a mean frame would be all zeros, where normalising has no finite slope.
            _ if name.ends_with("embed.bias") => random.random_range(-0.1..0.1),
            _ => 0.0,
        };
        weights.insert(name, shape, (0..shape.iter().product()).map(value).collect());
    }
    weights
}
