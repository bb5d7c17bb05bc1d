//! Reads recordings into stretches, through the runtime's own reader and framer.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use onset::features::Features;
use onset::framer::{Framed, Framer};
use onset::pipeline::Source;
use onset::{Bundle, CAMERA, EndReason, Manifest, Streams, Time};
use onset_io::{FileRule, Reading, Recording, Wishes};
use rayon::prelude::*;

use super::catalogue::{self, Entry};
use super::classes::{Classes, Label};
use super::labels::{self, Interval};
use super::recipe::Recipe;
use super::stretch::{Content, Stretch};
use super::survey::Survey;
use super::{Dataset, Footage, Notes, channels, listed, same_name, split, video};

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
    let surveys = in_order(entries.par_iter().map(|entry| {
        Survey::of(
            entry,
            recipe,
            model.map(|model| Wishes::of(model.features.sensors(&model.channels))),
        )
    }))?;
    notes.extend(surveys.iter().flat_map(|survey| survey.warnings.clone()));
    Ok((entries, surveys))
}

/// All the results, or the first error in order, whichever thread met one first.
fn in_order<T: Send>(results: impl ParallelIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}

pub fn load(recipe: &Recipe, bundle: Option<&Bundle>, mut notes: Notes) -> Result<Dataset> {
    let model = bundle.map(Bundle::manifest);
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
    let mut rules = video::complete(recipe, model, rules)?;
    if rules.is_empty() {
        rules.push(FileRule::default());
    }
    let (entries, mut surveys) = survey(recipe, &rules, model, &mut notes)?;
    if !recipe.is_written {
        notes.extend(super::logs::left_out(&recipe.root, &entries)?);
    }
    let footage =
        entries[0].video().map(|_| Footage::open(recipe, bundle).map(Arc::new)).transpose()?;
    if let Some(footage) = footage.as_ref().filter(|_| entries[0].sensors().is_empty()) {
        let period =
            model.map_or_else(|| channels::framing(recipe, &[]), |model| Ok(model.framing))?.period;
        let spans = in_order(
            entries.par_iter().filter_map(Entry::video).map(|video| footage.span(video, period)),
        )?;
        surveys.iter_mut().zip(spans).for_each(|(survey, span)| survey.span = span);
    }
    let intervals = labels::read(recipe, &entries, &surveys, &mut notes)?;
    let unlabelled: Vec<_> = entries
        .iter()
        .zip(&intervals)
        .filter(|(_, labels)| labels.is_none())
        .map(|(e, _)| &e.name)
        .collect();
    if unlabelled.len() == entries.len() && !(recipe.videos_need_no_labels && footage.is_some()) {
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
                footage,
                faults: Default::default(),
                stretches: Vec::new(),
                notes,
            }
        }
        None => describe(recipe, &surveys, &intervals, footage, notes).with_context(origin)?,
    };
    let placed = split::place(&recipe.split, &entries, &surveys).with_context(origin)?;
    let read =
        entries.par_iter().zip(&intervals).zip(placed).map(|((entry, intervals), placed)| {
            let Some((group, part)) = placed else { return Ok(Vec::new()) };
            let video = entry.video().and_then(|video| video.strip_prefix(&recipe.root).ok());
            let name = video.unwrap_or(&entry.relative);
            let stretch = |mut frames: Frames| {
                let (faults, recording) =
                    (std::mem::take(&mut frames.faults), name.display().to_string());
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
            Ok(frames(entry, recipe, &data)?.into_iter().map(stretch).collect())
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
    let usual = entries.iter().find(|entry| !entry.is_clip()).unwrap_or(&entries[0]);
    let files = usual.sensors().into_iter().map(|file| file.1).collect();
    data.reading = Some(Reading { files });
    Ok(data)
}

/// A data set with no stretches yet. The channels' scales wait for the split.
fn describe(
    recipe: &Recipe,
    surveys: &[Survey],
    intervals: &[Option<Vec<Interval>>],
    footage: Option<Arc<Footage>>,
    mut notes: Notes,
) -> Result<Dataset> {
    let mut channels = channels::choose(recipe, surveys, &mut notes)?;
    let (framing, triples) =
        (channels::framing(recipe, &channels)?, channels::triples(recipe, &channels)?);
    let features = if let Some(footage) = &footage {
        let is_taken = channels.iter().any(|channel| same_name(&channel.name, CAMERA));
        ensure!(
            !is_taken,
            "a column is called {CAMERA:?}, as the video is; leave it out with channels.ignore"
        );
        channels.push(video::channel(recipe, recipe.fps.unwrap_or(channels::DEFAULT_FPS))?);
        Features::Camera { scales: vec![1.0; channels.len()], triples, streams: footage.streams() }
    } else {
        ensure!(!channels.is_empty(), "the recordings have no numeric channels");
        Features::Statistics { scales: vec![1.0; channels.len()], triples }
    };
    Ok(Dataset {
        classes: Classes::find(intervals.iter().flatten().flatten(), &recipe.labels, &mut notes)?,
        framing,
        features,
        footage,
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
    streams: Vec<f32>,
    faults: BTreeSet<String>,
}

/// The recording's frames, divided wherever the history starts afresh.
fn frames(entry: &Entry, recipe: &Recipe, data: &Dataset) -> Result<Vec<Frames>> {
    let (channels, mut runs) = (&data.channels, Vec::<Frames>::new());
    let mut row = vec![0.0; data.features.stream_range(channels).len()];
    let mut keep =
        |framed: Framed, camera: Option<&(dyn Streams + 'static)>| {
            let Framed::Frame(frame) = framed else { return };
            if frame.fresh {
                runs.push(Frames::default());
            }
            let health = camera.map(|camera| camera.complete(frame, channels.len() - 1, &mut row));
            let health = health.as_ref().unwrap_or(&frame.health);
            let run = runs.last_mut().expect("the first frame is fresh");
            run.times.push(frame.time);
            run.last_samples.push(frame.last_sample);
            run.healthy.push(health.is_ok());
            run.faults.extend(health.faults().iter().map(|(channel, fault)| {
                format!("{} {fault}", channels[usize::from(*channel)].name)
            }));
            run.values.extend(&frame.samples);
            run.streams.extend(&row);
        };
    let mut framer = Framer::new(data.framing, &recipe.vehicle.paced(channels));
    let sensors = data.features.sensors(channels);
    let open =
        || entry.open(Wishes::of(sensors), recipe).map(|reader| Recording::new(reader, sensors));
    let camera = if let Some((footage, video)) = data.footage.as_ref().zip(entry.video()) {
        let sensors =
            (!sensors.is_empty() && !entry.sensors().is_empty()).then(open).transpose()?;
        Some(footage.play(
            video,
            sensors,
            channels.len(),
            data.framing.period,
            |input, camera| framer.push(input, &mut |framed| keep(framed, Some(camera))),
        )?)
    } else {
        open()?.drain(|input| framer.push(input, &mut |framed| keep(framed, None)))?;
        None
    };
    framer.finish(EndReason::EndOfInput, &mut |framed| keep(framed, camera.as_deref()));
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
        content: Content::Samples { values: frames.values, labels, streams: frames.streams },
    }
}
