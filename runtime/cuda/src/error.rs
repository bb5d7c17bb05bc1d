//! Why a bundle cannot run on a GPU.

use cudarc::driver::{DriverError, sys::CUresult};
use onset::DeviceFault;

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a bundle cannot run on a GPU. Each prints as one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The machine has no NVIDIA driver.
    #[error("no NVIDIA driver is installed (libcuda.so.1 was not found)")]
    NoDriver,
    /// The driver has no GPU to offer.
    #[error(
        "the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES and the rights to its /dev files"
    )]
    NoGpu,
    /// The driver, the GPU or the model is outside what the kernel supports.
    #[error("{0}")]
    Unsupported(String),
    /// The driver or the GPU failed.
    #[error(transparent)]
    Fault(#[from] DeviceFault),
    /// The bundle's checks failed.
    #[error(transparent)]
    Bundle(#[from] onset::Error),
}

/// Turns the driver's answer into a fault that says `what` went wrong, without allocating.
pub(crate) fn check(answer: CUresult, what: &'static str) -> std::result::Result<(), DeviceFault> {
    answer.result().map_err(|error| DeviceFault { what, code: name(error) })
}

#[allow(unsafe_code)]
pub(crate) fn name(error: DriverError) -> Option<&'static str> {
    let name = error.error_name().ok()?.as_ptr();
    // SAFETY: the name is a constant of the driver, which is never unloaded.
    unsafe { std::ffi::CStr::from_ptr(name) }.to_str().ok()
}
