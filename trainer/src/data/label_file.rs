//! A sheet of labels or an export of them, and the placing of its rows on a recording's clock.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use onset::{Time, nanoseconds, seconds};
use onset_io::csv::{Column, Header, Next, Sheet, parse_time};
use onset_io::{TimeUnit, label_studio};

use super::catalogue::Entry;
use super::labels::Interval;
use super::recipe::SheetRule;
use super::survey::Survey;
use super::{Notes, listed, same_name, workbook};

const START: [&str; 5] = ["start", "start_time", "begin", "from", "onset"];
const END: [&str; 5] = ["end", "end_time", "stop", "to", "offset"];
const LABEL: [&str; 4] = ["label", "class", "action", "activity"];
const RECORDING: [&str; 5] = ["recording", "file", "filename", "file_name", "name"];

/// A row of a labels file, whose times wait for a recording to give them a unit and an origin.
pub(super) struct Row {
    recording: String,
    /// With none, it only says that the recording was looked at.
    times: Option<[Vec<u8>; 2]>,
    name: String,
    /// The file and line, for messages.
    place: String,
}

pub(super) struct LabelFile {
    pub rows: Vec<Row>,
    rule: SheetRule,
}

/// The position of the first of `names`, and the unit in its header, as in `start_ms`.
fn find(columns: &[Column], names: &[&str]) -> Option<(usize, Option<TimeUnit>)> {
    let named = |name: &&str| {
        columns.iter().enumerate().find_map(|(at, column)| {
            let suffix =
                column.name.rsplit_once(['_', ' ']).filter(|(stem, _)| same_name(stem, name));
            let suffix = suffix.and_then(|(_, unit)| TimeUnit::named(unit));
            let unit = column.unit.as_deref().and_then(TimeUnit::named).or(suffix);
            (column.is(name) || suffix.is_some()).then_some((at, unit))
        })
    };
    names.iter().find_map(named)
}

impl LabelFile {
    pub fn read(path: &Path, mut rule: SheetRule, needs_recording: bool) -> Result<Self> {
        let fits = |columns: &[Column]| find(columns, &START).and(find(columns, &END)).is_some();
        let usual = ["start", "end", "label"].map(String::from);
        let otherwise = Some(rule.columns.as_deref().unwrap_or(&usual));
        let header =
            Header { fits: &fits, otherwise, expected: "the columns start, end and label" };
        let mut sheet = Sheet::open(workbook::open(path)?, header)?;
        let column = |names: &[&str]| {
            find(sheet.columns(), names)
                .with_context(|| format!("{}: it has no column {:?}", path.display(), names[0]))
        };
        let ((start, unit), (end, end_unit), (label, _)) =
            (column(&START)?, column(&END)?, column(&LABEL)?);
        let recording =
            rule.recording.as_ref().map_or_else(|| column(&RECORDING), |name| column(&[name]));
        let recording = if needs_recording {
            Some(recording?)
        } else {
            recording.ok().filter(|_| !rule.path.as_os_str().is_empty())
        };
        let recording = recording.map(|found| found.0);
        ensure!(
            end_unit.is_none() || end_unit == unit,
            "{}: start and end must have the same unit",
            path.display()
        );
        if let (Some(stated), None) = (&sheet.columns()[start].unit, unit) {
            bail!("{}: the time unit {stated:?} is not one of s, ms, us and ns", path.display());
        }
        rule.time_unit = unit.or(rule.time_unit);

        let mut rows = Vec::new();
        while sheet.advance()? == Next::Row {
            rows.push(Row {
                recording: recording.map_or(Ok(""), |at| sheet.text(at))?.into(),
                times: Some([sheet.time(start)?.into(), sheet.time(end)?.into()]),
                name: sheet.text(label)?.into(),
                place: sheet.place(),
            });
        }
        Ok(Self { rows, rule })
    }

    /// The labelled tasks of a Label Studio export. One with no region is all background.
    pub fn exported(path: &Path, rule: SheetRule, entries: &[Entry]) -> Result<Self> {
        let mut rows = Vec::new();
        for task in label_studio::read(path)? {
            let known =
                task.names.iter().find(|name| entries.iter().any(|entry| entry.is_called(name)));
            let recording = known.or(task.names.last()).cloned().unwrap_or_default();
            let row = |times: Option<[Vec<u8>; 2]>, name: &str| Row {
                recording: recording.clone(),
                times,
                name: name.into(),
                place: task.place.clone(),
            };
            rows.push(row(None, ""));
            rows.extend(
                task.regions
                    .iter()
                    .map(|(times, name)| row(Some(times.clone().map(Into::into)), name)),
            );
        }
        Ok(Self { rows, rule })
    }

    pub fn by_entry(&self, entries: &[Entry], notes: &mut Notes) -> Result<Vec<Vec<&Row>>> {
        let (mut rows, mut strays) = (vec![Vec::new(); entries.len()], Vec::new());
        for alike in self.rows.chunk_by(|a, b| a.recording == b.recording) {
            let Row { recording, place, .. } = &alike[0];
            let is_meant = |entry: &Entry| match self
                .rule
                .recording
                .as_ref()
                .and_then(|name| entry.blank(name))
            {
                _ if entries.len() == 1 && recording.is_empty() => true,
                Some(blank) => same_name(blank, recording),
                None => !recording.is_empty() && entry.is_called(recording),
            };
            match (0..entries.len()).filter(|&index| is_meant(&entries[index])).collect::<Vec<_>>()
                [..]
            {
                [index] => rows[index].extend(alike),
                [] if recording.is_empty() => bail!("{place}: the row names no recording"),
                [] => strays.push(&alike[0]),
                _ => bail!("{place}: {recording:?} could be several recordings; add its folder"),
            }
        }
        // A sheet may list more than is here, but then no recording can be the one that it misspelt.
        match strays.first() {
            Some(Row { recording, place, .. }) if rows.iter().any(Vec::is_empty) => {
                bail!("{place}: there is no recording {recording:?}")
            }
            Some(Row { place, .. }) => {
                let names: BTreeSet<_> = strays.iter().map(|row| &row.recording).collect();
                notes.push(format!(
                    "left out the labels of {}, which are no recordings here; the first at {place}",
                    listed(names)
                ));
                Ok(rows)
            }
            None => Ok(rows),
        }
    }

    /// The rows on the recording's clock, and whether they had to be counted from its first sample.
    pub fn place(
        &self,
        rows: &[&Row],
        entry: &Entry,
        survey: &Survey,
    ) -> Result<(Vec<Interval>, bool)> {
        let [first, last] = survey.span.unwrap_or_default();
        let rows: Vec<_> =
            rows.iter().filter_map(|row| Some((*row, row.times.as_ref()?))).collect();
        // A video's labels count from its start.
        let stated =
            entry.video().map(|video| onset_io::video_start(video, Some(first))).transpose()?;
        // Seconds come first: milliseconds read as seconds do not fit, but the reverse would.
        let units = self
            .rule
            .time_unit
            .map_or([Some(TimeUnit::S), survey.time_unit], |unit| [Some(unit), None]);
        // A label may outlast its recording a little.
        let (latest, mut misfit) =
            (last.saturating_add(last.saturating_sub(first).max(10 * onset::SECOND)), None);
        for unit in units.into_iter().flatten() {
            let format = entry.files[0].1.time_format.as_deref();
            let read = rows.iter().map(|(row, times)| {
                self.interval(times, &row.name, unit, format).with_context(|| row.place.clone())
            });
            let intervals = match read.collect::<Result<Vec<_>>>() {
                Ok(intervals) => intervals,
                Err(error) => {
                    misfit.get_or_insert(error);
                    continue;
                }
            };
            for origin in stated.map_or([0, first], |start| [start, 0]) {
                let shift = |i: &Interval| Interval {
                    start: i.start.saturating_add(origin),
                    end: i.end.saturating_add(origin),
                    ..i.clone()
                };
                let shifted: Vec<_> = intervals.iter().map(shift).collect();
                let Some(outside) =
                    shifted.iter().position(|i| i.start > last || i.end <= first || i.end > latest)
                else {
                    return Ok((shifted, origin != 0 && stated.is_none()));
                };
                let (place, name, [first, last]) =
                    (&rows[outside].0.place, &entry.name, [first, last].map(seconds));
                misfit.get_or_insert_with(|| {
                    anyhow::anyhow!("{place}: the label is outside {name:?} ({first} to {last} s), also if counted from its first sample")
                });
            }
        }
        Err(misfit.expect("one unit was tried"))
    }

    fn interval(
        &self,
        times: &[Vec<u8>; 2],
        name: &str,
        unit: TimeUnit,
        format: Option<&str>,
    ) -> Result<Interval> {
        let time = |at: usize| parse_time(&times[at], unit, format).map_err(anyhow::Error::msg);
        let (mut start, mut end) = (time(0)?, time(1)?);
        if let Some(rate) = self.rule.rate {
            ensure!(rate.is_finite() && rate > 0.0, "labels.sheet.rate must be a positive number");
            let sample = |number: Time| {
                let count = (number / unit.length()).saturating_sub(self.rule.first_sample);
                nanoseconds(count as f64 / rate)
            };
            (start, end) = (sample(start), sample(end.saturating_add(unit.length())));
        }
        ensure!(start <= end, "the label ends before it starts");
        Ok(Interval { start, end, name: name.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sample_numbers_need_a_rate_and_do_not_wrap() {
        let read = |rate, first_sample| {
            let rule = SheetRule { rate: Some(rate), first_sample, ..SheetRule::default() };
            let sheet = LabelFile { rows: Vec::new(), rule };
            let interval = sheet.interval(&["1".into(), "2".into()], "a", TimeUnit::S, None);
            interval.map(|it| [it.start, it.end]).map_err(|error| error.to_string())
        };
        assert_eq!(read(2.0, 1), Ok([0, onset::SECOND]));
        assert_eq!(read(2.0, i64::MIN), Ok([Time::MAX; 2]));
        for rate in [0.0, -2.0, f64::NAN] {
            assert!(read(rate, 1).unwrap_err().contains("rate must be a positive number"));
        }
    }
}
