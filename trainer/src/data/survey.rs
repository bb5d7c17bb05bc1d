//! A first pass over a recording: its signals, their rates, and its label column.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use onset::{MAX_CHANNELS, Time};
use onset_io::csv::{Next, Table};
use onset_io::{Census, FileKind, Stream, Tally, TimeUnit, Wish, Wishes};

use super::catalogue::Entry;
use super::labels::Interval;
use super::recipe::Recipe;

/// What one recording holds.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The signals that have values, each under the name that its channel would have.
    pub signals: Vec<Tally>,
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
    /// A survey of the channels that the recipe chooses, or of `channels` if a model has chosen.
    pub fn of(entry: &Entry, recipe: &Recipe, channels: Option<Wishes>) -> Result<Self> {
        let (mut survey, mut left_out) = (Self::default(), recipe.channels.ignore.clone());
        if entry.sensors().is_empty() {
            return Ok(survey);
        }
        for (path, rule) in &entry.sensors() {
            if FileKind::of(path)? == FileKind::Table {
                survey.read_words(
                    Table::open(Stream::open(path)?, rule)?,
                    recipe,
                    &mut left_out,
                )?;
            }
        }
        let is_kept = |name: &&String| !left_out.iter().any(|other| super::same_name(name, other));
        let chosen = recipe
            .channels
            .r#use
            .as_ref()
            .map(|names| names.iter().filter(is_kept).map(|name| Wish::named(name)).collect());
        let wishes = channels.or(chosen.map(Wishes::These)).unwrap_or(Wishes::AllBut(left_out));
        let mut reader = entry.open(wishes, recipe)?;
        let census = Census::of(&mut reader, |_| true)?;
        let named = |(_, name, tally): (_, _, &Tally)| {
            let mut tally = tally.clone();
            tally.signal.name = name;
            tally
        };
        survey.signals = census.present().into_iter().map(named).collect();
        let file = entry.files[0].0.display();
        ensure!(
            survey.signals.len() <= MAX_CHANNELS,
            "{file}: more than {MAX_CHANNELS} channels; choose some with channels.use"
        );
        (survey.span, survey.restarts, survey.warnings) =
            (census.span, census.restarts, reader.warnings());
        Ok(survey)
    }

    /// Reads a table's label and group columns, and adds their names to `left_out`.
    fn read_words(
        &mut self,
        mut table: Table,
        recipe: &Recipe,
        left_out: &mut Vec<String>,
    ) -> Result<()> {
        let label = match &recipe.labels.column {
            Some(name) => table.sheet().find(&[name]),
            None => table.sheet().find(&["label", "labels"]),
        };
        let group = recipe.split.group.as_ref().and_then(|name| table.sheet().find(&[name]));
        for (at, column) in table.signals().collect::<Vec<_>>() {
            if [label, group].contains(&Some(at)) {
                left_out.push(column.name);
            } else if !table.sheet().is_numeric(at) {
                self.texts.push(column.name);
            }
        }
        self.time_unit = self.time_unit.or(table.time_unit());

        let mut runs = Vec::<Interval>::new();
        while label.or(group).is_some() {
            match table.advance().and_then(|next| match next {
                Next::Row => self.read_row(&mut table, [label, group], &mut runs).map(|()| next),
                _ => Ok(next),
            }) {
                Ok(Next::End) => break,
                Err(error) if !error.is_of_one_row() || !table.may_be_cut_off() => {
                    return Err(error.into());
                }
                _ => {}
            }
        }
        let names =
            |runs: &[Interval]| runs.iter().map(|run| run.name.clone()).collect::<BTreeSet<_>>();
        if label.is_some() && names(self.labels.get_or_insert_with(|| runs.clone())) != names(&runs)
        {
            bail!("{}: its labels differ from those of the recording's other file", table.name());
        }
        Ok(())
    }

    fn read_row(
        &mut self,
        table: &mut Table,
        [label, group]: [Option<usize>; 2],
        runs: &mut Vec<Interval>,
    ) -> onset_io::Result<()> {
        let (time, sheet) = (table.time(), table.sheet());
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
            return Err(
                sheet.error_in(at, "the group changes within the file; split the file here")
            );
        }
        Ok(())
    }
}
