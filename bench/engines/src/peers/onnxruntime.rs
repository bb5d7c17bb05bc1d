//! ONNX Runtime, with every buffer bound once. Two histories swap roles at each call.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use ort::AsPointer;
use ort::environment::Environment;
use ort::memory::Allocator;
use ort::session::builder::GraphOptimizationLevel;
use ort::session::{IoBinding, RunOptions, Session};
use ort::value::{Outlet, Tensor};

use super::RESULTS;
use crate::engine::{Engine, Frames};

pub struct OnnxRuntime {
    bindings: [IoBinding; 2],
    features: Tensor<f32>,
    results: Vec<Tensor<f32>>,
    options: RunOptions,
    session: Session,
    frames: Frames,
}

impl OnnxRuntime {
    pub fn new(graph: &Path, library: &Path) -> Result<Self> {
        let session = Session::builder(environment(library)?)?
            .with_optimization_level(GraphOptimizationLevel::All)
            .map_err(<ort::Error>::from)?
            .with_intra_threads(1)
            .map_err(<ort::Error>::from)?
            .commit_from_file(graph)?;
        let (inputs, outputs) = (session.inputs(), session.outputs());
        let all_zeros = |outlets: &[Outlet]| outlets.iter().map(zeros).collect::<Result<Vec<_>>>();
        let (features, mut results) = (zeros(&inputs[0])?, all_zeros(&outputs[..RESULTS])?);
        let (mut old, mut new) = (all_zeros(&inputs[1..])?, all_zeros(&inputs[1..])?);
        let mut bindings = [session.create_binding()?, session.create_binding()?];
        for binding in &mut bindings {
            for (input, tensor) in inputs.iter().zip([&features].into_iter().chain(&old)) {
                binding.bind_input(input.name(), tensor)?;
            }
            for (output, tensor) in outputs.iter().zip(results.iter_mut().chain(&mut new)) {
                binding.bind_output(output.name(), tensor)?;
            }
            std::mem::swap(&mut old, &mut new);
        }
        let [read, judged] = [&features, &results[0]].map(|tensor| tensor.shape()[0] as usize);
        let (options, frames) = (RunOptions::new()?, Frames { read, judged });
        Ok(Self { bindings, features, results, options, session, frames })
    }
}

/// A process may have only one.
fn environment(library: &Path) -> Result<&'static Environment> {
    static ENVIRONMENT: OnceLock<Environment> = OnceLock::new();
    if let Some(environment) = ENVIRONMENT.get() {
        return Ok(environment);
    }
    let environment = ort::init_from(library)?.with_telemetry(false).build()?;
    Ok(ENVIRONMENT.get_or_init(|| environment))
}

fn zeros(outlet: &Outlet) -> Result<Tensor<f32>> {
    let shape = outlet.dtype().tensor_shape().context("not a tensor")?;
    let mut tensor = Tensor::new(&Allocator::default(), shape.clone())?;
    tensor.extract_tensor_mut().1.fill(0.0);
    Ok(tensor)
}

impl Engine for OnnxRuntime {
    fn frames(&self) -> Frames {
        self.frames
    }

    // `Session::run_binding` would wrap every output anew at each call, which C users do not pay for.
    #[allow(unsafe_code)]
    fn call(&mut self, features: &[f32]) -> Result<()> {
        self.features.extract_tensor_mut().1.copy_from_slice(features);
        let (session, options) = (self.session.ptr_mut(), self.options.ptr());
        // SAFETY: `self` owns the three objects, the binding was made by this session and keeps its
        // tensors alive, and `&mut self` rules out any other use of them. The status is used once.
        unsafe {
            let status = (ort::api().RunWithBinding)(session, options, self.bindings[0].ptr());
            ort::Error::result_from_status(status)?;
        }
        self.bindings.swap(0, 1);
        Ok(())
    }

    fn alpha(&self) -> Result<Vec<f32>> {
        Ok(self.results[0].extract_tensor().1.into())
    }
}
