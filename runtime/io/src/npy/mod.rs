//! NumPy's `.npy` files, as recordings and as features.

mod array;
mod header;

use std::path::Path;

use onset::{Time, nanoseconds};

use crate::bytes::{Coding, whole};
use crate::csv::{Column, Next, evident_unit, find_column};
use crate::feed::{Feed, Sink};
use crate::mapping::Mapping;
use crate::{Error, FileRule, Result, Signal, TimeUnit};
pub use array::Array;
use header::Item;

const ROWS: usize = 1024;
/// The nanoseconds to which times may be rounded by their type.
const COARSEST: f64 = 2e7;
const MAX_COLUMNS: usize = 16_384;

enum Clock {
    Rate(f64),
    Column(usize, TimeUnit),
}

/// An array with a row for each time. Its columns are named by its fields, or by the rule.
pub(crate) struct ArrayFeed {
    array: Array,
    clock: Clock,
    /// Each column's signal, but for the time's.
    signals: Vec<Option<u32>>,
    row: usize,
}

impl ArrayFeed {
    pub fn open(path: &Path, rule: &FileRule, mapping: &mut Mapping) -> Result<Self> {
        let (array, name) = (Array::open_part(path)?, path.display().to_string());
        let fail = |cause: String| Error::new(&name, cause);
        let names = array
            .names
            .as_ref()
            .or(rule.columns.as_ref())
            .filter(|names| names.len() == array.columns && names.len() <= MAX_COLUMNS);
        let names = names.ok_or_else(|| fail(format!("its {} columns need names: save records, or state columns under [[files]] in a recipe or a profile", array.columns)))?;
        let columns: Vec<_> = names.iter().map(|name| Column::parse(name)).collect();
        let clock = match (find_column(&columns, rule), rule.rate) {
            (Some((at, suffix)), _) => {
                Clock::Column(at, time_unit(&array, at, &columns[at], suffix.or(rule.time_unit))?)
            }
            (None, Some(rate)) if rate > 1e-3 && rate <= 1e5 => Clock::Rate(rate),
            (None, _) => {
                return Err(fail("it needs a time column, or a rate of 0.001 to 100000".into()));
            }
        };
        let signals = columns.into_iter().enumerate().map(|(at, column)| {
            let column = Column { name: format!("{}{}", rule.prefix, column.name), ..column };
            let is_time = matches!(clock, Clock::Column(time, _) if time == at);
            (!is_time).then(|| mapping.register(Signal::of_column(column, &name))).transpose()
        });
        Ok(Self { signals: signals.collect::<Result<_>>()?, array, clock, row: 0 })
    }
}

/// The unit of the time `column`, which is at position `at`, if its type is fine enough for it.
fn time_unit(
    array: &Array,
    at: usize,
    column: &Column,
    stated: Option<TimeUnit>,
) -> Result<TimeUnit> {
    let fail = |cause: String| Error::new(array.path.display(), cause);
    let times = |rows| {
        let bytes = array.bytes(rows)?;
        let cells = array.cells(&bytes).skip(at).step_by(array.columns);
        Result::Ok(
            cells
                .map(|(item, cell)| item.coding.read(cell, item.is_big_endian))
                .collect::<Vec<_>>(),
        )
    };
    let (item, name) = (array.items[at % array.items.len()], &column.name);
    let unit = match &column.unit {
        Some(unit) => TimeUnit::named(unit),
        None => stated.or(evident_unit(&times(0..array.length.min(200))?)),
    };
    let unit = item.unit.or(unit);
    let precision = match (item.coding, item.size) {
        (Coding::Float, 2) => half::f16::EPSILON.into(),
        (Coding::Float, 4) => f32::EPSILON.into(),
        _ => 0.0,
    };
    // A float's steps grow with it, so the last row's are the longest.
    let step = times(array.length - 1..array.length)?[0].abs() * precision;
    if step * unit.unwrap_or(TimeUnit::S).length() as f64 > COARSEST {
        return Err(fail(format!(
            "{name:?} has too few digits for such times; save it as float64"
        )));
    }
    unit.ok_or_else(|| fail(format!("the unit of {name:?} is unclear; set time_unit")))
}

/// Exact for whole numbers, where a float would blur a date's nanoseconds.
fn time(item: Item, cell: &[u8], unit: TimeUnit) -> Option<Time> {
    let number = item.coding.read(cell, item.is_big_endian);
    let (seconds, fraction) = match item.coding {
        Coding::Float => (number.trunc() as Time, number.fract()),
        _ if item.size == 8 => (whole(cell, item.is_big_endian) as Time, 0.0),
        _ => (number as Time, 0.0),
    };
    let time = seconds
        .checked_mul(unit.length())?
        .checked_add((fraction * unit.length() as f64).round() as Time)?;
    (number.is_finite() && time.unsigned_abs() <= onset::MAX_TIME as u64).then_some(time)
}

impl Feed for ArrayFeed {
    fn read(&mut self, sink: &mut Sink) -> Result<Next> {
        let Self { array, clock, signals, row } = self;
        while sink.wants_more() && *row < array.length {
            for bytes in array.bytes(*row..array.length.min(*row + ROWS))?.chunks(array.row_size) {
                let stamp = match *clock {
                    Clock::Rate(rate) => Some(nanoseconds(*row as f64 / rate)),
                    Clock::Column(at, unit) => {
                        array.cells(bytes).nth(at).and_then(|(item, cell)| time(item, cell, unit))
                    }
                };
                let place = || format!("{}, row {row}", array.path.display());
                let stamp = stamp.ok_or_else(|| {
                    Error::new(place(), "the time is not within 285 years of zero")
                })?;
                for ((item, cell), signal) in array.cells(bytes).zip(&*signals) {
                    if let Some(signal) = signal.filter(|&signal| sink.mapping.is_read(signal)) {
                        sink.put(stamp, signal, item.coding.read(cell, item.is_big_endian));
                    }
                }
                sink.end_record(stamp);
                *row += 1;
            }
        }
        if *row < array.length {
            Ok(Next::Row)
        } else if std::mem::take(&mut array.stated_length) > array.length as u64 {
            Err(Error::cut_off(array.path.display()))
        } else {
            Ok(Next::End)
        }
    }
}
