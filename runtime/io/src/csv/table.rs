//! A sheet whose rows have times.

use onset::{SECOND, Time, nanoseconds};

use super::clock::{Clock, find_column, parse_time};
use super::number::is_number;
use super::{Column, Header, Next, Sheet};
use crate::{Error, FileRule, Result, Stream, TimeUnit};

/// Steps back in time, beyond those forward, at which a file counts as unsorted.
const UNSORTED: i64 = 16;
/// The rows over which the rate is checked, and the fewest nanoseconds that each may take.
const RATE_ROWS: u64 = 4096;
const SHORTEST_ROW: u64 = 100;
const HOUR: Time = 3600 * SECOND;

/// One file of a recording.
pub struct Table {
    sheet: Sheet,
    clock: Clock,
    prefix: String,
    /// Cells that every row must have.
    needed: usize,
    /// The fewest cells that a row has had.
    narrowest: usize,
    time: Time,
    rows: u64,
    backwardness: i64,
    /// The time at which the rate was last checked.
    paced_since: Time,
    ends_open: bool,
    repeats: u64,
    restarts: u64,
    /// The length of the days that have passed, for times of day.
    days: Time,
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
        let mut sheet = Sheet::open(stream, header)?;
        sheet.watch_widths();
        let clock = Clock::of(&sheet, rule)?;
        let prefix = rule.prefix.clone();
        let mut table = Self {
            sheet,
            clock,
            prefix,
            needed: 0,
            narrowest: 0,
            time: 0,
            rows: 0,
            backwardness: 0,
            paced_since: 0,
            ends_open: false,
            repeats: 0,
            restarts: 0,
            days: 0,
        };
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

    /// How often a row has been more than a second before the last.
    pub(super) fn restarts(&self) -> u64 {
        self.restarts
    }

    pub(super) fn prefix_and_sheet(&self) -> (&str, &Sheet) {
        (&self.prefix, &self.sheet)
    }

    /// Whether this is a last row with no line end, after good ones.
    pub fn may_be_cut_off(&self) -> bool {
        self.sheet.is_at_end() && self.rows > 1
    }

    /// Whether the last row has no line end after a cell that is read.
    pub(super) fn ends_open(&self) -> bool {
        self.ends_open
    }

    /// Says so if many rows have had the time of the row before.
    pub fn warning(&self) -> Option<String> {
        let (name, Self { repeats, rows, .. }) = (self.name(), self);
        (4 * repeats > *rows).then(|| format!("{name}: {repeats} of {rows} rows repeat a time, at which only a channel's last value counts"))
    }

    /// As [`Sheet::advance`].
    #[inline]
    pub fn advance(&mut self) -> Result<Next> {
        match self.sheet.advance()? {
            // The last cell of a row that is cut off may be a part of a number.
            Next::Row
                if self.sheet.width()
                    < if self.sheet.is_at_end() {
                        self.narrowest.max(self.needed)
                    } else {
                        self.needed
                    } =>
            {
                return Err(self.sheet.wrong_width());
            }
            Next::Row if self.rows == 0 || self.sheet.width() < self.narrowest => {
                self.narrowest = self.sheet.width()
            }
            Next::Row => {}
            Next::End if self.rows == 0 => {
                return Err(Error::new(self.name(), "the file has no rows of data"));
            }
            other => return Ok(other),
        }
        let mut time = match &self.clock {
            Clock::Rate(rate) => nanoseconds(self.rows as f64 / rate),
            Clock::Column { column, unit, format } => {
                parse_time(self.sheet.time(*column)?, *unit, format.as_deref())
                    .map_err(|cause| self.sheet.error_in(*column, cause))?
            }
        };
        // A time of day goes on past midnight.
        if (0..HOUR).contains(&time)
            && (self.days + 23 * HOUR..self.days + 24 * HOUR).contains(&self.time)
        {
            self.days += 24 * HOUR;
        }
        time = time.saturating_add(self.days);
        if self.rows > 0 {
            self.repeats += u64::from(time == self.time);
            self.restarts += u64::from(time < self.time.saturating_sub(SECOND));
            self.backwardness = (self.backwardness + self.time.cmp(&time) as i64).max(0);
            if self.backwardness >= UNSORTED {
                return Err(Error::new(
                    self.sheet.place(),
                    "time runs backwards; sort the rows by time",
                ));
            }
        }
        if self.rows.is_multiple_of(RATE_ROWS) {
            let length = time.abs_diff(std::mem::replace(&mut self.paced_since, time));
            if self.rows > 0 && (1..RATE_ROWS * SHORTEST_ROW).contains(&length) {
                return Err(Error::new(
                    self.sheet.place(),
                    "over ten million rows a second; check the time's unit",
                ));
            }
        }
        (self.time, self.rows, self.ends_open) =
            (time, self.rows + 1, self.sheet.is_at_end() && self.sheet.width() <= self.needed);
        Ok(Next::Row)
    }
}
