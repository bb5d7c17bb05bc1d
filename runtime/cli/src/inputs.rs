//! The arguments that name a recording, and the log of its live sources.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use onset_io::{Options, Reader, Reading, Vehicle, Wish, Wishes};

use crate::log::Log;

#[derive(clap::Args)]
pub struct Inputs {
    /// The files of one recording, - for standard input, or live sources such as can:can0
    #[arg(required = true, value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    /// A DBC for CAN frames, on every bus or as BUS=FILE on one
    #[arg(long, value_name = "FILE")]
    pub dbc: Vec<PathBuf>,
    /// A vehicle profile, which maps signals to channels
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
}

impl Inputs {
    pub fn options(&self, stop: &Arc<AtomicBool>) -> Result<Options> {
        Ok(options(Vehicle::load(self.profile.as_deref(), &self.dbc)?, stop))
    }

    /// A reader of the signals with these names, or of all.
    pub fn open(&self, names: &[String], options: &Options) -> Result<Reader> {
        let required = |name: &String| Wish { optional: false, ..Wish::named(name) };
        let wishes = match names {
            [] => Wishes::AllBut(Vec::new()),
            names => Wishes::These(names.iter().map(required).collect()),
        };
        Ok(Reader::open(&self.paths, &Reading::default(), wishes, options)?)
    }

    pub fn names(&self) -> String {
        self.paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
    }
}

pub fn options(vehicle: Vehicle, stop: &Arc<AtomicBool>) -> Options {
    Options {
        vehicle: vehicle.into(),
        stop: stop.clone(),
        notify: Some(Log::open().notify()),
        awaits_devices: false,
    }
}

/// Whether to go on reading: until `stop`, and while the source is live for `seconds` at most.
pub fn until(stop: &AtomicBool, seconds: Option<f64>) -> impl Fn(&Reader) -> bool {
    let (start, limit) =
        (Instant::now(), seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()));
    move |reader| {
        let is_over = reader.is_live() && limit.is_some_and(|limit| start.elapsed() >= limit);
        !is_over && !stop.load(Ordering::Relaxed)
    }
}

/// A number of seconds, or a rate, on the command line.
pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number| (1e-3..=1e5).contains(number))
        .ok_or("it must be 0.001 to 100000")
}
