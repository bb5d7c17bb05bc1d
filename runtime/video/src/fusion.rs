//! A camera and its sensors as one source.

use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use onset::pipeline::{BATCH, Source};
use onset::{Input, Time};
use onset_io::{Error, Recording, Result};

use crate::camera::Pulse;
use crate::{Camera, Sensors};

/// The longest that one read waits for a picture.
const PATIENCE: Duration = Duration::from_millis(100);

/// The sensors' samples and a sample of the camera's channel for each picture, in order of time.
pub struct Fusion {
    camera: Camera,
    sensors: Sensors,
    channel: u16,
    /// The camera's next input, which waits for the sensors to reach its time.
    next: Option<Input>,
    has_pictures: bool,
    /// The latest time of live sensors.
    now: Time,
}

impl Fusion {
    /// For a model of this many channels, the last of which is the camera.
    pub fn new(camera: Camera, sensors: Sensors, channels: usize) -> Result<Self> {
        if sensors.recording.is_some() && sensors.are_devices != camera.is_device {
            let cause = "live sources and files share no clock; give one kind";
            return Err(Error::new("the camera and the sensors", cause));
        }
        let channel = channels as u16 - 1;
        Ok(Self { camera, sensors, channel, next: None, has_pictures: true, now: Time::MIN })
    }

    /// The sensors' recording, for its notes and warnings.
    pub fn recording(&self) -> Option<&Recording> {
        self.sensors.recording.as_ref()
    }

    /// The frames that kept an older appearance, because the backbone was behind a live camera.
    pub fn dropped_pictures(&self) -> u64 {
        self.camera.backlog.state().dropped
    }

    fn receive(&mut self, patience: Duration) -> Result<Option<Input>> {
        Ok(match self.camera.pulses.recv_timeout(patience) {
            // A picture is always a little later than live sensors, which is no disorder.
            Ok(Pulse::Picture(time)) => {
                Some(Input::Sample { time: time.max(self.now), channel: self.channel, value: 1.0 })
            }
            Ok(Pulse::Tick(time)) => Some(Input::Tick(time)),
            Ok(Pulse::Failure(error)) => return Err(error),
            Err(cause) => {
                self.has_pictures = cause == RecvTimeoutError::Timeout;
                None
            }
        })
    }

    /// Neither side waits for the other, so either may fail alone.
    fn read_devices(&mut self, batch: &mut Vec<Input>) -> Result<()> {
        if self.sensors.ready.is_empty() {
            self.sensors.read()?;
        }
        while batch.len() < BATCH / 2
            && let Some(input) = self.receive(Duration::ZERO)?
        {
            batch.push(input);
        }
        let count = self.sensors.ready.len().min(BATCH - batch.len());
        batch.extend(self.sensors.ready.drain(..count));
        self.now = batch.iter().filter_map(Input::time).fold(self.now, Time::max);
        Ok(())
    }

    /// Takes the earliest inputs, until one side has none ready.
    fn merge(&mut self, batch: &mut Vec<Input>) -> Result<()> {
        if self.sensors.ready.is_empty() {
            self.sensors.read()?;
        }
        while batch.len() < BATCH {
            if self.next.is_none() {
                self.next =
                    self.receive(if batch.is_empty() { PATIENCE } else { Duration::ZERO })?;
            }
            batch.extend(match (self.next, self.sensors.ready.front()) {
                (Some(picture), Some(sample)) if picture.time() <= sample.time() => {
                    self.next.take()
                }
                (Some(_), None) if !self.sensors.has_more => self.next.take(),
                (picture, Some(_)) if picture.is_some() || !self.has_pictures => {
                    self.sensors.ready.pop_front()
                }
                _ => break,
            });
        }
        Ok(())
    }
}

impl Source for Fusion {
    type Error = Error;

    fn read(&mut self, batch: &mut Vec<Input>) -> Result<bool> {
        self.camera.backlog.state().failure.take().map_or(Ok(()), Err)?;
        if self.sensors.are_devices {
            self.read_devices(batch)?
        } else {
            self.merge(batch)?
        }
        let has_samples = self.sensors.has_more || !self.sensors.ready.is_empty();
        Ok(self.has_pictures || self.next.is_some() || has_samples)
    }

    fn is_live(&self) -> bool {
        self.camera.is_device || self.camera.backlog.state().is_live
    }
}
