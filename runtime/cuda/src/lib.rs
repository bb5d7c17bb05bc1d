//! Runs a bundle's student on an NVIDIA GPU, in one launch for each frame.
//!
//! It needs no toolkit to build, and only the driver to run. [`Gpu::find`] says why there is none.
//!
//! ```no_run
//! let bundle = onset::Bundle::open("model.onset")?;
//! let detector = onset_cuda::Gpu::find()?.detector(&bundle)?;
//! let fallback = detector.fallback();
//! // Run the detector as usual. Then, or meanwhile on another thread:
//! if let Some(fault) = fallback.cause() {
//!     eprintln!("the CPU took over: {fault}");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod context;
mod error;
mod gpu;
mod launcher;
mod network;
mod program;
mod task;

pub use error::{Error, Result};
pub use gpu::Gpu;
