//! A file or a pipe of any format, as a supply of signals' values.

use std::os::fd::BorrowedFd;
use std::path::Path;

use onset::{SECOND, Time};

use crate::can::{self, Asc, Blf, Candump, Mf4};
use crate::csv::{Next, Table, TableFeed};
use crate::mapping::Mapping;
use crate::{Error, FileRule, Result, Stream, Value, npy, ros};

/// What the time of unread records is rounded to. It only decides how soon a frame closes.
const TICKS: Time = SECOND / 100;

/// Where a feed puts what it reads.
pub(crate) struct Sink<'a> {
    pub mapping: &'a mut Mapping,
    pub values: &'a mut Vec<Value>,
    /// The length at which to stop.
    pub enough: usize,
}

impl Sink<'_> {
    #[inline]
    pub fn wants_more(&self) -> bool {
        self.values.len() < self.enough
    }

    #[inline]
    pub fn put(&mut self, time: Time, signal: u32, value: f64) {
        self.values.push(Value::new(time, signal, value));
    }

    /// Ends a record. One that gave no value still tells the time.
    #[inline]
    pub fn end_record(&mut self, time: Time) {
        if self.values.last().is_none_or(|last| last.time.abs_diff(time) >= TICKS as u64) {
            self.values.push(Value::mark(time, Value::TICK));
        }
    }

    /// Notes that data was lost after the last value.
    pub fn gap(&mut self) {
        let last = self.values.last().map(|last| Value::mark(last.time, Value::GAP));
        self.values.extend(last);
    }
}

pub(crate) trait Feed: Send {
    /// Reads records until `sink` has enough ([`Next::Row`]), a pipe is empty, or the input ends.
    /// It never waits.
    fn read(&mut self, sink: &mut Sink) -> Result<Next>;

    /// What to wait on, unless it is a regular file.
    fn pipe(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Whether its stamps are the wall clock's of the machine that writes it.
    fn has_wall_clock(&self) -> bool {
        false
    }

    /// What the user should know of the records so far.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The kinds of file that are read. They are told by their first bytes, not by their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// Delimited text, or nothing that is known.
    Table,
    /// `candump`'s log or its screen output.
    Candump,
    /// Vector's text log.
    Asc,
    /// Vector's binary log.
    Blf,
    /// ASAM MDF 4.
    Mf4,
    /// A ROS 2 bag.
    Mcap,
    /// A NumPy array.
    Npy,
}

impl FileKind {
    /// The kind of the file at `path`.
    pub fn of(path: &Path) -> Result<Self> {
        Self::of_stream(&mut Stream::open(path)?)
    }

    fn of_stream(stream: &mut Stream) -> Result<Self> {
        let start = stream.peek(|start| Self::starting(start).is_some())?;
        Ok(Self::starting(start).unwrap_or(Self::Table))
    }

    /// `None` if more must be seen.
    fn starting(start: &[u8]) -> Option<Self> {
        let magics: [(&[u8], _); 5] = [
            (b"LOGG", Self::Blf),
            (b"MDF     ", Self::Mf4),
            (b"UnFinMF ", Self::Mf4),
            (b"\x89MCAP", Self::Mcap),
            (b"\x93NUMPY", Self::Npy),
        ];
        let is_binary =
            |kind| kind != Self::Blf || start.get(5..8).is_some_and(|size| size[2] == 0);
        if let Some((_, kind)) =
            magics.iter().find(|(magic, kind)| start.starts_with(magic) && is_binary(*kind))
        {
            return Some(*kind);
        }
        let whole = &start[..memchr::memrchr2(b'\n', b'\r', start)?];
        let lines = whole.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
        let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with(b"//"));
        let known = |line| match () {
            () if Candump::fits(line) => Some(Self::Candump),
            () if Asc::fits(line) => Some(Self::Asc),
            () => None,
        };
        // A log may begin with a date, a note, or the end of a line.
        lines.clone().take(20).find_map(known).or(lines.nth(2).map(|_| Self::Table))
    }
}

/// Opens a stream by its kind, and tells `mapping` what it has or may have.
pub(crate) fn open(
    mut stream: Stream,
    rule: &FileRule,
    mapping: &mut Mapping,
) -> Result<(Box<dyn Feed>, bool)> {
    let (kind, name) = (FileKind::of_stream(&mut stream)?, stream.name().to_owned());
    if stream.is_pipe() && !matches!(kind, FileKind::Table | FileKind::Candump | FileKind::Asc) {
        return Err(Error::new(name, "a binary log is read from its file, not from a pipe"));
    }
    let feed: Box<dyn Feed> = match kind {
        FileKind::Table => {
            let mut table = Table::open(stream, rule)?;
            let is_named_by_rule = !table.sheet().has_header();
            return Ok((Box::new(TableFeed::new(table, mapping)?), is_named_by_rule));
        }
        FileKind::Candump => can::feed(&name, Candump::new(stream), mapping)?,
        FileKind::Asc => can::feed(&name, Asc::new(stream), mapping)?,
        FileKind::Blf => can::feed(&name, Blf::open(&name, stream.file()?)?, mapping)?,
        FileKind::Mf4 => can::feed(&name, Mf4::open(&name, stream.file()?)?, mapping)?,
        FileKind::Mcap => Box::new(ros::Bag::open(&name, stream.file()?, mapping)?),
        FileKind::Npy => Box::new(npy::ArrayFeed::open(Path::new(&name), rule, mapping)?),
    };
    Ok((feed, false))
}
