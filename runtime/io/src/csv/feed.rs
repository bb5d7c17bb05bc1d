//! A table's rows as values: a column for each signal, or a row for each value.

use std::os::fd::BorrowedFd;

use rustc_hash::FxHashMap;

use super::{Column, Next, Table, key};
use crate::error::Reach;
use crate::feed::{Feed, Sink};
use crate::mapping::Mapping;
use crate::{Error, Result, Signal};

/// What the columns of a long table are called.
const NAME: [&str; 12] = [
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
const VALUE: [&str; 3] = ["value", "val", "physical_value"];
const UNIT: [&str; 2] = ["unit", "units"];

enum Shape {
    /// Each column's position and signal, and those of them that are read.
    Wide {
        all: Vec<(usize, u32)>,
        read: Vec<(usize, u32)>,
    },
    Long(Long),
}

struct Long {
    name: usize,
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
        let name = sheet.find(&NAME).filter(|&at| !sheet.is_numeric(at));
        let value = sheet.find(&VALUE);
        let (unit, columns) = (sheet.find(&UNIT), table.signals().collect::<Vec<_>>());
        // A table is wide if any of its columns is asked for.
        let is_asked_for = columns.iter().any(|(_, column)| mapping.asks_for(&column.name));
        if let Some((name, value)) = name.zip(value).filter(|_| !is_asked_for) {
            mapping.expect_anything();
            table.require(name.max(value));
            let (written, keyed) = Default::default();
            let long = Long { name, value, unit, written, keyed, restarts: 0 };
            return Ok(Self { table, shape: Shape::Long(long) });
        }
        let mut all = Vec::new();
        for (at, column) in columns {
            let is_minor = !table.sheet().is_numeric(at);
            let signal = Signal { is_minor, ..Signal::of_column(column, table.name()) };
            all.push((at, mapping.register(signal)?));
        }
        Ok(Self { table, shape: Shape::Wide { read: Vec::with_capacity(all.len()), all } })
    }

    fn read_rows(&mut self, sink: &mut Sink) -> Result<Next> {
        let Self { table, shape } = self;
        if let Shape::Wide { all, read } = shape {
            read.clear();
            read.extend(all.iter().filter(|(_, signal)| sink.mapping.is_read(*signal)));
            match read.last() {
                Some(&(last, _)) => table.require(last),
                None => return Ok(Next::End),
            }
        }
        while sink.wants_more() {
            match table.advance()? {
                Next::Row => {}
                other => return Ok(other),
            }
            let (time, before) = (table.time(), sink.values.len());
            let put = |table: &mut Table, sink: &mut Sink, (column, signal)| {
                let value =
                    table.sheet().number(column).inspect_err(|_| sink.values.truncate(before))?;
                value.into_iter().for_each(|value| sink.put(time, signal, value));
                Result::Ok(())
            };
            match shape {
                Shape::Wide { read, .. } => {
                    read.iter().try_for_each(|&cell| put(table, sink, cell))?
                }
                Shape::Long(long) => match long.signal(table, sink.mapping)? {
                    signal if sink.mapping.is_read(signal) => {
                        // A long table may also have signals whose values are words.
                        put(table, sink, (long.value, signal)).or_else(|error| {
                            if sink.mapping.is_asked_for(signal) { Err(error) } else { Ok(()) }
                        })?
                    }
                    _ => {}
                },
            }
            sink.end_record(time);
        }
        Ok(Next::Row)
    }
}

impl Long {
    fn signal(&mut self, table: &mut Table, mapping: &mut Mapping) -> Result<u32> {
        let has_restarted =
            std::mem::replace(&mut self.restarts, table.restarts()) < table.restarts();
        let (prefix, sheet) = table.prefix_and_sheet();
        let unit = self.unit.map_or(&[][..], |at| sheet.cell(at));
        match self.written.get(sheet.cell(self.name)) {
            Some((signal, known)) if **known == *unit || unit.is_empty() => return Ok(*signal),
            Some((signal, _)) if !mapping.is_read(*signal) => return Ok(*signal),
            Some(_) => {
                return Err(sheet.error_in(self.name, "its unit differs from the rows before"));
            }
            None if has_restarted => {
                let cause = "time starts again with another name; sort the rows by time";
                return Err(Error::new(sheet.place(), cause));
            }
            None => {}
        }
        let column = Column::parse(sheet.text(self.name)?);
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
        self.written.insert(sheet.cell(self.name).into(), (signal, unit.into()));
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
        self.table
            .warning()
            .filter(|_| matches!(self.shape, Shape::Wide { .. }))
            .into_iter()
            .collect()
    }
}
