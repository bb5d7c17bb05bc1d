//! The sensors that were recorded beside a video, and where the video begins on their clock.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use onset::pipeline::Source;
use onset::{Input, MAX_TIME, SECOND, Time, nanoseconds};
use onset_io::{Error, Recording, Result, read_text};

/// Sensors whose first sample is this near zero count from the start of the video.
const NEAR_ZERO: Time = 60 * SECOND;

/// A recording of a model's other channels, or none.
#[derive(Default)]
pub struct Sensors {
    pub(crate) recording: Option<Recording>,
    /// What has been read, and not yet passed on.
    pub(crate) ready: VecDeque<Input>,
    pub(crate) has_more: bool,
    /// Whether they are on the live clock.
    pub(crate) are_devices: bool,
    batch: Vec<Input>,
}

impl Sensors {
    /// Reads a file or a pipe as far as its first time, unless `stop` is set before.
    pub fn new(recording: Recording, stop: &AtomicBool) -> Result<Self> {
        let are_devices = recording.is_live();
        let mut sensors =
            Self { recording: Some(recording), has_more: true, are_devices, ..Self::default() };
        while !are_devices
            && sensors.has_more
            && sensors.first().is_none()
            && !stop.load(Ordering::Relaxed)
        {
            sensors.read()?;
        }
        Ok(sensors)
    }

    fn first(&self) -> Option<Time> {
        self.ready.iter().find_map(Input::time)
    }

    pub(crate) fn read(&mut self) -> Result<()> {
        if let Some(recording) = self.recording.as_mut().filter(|_| self.has_more) {
            self.has_more = recording.read(&mut self.batch)?;
            self.ready.extend(self.batch.drain(..));
        }
        Ok(())
    }

    /// When `video` begins: at the seconds that `NAME.start` beside it holds, or else at zero, or
    /// at the sensors' first sample if that is more than a minute from zero.
    pub fn start_of(&self, video: &Path) -> Result<Time> {
        let path = video.with_extension("start");
        if !path.is_file() {
            return Ok(self.first().filter(|first| first.abs() > NEAR_ZERO).unwrap_or(0));
        }
        let text = read_text(&path).map_err(|error| Error::new(path.display(), error))?;
        let seconds = text.trim().parse().ok().filter(|seconds: &f64| seconds.is_finite());
        let start =
            seconds.map(nanoseconds).filter(|start| start.unsigned_abs() < MAX_TIME as u64 / 2);
        start.ok_or_else(|| Error::new(path.display(), "it must hold one number of seconds"))
    }
}
