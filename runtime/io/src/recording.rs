//! A recording as a source of a model's inputs.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use onset::pipeline::{BATCH, SOURCE_CHANNELS, Source};
use onset::{Channel, Input, Manifest, SECOND, Time, nanoseconds, seconds};

use crate::{Error, Options, Reader, Reading, Result, Value, Vehicle, Wishes};

/// The shortest silence of a live pipe that is a gap, in seconds.
const LEAST_PATIENCE: f64 = 0.75;

/// A source of samples from files, pipes or live devices.
pub struct Recording {
    reader: Reader,
    channels: Vec<Channel>,
    /// Values that did not fit the last batch start at `next`.
    values: Vec<Value>,
    next: usize,
    /// What the reader's last read returned.
    more: Result<bool>,
    samples: Vec<u64>,
    time: Option<Time>,
    /// The recording's own time so far, without its jumps.
    duration: Time,
}

impl Recording {
    /// Opens `paths` by the bundle's reading rules, with no profile or DBC. `-` is standard input,
    /// and the wait for a pipe's first rows ends once `stop` is set.
    pub fn open(paths: &[PathBuf], manifest: &Manifest, stop: &Arc<AtomicBool>) -> Result<Self> {
        Self::open_with(paths, manifest, &Options { stop: stop.clone(), ..Options::default() })
    }

    /// As [`Recording::open`], for a vehicle.
    pub fn open_with(paths: &[PathBuf], manifest: &Manifest, options: &Options) -> Result<Self> {
        let reading = Reading::of(manifest)
            .map_err(|error| Error::new("the bundle's reading rules", error))?;
        let channels = options.vehicle.paced(&manifest.channels);
        Ok(Self::new(Reader::open(paths, &reading, Wishes::of(&channels), options)?, &channels))
    }

    /// Takes a reader that was opened with [`Wishes::of`] these channels.
    pub fn new(mut reader: Reader, channels: &[Channel]) -> Self {
        let required = channels.iter().filter(|channel| !channel.optional);
        let timeout = required.filter_map(|channel| channel.timeout).fold(f64::INFINITY, f64::min);
        reader.set_patience(nanoseconds(timeout.max(LEAST_PATIENCE)));
        Self {
            reader,
            channels: channels.into(),
            values: Vec::with_capacity(4 * BATCH),
            next: 0,
            more: Ok(true),
            samples: vec![0; channels.len()],
            time: None,
            duration: 0,
        }
    }

    /// Also gives another model's `channels` from now on, as `vehicle` has them, and returns the number
    /// that each one's samples carry. If it cannot give them, nothing changes.
    pub fn add_channels(
        &mut self,
        channels: &[Channel],
        vehicle: &Arc<Vehicle>,
    ) -> Result<Vec<u16>> {
        let positions = self.reader.extend(channels.iter().map(Into::into).collect(), vehicle)?;
        self.samples.resize(self.reader.signals().len().min(SOURCE_CHANNELS), 0);
        let numbered =
            |at: u32| u16::try_from(at).ok().filter(|&at| usize::from(at) < SOURCE_CHANNELS);
        let numbers = positions.into_iter().map(numbered).collect::<Option<_>>();
        numbers.ok_or_else(|| {
            Error::new(
                "the inputs",
                format!("over {SOURCE_CHANNELS} channels were asked for; restart"),
            )
        })
    }

    /// What the user should know before the run.
    pub fn notes(&self) -> Vec<String> {
        self.reader.notes()
    }

    /// What the user should know of the records so far.
    pub fn warnings(&self) -> Vec<String> {
        self.reader
            .warnings()
            .into_iter()
            .chain(self.slow_channels())
            .chain(self.hurried_channel())
            .collect()
    }

    /// Whether any input is a pipe or live, so that results should not wait in a buffer.
    pub fn has_pipe(&self) -> bool {
        !self.reader.is_stored()
    }

    /// Names a channel that came at 300 times its rate in training, as in a time unit that is too small.
    fn hurried_channel(&self) -> Option<String> {
        let mut rates = self.samples.iter().map(|&samples| samples as f64 / seconds(self.duration));
        let is_hurried = |channel: &&Channel| {
            rates.next().is_some_and(|rate| {
                channel.timeout.is_some() && rate.is_finite() && rate > 300.0 * channel.rate
            })
        };
        let name = &self.channels.iter().find(is_hurried)?.name;
        Some(format!(
            "{name} came hundreds of times faster than in training; check the time's unit"
        ))
    }

    /// Names the periodic channels that came at less than half their rate in training.
    fn slow_channels(&self) -> Option<String> {
        let describe = |(channel, &samples): (&Channel, &u64)| {
            let rate = samples as f64 / seconds(self.duration);
            let is_slow = channel.timeout.is_some() && samples >= 10 && rate < 0.45 * channel.rate;
            is_slow.then(|| format!("{} at {rate:.1} Hz, not {:.1}", channel.name, channel.rate))
        };
        let slow: Vec<_> = self.channels.iter().zip(&self.samples).filter_map(describe).collect();
        (!slow.is_empty())
            .then(|| format!("channels came more slowly than in training: {}", slow.join(", ")))
    }
}

impl Source for Recording {
    type Error = Error;

    fn read(&mut self, batch: &mut Vec<Input>) -> Result<bool> {
        if self.next == self.values.len() && matches!(self.more, Ok(true)) {
            self.values.clear();
            (self.next, self.more) = (0, self.reader.read(&mut self.values));
        }
        let values = &self.values[self.next..self.values.len().min(self.next + BATCH)];
        self.next += values.len();
        for &Value { time, signal, value, .. } in values {
            match (self.samples.get_mut(signal as usize), signal) {
                (Some(samples), _) => {
                    *samples += 1;
                    let before = self.time.replace(time).unwrap_or(time);
                    self.duration += time.saturating_sub(before).clamp(0, SECOND);
                    batch.push(Input::Sample { time, channel: signal as u16, value: value as f32 });
                }
                (None, Value::TICK) => batch.push(Input::Tick(time)),
                (None, Value::GAP) => batch.push(Input::Gap),
                // The framer sees a restart for itself, and other axes were read only to turn these.
                (None, _) => {}
            }
        }
        match self.more {
            Ok(true) => Ok(true),
            _ if self.next < self.values.len() => Ok(true),
            _ => std::mem::replace(&mut self.more, Ok(false)),
        }
    }

    fn is_live(&self) -> bool {
        self.reader.is_live()
    }

    fn allow_rest(&mut self, length: Time) {
        self.reader.allow_rest(length);
    }
}
