//! What each signal of a recording is like: its rate, its range and how it moves.

use onset::{Time, seconds};

use crate::{Reader, Result, Signal, Value};

/// Steps between samples that are kept for each signal, to measure its rate.
const STEPS: usize = 2000;

/// One signal's values, summed up.
#[derive(Clone, Debug)]
pub struct Tally {
    /// Its name and unit.
    pub signal: Signal,
    /// How many values it had.
    pub samples: u64,
    /// The lowest and the highest.
    pub range: [f64; 2],
    /// The first steps between their times.
    pub steps: Vec<Time>,
    /// Whether it rises at every sample, as a row number or a second clock does.
    pub counts_up: bool,
    last: (Time, f64),
}

impl Tally {
    /// Its value, if it has only one.
    pub fn constant(&self) -> Option<f64> {
        (self.range[0] == self.range[1]).then_some(self.range[0])
    }

    #[inline]
    fn add(&mut self, time: Time, value: f64) {
        self.samples += 1;
        if value < self.range[0] || value > self.range[1] {
            self.range = [self.range[0].min(value), self.range[1].max(value)];
        }
        if self.steps.len() < STEPS || self.counts_up {
            let (last_time, last) = std::mem::replace(&mut self.last, (time, value));
            if self.steps.len() < STEPS && time >= last_time && self.samples > 1 {
                self.steps.push(time.saturating_sub(last_time));
            }
            self.counts_up &= value > last;
        }
    }
}

/// A whole recording, summed up.
#[derive(Clone, Debug, Default)]
pub struct Census {
    /// Each signal, at its position in the reader, also those that had no value.
    pub tallies: Vec<Tally>,
    /// The first and last times.
    pub span: Option<[Time; 2]>,
    /// Whether the clock was ever set back, so that a time can name two moments.
    pub restarts: bool,
}

impl Census {
    /// Reads on until the end, or until `goes_on` returns false.
    pub fn of(reader: &mut Reader, mut goes_on: impl FnMut(&Reader) -> bool) -> Result<Self> {
        let mut census = Self::default();
        let new = Tally {
            signal: Signal::default(),
            samples: 0,
            range: [f64::INFINITY, f64::NEG_INFINITY],
            steps: Vec::new(),
            counts_up: true,
            last: (0, f64::NEG_INFINITY),
        };
        reader.for_each(|reader, values| {
            census.tallies.resize_with(reader.signals().len(), || new.clone());
            census.add(values);
            Result::Ok(goes_on(reader))
        })?;
        for (tally, signal) in census.tallies.iter_mut().zip(reader.signals()) {
            tally.signal = signal.clone();
        }
        Ok(census)
    }

    fn add(&mut self, values: &[Value]) {
        let [mut first, mut last] = self.span.unwrap_or([Time::MAX, Time::MIN]);
        let tallies = &mut self.tallies[..];
        for value in values {
            match tallies.get_mut(value.signal as usize) {
                Some(tally) => tally.add(value.time, value.value),
                None if value.signal == Value::GAP => continue,
                None => self.restarts |= value.signal == Value::RESTART,
            }
            (first, last) = (first.min(value.time), last.max(value.time));
        }
        self.span = (first <= last).then_some([first, last]);
    }

    /// The signals that had values, with their positions and their [short names](Signal::short_name).
    pub fn present(&self) -> Vec<(usize, String, &Tally)> {
        let present = || self.tallies.iter().enumerate().filter(|(_, tally)| tally.samples > 0);
        let short =
            |tally: &Tally| tally.signal.short_name(present().map(|(_, other)| &other.signal));
        present().map(|(at, tally)| (at, short(tally), tally)).collect()
    }
}

/// How often a signal is sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    /// Samples a second, to a thousandth.
    pub rate: f64,
    /// Whether it is so rare or so uneven that it seems to be sent on change.
    pub is_irregular: bool,
}

impl Pace {
    /// The pace that these steps between samples show.
    pub fn of(mut steps: Vec<Time>) -> Self {
        let [short, long] = [25, 90].map(|percent| match steps.len() {
            0 => f64::INFINITY,
            count => seconds(*steps.select_nth_unstable(count * percent / 100).1),
        });
        // A mean, since loggers write in bursts; without the gaps, since they are not the rate.
        let usual = steps.iter().map(|&step| seconds(step)).filter(|&step| step <= 5.0 * long);
        let (count, sum) = usual.fold((0.0, 0.0), |(count, sum), step| (count + 1.0, sum + step));
        let rate = if steps.is_empty() { 0.0 } else { (count / sum * 1000.0_f64).round() / 1000.0 };
        Self { rate, is_irregular: rate < 0.2 || (long > 1.0 && long > 3.0 * short) }
    }
}
