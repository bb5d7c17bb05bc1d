//! The lines that a sensor prints: numbers under known columns, or names with their numbers.

use onset::Time;
use rustc_hash::FxHashMap;

use super::clock::Follower;
use crate::csv::{Column, find_column, parse_time};
use crate::feed::Sink;
use crate::mapping::Mapping;
use crate::{FileRule, Result, Signal, TimeUnit};

/// The most names that are remembered. Noise on a wire makes up new ones without end.
const MOST_NAMES: usize = 4096;

#[derive(Clone, Copy)]
enum Meaning {
    Signal(u32),
    /// The sensor's own clock. It is used only if its unit is stated.
    Clock(Option<TimeUnit>),
    Nothing,
}

pub(super) struct Parser {
    origin: String,
    rule: FileRule,
    meanings: FxHashMap<Box<[u8]>, Meaning>,
    columns: Vec<Meaning>,
    /// The last line of words, which is the header if numbers of its width follow.
    words: Vec<u8>,
    follower: Follower,
    pub garbled: u64,
}

fn cells(line: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let is_delimited = memchr::memchr3(b',', b';', b'\t', line).is_some();
    let delimiters: &[u8] = if is_delimited { b",;\t" } else { b" " };
    let line = line.strip_suffix(b",").unwrap_or(line);
    line.split(move |byte| delimiters.contains(byte))
        .map(<[u8]>::trim_ascii)
        .filter(move |cell| is_delimited || !cell.is_empty())
}

/// The names and numbers of `a:1,b:2`, `a = 1 b = 2` or a flat JSON object.
fn pairs(line: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
    let words = line.split(|byte| b",;\t :={}\"".contains(byte)).filter(|word| !word.is_empty());
    words.clone().step_by(2).zip(words.skip(1).step_by(2))
}

fn number(cell: &[u8]) -> Option<f64> {
    fast_float2::parse(cell).ok()
}

impl Parser {
    pub fn new(origin: String, rule: FileRule, mapping: &mut Mapping) -> Result<Self> {
        let (meanings, columns, words, follower, garbled) = Default::default();
        let mut parser = Self { origin, rule, meanings, columns, words, follower, garbled };
        for name in parser.rule.columns.clone().unwrap_or_default() {
            let meaning = parser.meaning(name.as_bytes(), mapping)?;
            parser.columns.push(meaning);
        }
        mapping.expect_anything();
        Ok(parser)
    }

    fn meaning(&mut self, name: &[u8], mapping: &mut Mapping) -> Result<Meaning> {
        if let Some(&meaning) = self.meanings.get(name) {
            return Ok(meaning);
        }
        let Some(text) = str::from_utf8(name).ok().filter(|_| self.meanings.len() < MOST_NAMES)
        else {
            return Ok(Meaning::Nothing);
        };
        let column = Column::parse(text);
        let meaning = match find_column(std::slice::from_ref(&column), &self.rule) {
            Some((_, suffix)) => Meaning::Clock(
                column.unit.as_deref().and_then(TimeUnit::named).or(suffix).or(self.rule.time_unit),
            ),
            None => {
                let column =
                    Column { name: format!("{}{}", self.rule.prefix, column.name), ..column };
                Meaning::Signal(mapping.register(Signal::of_column(column, &self.origin))?)
            }
        };
        self.meanings.insert(name.into(), meaning);
        Ok(meaning)
    }

    /// Takes a line that arrived at `arrival`. Of one that may have lost its start, only words count.
    pub fn take(
        &mut self,
        line: &[u8],
        is_whole: bool,
        arrival: Time,
        sink: &mut Sink,
    ) -> Result<()> {
        let is_named = memchr::memchr2(b':', b'=', line).is_some();
        let (mut time, before) = (arrival, sink.values.len());
        if !is_named && cells(line).all(|cell| number(cell).is_none()) {
            self.words.clear();
            self.words.extend_from_slice(line);
        } else if !is_whole {
        } else if is_named && pairs(line).any(|(_, cell)| number(cell).is_some()) {
            for (name, cell) in pairs(line) {
                let meaning = self.meaning(name, sink.mapping)?;
                self.put(meaning, cell, &mut time, sink);
            }
        } else if !is_named
            && cells(line).all(|cell| cell.is_empty() || number(cell).is_some())
            && self.has_columns_for(line, sink.mapping)?
        {
            cells(line)
                .enumerate()
                .for_each(|(at, cell)| self.put(self.columns[at], cell, &mut time, sink));
        } else {
            self.garbled += 1;
        }
        sink.values[before..].iter_mut().for_each(|value| value.time = time);
        Ok(())
    }

    fn has_columns_for(&mut self, line: &[u8], mapping: &mut Mapping) -> Result<bool> {
        let width = cells(line).count();
        if self.columns.is_empty() && cells(&self.words).count() == width {
            let header = std::mem::take(&mut self.words);
            self.columns =
                cells(&header).map(|name| self.meaning(name, mapping)).collect::<Result<_>>()?;
        }
        Ok(self.columns.len() == width)
    }

    fn put(&mut self, meaning: Meaning, cell: &[u8], time: &mut Time, sink: &mut Sink) {
        match (meaning, number(cell)) {
            (Meaning::Signal(signal), Some(value)) if sink.mapping.is_read(signal) => {
                sink.put(*time, signal, value)
            }
            (Meaning::Clock(Some(unit)), Some(_)) => {
                *time = parse_time(cell, unit, None)
                    .map_or(*time, |stamp| self.follower.place(stamp, *time));
            }
            _ => {}
        }
    }

    pub fn lacks_columns(&self) -> bool {
        self.meanings.is_empty()
    }
}
