//! `onset-train init`: a commented recipe from what a folder holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use onset_io::{FileRule, Pattern, listing};
use toml::Value;

use super::survey::Survey;
use super::{
    Notes, Recipe, arrays, catalogue, channels, labels, listed, recordings, same_name, video,
};

pub fn draft(folder: &Path) -> Result<String> {
    let root = folder.canonicalize().with_context(|| folder.display().to_string())?;
    let mut recipe = Recipe { origin: folder.into(), root: root.clone(), ..Recipe::default() };
    recipe.find_vehicle(&Default::default())?;
    let mut text = String::from(
        "# A recipe for `onset-train fit`. Lines that start with # show what else can be set.\n",
    );
    writeln!(text, "root = {}\nfps = 5  # frames a second\n", quote(&root.to_string_lossy()))?;
    if !recipe.files.is_empty() {
        let dbcs: Vec<_> = recipe.dbc.iter().map(|path| quote(&path.to_string_lossy())).collect();
        let profile = recipe
            .profile
            .as_ref()
            .map(|path| format!("profile = {}", quote(&path.to_string_lossy())));
        let profile = profile
            .unwrap_or("# profile = \"profile.toml\"  # `onset signals --draft` writes one".into());
        writeln!(text, "dbc = {}\n{profile}\n", Value::from(dbcs))?;
    }
    if arrays::applies(&recipe) {
        let onset::features::Features::Given { streams } =
            arrays::load(&recipe, None, Notes::new())?.features
        else {
            unreachable!("arrays hold given features")
        };
        let streams = Value::from(streams.into_iter().map(|stream| stream.0).collect::<Vec<_>>());
        writeln!(
            text,
            "# Set fps to the rate at which these features were taken.\n[arrays]\nstreams = {streams}"
        )?;
        return Ok(text);
    }

    let sensors = recipe.files.len();
    let with_video = video::complete(&recipe, None, recipe.files.clone())?;
    if with_video.last().is_some_and(|rule| rule.pattern.blanks("clip.mp4").is_some()) {
        for rule in with_video.iter().take(sensors.min(with_video.len() - 1)) {
            writeln!(text, "[[files]]\npattern = {}\n", quote(rule.pattern.as_str()))?;
        }
        writeln!(
            text,
            "[video]  # label each in NAME.labels.csv (start,end,label), or all in labels.csv"
        )?;
        writeln!(
            text,
            "backbone = {}  # or \"facebook/dinov2-small\", a folder, or \"none\"",
            quote(video::USUAL_BACKBONE)
        )?;
        writeln!(text, "# crop = false  # show it the whole picture\n# motion = false\n")?;
        writeln!(
            text,
            "# [split]\n# group = \"folder\"  # hold out whole folders, such as people"
        )?;
        return Ok(text);
    }

    let [paired, plain] =
        [true, false].map(|pairs| listing::files(&root).map(|files| file_rules(&files, pairs)));
    let (paired, plain) = (paired?, plain?);
    // Files that each have their own labels are recordings in their own right.
    let is_labelled = |rule: &FileRule| {
        let surveyed =
            recordings::survey(&recipe, std::slice::from_ref(rule), None, &mut Notes::new());
        surveyed.is_ok_and(|(entries, surveys)| {
            surveys[0].labels.is_some() || labels::beside(&entries[0]).is_some()
        })
    };
    let rules = match recipe.files.clone() {
        logs if !logs.is_empty() => logs,
        _ if paired.len() > 1 && !paired.iter().all(is_labelled) => paired,
        _ => plain,
    };
    for rule in &rules {
        writeln!(text, "[[files]]  # files whose blanks are filled alike are one recording")?;
        writeln!(text, "pattern = {}", quote(rule.pattern.as_str()))?;
        if !rule.prefix.is_empty() {
            writeln!(text, "prefix = {}  # before each column's name", quote(&rule.prefix))?;
        }
        writeln!(
            text,
            "# time = \"time\"\n# time_unit = \"ms\"\n# columns = [\"x\", \"y\"]  # with no header\n# rate = 50  # with no time column\n"
        )?;
    }
    let mut notes = Notes::new();
    match recordings::survey(&recipe, &rules, None, &mut notes) {
        Ok((entries, surveys)) => {
            write_channels(&mut text, &recipe, &surveys, &mut notes)?;
            write_labels(&mut text, &recipe, &entries, &surveys, &mut notes)?;
            let first = quote(&entries[0].name);
            writeln!(
                text,
                "[split]  # of {} recordings; by default some are held out, with every class kept in training",
                entries.len()
            )?;
            writeln!(
                text,
                "# test = [{first}]\n# validation = []\n# group = \"folder\"  # or a blank or a column, such as the driver"
            )?;
        }
        // The draft is where the user mends it.
        Err(error) if !listing::files(&root)?.is_empty() => {
            notes.push(format!("mend [[files]] first: {error:#}"))
        }
        Err(error) => return Err(error),
    }
    notes.iter().for_each(|note| eprintln!("note: {note}"));
    Ok(text)
}

fn quote(text: &str) -> Value {
    Value::from(text)
}

/// With `pairs`, one rule for each word, such as `imu` and `wheels`, that starts or ends the names of files which
/// otherwise come in sets; or else one rule for all files.
fn file_rules(files: &[String], pairs: bool) -> Vec<FileRule> {
    let is_table = |file: &&String| {
        [".csv", ".tsv", ".txt"].iter().any(|end| file.to_lowercase().ends_with(end))
    };
    let mut by_extension = BTreeMap::<&str, Vec<&str>>::new();
    for (stem, extension) in files
        .iter()
        .filter(is_table)
        .filter(|file| !listing::is_labels(file))
        .filter_map(|file| file.rsplit_once('.'))
    {
        by_extension.entry(extension).or_default().push(stem);
    }
    let (extension, stems) = by_extension
        .into_iter()
        .max_by_key(|(_, stems)| stems.len())
        .unwrap_or(("csv", Vec::new()));
    let rule = |pattern: String| {
        Some(FileRule { pattern: Pattern::try_from(pattern).ok()?, ..FileRule::default() })
    };
    for leading in [true, false].into_iter().filter(|_| pairs) {
        let mut kinds = BTreeMap::<&str, BTreeSet<(&str, &str)>>::new();
        for stem in &stems {
            let (folder, name) = stem.rsplit_once('/').unwrap_or(("", stem));
            let parts = if leading {
                name.split_once('_')
            } else {
                name.rsplit_once('_').map(|(rest, kind)| (kind, rest))
            };
            let (kind, rest) = parts.unwrap_or((name, ""));
            kinds.entry(kind).or_default().insert((folder, rest));
        }
        kinds.retain(|kind, names| names.len() > 1 && kind.chars().all(char::is_alphabetic));
        let shared = kinds.values().cloned().reduce(|a, b| &a & &b).unwrap_or_default();
        if kinds.len() > 1 && 5 * shared.len() * kinds.len() >= 4 * stems.len() {
            let pattern = |kind: &str| match shared.iter().all(|(_, rest)| rest.is_empty()) {
                true => format!("**/{kind}.{extension}"),
                false if leading => format!("**/{kind}_*.{extension}"),
                false => format!("**/*_{kind}.{extension}"),
            };
            let prefixed =
                |kind: &&str| Some(FileRule { prefix: format!("{kind}_"), ..rule(pattern(kind))? });
            return kinds.keys().filter_map(prefixed).collect();
        }
    }
    rule(format!("**/*.{extension}")).into_iter().collect()
}

fn write_channels(
    text: &mut String,
    recipe: &Recipe,
    surveys: &[Survey],
    notes: &mut Notes,
) -> Result<()> {
    let channels = channels::choose(recipe, surveys, notes)?;
    let names =
        Value::from(channels.iter().map(|channel| channel.name.as_str()).collect::<Vec<_>>());
    let triples = channels::triples(recipe, &channels)?
        .into_iter()
        .map(|triple| triple.map(|at| channels[at].name.as_str()).to_vec());
    writeln!(text, "[channels]\nuse = {names}")?;
    writeln!(
        text,
        "triples = {}  # x, y, z: turned a little in training\n",
        Value::from(triples.collect::<Vec<_>>())
    )?;
    for channel in &channels {
        writeln!(text, "[channel.{}]  # {:.1} Hz", quote(&channel.name), channel.rate)?;
        match &channel.unit {
            Some(unit) => writeln!(text, "unit = {}", quote(unit))?,
            None => writeln!(text, "# unit = \"\"")?,
        }
        let has = |survey: &&Survey| {
            survey.signals.iter().any(|signal| same_name(&signal.signal.name, &channel.name))
        };
        match surveys.len() - surveys.iter().filter(has).count() {
            0 => writeln!(text, "# optional = true")?,
            lacking => writeln!(text, "optional = true  # {lacking} recordings lack it")?,
        }
        writeln!(
            text,
            "# on_change = {}\n# limits = [-100, 100]  # what is physically possible\n",
            channel.timeout.is_none()
        )?;
    }
    Ok(())
}

fn write_labels(
    text: &mut String,
    recipe: &Recipe,
    entries: &[catalogue::Entry],
    surveys: &[Survey],
    notes: &mut Notes,
) -> Result<()> {
    writeln!(text, "[labels]")?;
    let found = labels::read(recipe, entries, surveys, notes).unwrap_or_else(|error| {
        notes.push(format!("mend [labels] first: {error:#}"));
        Vec::new()
    });
    let names: BTreeSet<_> =
        found.iter().flatten().flatten().map(|interval| &interval.name).collect();
    let folders: BTreeSet<_> = entries.iter().filter_map(|entry| entry.blank("folder")).collect();
    match surveys[0].texts.first() {
        _ if !names.is_empty() => writeln!(text, "# Found: {}", listed(names))?,
        Some(column) => {
            writeln!(text, "column = {}  # a guess: the first column of words", quote(column))?
        }
        None if folders.len() > 1 => {
            writeln!(text, "folder = true  # a guess: the classes are {}", listed(folders))?
        }
        None => writeln!(
            text,
            "# None found. Add NAME.labels.csv (start,end,label) beside each file, or set:\n# column = \"label\""
        )?,
    }
    writeln!(
        text,
        "# sheet = {{ path = \"labels.csv\" }}  # recording,start,end,label\n# rename = {{ old = \"new\" }}"
    )?;
    Ok(writeln!(
        text,
        "# rank = []  # which wins where labels overlap\n# ignore = []  # in no loss or score\n"
    )?)
}
