//! tract, with one optimised plan and state. The history is moved from outputs to inputs.

use std::path::Path;

use anyhow::{Context, Result};
use tract_onnx::prelude::*;
use tract_onnx::tract_core::plan::SimpleState;

use super::RESULTS;
use crate::engine::{Engine, Frames};

pub struct Tract {
    state: SimpleState<TypedFact, Box<dyn TypedOp>>,
    /// The results and then the history.
    outputs: TVec<TValue>,
    frames: Frames,
}

impl Tract {
    pub fn new(graph: &Path) -> Result<Self> {
        let model = tract_onnx::onnx().model_for_path(graph)?.into_optimized()?;
        let zeros = |&outlet| {
            let shape = model.outlet_fact(outlet)?.shape.as_concrete().context("a free size")?;
            Ok(Tensor::zero::<f32>(shape)?.into_tvalue())
        };
        let outputs = model.outputs.iter().map(zeros).collect::<Result<TVec<_>>>()?;
        let frames =
            Frames { read: zeros(&model.inputs[0])?.shape()[0], judged: outputs[0].shape()[0] };
        Ok(Self { state: SimpleState::new(&model.into_runnable()?)?, outputs, frames })
    }
}

impl Engine for Tract {
    fn frames(&self) -> Frames {
        self.frames
    }

    fn call(&mut self, features: &[f32]) -> Result<()> {
        let shape = [self.frames.read, features.len() / self.frames.read];
        let mut inputs = std::mem::take(&mut self.outputs);
        inputs.drain(1..RESULTS);
        inputs[0] = Tensor::from_shape(&shape, features)?.into_tvalue();
        self.outputs = self.state.run(inputs)?;
        Ok(())
    }

    fn alpha(&self) -> Result<Vec<f32>> {
        Ok(self.outputs[0].try_as_plain_ram()?.as_slice()?.into())
    }
}
