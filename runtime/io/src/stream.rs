//! The text of a file or a pipe.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use crate::{Error, Result};

/// The longest that one read waits for a pipe.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// An open input. UTF-16 with a byte-order mark is read as UTF-8.
pub struct Stream {
    name: String,
    text: DecodeReaderBytes<File, Vec<u8>>,
    /// A second handle to wait on, unless it is a regular file.
    pipe: Option<File>,
    waited: Duration,
    stop: Arc<AtomicBool>,
}

impl Stream {
    /// Opens `path`, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "stdin".into() } else { path.display().to_string() };
        let open = || {
            let file = if is_stdin {
                io::stdin().as_fd().try_clone_to_owned()?.into()
            } else {
                open_without_waiting(path)?
            };
            let pipe = if file.metadata()?.is_file() { None } else { Some(file.try_clone()?) };
            io::Result::Ok((file, pipe))
        };
        let (file, pipe) = open().map_err(|error| Error::new(&name, error))?;
        let text = decoded(file);
        Ok(Self { name, text, pipe, waited: Duration::ZERO, stop: Arc::default() })
    }

    /// Makes the wait for a pipe's first rows end once `stop` is set.
    pub fn stopped_by(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn is_pipe(&self) -> bool {
        self.pipe.is_some()
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// The time spent waiting for a pipe since the last call.
    pub(crate) fn take_waited(&mut self) -> Duration {
        std::mem::take(&mut self.waited)
    }

    /// Reads some bytes: zero at the end, or `None` if a pipe has none yet.
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> Result<Option<usize>> {
        if let Some(pipe) = &self.pipe {
            let start = Instant::now();
            let ready = poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&PATIENCE));
            self.waited += start.elapsed();
            if matches!(ready, Ok(0) | Err(rustix::io::Errno::INTR)) {
                return Ok(None);
            }
        }
        self.text.read(buffer).map(Some).map_err(|error| Error::new(&self.name, error))
    }
}

/// A plain open would wait for a named pipe's writer, and could not be stopped.
fn open_without_waiting(path: &Path) -> io::Result<File> {
    let file =
        rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
    Ok(file.into())
}

fn decoded(file: File) -> DecodeReaderBytes<File, Vec<u8>> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
}

/// The whole of a small text file, decoded as a [`Stream`] is.
pub fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(decoded(File::open(path)?))
}
