//! A first pass over a recording: its columns, their rates, and its label column.

use anyhow::{Result, bail};
use onset::{MAX_CHANNELS, Time};
use onset_io::TimeUnit;
use onset_io::csv::{Column, Next, Table};

use super::catalogue::Entry;
use super::labels::Interval;
use super::recipe::Recipe;
use super::same_name;

/// Steps between samples that are kept from each recording, to measure a rate.
const STEPS: usize = 2000;

/// What one numeric column holds.
#[derive(Clone, Debug)]
pub struct Signal {
    pub column: Column,
    pub samples: usize,
    pub steps: Vec<Time>,
    /// Whether it rises at every sample, as a row number or a second clock does.
    pub counts_up: bool,
    /// Its value, if it has only one.
    pub constant: Option<f64>,
    last: Option<(Time, f64)>,
}

impl Signal {
    fn new(column: Column) -> Self {
        Self { column, samples: 0, steps: Vec::new(), counts_up: true, constant: None, last: None }
    }

    fn add(&mut self, time: Time, value: f64) {
        self.samples += 1;
        let Some((last_time, last)) = self.last.replace((time, value)) else {
            self.constant = Some(value);
            return;
        };
        if self.steps.len() < STEPS && time >= last_time {
            self.steps.push(time.saturating_sub(last_time));
        }
        self.counts_up &= value > last;
        self.constant = self.constant.filter(|_| value == last);
    }
}

/// What one recording holds.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub signals: Vec<Signal>,
    /// Columns that hold words.
    pub texts: Vec<String>,
    /// The times of the first and last rows.
    pub span: Option<[Time; 2]>,
    pub time_unit: Option<TimeUnit>,
    /// Whether the clock was ever set back, so that a time can name two moments.
    pub restarts: bool,
    /// The label column's runs, if there is one.
    pub labels: Option<Vec<Interval>>,
    /// The first value of the column that names the recording's group.
    pub group: Option<String>,
    pub warnings: Vec<String>,
}

impl Survey {
    pub fn of(entry: &Entry, recipe: &Recipe) -> Result<Self> {
        let mut survey = Self::default();
        for table in entry.open()? {
            survey.read(table, recipe)?;
        }
        Ok(survey)
    }

    fn read(&mut self, mut table: Table, recipe: &Recipe) -> Result<()> {
        let label = match &recipe.labels.column {
            Some(name) => table.sheet().find(&[name]),
            None => table.sheet().find(&["label", "labels"]),
        };
        let group = recipe.split.group.as_ref().and_then(|name| table.sheet().find(&[name]));
        let mut signals = Vec::new();
        for (at, column) in table.signals().collect::<Vec<_>>() {
            let among = |names: &[String]| names.iter().any(|name| same_name(name, &column.name));
            let chosen = recipe.channels.r#use.as_deref().map(among);
            if [label, group].contains(&Some(at)) || among(&recipe.channels.ignore) {
            } else if chosen.unwrap_or_else(|| table.sheet().is_numeric(at)) {
                table.require(at);
                signals.push((at, Signal::new(column)));
            } else {
                self.texts.push(column.name);
            }
        }
        if signals.len() > MAX_CHANNELS {
            bail!(
                "{}: more than {MAX_CHANNELS} channels; choose some with channels.use",
                table.name()
            );
        }

        let mut runs = Vec::<Interval>::new();
        loop {
            let mut read_row = || {
                let next = table.advance(true)?;
                let (time, sheet) = (table.time(), table.sheet());
                if next != Next::Row {
                    return onset_io::Result::Ok(next);
                }
                let [first, last] = self.span.unwrap_or([time; 2]);
                self.span = Some([first.min(time), last.max(time)]);
                for (at, signal) in &mut signals {
                    if let Some(value) = sheet.number(*at)? {
                        signal.add(time, value);
                    }
                }
                // The label of a row that is cut off may be part of a name.
                if let Some(name) = label.map(|at| sheet.text(at)).transpose()?
                    && runs.last().is_none_or(|run| {
                        run.name != name && !(sheet.is_at_end() && run.name.starts_with(name))
                    })
                {
                    // A row's label holds until the next row's.
                    runs.last_mut().into_iter().for_each(|run| run.end = time);
                    runs.push(Interval { start: time, end: Time::MAX, name: name.into() });
                }
                if let Some((at, name)) =
                    group.map(|at| sheet.text(at).map(|name| (at, name))).transpose()?
                    && !name.is_empty()
                    && self.group.get_or_insert_with(|| name.into()) != name
                {
                    return Err(sheet
                        .error_in(at, "the group changes within the file; split the file here"));
                }
                Ok(next)
            };
            match read_row() {
                Ok(Next::End) => break,
                Ok(_) => {}
                Err(error) if error.is_of_one_row() && table.may_be_cut_off() => {
                    self.warnings.push(format!("left out a last row: {error}"))
                }
                Err(error) => return Err(error.into()),
            }
        }
        self.restarts |= table.has_restarted();
        let names = |runs: &[Interval]| {
            runs.iter().map(|run| run.name.clone()).collect::<std::collections::BTreeSet<_>>()
        };
        if label.is_some() && names(self.labels.get_or_insert_with(|| runs.clone())) != names(&runs)
        {
            bail!("{}: its labels differ from those of the recording's other file", table.name());
        }
        self.time_unit = self.time_unit.or(table.time_unit());
        self.signals.extend(signals.into_iter().map(|(_, signal)| signal));
        self.warnings.extend(table.warning());
        Ok(())
    }
}
