//! Where tensors live. It is chosen once, for the whole program.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

static CHOSEN: OnceLock<candle_core::Device> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Device {
    Cpu,
    /// The first NVIDIA GPU, in a build with the `cuda` feature
    Cuda,
}

impl Device {
    /// Makes this the device of every later tensor.
    pub fn choose(self) -> Result<()> {
        if self == Self::Cuda {
            ensure!(
                cfg!(feature = "cuda"),
                "this onset-train was built without CUDA; build it with \
                 `cargo build --release -p onset-train --features cuda`"
            );
            // candle's usual device has a stream for each thread, and nothing would order one
            // thread's upload of the weights before the shards that read them.
            let gpu = candle_core::Device::new_cuda_with_stream(0);
            let gpu = gpu.context("there is no GPU to train on")?;
            CHOSEN.get_or_init(|| gpu);
        }
        Ok(())
    }
}

pub fn current() -> candle_core::Device {
    #[cfg(test)]
    if let Some(device) = tests::PORTABLE.with(|device| device.get().cloned()) {
        return device;
    }
    CHOSEN.get().cloned().unwrap_or(candle_core::Device::Cpu)
}

/// Whether the fused operations run, which need the CPU. If not, the portable ones do.
pub fn is_fused() -> bool {
    #[cfg(test)]
    if tests::PORTABLE.with(|device| device.get().is_some()) {
        return false;
    }
    CHOSEN.get().is_none()
}

#[cfg(test)]
pub mod tests {
    use std::cell::OnceCell;

    use candle_core::Device;

    thread_local!(pub(super) static PORTABLE: OnceCell<Device> = const { OnceCell::new() });

    /// The results of `body` with the portable operations on each device: the CPU, and the GPU in
    /// a build for one.
    pub fn on_each_device<T: Send>(body: impl Fn() -> T + Sync) -> Vec<T> {
        let gpu = cfg!(feature = "cuda").then(|| Device::new_cuda_with_stream(0).unwrap());
        let on = |device: Device| {
            let enter = move |_| PORTABLE.with(|cell| cell.set(device.clone()).unwrap());
            rayon::ThreadPoolBuilder::new().start_handler(enter).build().unwrap().install(&body)
        };
        [Device::Cpu].into_iter().chain(gpu).map(on).collect()
    }
}
