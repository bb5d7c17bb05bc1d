//! Recordings, live sources and outputs for Onset.
//!
//! A [`Reader`] gives the values of CSV files, CAN logs, ROS 2 bags, arrays, pipes or live devices in
//! order of time, through a [`Vehicle`]'s profile and DBCs. A [`Recording`] makes those a model's
//! channels; it is a [`Source`](onset::pipeline::Source). [`Paced`] plays a source in real time.
//! A [`Printer`] writes what the detector concludes.

#![warn(missing_docs)]

mod bytes;
mod can;
mod census;
pub mod csv;
mod draft;
mod error;
mod feature_pipe;
mod feed;
pub mod fleet;
pub mod label_studio;
mod lines;
pub mod listing;
mod live;
mod liveness;
mod mapping;
mod merge;
mod npy;
pub mod outputs;
mod paced;
mod pattern;
mod printer;
mod profile;
mod reader;
mod recording;
mod rest;
mod ros;
mod rules;
mod signal;
mod stream;
mod timeline;
mod track;
pub mod units;
mod vehicle;
mod video_start;

pub use census::{Census, Pace, Tally};
pub use draft::draft_profile;
pub use error::{Error, Result};
pub use feature_pipe::{FeaturePipe, Piped};
pub use feed::FileKind;
pub use live::{Address, Notify};
pub use mapping::{Wish, Wishes};
pub use npy::Array;
pub use paced::Paced;
pub use pattern::Pattern;
pub use printer::{Format, Printer};
pub use profile::parse_toml;
pub use reader::{Options, Reader};
pub use recording::Recording;
pub use ros::NO_ROS;
pub use rules::{FileRule, Reading, TimeUnit};
pub use signal::{Naming, Signal, Value};
pub use stream::{Stream, read_text};
pub use vehicle::{Vehicle, dbc_in};
pub use video_start::video_start;
