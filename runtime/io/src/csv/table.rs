//! A sheet whose rows have times.

use onset::{Time, nanoseconds};

use super::clock::{Clock, find_column, parse_time};
use super::number::is_number;
use super::{Column, Header, Next, Sheet};
use crate::{Error, FileRule, Result, Stream, TimeUnit};

/// Steps back in time, beyond those forward, at which a file counts as unsorted.
const UNSORTED: i64 = 16;

/// One file of a recording.
pub struct Table {
    sheet: Sheet,
    clock: Clock,
    prefix: String,
    /// Cells that every row must have.
    needed: usize,
    time: Time,
    rows: u64,
    backwardness: i64,
    cut: Option<Error>,
}

impl Table {
    /// Reads the header, and works out the times' unit.
    pub fn open(stream: Stream, rule: &FileRule) -> Result<Self> {
        let fits = |columns: &[Column]| {
            let timed = columns.len() > 1 && find_column(columns, rule).is_some();
            let named = |names: &Vec<String>| {
                names.iter().all(|name| columns.iter().any(|column| column.is(name)))
            };
            let wordy = || columns.iter().all(|column| !is_number(&column.name));
            timed || rule.columns.as_ref().map_or_else(|| rule.rate.is_some() && wordy(), named)
        };
        let expected = match &rule.columns {
            Some(names) => format!("rows of {} cells", names.len()),
            None => format!("a header with a {:?} column", rule.time.as_deref().unwrap_or("time")),
        };
        let header =
            Header { fits: &fits, otherwise: rule.columns.as_deref(), expected: &expected };
        let sheet = Sheet::open(stream, header)?;
        let clock = Clock::of(&sheet, rule)?;
        let prefix = rule.prefix.clone();
        let mut table =
            Self { sheet, clock, prefix, needed: 0, time: 0, rows: 0, backwardness: 0, cut: None };
        table.needed = table.time_column().map_or(0, |column| column + 1);
        Ok(table)
    }

    /// The sheet, at the current row.
    #[inline]
    pub fn sheet(&mut self) -> &mut Sheet {
        &mut self.sheet
    }

    /// The file's name, for messages.
    pub fn name(&self) -> &str {
        self.sheet.name()
    }

    fn time_column(&self) -> Option<usize> {
        match self.clock {
            Clock::Column { column, .. } => Some(column),
            Clock::Rate(_) => None,
        }
    }

    /// The unit of the time column's numbers, if there is one.
    pub fn time_unit(&self) -> Option<TimeUnit> {
        match self.clock {
            Clock::Column { unit, .. } => Some(unit),
            Clock::Rate(_) => None,
        }
    }

    /// The named columns besides time, by position, with the rule's prefix on their names.
    pub fn signals(&self) -> impl Iterator<Item = (usize, Column)> {
        let columns = self.sheet.columns().iter().cloned().enumerate();
        let signals = columns
            .filter(|(at, column)| Some(*at) != self.time_column() && !column.name.is_empty());
        signals
            .map(|(at, column)| (at, Column { name: self.prefix.clone() + &column.name, ..column }))
    }

    /// Makes a row that lacks this column an error.
    pub fn require(&mut self, column: usize) {
        self.needed = self.needed.max(column + 1);
    }

    /// The current row's time.
    #[inline]
    pub fn time(&self) -> Time {
        self.time
    }

    /// Says so if the file ended in the middle of a row, which was left out.
    pub fn warning(&self) -> Option<&Error> {
        self.cut.as_ref()
    }

    /// As [`Sheet::advance`].
    pub fn advance(&mut self, may_wait: bool) -> Result<Next> {
        match self.sheet.advance(may_wait)? {
            Next::Row => {}
            Next::End if self.rows == 0 => {
                return Err(Error::new(self.name(), "the file has no rows of data"));
            }
            other => return Ok(other),
        }
        if self.sheet.width() < self.needed {
            if !self.sheet.is_at_end() || self.rows == 0 {
                return Err(self.sheet.wrong_width());
            }
            self.cut = Some(self.sheet.error("the last row is cut off, and was left out"));
            return Ok(Next::End);
        }
        let time = match &self.clock {
            Clock::Rate(rate) => nanoseconds(self.rows as f64 / rate),
            Clock::Column { column, unit, format } => {
                parse_time(self.sheet.cell(*column), *unit, format.as_deref())
                    .map_err(|cause| self.sheet.error_in(*column, cause))?
            }
        };
        if self.rows > 0 {
            self.backwardness = (self.backwardness + self.time.cmp(&time) as i64).max(0);
            if self.backwardness >= UNSORTED {
                return Err(self.sheet.error("time runs backwards; sort the rows by time"));
            }
        }
        (self.time, self.rows) = (time, self.rows + 1);
        Ok(Next::Row)
    }
}
