//! rten. The features are borrowed, and the history is given away so that it can change in place.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use rten::{Dimension, Model, ModelOptions, RunOptions, ThreadPool, Value, ValueView};

use super::RESULTS;
use crate::engine::{Engine, Frames};

static POOL: LazyLock<Arc<ThreadPool>> = LazyLock::new(|| ThreadPool::with_num_threads(1).into());

/// Runs `work` on the one thread of rten's pool. From any other, each call would wait for a wake-up.
pub fn on_one_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    POOL.run(work)
}

pub struct Rten {
    model: Model,
    /// The results and then the history.
    outputs: Vec<Value>,
    frames: Frames,
}

impl Rten {
    pub fn new(graph: &Path, prepack: bool) -> Result<Self> {
        let model = ModelOptions::with_all_ops().prepack_weights(prepack).load_file(graph)?;
        let shape = |id| {
            let fixed = |dimension| match dimension {
                Dimension::Fixed(size) => Some(size),
                Dimension::Symbolic(_) => None,
            };
            let sizes = || model.node_info(id)?.shape()?.into_iter().map(fixed).collect();
            Option::<Vec<usize>>::context(sizes(), "a free size")
        };
        let zeros = |&id| {
            let shape = shape(id)?;
            Ok(Value::from_shape(&shape[..], vec![0f32; shape.iter().product()])?)
        };
        let outputs = model.output_ids().iter().map(zeros).collect::<Result<_>>()?;
        let frames = Frames {
            read: shape(model.input_ids()[0])?[0],
            judged: shape(model.output_ids()[0])?[0],
        };
        Ok(Self { model, outputs, frames })
    }
}

impl Engine for Rten {
    fn frames(&self) -> Frames {
        self.frames
    }

    fn call(&mut self, features: &[f32]) -> Result<()> {
        let shape = [self.frames.read, features.len() / self.frames.read];
        let ids = self.model.input_ids();
        let mut inputs = Vec::with_capacity(ids.len());
        inputs.push((ids[0], ValueView::from_shape(shape, features)?.into()));
        for (&id, rows) in ids[1..].iter().zip(self.outputs.drain(RESULTS..)) {
            inputs.push((id, rows.into()));
        }
        let options = RunOptions::default().with_thread_pool(Some(POOL.clone()));
        self.outputs = self.model.run(inputs, self.model.output_ids(), Some(options))?;
        Ok(())
    }

    fn alpha(&self) -> Result<Vec<f32>> {
        Ok(self.outputs[0].clone().into_shape_vec::<f32, 2>()?.1)
    }
}
