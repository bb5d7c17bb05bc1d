//! The appearance stream: a pretrained network's features of one picture.

mod cpu;
mod design;
mod dinov2;
#[cfg(any(test, feature = "cuda"))]
mod gpu;
mod layer;
mod preparation;
mod product;
mod resnet;
mod tensors;
#[cfg(test)]
mod tests;

use onset::Kernel;
use onset_io::{Error, Result};

use crate::Picture;
use design::Architecture;
pub use design::Design;
use layer::{Layer, Store};
use preparation::Preparation;

const PLACE: &str = "the backbone";

/// Takes a square of pixels and its side.
type Network = Box<dyn Fn(&[f32], usize) -> Result<Vec<f32>> + Send + Sync>;

/// Where a backbone runs.
#[derive(Clone, Copy, Debug)]
pub enum Processor {
    /// One core, with this instruction set.
    Cpu(Kernel),
    /// The first NVIDIA GPU, in a build with the `cuda` feature.
    Cuda,
}

impl Default for Processor {
    fn default() -> Self {
        Self::Cpu(Kernel::best())
    }
}

impl Processor {
    /// Whether this build can use [`Processor::Cuda`].
    pub const HAS_CUDA: bool = cfg!(feature = "cuda");
}

/// A network with its weights loaded. Threads can share one.
pub struct Backbone {
    preparation: Preparation,
    network: Network,
    width: usize,
}

impl Backbone {
    /// Loads `weights`, the bytes of a safetensors file.
    pub fn new(design: &Design, weights: &[u8], processor: Processor) -> Result<Self> {
        let (layers, width) = layers(design, weights).map_err(|cause| Error::new(PLACE, cause))?;
        let network = match processor {
            Processor::Cpu(kernel) => {
                let cpu = cpu::Cpu(kernel);
                let Ok(layers) = cpu.layers(layers);
                Box::new(move |pixels: &[f32], side| Ok(cpu.run(&layers, pixels, side)))
            }
            Processor::Cuda => on_cuda(layers)?,
        };
        Ok(Self { preparation: design.preparation.clone(), network, width })
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Resizes, crops and normalises the picture, and gives its features. Only a GPU can fail.
    pub fn features(&self, picture: &Picture) -> Result<Vec<f32>> {
        (self.network)(&self.preparation.apply(picture), self.preparation.side)
    }
}

fn layers(design: &Design, weights: &[u8]) -> tensors::Result<(Vec<Layer>, usize)> {
    if !design.preparation.is_sound() {
        return Err("its picture size, crop or deviation is out of range".into());
    }
    let tensors = tensors::Tensors::new(weights)?;
    match design.architecture {
        Architecture::Resnet => resnet::layers(&tensors),
        Architecture::Dinov2 { heads, epsilon } => {
            dinov2::layers(&tensors, design.preparation.side, heads, epsilon)
        }
    }
}

#[cfg(feature = "cuda")]
fn on_cuda(layers: Vec<Layer>) -> Result<Network> {
    through_candle(candle_core::Device::new_cuda_with_stream(0), layers)
}

#[cfg(not(feature = "cuda"))]
fn on_cuda(_: Vec<Layer>) -> Result<Network> {
    Err(Error::new(PLACE, "this build runs it only on the CPU; build with --features video-cuda"))
}

#[cfg(any(test, feature = "cuda"))]
fn through_candle(
    device: candle_core::Result<candle_core::Device>,
    layers: Vec<Layer>,
) -> Result<Network> {
    let fail = |error| Error::new(PLACE, format!("the GPU failed: {error}"));
    let gpu = gpu::Gpu(device.map_err(fail)?);
    let layers = gpu.layers(layers).map_err(fail)?;
    Ok(Box::new(move |pixels, side| gpu.run(&layers, pixels, side).map_err(fail)))
}
