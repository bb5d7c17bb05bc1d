//! Rows of features that another program computes, as little-endian 32-bit floats.

use std::path::Path;
use std::time::Instant;

use onset::{SECOND, Time};

use crate::stream::wait_for;
use crate::{Error, Result, Stream};

/// The longest that one read waits.
const PATIENCE: Time = SECOND / 10;

/// The rows in a row that must each be waited for, for a pipe to be live. A program that works
/// through a file writes them in batches, and may pause for any time.
const STEADY: u32 = 3;

/// What a [`FeaturePipe`] has.
#[derive(Debug)]
pub enum Piped<'a> {
    /// One frame's features.
    Row(&'a [f32]),
    /// Nothing yet.
    Waiting,
    /// Rows came live, and the next is overdue.
    Gap,
    /// The input's end.
    End,
}

/// A pipe or a file with a row for each frame.
pub struct FeaturePipe {
    stream: Stream,
    row: Vec<f32>,
    /// The bytes of the row that have come.
    filled: usize,
    period: Time,
    /// The time waited since the last row.
    silence: Time,
    steady: u32,
}

impl FeaturePipe {
    /// Opens `path`, or standard input for `-`, for rows of `width` features that are `period` apart.
    /// Unless it `is_live`, that is told from their pace.
    pub fn open(path: &Path, width: usize, period: Time, is_live: bool) -> Result<Self> {
        let (stream, steady) = (Stream::open_binary(path)?, if is_live { STEADY } else { 0 });
        Ok(Self { stream, row: vec![0.0; width], filled: 0, period, silence: 0, steady })
    }

    /// Whether it is no regular file, so that rows may come in real time.
    pub fn is_pipe(&self) -> bool {
        self.stream.is_pipe()
    }

    /// The next row, if it comes within a tenth of a second.
    pub fn read(&mut self) -> Result<Piped<'_>> {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.row);
        while self.filled < bytes.len() {
            match self.stream.read(&mut bytes[self.filled..])? {
                Some(0) if self.filled == 0 => return Ok(Piped::End),
                Some(0) => {
                    let cause =
                        format!("it ends within a row of {} 32-bit floats", bytes.len() / 4);
                    return Err(Error::new(self.stream.name(), cause));
                }
                Some(read) => self.filled += read,
                None => {
                    let start = Instant::now();
                    wait_for(self.stream.pipe(), PATIENCE);
                    let before = self.silence;
                    self.silence += start.elapsed().as_nanos() as Time;
                    // As for a camera: five frames, and at least a second.
                    let timeout = SECOND.max(5 * self.period);
                    let is_overdue =
                        self.steady == STEADY && (before..self.silence).contains(&timeout);
                    return Ok(if is_overdue { Piped::Gap } else { Piped::Waiting });
                }
            }
        }
        self.filled = 0;
        let was_awaited = std::mem::take(&mut self.silence) >= self.period / 4;
        if self.steady < STEADY {
            self.steady = if was_awaited { self.steady + 1 } else { 0 };
        }
        Ok(Piped::Row(&self.row))
    }
}
