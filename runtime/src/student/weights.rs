//! Named arrays of floats, and their safetensors form.

use std::collections::BTreeMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::error::require;
use crate::{Error, Result};

/// An array in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// The length of each dimension.
    pub shape: Vec<usize>,
    /// The values.
    pub values: Vec<f32>,
}

/// Tensors by name. [`Shape::tensors`](super::Shape::tensors) lists a student's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights(pub BTreeMap<String, Tensor>);

impl Weights {
    /// Adds or replaces a tensor.
    pub fn insert(&mut self, name: impl Into<String>, shape: &[usize], values: Vec<f32>) {
        self.0.insert(name.into(), Tensor { shape: shape.to_vec(), values });
    }

    /// The values of a tensor.
    ///
    /// # Panics
    /// If there is none of that name.
    pub fn values(&self, name: &str) -> &[f32] {
        &self.0[name].values
    }

    /// Reads a safetensors file of 32-bit floats.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let file = SafeTensors::deserialize(bytes).map_err(|e| Error::Invalid(e.to_string()))?;
        let mut weights = Self::default();
        for (name, view) in file.iter() {
            require!(view.dtype() == Dtype::F32, "tensor {name:?} is not F32");
            let values = view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes);
            weights.insert(name, view.shape(), values.collect());
        }
        Ok(weights)
    }

    /// A safetensors file. It has no metadata, whose order would vary between runs.
    ///
    /// # Panics
    /// If a tensor's values do not fill its shape.
    pub fn to_bytes(&self) -> Vec<u8> {
        let views = self.0.iter().map(|(name, tensor)| {
            let bytes = bytemuck::cast_slice(&tensor.values);
            (name, TensorView::new(Dtype::F32, tensor.shape.clone(), bytes).expect("a full tensor"))
        });
        safetensors::serialize(views, None).expect("writing to memory succeeds")
    }

    /// Checks that there are exactly these tensors, with these shapes and finite values.
    pub(crate) fn validate(&self, expected: &[(String, Vec<usize>)]) -> Result<()> {
        for (name, shape) in expected {
            let tensor =
                self.0.get(name).ok_or_else(|| Error::Invalid(format!("no tensor {name}")))?;
            let fits =
                tensor.shape == *shape && tensor.values.len() == shape.iter().product::<usize>();
            require!(fits, "tensor {name} is {:?}, not {shape:?}", tensor.shape);
            let finite = tensor.values.iter().fold(true, |all, value| all & value.is_finite());
            require!(finite, "tensor {name} holds a value that is not finite");
        }
        require!(self.0.len() == expected.len(), "there are tensors that the model does not use");
        Ok(())
    }
}
