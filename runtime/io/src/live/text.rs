//! The lines that a sensor prints: numbers under known columns, or names with their numbers.

use std::collections::hash_map::Entry;

use onset::Time;
use rustc_hash::FxHashMap;

use super::clock::Follower;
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
    /// Each signal and its unit, by its name as that is compared.
    signals: FxHashMap<String, (u32, Option<String>)>,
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

/// What `text` starts with, within its quotes or up to any of `ends`, and what follows that.
fn token<'a>(text: &'a [u8], ends: &[u8]) -> (&'a [u8], &'a [u8]) {
    if let [quote @ (b'"' | b'\''), inner @ ..] = text {
        let mut is_escaped = false;
        let is_end = |byte: &u8| {
            let was_escaped = is_escaped;
            is_escaped = *byte == b'\\' && !was_escaped;
            byte == quote && !was_escaped
        };
        return inner
            .iter()
            .position(is_end)
            .map_or((&[], &[]), |end| (&inner[..end], &inner[end + 1..]));
    }
    let (word, rest) =
        text.split_at(text.iter().position(|byte| ends.contains(byte)).unwrap_or(text.len()));
    (word.trim_ascii(), rest)
}

/// The names and values of `a:1,b:2`, `a = 1 b = 2` or a flat JSON object. A number with no name, as
/// after a decimal comma, or a nested value is `None`.
fn pairs(mut line: &[u8]) -> impl Iterator<Item = Option<(&[u8], &[u8])>> + Clone {
    std::iter::from_fn(move || {
        loop {
            let start = line.iter().position(|byte| !b",;\t {}".contains(byte))?;
            let (name, value);
            (name, line) = token(&line[start..], b":=,;\t}");
            let is_nameless = name.split(|&byte| byte == b' ').next().and_then(number).is_some();
            match line.trim_ascii_start() {
                _ if is_nameless => return Some(None),
                [b':' | b'=', rest @ ..] => {
                    let rest = rest.trim_ascii_start();
                    (value, line) = token(rest, b",;\t }");
                    return Some((!matches!(rest, [b'{' | b'[', ..])).then_some((name, value)));
                }
                _ => {}
            }
        }
    })
}

fn number(cell: &[u8]) -> Option<f64> {
    fast_float2::parse(cell).ok()
}

/// A named value, which may also be true or false.
fn value(cell: &[u8]) -> Option<f64> {
    let truth = || [&b"false"[..], b"true"].iter().position(|word| cell.eq_ignore_ascii_case(word));
    number(cell).or_else(|| Some(truth()? as f64))
}

impl Parser {
    pub fn new(origin: String, rule: FileRule, mapping: &mut Mapping) -> Result<Self> {
        let (meanings, signals, columns, words, follower, garbled) = Default::default();
        let mut parser =
            Self { origin, rule, meanings, signals, columns, words, follower, garbled };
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
                // Noise can change a letter's case or a unit, and must not make a channel ambiguous.
                match self.signals.entry(key(&column.name)) {
                    Entry::Occupied(known) if known.get().1 == column.unit => {
                        Meaning::Signal(known.get().0)
                    }
                    Entry::Occupied(_) => Meaning::Nothing,
                    Entry::Vacant(new) => {
                        let unit = column.unit.clone();
                        let signal = mapping.register(Signal::of_column(column, &self.origin))?;
                        Meaning::Signal(new.insert((signal, unit)).0)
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
            self.words.clear();
            self.words.extend_from_slice(line);
        } else if !is_whole {
        } else if is_named
            && pairs(line).all(|pair| pair.is_some())
            && pairs(line).flatten().any(|(_, cell)| value(cell).is_some())
        {
            for (name, cell) in pairs(line).flatten() {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<Vec<(&str, f64)>> {
        let pairs = pairs(line.as_bytes()).collect::<Option<Vec<_>>>()?.into_iter();
        Some(
            pairs
                .filter_map(|(name, cell)| Some((str::from_utf8(name).ok()?, value(cell)?)))
                .collect(),
        )
    }

    #[test]
    fn words_among_the_values_move_no_name() {
        for line in [
            "a:1.5,b:1",
            "a = 1.5 b = 1",
            "a: 1.5 m/s, at=10:00:00, c:, b:true",
            r#"{"a":1.5,"error":"","id":"imu \"1\", 2","at":"2026-03-01 10:00:00","b":true}"#,
            "{'a': 1.5, 'b': True}",
        ] {
            assert_eq!(read(line), Some(vec![("a", 1.5), ("b", 1.0)]), "{line}");
        }
        assert_eq!(read(r#"{"speed (km/h)": 36}"#), Some(vec![("speed (km/h)", 36.0)]));
    }

    #[test]
    fn a_number_with_no_name_garbles_the_line() {
        for line in
            ["a=0,15;b=0,25", "a=0,15 b=1", r#"{"a":[1,2]}"#, r#"{"a":{"x":1},"b":{"x":2}}"#]
        {
            assert_eq!(read(line), None, "{line}");
        }
    }
}
