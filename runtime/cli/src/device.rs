//! Chooses where a bundle's network runs.

use std::time::Duration;

use anyhow::{Context, Result};
use onset::{Bundle, Detector, Fallback};
use onset_cuda::{Error, Gpu};
use serde::{Deserialize, Serialize};

use crate::bench::{IDLE, percentiles, stepper};
use crate::tell;

/// A smaller step stays on the CPU, and the driver is not even loaded: that takes longer and more
/// memory than the rest of the program, to save microseconds at best.
const LEAST_FLOPS: usize = 4_000_000;
/// How long each device is timed, back to back and again with pauses.
const TRIAL: Duration = Duration::from_millis(150);
/// The share of the CPU's time that the GPU must be under, so that noise does not choose it.
const MARGIN: f64 = 0.8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    /// The GPU where it is faster, and otherwise the CPU
    #[default]
    Auto,
    /// The CPU
    Cpu,
    /// The first NVIDIA GPU
    Cuda,
}

/// A detector whose golden vectors have passed on the device that it runs on. If that is a GPU and
/// it fails later, the CPU takes over and [`Detector::fallback`] says why.
pub fn detector(bundle: &Bundle, device: Device) -> Result<Detector> {
    let on_gpu = || Gpu::find()?.detector(bundle);
    if device == Device::Cuda {
        return on_gpu().context("cannot run on cuda");
    }
    let mut cpu = Detector::new(bundle)?;
    if device == Device::Cpu || bundle.manifest().network.flops() < LEAST_FLOPS {
        return Ok(cpu);
    }
    match on_gpu().and_then(|gpu| if_faster(bundle, gpu, &mut cpu)) {
        Ok(gpu) => return Ok(gpu.unwrap_or(cpu)),
        Err(Error::NoDriver | Error::NoGpu) => {}
        Err(why) => {
            tell("warning", format!("running on the CPU, since the GPU cannot be used: {why}"))
        }
    }
    Ok(cpu)
}

fn if_faster(
    bundle: &Bundle,
    mut gpu: Detector,
    cpu: &mut Detector,
) -> Result<Option<Detector>, Error> {
    // Between the frames of a live run, a GPU's clocks fall and a CPU's caches cool.
    let is_faster = [Duration::ZERO, IDLE].into_iter().all(|idle| {
        let median = |detector| percentiles(TRIAL, idle, &mut stepper(bundle, detector))[0];
        median(&mut gpu) < MARGIN * median(cpu)
    });
    gpu.fallback().cause().map_or(Ok(is_faster.then_some(gpu)), |fault| Err(fault.into()))
}

/// What to say, once, if the GPU has failed and the CPU has taken over.
pub fn failure(fallback: &mut Option<Fallback>) -> Option<String> {
    let failure =
        format!("running on the CPU, since the GPU failed: {}", fallback.as_ref()?.cause()?);
    *fallback = None;
    Some(failure)
}

/// Says so, once, if the GPU has failed.
pub fn tell_once(fallback: &mut Option<Fallback>) {
    failure(fallback).into_iter().for_each(|failure| tell("warning", failure));
}

/// One line on the GPU and its driver, or why there is none that can be used.
pub fn describe() -> Result<String, Error> {
    Gpu::find().map(|gpu| gpu.to_string())
}

#[cfg(test)]
mod tests {
    use onset::student::TrunkShape;
    use onset::{Manifest, Precision, Shape};

    use super::*;

    #[test]
    fn only_the_faster_of_two_detectors_is_chosen() {
        // A model with a hundred times the work stands for the slower device.
        let [small, large] = [64, 1024].map(|width| {
            let body = TrunkShape { width, ..Shape::sensor().body };
            let shape = Shape { body, ..Shape::sensor() };
            let weights = shape.random_weights(0);
            Bundle::new(Manifest::for_shape(shape, Precision::Int8), weights).unwrap()
        });
        let [mut fast, mut slow] = [&small, &large].map(|bundle| Detector::new(bundle).unwrap());
        assert!(if_faster(&small, fast.clone(), &mut slow).unwrap().is_some());
        assert!(if_faster(&small, slow, &mut fast).unwrap().is_none());
    }
}
