//! `onset-train eval`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use onset::{Bundle, Detector, Manifest};
use serde::{Deserialize, Serialize};

use crate::data::{Dataset, LabelRules, Part, Recipe, Stretch, VehicleFiles};
use crate::destination::{check_destination, write_whole};
use crate::metrics::{Deletion, Evaluation};
use crate::{report, scores};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Choice {
    Train,
    Validation,
    Test,
    All,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The bundle
    model: PathBuf,
    /// A folder of recordings, or a TOML recipe
    data: PathBuf,
    #[command(flatten)]
    vehicle: VehicleFiles,
    /// The part to score [default: the test part, or else all that the model has not seen]
    #[arg(long)]
    split: Option<Choice>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write one self-contained HTML page
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Also test the explanations of `onset run --explain`, by removing what they name
    #[arg(long)]
    explain: bool,
}

/// What was scored.
#[derive(Serialize)]
pub struct Scope {
    pub split: &'static str,
    pub recordings: usize,
    /// Those of them that the model was trained or calibrated on.
    pub seen_in_training: usize,
}

#[derive(Serialize)]
struct Printed<'a> {
    #[serde(flatten)]
    scope: &'a Scope,
    #[serde(flatten)]
    evaluation: &'a Evaluation,
    explanations: Option<Deletion>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let bundle = Bundle::open(&arguments.model)?;
    let detector = Detector::new(&bundle).map_err(|error| error.in_file(&arguments.model))?;
    if let Some(path) = &arguments.report {
        check_destination(path, "a report", b"<!DOCTYPE html>")?;
    }
    let mut recipe = Recipe::load(&arguments.data, &arguments.vehicle)?;
    if !recipe.is_written {
        recipe.labels =
            LabelRules::deserialize(&bundle.manifest().training["labels"]).unwrap_or_default();
    }
    let mut data = Dataset::for_model(&recipe, &bundle)?;
    data.notes.iter().for_each(|note| eprintln!("note: {note}"));
    let scope = select(&mut data, bundle.manifest(), arguments.split);
    let scores =
        scores::on_engine(&data, &data.stretches.iter().collect::<Vec<_>>(), detector.student())?;
    let evaluation = Evaluation::new(&data, &scores, &bundle.manifest().thresholds);
    ensure!(
        evaluation.frames > 0,
        "{}: no frame of the {} part has one of the model's classes",
        recipe.origin.display(),
        scope.split
    );
    if scope.seen_in_training > 0 {
        eprintln!(
            "warning: the model has seen {} of these {} recordings, so the scores flatter it",
            scope.seen_in_training, scope.recordings
        );
    }
    if let Some(path) = &arguments.report {
        let title = arguments.model.file_name().unwrap_or_default().to_string_lossy();
        let facts = report::Facts {
            title: &title,
            bundle: &bundle,
            data: &data,
            scope: &scope,
            scores: &scores,
            evaluation: &evaluation,
        };
        write_whole(path, report::page(&facts)?.as_bytes())?;
    }
    let explanations = if arguments.explain {
        Deletion::measure(&bundle, &detector, &data, &scores)?
    } else {
        None
    };
    if arguments.json {
        println!(
            "{}",
            serde_json::to_string(&Printed {
                scope: &scope,
                evaluation: &evaluation,
                explanations
            })?
        );
    } else {
        print!("{} recordings ({})\n{evaluation}", scope.recordings, scope.split);
        explanations.iter().for_each(|explanations| println!("{explanations}"));
    }
    Ok(())
}

/// Frames that a model was trained or calibrated on: their stretch's fingerprint, their part, the
/// first of them and their number.
#[derive(Serialize, Deserialize)]
pub struct Seen(String, Option<Part>, usize, usize);

impl Seen {
    pub fn of(stretch: &Stretch) -> Self {
        Self(stretch.origin.0.clone(), stretch.part, stretch.origin.1, stretch.len())
    }
}

/// Keeps the frames to score. A part that the data does not state is the one that `fit` made.
fn select(data: &mut Dataset, model: &Manifest, choice: Option<Choice>) -> Scope {
    let seen = Vec::<Seen>::deserialize(&model.training["seen"]).unwrap_or_default();
    // The runs of a stretch's frames, with what training used them for.
    let uses = |stretch: &Stretch| {
        let (origin, offset) = &stretch.origin;
        let own: Vec<&Seen> = seen.iter().filter(|seen| seen.0 == *origin).collect();
        stretch.runs(|frame| {
            own.iter()
                .find(|seen| (seen.2..seen.2 + seen.3).contains(&(offset + frame)))
                .and_then(|seen| seen.1)
        })
    };
    let any_use = |is: fn(Option<Part>) -> bool| {
        data.stretches
            .iter()
            .any(|stretch| stretch.has_labels() && uses(stretch).iter().any(|run| is(run.1)))
    };
    let part = match choice {
        Some(Choice::Train) => Some(Part::Train),
        Some(Choice::Validation) => Some(Part::Validation),
        Some(Choice::Test) => Some(Part::Test),
        Some(Choice::All) => None,
        None if !data.part(Part::Test).is_empty() => Some(Part::Test),
        None if !any_use(|used| used.is_some()) => None,
        None if any_use(|used| used.is_none()) => Some(Part::Test),
        None => any_use(|used| used == Some(Part::Validation)).then_some(Part::Validation),
    };
    let is_stated = part.is_some_and(|part| part != Part::Train && !data.part(part).is_empty());
    if is_stated {
        data.stretches.retain(|stretch| stretch.part == part);
    } else if let Some(part) = part {
        let wanted = (part != Part::Test).then_some(part);
        let kept = |stretch| {
            uses(stretch)
                .into_iter()
                .filter(|run| run.1 == wanted)
                .map(move |run| Stretch::slice(stretch, run.0))
        };
        data.stretches = data.stretches.iter().flat_map(kept).collect();
    }
    let count = |is: &dyn Fn(&&Stretch) -> bool| {
        data.stretches
            .iter()
            .filter(is)
            .map(|stretch| &stretch.recording)
            .collect::<BTreeSet<_>>()
            .len()
    };
    Scope {
        split: if part == Some(Part::Test) && !is_stated {
            "held out"
        } else {
            part.map_or("all", Part::name)
        },
        recordings: count(&|_| true),
        seen_in_training: count(&|stretch| uses(stretch).iter().any(|run| run.1.is_some())),
    }
}
