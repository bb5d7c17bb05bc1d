//! Reads recordings into stretches, through the runtime's own reader and framer.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use onset::features::Features;
use onset::framer::{Framed, Framer, Framing};
use onset::pipeline::Source;
use onset::{Channel, EndReason, Manifest, Time};
use onset_io::{FileRule, Reading, Recording, Wishes};
use rayon::prelude::*;

use super::catalogue::{self, Entry};
use super::classes::{Classes, Label};
use super::labels::{self, Interval};
use super::recipe::Recipe;
use super::stretch::{Content, Stretch};
use super::survey::Survey;
use super::{Dataset, Notes, channels, listed, split};

/// Finds and surveys the recordings that fit `rules`.
pub fn survey(
    recipe: &Recipe,
    rules: &[FileRule],
    model: Option<&Manifest>,
    notes: &mut Notes,
) -> Result<(Vec<Entry>, Vec<Survey>)> {
    let sheet = labels::sheet_rule(recipe);
    let entries = catalogue::find(
        &recipe.root,
        rules,
        sheet.as_ref().map(|sheet| sheet.path.as_path()),
        notes,
    )?;
    let surveys =
        in_order(entries.par_iter().map(|entry| {
            Survey::of(entry, recipe, model.map(|model| Wishes::of(&model.channels)))
        }))?;
    notes.extend(surveys.iter().flat_map(|survey| survey.warnings.clone()));
    Ok((entries, surveys))
}

/// All the results, or the first error in order, whichever thread met one first.
fn in_order<T: Send>(results: impl ParallelIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}

pub fn load(recipe: &Recipe, model: Option<&Manifest>, mut notes: Notes) -> Result<Dataset> {
    let origin = || recipe.origin.display().to_string();
    let mut rules = recipe.files.clone();
    if let Some(model) = model.filter(|_| rules.is_empty()) {
        ensure!(
            !model.channels.is_empty(),
            "{}: the model reads feature files, but there are none",
            origin()
        );
        rules = Reading::of(model)?.files;
        if catalogue::find(&recipe.root, &rules, None, &mut Notes::new()).is_err() {
            rules.clear();
        }
    }
    if rules.is_empty() {
        rules.push(FileRule::default());
    }
    let (entries, surveys) = survey(recipe, &rules, model, &mut notes)?;
    if !recipe.is_written {
        notes.extend(super::logs::left_out(&recipe.root, &entries)?);
    }
    let intervals = labels::read(recipe, &entries, &surveys, &mut notes)?;
    let unlabelled: Vec<_> = entries
        .iter()
        .zip(&intervals)
        .filter(|(_, labels)| labels.is_none())
        .map(|(e, _)| &e.name)
        .collect();
    if unlabelled.len() == entries.len() {
        let column = recipe.labels.column.as_deref().unwrap_or("label");
        bail!(
            "{}: found no labels: no column {column:?}, NAME.labels.csv, labels.csv or labels.json; `onset-train init` drafts a recipe for others",
            origin()
        );
    } else if !unlabelled.is_empty() {
        notes.push(format!(
            "these recordings have no labels, so they count in no score (label a quiet one as background): {}",
            listed(unlabelled)
        ));
    }

    let mut data = match model {
        Some(Manifest { classes, channels, framing, features, .. }) => {
            let classes = Classes::new(classes.clone());
            Dataset {
                classes,
                channels: channels.clone(),
                framing: *framing,
                features: features.clone(),
                reading: None,
                faults: Default::default(),
                stretches: Vec::new(),
                notes,
            }
        }
        None => describe(recipe, &surveys, &intervals, notes).with_context(origin)?,
    };
    let placed = split::place(&recipe.split, &entries, &surveys).with_context(origin)?;
    let read =
        entries.par_iter().zip(&intervals).zip(placed).map(|((entry, intervals), placed)| {
            let Some((group, part)) = placed else { return Ok(Vec::new()) };
            let stretch = |mut frames: Frames| {
                let (faults, recording) =
                    (std::mem::take(&mut frames.faults), entry.relative.display().to_string());
                (
                    Stretch {
                        recording,
                        group: group.clone(),
                        part,
                        ..labelled(frames, &data, recipe, intervals.as_deref())
                    },
                    faults,
                )
            };
            Ok(frames(entry, recipe, &data.channels, data.framing)?
                .into_iter()
                .map(stretch)
                .collect())
        });
    for (stretch, faults) in in_order(read)?.into_iter().flatten() {
        data.stretches.push(stretch);
        data.faults.extend(faults);
    }
    let is_unknown = |name: &&String| {
        model.is_some() && data.classes.label(name, &recipe.labels) == Label::UNSEEN
    };
    let unknown: BTreeSet<_> = intervals
        .iter()
        .flatten()
        .flatten()
        .map(|interval| &interval.name)
        .filter(is_unknown)
        .collect();
    if !unknown.is_empty() {
        data.notes.push(format!(
            "the model lacks these classes, so they count as unseen: {}",
            listed(unknown)
        ));
    }
    data.reading = Some(Reading { files: rules });
    Ok(data)
}

/// A data set with no stretches yet. The channels' scales wait for the split.
fn describe(
    recipe: &Recipe,
    surveys: &[Survey],
    intervals: &[Option<Vec<Interval>>],
    mut notes: Notes,
) -> Result<Dataset> {
    let channels = channels::choose(recipe, surveys, &mut notes)?;
    Ok(Dataset {
        classes: Classes::find(intervals.iter().flatten().flatten(), &recipe.labels, &mut notes)?,
        framing: channels::framing(recipe, &channels)?,
        features: Features::Statistics {
            scales: vec![1.0; channels.len()],
            triples: channels::triples(recipe, &channels)?,
        },
        channels,
        reading: None,
        faults: Default::default(),
        stretches: Vec::new(),
        notes,
    })
}

#[derive(Default)]
struct Frames {
    times: Vec<Time>,
    last_samples: Vec<Time>,
    healthy: Vec<bool>,
    values: Vec<f32>,
    faults: BTreeSet<String>,
}

/// The recording's frames, divided wherever the history starts afresh.
fn frames(
    entry: &Entry,
    recipe: &Recipe,
    channels: &[Channel],
    framing: Framing,
) -> Result<Vec<Frames>> {
    let mut runs: Vec<Frames> = Vec::new();
    let mut keep =
        |framed: Framed| {
            let Framed::Frame(frame) = framed else { return };
            if frame.fresh {
                runs.push(Frames::default());
            }
            let run = runs.last_mut().expect("the first frame is fresh");
            run.times.push(frame.time);
            run.last_samples.push(frame.last_sample);
            run.healthy.push(frame.health.is_ok());
            run.faults.extend(frame.health.faults().iter().map(|(channel, fault)| {
                format!("{} {fault}", channels[usize::from(*channel)].name)
            }));
            run.values.extend(&frame.samples);
        };
    let mut framer = Framer::new(framing, &recipe.vehicle.paced(channels));
    Recording::new(entry.open(Wishes::of(channels), recipe)?, channels)
        .drain(|input| framer.push(input, &mut keep))?;
    framer.finish(EndReason::EndOfInput, &mut keep);
    Ok(runs)
}

/// A frame takes the label of its last sample. For training, each healthy slot has its own.
fn labelled(
    frames: Frames,
    data: &Dataset,
    recipe: &Recipe,
    intervals: Option<&[Interval]>,
) -> Stretch {
    let paint = |times: &[Time]| match intervals {
        Some(intervals) => data.classes.paint(intervals, &recipe.labels, times),
        None => vec![Label::IGNORED; times.len()],
    };
    let (period, slots) = (data.framing.period, data.framing.slots);
    let starts = |&end: &Time| {
        (0..slots as Time).map(move |slot| end - period + slot * period / slots as Time)
    };
    let mut labels = paint(&frames.times.iter().flat_map(starts).collect::<Vec<_>>());
    for (labels, _) in
        labels.chunks_mut(slots).zip(&frames.healthy).filter(|(_, healthy)| !**healthy)
    {
        labels.fill(Label::IGNORED);
    }
    Stretch {
        recording: String::new(),
        group: String::new(),
        origin: Default::default(),
        part: None,
        labels: paint(&frames.last_samples),
        times: frames.times,
        healthy: frames.healthy,
        dropouts: false,
        content: Content::Samples { values: frames.values, labels },
    }
}
