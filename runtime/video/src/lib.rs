//! Cameras and video files for Onset, decoded by the ffmpeg and GStreamer programs.
//!
//! An [`Eye`] is a bundle's backbone and motion stream. A [`Camera`] decodes an [`Address`] for it,
//! and a [`Fusion`] makes that and any [`Sensors`] the source of a pipeline. An [`Overlay`] draws
//! the results on the video.
//!
//! ```no_run
//! use onset_video::{Address, Camera, Eye, Fusion, Processor, Sensors, Setup};
//!
//! let bundle = onset::Bundle::open("model.onset")?;
//! let (manifest, mut detector) = (bundle.manifest(), onset::Detector::new(&bundle)?);
//! let eye = Eye::of(&bundle, Processor::default())?;
//! let address = Address::parse("/dev/video0".as_ref())?;
//! let camera = Camera::open(&address, eye.into(), manifest.framing.period, Setup::default());
//! detector.set_camera(Some(camera.streams()));
//! let mut source = Fusion::new(camera, Sensors::default(), manifest.channels.len())?;
//! let stop = std::sync::atomic::AtomicBool::new(false);
//! onset::pipeline::run(detector, &mut source, &stop, |output| println!("{output:?}")).1?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod address;
mod backbone;
mod backlog;
mod camera;
mod commands;
mod decoder;
mod eye;
mod fusion;
mod motion;
mod overlay;
mod picture;
mod program;
mod report;
mod sensors;
mod sight;
mod timeline;

pub use address::{Address, Mode};
pub use backbone::{Backbone, Design, Processor};
pub use camera::{Camera, Setup};
pub use decoder::{Decoder, Next};
pub use eye::{Eye, Vision};
pub use fusion::Fusion;
pub use overlay::Overlay;
pub use picture::Picture;
pub use sensors::Sensors;
pub use sight::{Sight, sights};
