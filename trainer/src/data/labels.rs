//! Each recording's labelled intervals, from a column, its folder, a file beside it, or one sheet.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use onset::Time;

use super::catalogue::Entry;
use super::label_file::LabelFile;
use super::recipe::{Recipe, SheetRule};
use super::survey::Survey;
use super::{Notes, listed, workbook};

/// A label that holds from `start` up to, but not at, `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interval {
    pub start: Time,
    pub end: Time,
    pub name: String,
}

/// The recipe's sheet, or the one called `labels` in the root.
pub fn sheet_rule(recipe: &Recipe) -> Option<SheetRule> {
    let usual = || usual_sheets(recipe).into_iter().next();
    let rule = |path| SheetRule { path, ..SheetRule::default() };
    recipe.labels.sheet.clone().or_else(|| usual().map(rule))
}

/// The sheets called `labels` in the root, with workbooks last.
fn usual_sheets(recipe: &Recipe) -> Vec<PathBuf> {
    let files = std::fs::read_dir(&recipe.root).into_iter().flatten().flatten();
    let names: Vec<_> = files.map(|file| file.file_name()).collect();
    let named = |extension: &&str| {
        names.iter().find(|name| name.eq_ignore_ascii_case(format!("labels.{extension}")))
    };
    // Another program's labels.json, such as a list of classes, is none of ours.
    let is_export = |text: String| {
        ["\"annotations\"", "timeserieslabels"].iter().any(|word| text.contains(word))
    };
    let is_ours = |name: &&std::ffi::OsString| {
        !name.eq_ignore_ascii_case("labels.json")
            || onset_io::read_text(&recipe.root.join(name)).is_ok_and(is_export)
    };
    let usual =
        ["csv", "json"].iter().chain(&workbook::EXTENSIONS).filter_map(named).filter(is_ours);
    usual.map(PathBuf::from).collect()
}

/// The intervals of each entry, or `None` for one with no labels.
pub fn read(
    recipe: &Recipe,
    entries: &[Entry],
    surveys: &[Survey],
    notes: &mut Notes,
) -> Result<Vec<Option<Vec<Interval>>>> {
    if let (None, [first, second, ..]) = (&recipe.labels.sheet, &usual_sheets(recipe)[..]) {
        let both = format!("{} and {}", first.display(), second.display());
        // A CSV may have been saved from the workbook beside it.
        ensure!(
            first.extension().is_some_and(|it| it.eq_ignore_ascii_case("csv"))
                && workbook::is_one(second),
            "{}: it has labels in both {both}; keep one, or name it as labels.sheet.path in a recipe",
            recipe.root.display()
        );
        notes.push(format!("of {both}, only the first is read"));
    }
    // A workbook beside labelled recordings is where their labels came from.
    let is_labelled =
        |(entry, survey): (&Entry, &Survey)| survey.labels.is_some() || beside(entry).is_some();
    let is_spare = |rule: &SheetRule| {
        recipe.labels.sheet.is_none()
            && workbook::is_one(&rule.path)
            && (recipe.labels.folder || entries.iter().zip(surveys).all(is_labelled))
    };
    let sheet = sheet_rule(recipe).filter(|rule| !is_spare(rule)).map(|rule| {
        match recipe.root.join(&rule.path) {
            path if path
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("json")) =>
            {
                LabelFile::exported(&path, rule, entries)
            }
            path => LabelFile::read(&path, rule, entries.len() > 1),
        }
    });
    let sheet = sheet.transpose()?;
    let sheet_rows = sheet.as_ref().map(|sheet| sheet.by_entry(entries, notes)).transpose()?;
    let (mut all, mut shifted) = (Vec::new(), Vec::new());
    for (index, (entry, survey)) in entries.iter().zip(surveys).enumerate() {
        let beside = beside(entry)
            .map(|path| LabelFile::read(&path, SheetRule::default(), false))
            .transpose()?;
        let own = beside.as_ref().map(|file| (file, file.rows.iter().collect()));
        let shared =
            sheet.as_ref().zip(sheet_rows.as_ref()).map(|(file, rows)| (file, rows[index].clone()));
        let shared = shared.filter(|(_, rows)| !rows.is_empty());
        let column = survey.labels.clone().filter(|runs| {
            runs.iter().any(|run| !run.name.is_empty()) || (own.is_none() && shared.is_none())
        });
        let file = entry.files[0].0.display();
        let sources = [own.is_some(), shared.is_some(), column.is_some()]
            .into_iter()
            .filter(|&has| has)
            .count();
        ensure!(
            sources <= 1 || recipe.labels.folder,
            "{file}: it has labels in two places; keep one"
        );
        ensure!(
            !survey.restarts || sources == 0,
            "{file}: its clock goes back, so its labels are ambiguous; split the file there"
        );
        all.push(if recipe.labels.folder {
            let name = entry
                .blank("folder")
                .with_context(|| format!("{file}: it is in no class's folder"))?;
            Some(vec![Interval { start: Time::MIN, end: Time::MAX, name: name.into() }])
        } else if let Some((labels, rows)) = own.or(shared) {
            let (intervals, is_shifted) = labels.place(&rows, entry, survey)?;
            shifted.extend(is_shifted.then_some(&entry.name));
            Some(intervals)
        } else {
            column
        });
    }
    if !shifted.is_empty() {
        notes.push(format!(
            "counted labels from the first sample, the only way they fit, in {}",
            listed(shifted)
        ));
    }
    Ok(all)
}

/// `NAME.labels.csv` beside any of the recording's files.
pub fn beside(entry: &Entry) -> Option<PathBuf> {
    entry.files.iter().map(|(path, _)| path.with_extension("labels.csv")).find(|path| path.exists())
}
