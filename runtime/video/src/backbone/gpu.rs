//! Runs a backbone's layers through candle, which is how they reach a GPU.

use candle_core::{Device, Error, Result, Tensor};
use candle_nn::ops::{layer_norm, softmax_last_dim};

use super::layer::{Convolution, Layer, Store};

pub struct Gpu(pub Device);

impl Store for Gpu {
    /// A convolution has its weights and its bias, and all else one tensor.
    type Weights = Vec<Tensor>;
    type Error = Error;

    fn convolution(&self, layer: &Convolution) -> Result<Vec<Tensor>> {
        let shape = (layer.bias.len(), layer.inputs, layer.size, layer.size);
        let weights = Tensor::from_slice(&layer.weights, shape, &self.0)?;
        Ok(vec![weights, Tensor::new(&layer.bias[..], &self.0)?])
    }

    fn values(&self, values: Vec<f32>) -> Result<Vec<Tensor>> {
        Ok(vec![Tensor::new(values, &self.0)?])
    }
}

impl Gpu {
    /// The features of a square of `side` normalised RGB pixels.
    pub fn run(
        &self,
        layers: &[Layer<Vec<Tensor>>],
        pixels: &[f32],
        side: usize,
    ) -> Result<Vec<f32>> {
        let grid =
            Tensor::from_slice(pixels, (1, side, side, 3), &self.0)?.permute((0, 3, 1, 2))?;
        through(layers, &grid.contiguous()?)?.flatten_all()?.to_vec1()
    }
}

/// A grid is 1 × depth × rows × columns, and tokens are count × depth.
fn through(layers: &[Layer<Vec<Tensor>>], input: &Tensor) -> Result<Tensor> {
    layers.iter().try_fold(input.clone(), |x, layer| match layer {
        Layer::Convolution(Convolution { weights, .. }) if x.rank() == 2 => {
            x.matmul(&weights[0].flatten_from(1)?.t()?)?.broadcast_add(&weights[1])
        }
        Layer::Convolution(Convolution { weights, stride, padding, .. }) => x
            .conv2d(&weights[0], *padding, *stride, 1, 1)?
            .broadcast_add(&weights[1].reshape(((), 1, 1))?),
        Layer::Relu => x.relu(),
        Layer::Gelu => x.gelu_erf(),
        Layer::MaxPool => {
            x.pad_with_zeros(2, 1, 1)?.pad_with_zeros(3, 1, 1)?.max_pool2d_with_stride(3, 2)
        }
        Layer::Sum([main, shortcut]) => through(main, &x)? + through(shortcut, &x)?,
        Layer::Tokens(positions) => {
            let tokens = x.squeeze(0)?.flatten_from(1)?.t()?.pad_with_zeros(0, 1, 0)?;
            positions[0].reshape(tokens.shape())? + tokens
        }
        Layer::Norm { gain, bias, epsilon } => {
            layer_norm(&x.contiguous()?, &gain[0], &bias[0], *epsilon)
        }
        Layer::Attention { heads } => {
            let parts =
                x.reshape((x.dim(0)?, 3, *heads, ()))?.permute((1, 2, 0, 3))?.contiguous()?;
            let shares = softmax_last_dim(&parts.get(0)?.matmul(&parts.get(1)?.t()?)?)?;
            shares.matmul(&parts.get(2)?)?.transpose(0, 1)?.flatten_from(1)
        }
        Layer::Mean => x.flatten_from(2)?.mean(2),
        Layer::First => x.narrow(0, 0, 1),
    })
}
