//! The lines that a sensor prints: numbers under known columns, or names with their numbers.

use onset::Time;
use rustc_hash::FxHashMap;

use super::clock::Follower;
use super::line::{cells, is_delimited, number, pairs, value};
use crate::csv::{Column, find_column, key, parse_time};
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
    /// Each signal and its first spelling, by its name as that is compared and its unit.
    signals: FxHashMap<(String, Option<String>), (u32, Vec<u8>)>,
    columns: Vec<Meaning>,
    /// The lines of words since the last numbers, the latest first. One may be their header.
    words: [Vec<u8>; 4],
    follower: Follower,
    pub garbled: u64,
}

impl Parser {
    pub fn new(origin: String, rule: FileRule, mapping: &mut Mapping) -> Result<Self> {
        let (meanings, signals, columns, words, follower, garbled) = Default::default();
        let mut parser =
            Self { origin, rule, meanings, signals, columns, words, follower, garbled };
        let names = parser.rule.columns.clone().unwrap_or_default();
        for name in &names {
            let meaning = parser.meaning(name.as_bytes(), names.join(",").as_bytes(), mapping)?;
            parser.columns.push(meaning);
        }
        mapping.expect_anything();
        Ok(parser)
    }

    /// What a `name` in `line` stands for.
    fn meaning(&mut self, name: &[u8], line: &[u8], mapping: &mut Mapping) -> Result<Meaning> {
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
                // Noise can change a letter's case, which must not make a channel ambiguous.
                let compared = (key(&column.name), column.unit.clone());
                match self.signals.get(&compared) {
                    Some((signal, first)) if memchr::memmem::find(line, first).is_none() => {
                        Meaning::Signal(*signal)
                    }
                    _ => {
                        let signal = mapping.register(Signal::of_column(column, &self.origin))?;
                        self.signals.entry(compared).or_insert((signal, name.into()));
                        Meaning::Signal(signal)
                    }
                }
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
            self.words.rotate_right(1);
            self.words[0].clear();
            self.words[0].extend_from_slice(line);
        } else if !is_whole {
        } else if is_named
            && pairs(line).all(|pair| pair.is_some())
            && pairs(line).flatten().any(|(_, cell)| value(cell).is_some())
        {
            for (name, cell) in pairs(line).flatten() {
                let meaning = self.meaning(name, line, sink.mapping)?;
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
        // A later header must have the known names, or any message of its width would be one.
        let is_header = |words: &&Vec<u8>| {
            (cells(words).count(), is_delimited(words)) == (width, is_delimited(line))
                && (self.columns.is_empty()
                    || cells(words).all(|name| self.meanings.contains_key(name)))
        };
        let header = self.words.iter().filter(|words| !words.is_empty()).find(is_header);
        if let Some(header) = header.filter(|_| self.rule.columns.is_none()).cloned() {
            let meanings = cells(&header).map(|name| self.meaning(name, &header, mapping));
            self.columns = meanings.collect::<Result<_>>()?;
        }
        if self.columns.len() == width {
            self.words.iter_mut().for_each(Vec::clear);
        }
        Ok(self.columns.len() == width)
    }

    fn put(&mut self, meaning: Meaning, cell: &[u8], time: &mut Time, sink: &mut Sink) {
        match (meaning, value(cell)) {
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
