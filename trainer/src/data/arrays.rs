//! Reads the `.npy` layouts of LSTR, MiniROAD and TRN: THUMOS'14, TVSeries and HDD.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use onset::features::Features;
use onset::{BACKGROUND, Manifest, Time};
use onset_io::{Array, listing};
use serde::Deserialize;

use super::classes::{Classes, Label};
use super::recipe::{ArrayRules, Recipe};
use super::stretch::{Content, Part, Stretch};
use super::{Dataset, Notes, catalogue, channels, listed, same_name, split};

const TARGETS: [&str; 2] = ["target_perframe", "target"];
/// THUMOS'14 marks frames that its labellers could not place with this class.
const AMBIGUOUS: &str = "ambiguous";

/// One data set's part of `data_info.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    #[serde(alias = "class_index")]
    class_names: Vec<String>,
    train_session_set: Vec<String>,
    validation_session_set: Vec<String>,
    test_session_set: Vec<String>,
}

/// Whether the recipe is for feature files.
pub fn applies(recipe: &Recipe) -> bool {
    recipe.arrays.is_some()
        || (recipe.files.is_empty()
            && TARGETS.iter().any(|name| sessions(&recipe.root.join(name)).is_ok()))
}

fn sessions(folder: &Path) -> Result<Vec<String>> {
    let names = listing::files(folder)?
        .into_iter()
        .filter_map(|file| Some(file.strip_suffix(".npy")?.to_owned()));
    let names: Vec<String> = names.collect();
    ensure!(!names.is_empty(), "{}: it holds no .npy files", folder.display());
    Ok(names)
}

pub fn load(recipe: &Recipe, model: Option<&Manifest>, mut notes: Notes) -> Result<Dataset> {
    let (rules, root) = (recipe.arrays.clone().unwrap_or_default(), &recipe.root);
    let usual = TARGETS.into_iter().find(|name| root.join(name).is_dir()).unwrap_or(TARGETS[0]);
    let targets = root.join(rules.targets.as_deref().unwrap_or(usual));
    let present = sessions(&targets)?;
    let info = read_info(root, &rules, &present)?;
    let streams = match (model.map(|model| &model.features), rules.streams) {
        (Some(features), _)
            if model.is_some_and(|model| features.sensors(&model.channels).is_empty()) =>
        {
            features.streams().iter().map(|stream| stream.0.clone()).collect()
        }
        (Some(_), _) => {
            bail!("{}: it holds feature files, but the model reads channels", root.display())
        }
        (None, Some(streams)) => streams,
        (None, None) => folders_with(root, &present[0], &targets)?,
    };
    let listed_parts = [
        (&info.train_session_set, None),
        (&info.validation_session_set, Some(Part::Validation)),
        (&info.test_session_set, Some(Part::Test)),
    ];
    let mut sessions: Vec<_> = listed_parts
        .into_iter()
        .flat_map(|(names, part)| names.iter().map(move |name| (name, part)))
        .collect();
    if sessions.is_empty() {
        sessions = present.iter().map(|name| (name, None)).collect();
    } else if present.len() > sessions.len() {
        notes.push(format!(
            "left out {} sessions that data_info.json does not list",
            present.len() - sessions.len()
        ));
    }

    ensure!(
        recipe.split.group.is_none(),
        "{}: feature files have no groups; list the sessions instead",
        recipe.origin.display()
    );
    let parts = split::stated(
        &recipe.split,
        sessions.len(),
        |at, name| catalogue::is_named(sessions[at].0, name),
        |at| sessions[at].1,
    );
    let parts = parts.with_context(|| recipe.origin.display().to_string())?;
    let sessions: Vec<_> =
        sessions.iter().zip(parts).filter_map(|(session, part)| Some((session.0, part?))).collect();

    let framing =
        model.map_or_else(|| channels::framing(recipe, &[]), |model| Ok(model.framing))?;
    let open = |folder: &Path, session: &str| Array::open(&folder.join(format!("{session}.npy")));
    let targets = sessions
        .iter()
        .map(|(name, _)| open(&targets, name))
        .collect::<onset_io::Result<Vec<_>>>()?;
    let (mut classes, columns) = classes(recipe, &info, &targets, model, &mut notes)?;
    let (mut stretches, mut widths) = (Vec::new(), None);
    if let Some(streams) = model.map(|model| model.features.streams()) {
        widths = Some(streams.iter().map(|stream| stream.1).collect::<Vec<_>>());
    }
    for (&(name, part), target) in sessions.iter().zip(&targets) {
        let arrays = streams
            .iter()
            .map(|stream| open(&root.join(stream), name))
            .collect::<onset_io::Result<Vec<_>>>()?;
        let widths =
            widths.get_or_insert_with(|| arrays.iter().map(|array| array.columns).collect());
        for (Array { path, length, columns, .. }, width) in arrays.iter().zip(widths) {
            ensure!(columns == width, "{}: it has {columns} features, not {width}", path.display());
            // The published streams differ by a row or two at the end, where flow has no next picture.
            ensure!(
                length.abs_diff(target.length) <= 2,
                "{}: it has {length} rows, but its targets have {}",
                path.display(),
                target.length
            );
        }
        let length = arrays.iter().map(|array| array.length).fold(target.length, usize::min);
        let labels = labels(target, length, &columns, &mut classes)
            .with_context(|| target.path.display().to_string())?;
        stretches.push(Stretch {
            recording: name.clone(),
            group: name.clone(),
            origin: Default::default(),
            part,
            times: (1..=length as Time).map(|frame| frame * framing.period).collect(),
            labels,
            healthy: vec![true; length],
            dropouts: false,
            content: Content::Arrays { streams: arrays.into(), first: 0 },
        });
    }
    let features =
        Features::Given { streams: streams.into_iter().zip(widths.unwrap_or_default()).collect() };
    Ok(Dataset {
        classes,
        channels: Vec::new(),
        framing,
        features,
        reading: None,
        footage: None,
        faults: Default::default(),
        stretches,
        notes,
    })
}

/// The entry that the recipe names, or else the one that lists the sessions that are present.
fn read_info(root: &Path, rules: &ArrayRules, present: &[String]) -> Result<Info> {
    let path = root.join(rules.info.as_deref().unwrap_or(Path::new("data_info.json")));
    if rules.info.is_none() && !path.exists() {
        return Ok(Info::default());
    }
    let read = || {
        let whole: serde_json::Value = serde_json::from_str(&onset_io::read_text(&path)?)?;
        if whole.get("train_session_set").is_some() {
            return Ok(serde_json::from_value(whole)?);
        }
        let sets: BTreeMap<String, Info> = serde_json::from_value(whole)?;
        let names = listed(sets.keys());
        let is_meant = |(name, info): &(String, Info)| match &rules.name {
            Some(wanted) => same_name(name, wanted),
            None => info
                .train_session_set
                .iter()
                .chain(&info.test_session_set)
                .any(|name| present.contains(name)),
        };
        sets.into_iter()
            .find(is_meant)
            .map(|set| set.1)
            .with_context(|| format!("none of its data sets ({names}) is this one"))
    };
    read().with_context(|| path.display().to_string())
}

/// The folders beside `targets` that hold `session`.
fn folders_with(root: &Path, session: &str, targets: &Path) -> Result<Vec<String>> {
    let ending = format!("/{session}.npy");
    let folders = listing::files(root)?
        .into_iter()
        .filter_map(|file| Some(file.strip_suffix(&ending)?.to_owned()));
    let folders: Vec<String> = folders
        .filter(|folder| {
            root.join(folder) != targets
                && !folder.starts_with("target")
                && !folder.ends_with("_perframe")
        })
        .collect();
    ensure!(!folders.is_empty(), "{}: no folder of features holds {session}.npy", root.display());
    Ok(folders)
}

/// The classes, and the label that each column or id of the targets stands for.
fn classes(
    recipe: &Recipe,
    info: &Info,
    targets: &[Array],
    model: Option<&Manifest>,
    notes: &mut Notes,
) -> Result<(Classes, Vec<Label>)> {
    let mut count = info.class_names.len().max(targets[0].columns);
    if info.class_names.is_empty() && targets[0].columns == 1 {
        for target in targets {
            count = target
                .rows(0..target.length)?
                .iter()
                .fold(count, |count, &id| count.max(id.min(1e4) as usize + 1));
        }
    }
    let name = |id| info.class_names.get(id).cloned().unwrap_or_else(|| format!("action_{id}"));
    let names = [BACKGROUND.to_owned()].into_iter().chain((1..count).map(name));
    let named: Vec<_> =
        names.map(|name| super::labels::Interval { start: 0, end: 0, name }).collect();
    let is_ambiguous = |name: &str| same_name(name, AMBIGUOUS);
    let classes = match model {
        Some(model) => Classes::new(model.classes.clone()),
        None => Classes::find(
            named.iter().filter(|class| !is_ambiguous(&class.name)),
            &recipe.labels,
            notes,
        )?,
    };
    let labels = named.iter().map(|class| classes.label(&class.name, &recipe.labels)).collect();
    Ok((classes, labels))
}

fn labels(
    target: &Array,
    length: usize,
    columns: &[Label],
    classes: &mut Classes,
) -> Result<Vec<Label>> {
    ensure!(
        [1, columns.len()].contains(&target.columns),
        "it has {} columns for {} classes",
        target.columns,
        columns.len()
    );
    let label = |row: &[f32]| {
        if let &[id] = row {
            let known = columns.get(id as usize).filter(|_| id >= 0.0 && id.fract() == 0.0);
            return known.copied().with_context(|| format!("{id} is not the number of a class"));
        }
        let set: Vec<Label> = columns
            .iter()
            .zip(row)
            .filter(|(_, hot)| **hot > 0.5)
            .map(|(label, _)| *label)
            .collect();
        let mut known: Vec<usize> =
            set.iter().flat_map(|&label| classes.of(label)).copied().collect();
        known.sort_unstable();
        known.dedup();
        Ok(match () {
            () if set.contains(&Label::UNSEEN) => Label::UNSEEN,
            () if set.contains(&Label::IGNORED) => Label::IGNORED,
            () if set.is_empty() => columns[0],
            () => classes.label_of_set(&known),
        })
    };
    target.rows(0..length)?.chunks(target.columns).map(label).collect()
}
