//! `onset-train eval`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use onset::{Bundle, Detector, Manifest};
use serde::Serialize;

use crate::data::{Dataset, Part, Recipe};
use crate::metrics::{Deletion, Evaluation};
use crate::workshop::write_whole;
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
    let recipe = Recipe::load(&arguments.data)?;
    let mut data = Dataset::for_model(&recipe, bundle.manifest())?;
    data.notes.iter().for_each(|note| eprintln!("note: {note}"));
    let scope = select(&mut data, bundle.manifest(), arguments.split)?;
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

/// Keeps the stretches to score.
fn select(data: &mut Dataset, model: &Manifest, choice: Option<Choice>) -> Result<Scope> {
    let seen: BTreeSet<&str> = model.training["seen"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|print| print.as_str())
        .collect();
    let was_seen = |data: &Dataset| {
        data.stretches
            .iter()
            .map(|s| Ok(seen.contains(s.fingerprint()?.as_str())))
            .collect::<Result<Vec<_>>>()
    };
    let has_test = !data.part(Part::Test).is_empty();
    let whole = (!has_test || matches!(choice, Some(Choice::All))).then(|| data.clone());
    // Divided as `fit` would, since it may have held out stretches of time.
    data.divide();
    let is_training_data = was_seen(data)?.contains(&true);
    let (split, part) = match choice {
        Some(Choice::Train) => ("train", Some(Part::Train)),
        Some(Choice::Validation) => ("validation", Some(Part::Validation)),
        Some(Choice::Test) => ("test", Some(Part::Test)),
        None if has_test => ("test", Some(Part::Test)),
        None if is_training_data && !was_seen(data)?.contains(&false) => {
            ("validation", Some(Part::Validation))
        }
        None if is_training_data => ("held out", None),
        _ => ("all", None),
    };
    let names = |data: &Dataset, only: &[bool]| {
        data.stretches
            .iter()
            .zip(only)
            .filter(|pair| *pair.1)
            .map(|pair| pair.0.recording.clone())
            .collect::<BTreeSet<_>>()
            .len()
    };
    let mut unseen = was_seen(data)?.into_iter().map(|seen| !seen);
    data.stretches.retain(|stretch| {
        (unseen.next() == Some(true) || split != "held out")
            && (part.is_none() || stretch.part == part)
    });
    let seen_in_training = names(data, &was_seen(data)?);
    if let Some(whole) = whole.filter(|_| split == "all") {
        *data = whole;
    }
    Ok(Scope {
        split,
        recordings: names(data, &vec![true; data.stretches.len()]),
        seen_in_training,
    })
}
