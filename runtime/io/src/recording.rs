//! The files of one recording, merged by time and read as a model's channels.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use onset::pipeline::{BATCH, Source};
use onset::{Channel, Input, MAX_CHANNELS, Manifest, SECOND, Time};

use crate::csv::{Next, Table};
use crate::units::{Conversion, conversion};
use crate::{Error, Reading, Result, Stream};

struct Binding {
    column: usize,
    channel: u16,
    conversion: Conversion,
}

struct Track {
    table: Table,
    bindings: Vec<Binding>,
    next: Next,
}

/// A source of samples from files or pipes.
///
/// A pipe counts as live while it is waited for at least half as long as its rows' own times say.
/// So a sensor's driver is live, and `cat` is a replay, from which nothing is dropped.
pub struct Recording {
    tracks: Vec<Track>,
    absent: Vec<String>,
    time: Option<Time>,
    recorded: Duration,
    waited: Duration,
    /// How long the pipes have been silent, and how much of that is a gap.
    silence: Duration,
    patience: Duration,
}

impl Recording {
    /// Opens `paths` by the bundle's reading rules. `-` is standard input, and the wait for a pipe's
    /// first rows ends once `stop` is set.
    pub fn open(paths: &[PathBuf], manifest: &Manifest, stop: &Arc<AtomicBool>) -> Result<Self> {
        let reading = Reading::of(manifest)
            .map_err(|error| Error::new("the bundle's reading rules", error))?;
        let open = |(position, path): (usize, &PathBuf)| {
            let stream = Stream::open(path)?.stopped_by(stop.clone());
            Table::open(stream, &reading.rule_for(path, position, paths.len()))
        };
        Self::new(paths.iter().enumerate().map(open).collect::<Result<_>>()?, &manifest.channels)
    }

    /// Finds each channel's column among `tables`.
    pub fn new(tables: Vec<Table>, channels: &[Channel]) -> Result<Self> {
        let track = |table| Track { table, bindings: Vec::new(), next: Next::Pending };
        let mut tracks: Vec<Track> = tables.into_iter().map(track).collect();
        let files = tracks.iter().map(|track| track.table.name()).collect::<Vec<_>>().join(", ");
        let mut columns = Vec::new();
        for (index, track) in tracks.iter().enumerate() {
            columns
                .extend(track.table.signals().map(|(position, column)| (index, position, column)));
        }
        let (mut missing, mut absent) = (Vec::new(), Vec::new());
        for (channel, Channel { name, unit, optional, .. }) in (0..).zip(channels) {
            let mut found = columns.iter().filter(|(.., column)| column.is(name));
            let Some((track, position, column)) = found.next() else {
                if *optional { &mut absent } else { &mut missing }.push(name.clone());
                continue;
            };
            if found.next().is_some() {
                return Err(Error::new(
                    files,
                    format!("channel {name:?} is there twice, in what should be one recording"),
                ));
            }
            let Track { table, bindings, .. } = &mut tracks[*track];
            let Some(conversion) = conversion(column.unit.as_deref(), unit.as_deref()) else {
                let [from, to] =
                    [&column.unit, unit].map(|unit| unit.as_deref().unwrap_or_default());
                return Err(Error::new(
                    table.name(),
                    format!("{name:?} is in {from:?}, which does not convert to {to:?}"),
                ));
            };
            table.require(*position);
            bindings.push(Binding { column: *position, channel, conversion });
        }
        if !missing.is_empty() || absent.len() == channels.len() {
            let found: Vec<_> = columns.iter().map(|(.., column)| &column.name).take(50).collect();
            let missing = if missing.is_empty() { absent } else { missing };
            return Err(Error::new(
                files,
                format!("missing the channels {missing:?}; found {found:?}"),
            ));
        }
        let timeouts = channels
            .iter()
            .filter(|channel| !channel.optional)
            .filter_map(|channel| channel.timeout);
        let patience =
            Duration::from_secs_f64(timeouts.fold(f64::INFINITY, f64::min).clamp(1.0, 3600.0));
        let zero = Duration::ZERO;
        Ok(Self {
            tracks,
            absent,
            time: None,
            recorded: zero,
            waited: zero,
            silence: zero,
            patience,
        })
    }

    /// The optional channels that no file has.
    pub fn absent(&self) -> &[String] {
        &self.absent
    }

    /// Whether any input is a pipe, whose results should not wait in a buffer.
    pub fn has_pipe(&mut self) -> bool {
        self.tracks.iter_mut().any(|track| track.table.sheet().stream().is_pipe())
    }

    /// What was left out of the files so far.
    pub fn warnings(&self) -> impl Iterator<Item = &Error> {
        self.tracks.iter().filter_map(|track| track.table.warning())
    }

    /// Appends rows, earliest first, until the batch is full or a track has none ready.
    fn merge(&mut self, batch: &mut Vec<Input>) -> Result<bool> {
        while batch.len() + MAX_CHANNELS <= BATCH {
            for track in self.tracks.iter_mut().filter(|track| track.next == Next::Pending) {
                track.next = track.table.advance(batch.is_empty())?;
                if track.next == Next::Pending {
                    return Ok(true);
                }
            }
            let ready = self.tracks.iter_mut().filter(|track| track.next == Next::Row);
            let Some(track) = ready.min_by_key(|track| track.table.time()) else {
                return Ok(false);
            };
            let time = track.table.time();
            for &Binding { column, channel, conversion } in &track.bindings {
                if let Some(value) = track.table.sheet().number(column)? {
                    let value = (value * conversion.factor + conversion.offset) as f32;
                    batch.push(Input::Sample { time, channel, value });
                }
            }
            track.next = Next::Pending;
            let step = time.saturating_sub(self.time.replace(time).unwrap_or(time));
            self.recorded += Duration::from_nanos(step.clamp(0, SECOND) as u64);
        }
        Ok(true)
    }
}

impl Source for Recording {
    type Error = Error;

    fn read(&mut self, batch: &mut Vec<Input>) -> Result<bool> {
        let more = self.merge(batch)?;
        let waited: Duration =
            self.tracks.iter_mut().map(|track| track.table.sheet().stream().take_waited()).sum();
        let was_overdue = self.is_live() && self.silence >= self.patience;
        self.waited += waited;
        self.silence = if batch.is_empty() { self.silence + waited } else { Duration::ZERO };
        if !was_overdue && self.is_live() && self.silence >= self.patience {
            batch.push(Input::Gap);
        }
        Ok(more)
    }

    fn is_live(&self) -> bool {
        2 * self.waited > self.recorded
    }
}
