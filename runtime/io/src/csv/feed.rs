//! A table's rows as values: a column for each signal, or a row for each value.

use std::os::fd::BorrowedFd;

use onset::Time;
use rustc_hash::FxHashMap;

use super::number::is_number;
use super::short::CELLS;
use super::{Column, Next, Sheet, Table, key};
use crate::error::Reach;
use crate::feed::{Feed, Sink};
use crate::mapping::Mapping;
use crate::{Error, Result, Signal, Value};

/// What the columns of a long table are called.
pub(super) const NAME: [&str; 12] = [
    "name",
    "signal",
    "signal_name",
    "channel",
    "variable",
    "sensor",
    "parameter",
    "field",
    "metric",
    "key",
    "tag",
    "pid",
];
pub(super) const VALUE: [&str; 3] = ["value", "val", "physical_value"];
pub(super) const LABEL: [&str; 2] = ["label", "labels"];
const UNIT: [&str; 2] = ["unit", "units"];

enum Shape {
    /// Each column's position and signal, and those of them that are read.
    Wide {
        all: Vec<(usize, u32)>,
        read: Vec<Group>,
    },
    Long(Long),
}

/// Columns that are read together, and their signals.
#[derive(Default)]
struct Group {
    columns: [usize; CELLS],
    signals: heapless::Vec<u32, CELLS>,
    /// Whether short numbers are worth looking for: it has three columns, and each row of this read had one.
    is_short: bool,
}

struct Long {
    /// The columns whose cells, joined, are the name, and this row's.
    names: Vec<usize>,
    name: Vec<u8>,
    value: usize,
    unit: Option<usize>,
    /// The signal of each name as it is written, and of each as it is compared, with its unit's cell.
    written: FxHashMap<Vec<u8>, (u32, Vec<u8>)>,
    keyed: FxHashMap<String, u32>,
    restarts: u64,
}

pub(crate) struct TableFeed {
    table: Table,
    shape: Shape,
}

impl TableFeed {
    pub fn new(mut table: Table, mapping: &mut Mapping) -> Result<Self> {
        let sheet = table.sheet();
        let is_name = |at: &usize| {
            NAME.iter().any(|name| sheet.columns()[*at].is(name)) && !sheet.is_numeric(*at)
        };
        let names: Vec<_> = (0..sheet.columns().len()).filter(is_name).collect();
        let (value, unit, label) = (sheet.find(&VALUE), sheet.find(&UNIT), sheet.find(&LABEL));
        let columns: Vec<_> = table.signals().collect();
        // A table is wide if any of its columns is asked for, or if all are and it has other numbers.
        let is_wide = columns.iter().any(|(at, column)| {
            let sheet = table.prefix_and_sheet().1;
            let has_numbers =
                ![value, unit, label].contains(&Some(*at)) && sheet.sample(*at).any(is_number);
            mapping.asks_for(&column.name) || (mapping.takes_all() && has_numbers)
        });
        if let Some((&last, value)) = names.last().zip(value).filter(|_| !is_wide) {
            mapping.expect_anything();
            table.require(last.max(value));
            let (name, written, keyed) = Default::default();
            let long = Long { names, value, unit, name, written, keyed, restarts: 0 };
            return Ok(Self { table, shape: Shape::Long(long) });
        }
        let mut all = Vec::new();
        for (at, column) in columns {
            let sheet = table.sheet();
            // Labels may begin with any number of empty cells.
            let is_label = label == Some(at) && !sheet.sample(at).any(is_number);
            let is_minor = is_label || !sheet.is_numeric(at);
            let signal = Signal { is_minor, ..Signal::of_column(column, table.name()) };
            all.push((at, mapping.register(signal)?));
        }
        Ok(Self {
            table,
            shape: Shape::Wide { read: Vec::with_capacity(all.len().div_ceil(CELLS)), all },
        })
    }

    fn read_rows(&mut self, sink: &mut Sink) -> Result<Next> {
        let Self { table, shape } = self;
        if let Shape::Wide { all, read } = shape {
            read.clear();
            for &(column, signal) in all.iter().filter(|(_, signal)| sink.mapping.is_read(*signal))
            {
                if read.last().is_none_or(|group| group.signals.is_full()) {
                    read.push(Group::default());
                }
                let group = read.last_mut().expect("one was added");
                (group.columns[group.signals.len()], group.is_short) =
                    (column, group.signals.len() > 1);
                group.signals.extend([signal]);
                table.require(column);
            }
            if read.is_empty() {
                return Ok(Next::End);
            }
        }
        while sink.wants_more() {
            match table.advance()? {
                Next::Row => {}
                other => return Ok(other),
            }
            let (time, before) = (table.time(), sink.values.len());
            match shape {
                Shape::Wide { read, .. } => read
                    .iter_mut()
                    .try_for_each(|group| group.put(table.sheet(), time, sink))
                    .inspect_err(|_| sink.values.truncate(before))?,
                Shape::Long(long) => {
                    let signal = long.signal(table, sink.mapping)?;
                    match sink
                        .mapping
                        .is_read(signal)
                        .then(|| put_cell(table.sheet(), long.value, signal, time, sink))
                    {
                        // A long table may also have signals whose values are words.
                        Some(Err(error))
                            if !sink.mapping.takes_all()
                                || table
                                    .sheet()
                                    .cell(long.value)
                                    .iter()
                                    .all(|byte| !byte.is_ascii_alphabetic()) =>
                        {
                            return Err(error);
                        }
                        _ => {}
                    }
                }
            }
            sink.end_record(time);
        }
        Ok(Next::Row)
    }
}

#[inline(always)]
fn put_cell(
    sheet: &mut Sheet,
    column: usize,
    signal: u32,
    time: Time,
    sink: &mut Sink,
) -> Result<()> {
    sheet.number(column)?.into_iter().for_each(|value| sink.put(time, signal, value));
    Ok(())
}

impl Group {
    #[inline(always)]
    fn put(&mut self, sheet: &mut Sheet, time: Time, sink: &mut Sink) -> Result<()> {
        let numbers =
            if self.is_short { sheet.short_numbers(&self.columns) } else { [f64::NAN; CELLS] };
        let cells = self.signals.iter().zip(&numbers);
        if cells.clone().fold(true, |all, (_, number)| all & !number.is_nan()) {
            sink.values.extend(cells.map(|(&signal, &number)| Value::new(time, signal, number)));
            return Ok(());
        }
        self.is_short = cells.clone().any(|(_, number)| !number.is_nan());
        for ((&signal, &number), &column) in cells.zip(&self.columns) {
            match number.is_nan() {
                true => put_cell(sheet, column, signal, time, sink)?,
                false => sink.put(time, signal, number),
            }
        }
        Ok(())
    }
}

impl Long {
    fn signal(&mut self, table: &mut Table, mapping: &mut Mapping) -> Result<u32> {
        let has_restarted =
            std::mem::replace(&mut self.restarts, table.restarts()) < table.restarts();
        let (prefix, sheet) = table.prefix_and_sheet();
        let unit = self.unit.map_or(&[][..], |at| sheet.cell(at));
        self.name.clear();
        for (position, &at) in self.names.iter().enumerate() {
            self.name.extend((position > 0).then_some(b'_').iter().chain(sheet.cell(at)));
        }
        match self.written.get(&self.name) {
            Some((signal, known)) if **known == *unit || unit.is_empty() => return Ok(*signal),
            Some((signal, _)) if !mapping.is_read(*signal) => return Ok(*signal),
            Some(_) => {
                return Err(sheet.error_in(self.names[0], "its unit differs from the rows before"));
            }
            None if has_restarted => {
                let cause = "time starts again with another name; sort the rows by time";
                return Err(Error::new(sheet.place(), cause));
            }
            None => {}
        }
        let column = Column::parse(
            &self.names.iter().map(|&at| sheet.text(at)).collect::<Result<Vec<_>>>()?.join("_"),
        );
        let stated = self.unit.map(|at| sheet.text(at)).transpose()?;
        let stated = stated.filter(|unit| !["", "-"].contains(unit)).map(Into::into);
        let of_all = || sheet.columns()[self.value].unit.clone();
        let column = Column {
            name: format!("{prefix}{}", column.name),
            unit: column.unit.or(stated).or_else(of_all),
        };
        let compared = format!("{} {:?}", key(&column.name), column.unit);
        let signal = match self.keyed.get(&compared) {
            Some(&signal) => signal,
            None => mapping.register(Signal::of_column(column, sheet.name()))?,
        };
        self.keyed.insert(compared, signal);
        self.written.insert(self.name.clone(), (signal, unit.into()));
        Ok(signal)
    }
}

impl Feed for TableFeed {
    fn read(&mut self, sink: &mut Sink) -> Result<Next> {
        self.read_rows(sink).map_err(|error| {
            match error.is_of_one_row() && self.table.may_be_cut_off() {
                true => error.reaching(Reach::Cut),
                false => error,
            }
        })
    }

    fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.table.prefix_and_sheet().1.stream().pipe()
    }

    fn warnings(&self) -> Vec<String> {
        let repeats = self.table.warning().filter(|_| matches!(self.shape, Shape::Wide { .. }));
        let open = self.table.ends_open().then(|| {
            format!(
                "{}: its last row has no line end, so its last number may be cut off",
                self.table.name()
            )
        });
        repeats.into_iter().chain(open).collect()
    }
}
