//! Writes values as a CSV that gives the same values when it is read.

use std::io::{self, BufWriter, Write};

use onset::{SECOND, Time, nanoseconds};

use crate::{Signal, Value};

/// The longest silence through which held rows go on.
const LONGEST_HOLD: Time = 10 * SECOND;

/// How values are laid out.
pub enum Layout {
    /// A column for each of these signals, which come with their positions.
    Wide {
        /// The columns after the time's.
        columns: Vec<(usize, Signal)>,
        /// Full rows a second. Without it, each time that has values gets a row of only those.
        rate: Option<f64>,
    },
    /// A row for each value.
    Long,
}

/// Writes values as a CSV.
pub struct Writer<W: Write> {
    out: BufWriter<W>,
    is_long: bool,
    /// In a long table, what comes before and after each signal's values.
    framings: Vec<Option<[String; 2]>>,
    /// Each signal's column, and each column's value.
    columns: Vec<Option<usize>>,
    row: Vec<Option<f64>>,
    paces: Vec<Pace>,
    /// The time of the last value, and for held rows their period and the next one's time.
    time: Option<Time>,
    held: Option<(Time, Time)>,
}

/// How a column's samples have come, by which held rows tell a dead signal from one sent on change.
#[derive(Clone, Copy, Default)]
struct Pace {
    samples: u64,
    last: Time,
    longest_gap: Time,
}

impl Pace {
    fn note(&mut self, time: Time) {
        let gap = if self.samples == 0 { 0 } else { time.saturating_sub(self.last) };
        *self =
            Self { samples: self.samples + 1, last: time, longest_gap: self.longest_gap.max(gap) };
    }

    fn is_dead_at(&self, time: Time) -> bool {
        let patience = LONGEST_HOLD.max(self.longest_gap.saturating_mul(4));
        self.samples >= 100 && time.saturating_sub(self.last) > patience
    }
}

/// `text` as a cell that a spreadsheet shows, and does not run as a formula.
pub fn cell(text: &str) -> String {
    let mark = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    match text.contains([',', ';', '"', '\t', '\n', '\r']) {
        true => format!("\"{mark}{}\"", text.replace('"', "\"\"")),
        false => format!("{mark}{text}"),
    }
}

/// Writes `time` in seconds, to the nanosecond and with no more digits than that needs.
pub fn write_time(out: &mut impl Write, time: Time) -> io::Result<()> {
    let (mut digits, size) = (itoa::Buffer::new(), time.unsigned_abs());
    out.write_all(if time < 0 { b"-" } else { b"" })?;
    out.write_all(digits.format(size / SECOND as u64).as_bytes())?;
    let fraction = digits.format(SECOND as u64 + size % SECOND as u64)[1..].trim_end_matches('0');
    out.write_all(if fraction.is_empty() { b"" } else { b"." })?;
    out.write_all(fraction.as_bytes())
}

fn write_number(out: &mut impl Write, value: f64) -> io::Result<()> {
    // Fifteen digits hide the last bit that a DBC's factor leaves, as in 0.30000000000000004.
    let tidy = (value * 1e9).round() / 1e9;
    let value = if (tidy - value).abs() <= 1e-15 * value.abs() && tidy as f32 == value as f32 {
        tidy
    } else {
        value
    };
    let mut digits = zmij::Buffer::new();
    let digits = digits.format(value);
    out.write_all(digits.strip_suffix(".0").unwrap_or(digits).as_bytes())
}

impl<W: Write> Writer<W> {
    /// Writes the header.
    pub fn new(out: W, layout: Layout) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        out.write_all(b"time (s)")?;
        let (mut positions, mut row, mut held) = (Vec::new(), Vec::new(), None);
        if let Layout::Wide { columns, rate } = &layout {
            for (at, Signal { name, unit, .. }) in columns {
                positions.resize(positions.len().max(at + 1), None);
                positions[*at] = Some(row.len());
                row.push(None);
                // Square brackets keep a unit that has round ones whole.
                let unit = unit.iter().map(|unit| {
                    if unit.contains('(') { format!(" [{unit}]") } else { format!(" ({unit})") }
                });
                write!(out, ",{}", cell(&(name.clone() + &unit.collect::<String>())))?;
            }
            held = rate.map(|rate| (nanoseconds(1.0 / rate), Time::MAX));
        } else {
            out.write_all(b",name,value,unit")?;
        }
        out.write_all(b"\n")?;
        let is_long = matches!(layout, Layout::Long);
        let (framings, paces) = (Vec::new(), vec![Pace::default(); row.len()]);
        Ok(Self { out, is_long, framings, columns: positions, row, paces, time: None, held })
    }

    /// Writes values of `signals`, which are in order of time.
    pub fn write<'a>(
        &mut self,
        signals: impl Iterator<Item = &'a Signal>,
        values: &[Value],
    ) -> io::Result<()> {
        let signals: Vec<_> = signals.filter(|_| self.is_long).collect();
        self.framings.resize(signals.len(), None);
        for &Value { time, signal, value, .. } in values {
            if let Some(framing) = self.framings.get_mut(signal as usize) {
                let Signal { name, unit, .. } = signals[signal as usize];
                let [before, after] = framing.get_or_insert_with(|| {
                    [
                        format!(",{},", cell(name)),
                        format!(",{}\n", cell(unit.as_deref().unwrap_or_default())),
                    ]
                });
                write_time(&mut self.out, time)?;
                self.out.write_all(before.as_bytes())?;
                write_number(&mut self.out, value)?;
                self.out.write_all(after.as_bytes())?;
            } else if let Some(&Some(column)) = self.columns.get(signal as usize) {
                self.move_to(time, self.row[column].is_some())?;
                self.row[column] = Some(value);
                self.paces[column].note(time);
            }
        }
        Ok(())
    }

    /// Writes the rows before a value at `time`, whose column may be `taken`.
    fn move_to(&mut self, time: Time, is_taken: bool) -> io::Result<()> {
        let last = self.time.replace(time);
        let Some((period, mut next)) = self.held else {
            if let Some(last) = last.filter(|&last| last != time || is_taken) {
                self.write_row(last)?;
                self.row.fill(None);
            }
            return Ok(());
        };
        let goes_on = last.is_some_and(|last| {
            (-SECOND..=LONGEST_HOLD.max(period)).contains(&time.saturating_sub(last))
        });
        while goes_on && next < time {
            for (value, pace) in self.row.iter_mut().zip(&self.paces) {
                value.take_if(|_| pace.is_dead_at(next));
            }
            self.write_row(next)?;
            next += period;
        }
        if !goes_on {
            next = time.saturating_add(time.saturating_neg().rem_euclid(period));
        }
        self.held = Some((period, next));
        Ok(())
    }

    fn write_row(&mut self, time: Time) -> io::Result<()> {
        write_time(&mut self.out, time)?;
        for value in &self.row {
            self.out.write_all(b",")?;
            value.map_or(Ok(()), |value| write_number(&mut self.out, value))?;
        }
        self.out.write_all(b"\n")
    }

    /// Passes on the rows so far.
    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// Writes the last row.
    pub fn finish(mut self) -> io::Result<()> {
        let last = self.time.filter(|&time| self.held.is_none_or(|(_, next)| next == time));
        last.map_or(Ok(()), |time| self.write_row(time))?;
        self.flush()
    }
}
