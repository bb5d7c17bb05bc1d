//! A file of rows under a header.

use std::fmt::Display;
use std::ops::Range;

use super::Column;
use super::layout::{Header, Layout, Widths, is_comment};
use super::number::{Decimal, is_number, may_be_grouped, parse};
use super::rows::{MAX_ROW_BYTES, Next, Rows};
use super::short::CELLS;
use crate::error::quoted;
use crate::{Error, Result, Stream};

const BUFFER: usize = 1 << 16;

/// Yields the rows of a delimited file. Blank rows, `#` comments and repeats of the header are
/// skipped.
pub struct Sheet {
    stream: Stream,
    buffer: Vec<u8>,
    unread: Range<usize>,
    ended: bool,
    is_at_end: bool,
    rows: Rows,
    layout: Layout,
    widths: Widths,
    decimal: Decimal,
}

impl Sheet {
    /// Reads far enough to find the header.
    pub fn open(mut stream: Stream, header: Header) -> Result<Self> {
        let (mut buffer, mut filled) = (vec![0; BUFFER], 0);
        let (layout, ended) = loop {
            let read = stream.read_waiting(&mut buffer[filled..])?;
            filled += read;
            let last_newline = buffer[..filled].iter().rposition(|byte| b"\r\n".contains(byte));
            let whole = if read == 0 { filled } else { last_newline.unwrap_or(0) };
            let lines = buffer[..whole].iter().filter(|&&byte| byte == b'\n').count();
            let no_more = read == 0 || filled >= 4 * MAX_ROW_BYTES || lines > 1000;
            let is_due = no_more || stream.is_pipe() || lines > 200;
            match is_due.then(|| Layout::find(&buffer[..whole], header)).flatten() {
                Some(layout) if no_more || lines > 200 || layout.has_begun() => {
                    break (layout, read == 0);
                }
                None if no_more => {
                    return Err(Error::new(stream.name(), unusable(&buffer[..filled], header)));
                }
                _ if filled == buffer.len() => buffer.resize(2 * filled, 0),
                _ => {}
            }
        };
        let filled = without_zeros(&mut buffer[..filled]);
        let decimal = Decimal::of(layout.sample.iter().flatten(), layout.delimiter);
        let rows = Rows::new(layout.delimiter);
        Ok(Self {
            stream,
            buffer,
            unread: 0..filled,
            ended,
            is_at_end: false,
            rows,
            widths: Widths { fewest: 0, most: usize::MAX },
            layout,
            decimal,
        })
    }

    /// Refuses rows from now on whose width, beside that of the first, shows that numbers have moved.
    pub(super) fn watch_widths(&mut self) {
        // The two rows that a live pipe has sent show nothing.
        if !self.stream.is_pipe() || self.layout.sample.len() >= 50 {
            self.widths = self.layout.widths();
        }
    }

    /// The columns, in order.
    pub fn columns(&self) -> &[Column] {
        &self.layout.columns
    }

    /// The position of the first of `names` that a column has.
    pub fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.columns().iter().position(|column| column.is(name)))
    }

    /// Whether the columns were named by a header, not by a rule.
    pub fn has_header(&self) -> bool {
        !self.layout.header.is_empty()
    }

    /// A column's cells in the first rows.
    pub fn sample(&self, column: usize) -> impl Iterator<Item = &str> {
        self.layout.sample.iter().filter_map(move |row| Some(row.get(column)?.as_str()))
    }

    /// Moves to the next row. It never waits for a pipe.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<Next> {
        loop {
            while self.unread.is_empty() && !self.ended {
                let Some(read) = self.stream.read(&mut self.buffer)? else {
                    return Ok(Next::Pending);
                };
                (self.unread, self.ended) = (0..without_zeros(&mut self.buffer[..read]), read == 0);
            }
            let mut input = &self.buffer[self.unread.clone()];
            self.is_at_end = input.is_empty();
            let next = self.rows.read(&mut input);
            self.unread.start = self.unread.end - input.len();
            match next.map_err(|cause| Error::new(self.place(), cause))? {
                Next::End => return Ok(Next::End),
                Next::Pending => {}
                Next::Row if self.layout.skip > 0 => self.layout.skip -= 1,
                Next::Row
                    if self.rows.swallowed(self.layout.delimiter)
                        >= self.columns().len().max(2) - 1 =>
                {
                    return Err(Error::new(
                        self.place(),
                        "a quote is not closed, so it takes in the rows up to here",
                    ));
                }
                Next::Row if self.is_filler() => {}
                Next::Row => return self.check_width().map(|()| Next::Row),
            }
        }
    }

    #[inline(always)]
    fn is_filler(&self) -> bool {
        let header = self.layout.header.iter().map(String::as_bytes);
        match self.rows.cell(0) {
            [b'#', ..] | [] if is_comment(self.rows.cells()) || self.rows.is_blank() => true,
            first => {
                header.clone().next().is_some_and(|name| name.first() == first.first())
                    && self.rows.cells().eq(header)
            }
        }
    }

    /// A row may lack cells at its end or have empty ones more, unless that shows that its numbers have moved.
    #[inline(always)]
    fn check_width(&self) -> Result<()> {
        let (width, columns) = (self.rows.len(), self.columns().len());
        let ends_in_number = || self.text(columns - 1).is_ok_and(is_number);
        let has_moved = (width < self.widths.fewest && !self.is_at_end)
            || (width > self.widths.most && ends_in_number());
        match has_moved || (columns..width).any(|extra| !self.cell(extra).is_empty()) {
            true => Err(self.wrong_width()),
            false => Ok(()),
        }
    }

    pub(super) fn wrong_width(&self) -> Error {
        self.error(format!("the row has {} cells, not {}", self.rows.len(), self.columns().len()))
    }

    /// The number of cells in this row.
    pub(super) fn width(&self) -> usize {
        self.rows.len()
    }

    /// Whether the input ended before this row did, so that it may have been cut off.
    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    /// A cell of this row, without its padding.
    #[inline]
    pub fn cell(&self, column: usize) -> &[u8] {
        self.rows.cell(column)
    }

    /// A cell of this row that holds a time, unless its mark may group thousands.
    #[inline]
    pub fn time(&self, column: usize) -> Result<&[u8]> {
        let cell = self.cell(column);
        match may_be_grouped(cell, if self.decimal == Decimal::Comma { b'.' } else { b',' }) {
            true => Err(self.error_in(
                column,
                format!("the mark in {} is ambiguous; save plain numbers", quoted(cell)),
            )),
            false => Ok(cell),
        }
    }

    /// A cell of this row as text.
    pub fn text(&self, column: usize) -> Result<&str> {
        str::from_utf8(self.cell(column))
            .map_err(|_| self.error_in(column, "the text is not UTF-8; save the file as UTF-8"))
    }

    /// A cell of this row as a number, or `None` if it is empty or marked as missing.
    #[inline(always)]
    pub fn number(&mut self, column: usize) -> Result<Option<f64>> {
        match (self.decimal != Decimal::Comma).then(|| parse(self.rows.cell(column))) {
            Some(Some(value)) => Ok(Some(value)),
            _ => self.any_number(column),
        }
    }

    fn any_number(&mut self, column: usize) -> Result<Option<f64>> {
        self.decimal.number(self.rows.cell(column)).map_err(|cause| self.error_in(column, cause))
    }

    /// What [`Sheet::number`] would give for the plainest of these cells, and NaN for the others.
    #[inline]
    pub(super) fn short_numbers(&self, columns: &[usize; CELLS]) -> [f64; CELLS] {
        self.rows.short_numbers(columns, if self.decimal == Decimal::Comma { b',' } else { b'.' })
    }

    /// Whether a column's first rows are numbers, or else all missing.
    pub fn is_numeric(&self, column: usize) -> bool {
        let mut decimal = self.decimal;
        let cells = self.sample(column).map(|cell| decimal.number(cell.as_bytes()));
        // A stray word among numbers is an error to report later, not a reason to lose the column.
        let (numbers, words) = cells.fold((0, 0), |(numbers, words), cell| match cell {
            Ok(value) => (numbers + usize::from(value.is_some()), words),
            Err(_) => (numbers, words + 1),
        });
        numbers >= words
    }

    /// The file's name, for messages.
    pub fn name(&self) -> &str {
        self.stream.name()
    }

    pub(crate) fn stream(&self) -> &Stream {
        &self.stream
    }

    /// The file and this row's line, for messages.
    pub fn place(&self) -> String {
        format!("{}, line {}", self.name(), self.rows.line())
    }

    /// An error about this row.
    #[cold]
    pub fn error(&self, cause: impl Display) -> Error {
        Error::of_one_row(self.place(), cause)
    }

    /// An error about a cell of this row.
    #[cold]
    pub fn error_in(&self, column: usize, cause: impl Display) -> Error {
        self.error(format!("column {:?}: {cause}", self.columns()[column].name))
    }
}

/// Drops the zeros that a power cut leaves, and returns the length of what is left.
fn without_zeros(bytes: &mut [u8]) -> usize {
    let Some(first) = memchr::memchr(0, bytes) else { return bytes.len() };
    let mut kept = first;
    for at in first..bytes.len() {
        bytes[kept] = bytes[at];
        kept += usize::from(bytes[at] != 0);
    }
    kept
}

/// Why a file that begins with `start` has no layout.
fn unusable(start: &[u8], header: Header) -> String {
    let first = start.trim_ascii().split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    match () {
        () if first.is_empty() => "the file is empty".into(),
        () if start.contains(&0) => {
            "the file is not text, or is UTF-16 with no byte-order mark".into()
        }
        () if first.len() > MAX_ROW_BYTES => "the first row is longer than 1 MiB".into(),
        () => format!("expected {}; it begins {}", header.expected, quoted(first)),
    }
}
