//! Named weights from a safetensors file, with their shapes checked.

use half::{bf16, f16};
use onset::kernel::LANES;
use safetensors::{Dtype, SafeTensors};

use super::layer::Convolution;

/// The error says what is wrong with the weights.
pub type Result<T> = std::result::Result<T, String>;

pub struct Tensors<'a>(SafeTensors<'a>);

impl<'a> Tensors<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let tensors = SafeTensors::deserialize(bytes);
        tensors.map(Self).map_err(|error| format!("its weights are damaged: {error}"))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.tensor(name).is_ok()
    }

    /// A tensor's shape and values.
    pub fn any(&self, name: &str) -> Result<(Vec<usize>, Vec<f32>)> {
        let tensor = self.0.tensor(name).map_err(|_| format!("it lacks the tensor {name}"))?;
        let halves = tensor.data().as_chunks().0.iter();
        let values: Vec<f32> = match tensor.dtype() {
            Dtype::F32 => {
                tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
            }
            Dtype::F16 => halves.map(|&bytes| f16::from_le_bytes(bytes).into()).collect(),
            Dtype::BF16 => halves.map(|&bytes| bf16::from_le_bytes(bytes).into()).collect(),
            other => return Err(format!("{name} holds {other}, not floats")),
        };
        if values.is_empty() || !values.iter().all(|value| value.is_finite()) {
            return Err(format!("{name} is empty or not finite"));
        }
        Ok((tensor.shape().into(), values))
    }

    pub fn vector(&self, name: &str, length: usize) -> Result<Vec<f32>> {
        match self.any(name)?.1 {
            values if values.len() == length => Ok(values),
            values => Err(format!("{name} has {} values, not {length}", values.len())),
        }
    }

    /// The convolution or linear layer of this name, at stride 1 with no padding.
    pub fn convolution(&self, name: &str, inputs: usize) -> Result<Convolution> {
        let (shape, weights) = self.any(&format!("{name}.weight"))?;
        let (outputs, size) = match shape[..] {
            [outputs, own] if own == inputs => (outputs, 1),
            [outputs, own, rows, columns] if own == inputs && rows == columns => (outputs, rows),
            _ => return Err(format!("{name} has the shape {shape:?}, but {inputs} inputs")),
        };
        if !outputs.is_multiple_of(LANES) {
            return Err(format!("{name} has {outputs} outputs, not a multiple of {LANES}"));
        }
        let bias = format!("{name}.bias");
        let bias = if self.has(&bias) { self.vector(&bias, outputs)? } else { vec![0.0; outputs] };
        Ok(Convolution { weights, bias, inputs, size, stride: 1, padding: 0 })
    }
}
