//! Tells what action is happening now, and how far to trust the answer.
//!
//! A [`Bundle`] is a trained model. A [`Detector`] runs it: push it each [`Input`], and it gives an
//! [`Output`] for every frame and event. [`pipeline::run`] does the same on real-time threads.
//!
//! ```
//! use onset::{Detector, Input, Output, SECOND};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/driving.onset");
//! let (mut detector, manifest) = Detector::open(path)?;
//! let channel = manifest.channel("speed").expect("the driving model reads speed");
//! for tenth in 0..100 {
//!     let sample = Input::Sample { time: tenth * SECOND / 10, channel, value: 13.9 };
//!     detector.push(sample, |output| {
//!         if let Output::Event(event) = output { println!("{event:?}") }
//!     });
//! }
//! # Ok::<(), onset::Error>(())
//! ```
//!
//! The public modules hold the detector's stages, which the trainer shares.

#![warn(missing_docs)]

#[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), target_endian = "little")))]
compile_error!("Onset has kernels for x86-64 and little-endian aarch64");

mod bundle;
mod camera;
mod detector;
mod error;
pub mod events;
pub mod explain;
pub mod features;
pub mod framer;
mod health;
mod input;
pub mod kernel;
mod offline;
pub mod pipeline;
pub mod student;

pub use bundle::{BACKGROUND, Bundle, FORMAT, MAX_SLOTS, Manifest, Release};
pub use camera::{APPEARANCE, CAMERA, MOTION, Streams, VIDEO_ENDINGS, is_video};
pub use detector::{Detector, FrameResult, Output};
pub use error::{Error, Result};
pub use events::{Change, EndReason, Event, Thresholds};
pub use health::{Fault, Health};
pub use input::{Channel, Input, MAX_CHANNELS, MAX_TIME, SECOND, Time, nanoseconds, seconds};
pub use kernel::{Kernel, Precision};
pub use offline::Offline;
pub use student::{Accelerator, DeviceFault, Evidence, Fallback, Shape, Weights};

/// The frames that a result can depend on, with the newest.
pub const HISTORY: usize = 64;
