//! A backbone as a list of layers, which each device runs in its own way.

/// Layers pass on a grid of vectors. A Transformer's tokens are a grid of one row.
#[derive(Clone, Debug)]
pub enum Layer<Weights = Vec<f32>> {
    Convolution(Convolution<Weights>),
    Relu,
    /// The exact form, with erf.
    Gelu,
    /// The largest of each 3×3 window, at stride 2. It follows a [`Layer::Relu`].
    MaxPool,
    /// The sum of two branches. An empty one passes its input on.
    Sum([Vec<Self>; 2]),
    /// Puts a token of zeros before the grid's vectors, and adds these values to all.
    Tokens(Weights),
    /// Layer normalisation, with a gain and a bias.
    Norm {
        gain: Weights,
        bias: Weights,
        epsilon: f32,
    },
    /// Takes each token's queries, keys and values end to end. The queries are already scaled.
    Attention {
        heads: usize,
    },
    /// The mean of all vectors.
    Mean,
    /// The first token.
    First,
}

/// A linear layer is one of size 1.
#[derive(Clone, Debug)]
pub struct Convolution<Weights = Vec<f32>> {
    /// As loaded, by output, input, row and column.
    pub weights: Weights,
    pub bias: Vec<f32>,
    pub inputs: usize,
    pub size: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Convolution {
    /// Multiplies each output by its factor.
    pub fn scale(&mut self, factors: &[f32]) {
        let rows = self.weights.chunks_mut(self.inputs * self.size * self.size);
        for ((row, bias), factor) in rows.zip(&mut self.bias).zip(factors) {
            row.iter_mut().chain([bias]).for_each(|value| *value *= factor);
        }
    }
}

/// How a device stores weights.
pub trait Store {
    type Weights;
    type Error;

    fn convolution(&self, convolution: &Convolution) -> Result<Self::Weights, Self::Error>;
    fn values(&self, values: Vec<f32>) -> Result<Self::Weights, Self::Error>;

    fn layers(&self, layers: Vec<Layer>) -> Result<Vec<Layer<Self::Weights>>, Self::Error> {
        let stored = |layer| {
            Ok(match layer {
                Layer::Convolution(plain) => {
                    let weights = self.convolution(&plain)?;
                    let Convolution { bias, inputs, size, stride, padding, .. } = plain;
                    Layer::Convolution(Convolution { weights, bias, inputs, size, stride, padding })
                }
                Layer::Sum([a, b]) => Layer::Sum([self.layers(a)?, self.layers(b)?]),
                Layer::Tokens(values) => Layer::Tokens(self.values(values)?),
                Layer::Norm { gain, bias, epsilon } => {
                    Layer::Norm { gain: self.values(gain)?, bias: self.values(bias)?, epsilon }
                }
                Layer::Attention { heads } => Layer::Attention { heads },
                Layer::Relu => Layer::Relu,
                Layer::Gelu => Layer::Gelu,
                Layer::MaxPool => Layer::MaxPool,
                Layer::Mean => Layer::Mean,
                Layer::First => Layer::First,
            })
        };
        layers.into_iter().map(stored).collect()
    }
}
