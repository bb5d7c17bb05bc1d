//! Rows of features that another program computes, as little-endian 32-bit floats.

use std::path::Path;
use std::time::Instant;

use onset::{SECOND, Time};

use crate::liveness::Liveness;
use crate::stream::wait_for;
use crate::{Error, Result, Stream};

/// The longest that one read waits.
const PATIENCE: Time = SECOND / 10;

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
    liveness: Liveness,
}

impl FeaturePipe {
    /// Opens `path`, or standard input for `-`, for rows of `width` features that are `period` apart.
    pub fn open(path: &Path, width: usize, period: Time) -> Result<Self> {
        // As for a camera: five frames, and at least a second.
        let liveness = Liveness::new(SECOND.max(5 * period));
        Ok(Self {
            stream: Stream::open_binary(path)?,
            row: vec![0.0; width],
            filled: 0,
            period,
            liveness,
        })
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
                    let is_overdue = self.liveness.waited(start.elapsed().as_nanos() as Time);
                    return Ok(if is_overdue { Piped::Gap } else { Piped::Waiting });
                }
            }
        }
        self.filled = 0;
        self.liveness.received(self.period);
        Ok(Piped::Row(&self.row))
    }
}
