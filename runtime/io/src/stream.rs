//! The text of a file or a pipe.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use onset::{SECOND, Time};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use crate::{Error, Result};

/// The most bytes that are looked at to tell a file's kind.
const PEEK: usize = 4096;

/// An open input. UTF-16 with a byte-order mark is read as UTF-8.
pub struct Stream {
    name: String,
    text: Box<dyn Read + Send>,
    /// A second handle, to wait on or to seek in.
    file: Option<File>,
    is_pipe: bool,
    /// Bytes that were looked at, and are still to be read.
    peeked: Vec<u8>,
    stop: Arc<AtomicBool>,
}

impl Stream {
    /// Opens `path`, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        let binary = Self::open_binary(path)?;
        Ok(Self { text: Box::new(decoded(binary.text)), ..binary })
    }

    /// As [`Stream::open`], with the bytes as they are.
    pub(crate) fn open_binary(path: &Path) -> Result<Self> {
        let name = Self::name_of(path);
        let open = || {
            let file = if path == Path::new("-") {
                io::stdin().as_fd().try_clone_to_owned()?.into()
            } else {
                open_without_waiting(path)?
            };
            io::Result::Ok((!file.metadata()?.is_file(), file.try_clone()?, file))
        };
        let (is_pipe, second, file) = open().map_err(|error| Error::new(&name, error))?;
        let (peeked, stop) = Default::default();
        Ok(Self { name, text: Box::new(file), file: Some(second), is_pipe, peeked, stop })
    }

    /// Text that comes from `reader`, which never has to be waited for.
    pub fn of_reader(name: String, reader: impl Read + Send + 'static) -> Self {
        let text = Box::new(decoded(reader));
        Self { name, text, file: None, is_pipe: false, peeked: Vec::new(), stop: Arc::default() }
    }

    /// Makes the wait for a pipe's first rows end once `stop` is set.
    pub fn stopped_by(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    pub(crate) fn name_of(path: &Path) -> String {
        if path == Path::new("-") { "stdin".into() } else { path.display().to_string() }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn is_pipe(&self) -> bool {
        self.is_pipe
    }

    pub(crate) fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().filter(|_| self.is_pipe).map(File::as_fd)
    }

    /// The regular file itself, at its start, for a binary format.
    pub(crate) fn file(self) -> Result<File> {
        let mut file = self.file.ok_or_else(|| Error::new(&self.name, "it is not a file"))?;
        file.rewind().map_err(|error| Error::new(&self.name, error))?;
        Ok(file)
    }

    /// The first bytes, which will still be read. A pipe is waited for until they are `enough`.
    pub(crate) fn peek(&mut self, enough: impl Fn(&[u8]) -> bool) -> Result<&[u8]> {
        let (mut start, mut filled) = (vec![0; PEEK], 0);
        while filled < PEEK && !(self.is_pipe && enough(&start[..filled])) {
            match self.read_waiting(&mut start[filled..])? {
                0 => break,
                read => filled += read,
            }
        }
        start.truncate(filled);
        self.peeked = start;
        Ok(&self.peeked)
    }

    /// Reads some bytes, or zero at the end, however long a pipe takes.
    pub(crate) fn read_waiting(&mut self, buffer: &mut [u8]) -> Result<usize> {
        loop {
            if let Some(read) = self.read(buffer)? {
                return Ok(read);
            }
            if self.stop.load(Ordering::Relaxed) {
                return Err(Error::new(&self.name, "stopped before the first rows"));
            }
            wait_for(self.pipe(), SECOND / 10);
        }
    }

    /// Reads some bytes: zero at the end, or `None` if a pipe has none yet.
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> Result<Option<usize>> {
        if !self.peeked.is_empty() {
            let count = self.peeked.len().min(buffer.len());
            buffer[..count].copy_from_slice(self.peeked.drain(..count).as_slice());
            return Ok(Some(count));
        }
        if self.is_pipe && !wait_for(self.pipe(), 0) {
            return Ok(None);
        }
        self.text.read(buffer).map(Some).map_err(|error| Error::new(&self.name, error))
    }
}

/// The most sources that can be waited for at once.
pub(crate) const MOST_WAITED: usize = 32;

/// Waits until any of `sources` can be read, and returns false if none can within `patience`.
/// With no source it returns at once.
pub(crate) fn wait_for<'a>(
    sources: impl IntoIterator<Item = BorrowedFd<'a>>,
    patience: Time,
) -> bool {
    let polled = sources.into_iter().map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
    let mut polled: heapless::Vec<_, MOST_WAITED> = polled.take(MOST_WAITED).collect();
    let patience = Timespec { tv_sec: patience / SECOND, tv_nsec: patience % SECOND };
    !polled.is_empty()
        && !matches!(poll(&mut polled, Some(&patience)), Ok(0) | Err(rustix::io::Errno::INTR))
}

/// A plain open would wait for a named pipe's writer, and could not be stopped.
fn open_without_waiting(path: &Path) -> io::Result<File> {
    let file =
        rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
    Ok(file.into())
}

pub(crate) fn decoded<R: Read>(bytes: R) -> DecodeReaderBytes<R, Vec<u8>> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// The whole of a small text file, decoded as a [`Stream`] is.
pub fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(decoded(File::open(path)?))
}
