//! The files of one recording, merged by time and read as a model's channels.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use onset::pipeline::{BATCH, Source};
use onset::{Channel, Input, MAX_CHANNELS, Manifest, SECOND, Time, nanoseconds};

use crate::csv::{Next, Table};
use crate::liveness::Liveness;
use crate::track::Track;
use crate::{Error, Reading, Result, Stream};

/// A source of samples from files or pipes. A row that cannot be read is an error, unless it is a
/// last row that was cut off or it comes from a live pipe; then it is skipped and counted.
pub struct Recording {
    tracks: Vec<Track>,
    channels: Vec<Channel>,
    notes: Vec<String>,
    liveness: Liveness,
    time: Option<Time>,
    /// The rows' own time so far, without its jumps.
    duration: Time,
    /// The first row that was skipped, and how many were.
    skipped: Option<(Error, u64)>,
}

impl Recording {
    /// Opens `paths` by the bundle's reading rules. `-` is standard input, and the wait for a pipe's
    /// first rows ends once `stop` is set.
    pub fn open(paths: &[PathBuf], manifest: &Manifest, stop: &Arc<AtomicBool>) -> Result<Self> {
        let reading = Reading::of(manifest)
            .map_err(|error| Error::new("the bundle's reading rules", error))?;
        // All are opened before any is read, since one program may be opening several pipes.
        let streams = paths.iter().map(|path| Stream::open(path)).collect::<Result<Vec<_>>>()?;
        let (mut tables, mut notes) = (Vec::new(), Vec::new());
        for (position, (path, stream)) in paths.iter().zip(streams).enumerate() {
            let rule = reading.rule_for(path, position, paths.len());
            let mut table = Table::open(stream.stopped_by(stop.clone()), &rule)?;
            if paths.len() > 1 && !table.sheet().has_header() && !rule.pattern.fits_end_of(path) {
                notes.push(format!(
                    "by its position, {} is read as {:?}",
                    table.name(),
                    rule.columns.unwrap_or_default()
                ));
            }
            tables.push(table);
        }
        let mut recording = Self::new(tables, &manifest.channels)?;
        recording.notes.extend(notes);
        Ok(recording)
    }

    /// Finds each channel's column among `tables`.
    pub fn new(tables: Vec<Table>, channels: &[Channel]) -> Result<Self> {
        let (tracks, absent) = Track::bind(tables, channels)?;
        let notes = (!absent.is_empty())
            .then(|| format!("running without the optional channels {absent:?}"))
            .into_iter()
            .collect();
        let timeouts = channels
            .iter()
            .filter(|channel| !channel.optional)
            .filter_map(|channel| channel.timeout);
        let liveness = Liveness::new(nanoseconds(timeouts.fold(f64::INFINITY, f64::min).max(1.0)));
        Ok(Self {
            tracks,
            channels: channels.into(),
            notes,
            liveness,
            time: None,
            duration: 0,
            skipped: None,
        })
    }

    /// What the user should know before the run.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// What the user should know of the rows so far.
    pub fn warnings(&self) -> Vec<String> {
        let skipped = self.skipped.iter().map(|(first, count)| {
            format!("skipped {count} cut or garbled rows; the first: {first}")
        });
        let of_track = |track: &Track| {
            [track.table.warning(), track.slow_channels(&self.channels, self.duration)]
        };
        skipped.chain(self.tracks.iter().flat_map(of_track).flatten()).collect()
    }

    /// Whether any input is a pipe, whose results should not wait in a buffer.
    pub fn has_pipe(&mut self) -> bool {
        self.tracks.iter_mut().any(|track| track.table.sheet().stream().is_pipe())
    }

    /// Appends rows, earliest first, until the batch is full or a track has none ready.
    fn merge(&mut self, batch: &mut Vec<Input>) -> Result<bool> {
        while batch.len() + MAX_CHANNELS < BATCH {
            for at in 0..self.tracks.len() {
                if self.tracks[at].next == Next::Pending {
                    match self.tracks[at].table.advance(batch.is_empty()) {
                        Ok(Next::Pending) => return Ok(true),
                        Ok(next) => self.tracks[at].next = next,
                        Err(error) => return self.skip(at, error),
                    }
                }
            }
            let ready =
                self.tracks.iter_mut().enumerate().filter(|(_, track)| track.next == Next::Row);
            let Some((at, track)) = ready.min_by_key(|(_, track)| track.table.order()) else {
                return Ok(false);
            };
            let time = track.table.time();
            if let Err(error) = track.give(batch) {
                return self.skip(at, error);
            }
            self.duration +=
                time.saturating_sub(self.time.replace(time).unwrap_or(time)).clamp(0, SECOND);
        }
        Ok(true)
    }

    #[cold]
    fn skip(&mut self, track: usize, error: Error) -> Result<bool> {
        if !error.is_of_one_row()
            || !(self.liveness.is_live() || self.tracks[track].table.may_be_cut_off())
        {
            return Err(error);
        }
        self.skipped.get_or_insert((error, 0)).1 += 1;
        Ok(true)
    }
}

impl Source for Recording {
    type Error = Error;

    fn read(&mut self, batch: &mut Vec<Input>) -> Result<bool> {
        let (before, more) = (self.duration, self.merge(batch)?);
        let waited = self
            .tracks
            .iter_mut()
            .map(|track| track.table.sheet().stream().take_waited().as_nanos() as Time)
            .sum();
        let is_overdue = self.liveness.waited(waited);
        if !batch.is_empty() {
            self.liveness.received(self.duration - before);
        } else if is_overdue {
            batch.push(Input::Gap);
        }
        Ok(more)
    }

    fn is_live(&self) -> bool {
        self.liveness.is_live()
    }
}
