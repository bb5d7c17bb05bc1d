//! The sensors that were recorded beside a video, and where the video begins on their clock.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use onset::pipeline::Source;
use onset::{Input, Time};
use onset_io::{Recording, Result};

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

    /// When `video` begins on their clock.
    pub fn start_of(&self, video: &Path) -> Result<Time> {
        onset_io::video_start(video, self.first())
    }
}
