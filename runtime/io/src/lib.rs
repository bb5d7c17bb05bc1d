//! Recordings, live sources and outputs for Onset.
//!
//! A [`Recording`] reads one or more CSV files, or a pipe, as a model's channels; it is a
//! [`Source`](onset::pipeline::Source). [`Paced`] plays a source in real time. A [`Printer`] writes
//! what the detector concludes.

#![warn(missing_docs)]

pub mod csv;
mod error;
mod liveness;
mod paced;
mod pattern;
mod printer;
mod recording;
mod rules;
mod stream;
mod track;
pub mod units;

pub use error::{Error, Result};
pub use paced::Paced;
pub use pattern::Pattern;
pub use printer::{Format, Printer};
pub use recording::Recording;
pub use rules::{FileRule, Reading, TimeUnit};
pub use stream::{Stream, read_text};
