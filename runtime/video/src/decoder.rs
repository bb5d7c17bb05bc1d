//! Pictures from ffmpeg: their pixels from its output, and their times from its log.

use std::io::Read;
use std::process::{ChildStdout, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use onset::Time;
use onset_io::{Error, Result};

use crate::program::Program;
use crate::report::Report;
use crate::{Address, Picture, commands};

/// The longest that [`Decoder::read`] waits.
const PATIENCE: Duration = Duration::from_millis(50);
const MOST_PIXELS: usize = 8192 * 8192;

/// What [`Decoder::read`] found.
#[derive(Debug)]
pub enum Next {
    /// A picture, whose time counts from the start of the stream.
    Picture(Picture),
    /// Nothing yet.
    Waiting,
    /// The stream's end.
    End,
}

/// Decodes one file, pipe or connection to a camera.
pub struct Decoder {
    address: Address,
    ffmpeg: Program,
    feeder: Option<Program>,
    pixels: ChildStdout,
    reports: Receiver<Report>,
    /// The first picture's, to which ffmpeg scales the others.
    size: Option<[usize; 2]>,
    rate: f64,
    last: Time,
}

impl Decoder {
    /// Starts the programs. Whether the stream can be read shows in [`Decoder::read`].
    pub fn open(address: &Address) -> Result<Self> {
        let fail = |cause: String| Error::new(address, cause);
        if let Address::File(path) | Address::V4l2(path, _) = address {
            path.metadata().map_err(|error| fail(error.to_string()))?;
        }
        let (input, feeder) = match commands::feeder(address) {
            Some(mut command) => {
                // NVIDIA's elements print to standard output, so the pictures take the place of
                // the one other descriptor that a child is given and GStreamer does not use.
                let (reader, writer) = std::io::pipe().map_err(|error| fail(error.to_string()))?;
                let feeder = Program::start(command.stdin(writer).stdout(Stdio::null()), |_| {});
                (reader.into(), Some(feeder.map_err(fail)?))
            }
            None if matches!(address, Address::Pipe(_)) => (Stdio::inherit(), None),
            None => (Stdio::null(), None),
        };
        let (sender, reports) = channel();
        let report = move |line: &str| _ = Report::parse(line).map(|report| sender.send(report));
        let ffmpeg =
            Program::start(commands::decoder(address).stdin(input).stdout(Stdio::piped()), report);
        let mut ffmpeg = ffmpeg.map_err(fail)?;
        let pixels = ffmpeg.child.stdout.take().expect("it was piped");
        let address = address.clone();
        Ok(Self { address, ffmpeg, feeder, pixels, reports, size: None, rate: 30.0, last: 0 })
    }

    /// The pictures a second that the stream claims, or 30.
    pub fn rate(&self) -> f64 {
        self.rate
    }

    /// The next picture, if it comes within a twentieth of a second. A file that is damaged part of
    /// the way gives what can be decoded, and then an error.
    pub fn read(&mut self) -> Result<Next> {
        let (time, size) = loop {
            match self.reports.recv_timeout(PATIENCE) {
                Ok(Report::Picture { time, size }) => break (time, size),
                Ok(Report::Rate(rate)) if (1.0..=120.0).contains(&rate) => self.rate = rate,
                Ok(Report::Rate(_)) => {}
                Err(RecvTimeoutError::Timeout) => return Ok(Next::Waiting),
                Err(RecvTimeoutError::Disconnected) => return self.end(),
            }
        };
        if self.size.is_none() {
            // A stream that is joined between key frames begins with errors that cost nothing.
            self.ffmpeg.take_complaints();
        }
        let [width, height] = *self.size.get_or_insert(size);
        if !(1..=MOST_PIXELS).contains(&width.saturating_mul(height)) {
            return Err(Error::new(&self.address, format!("{width}x{height} pixels are too many")));
        }
        let mut pixels = vec![0; 3 * width * height];
        if self.pixels.read_exact(&mut pixels).is_err() {
            return self.end();
        }
        self.last = time.unwrap_or(self.last + onset::nanoseconds(self.rate.recip()));
        Ok(Next::Picture(Picture { time: self.last, width, height, pixels }))
    }

    fn end(&mut self) -> Result<Next> {
        let status = self.ffmpeg.wait();
        // With ffmpeg gone it has no use, and if it failed first, its log says why.
        let feeder = self.feeder.take().and_then(|mut feeder| {
            let _ = (feeder.child.kill(), feeder.wait());
            feeder.take_complaints()
        });
        let cause = feeder.or(self.ffmpeg.take_complaints());
        let cause = match (cause.or(status.clone()), self.size, &self.address) {
            (Some(cause), None, _) => format!("no video can be read from it: {cause}"),
            (None, None, _) => "it has no pictures".into(),
            (Some(cause), _, Address::File(_)) => format!("the video is damaged: {cause}"),
            (Some(cause), ..) if status.is_some() => cause,
            _ => return Ok(Next::End),
        };
        Err(Error::new(&self.address, self.address.conceal(&cause)))
    }

    /// The next picture, however long it takes, or `None` at the end.
    pub fn picture(&mut self) -> Result<Option<Picture>> {
        loop {
            match self.read()? {
                Next::Picture(picture) => return Ok(Some(picture)),
                Next::Waiting => {}
                Next::End => return Ok(None),
            }
        }
    }
}
