//! `onset-train fit`

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use onset::{Bundle, HISTORY, Thresholds};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::data::{Backbone, Content, Dataset, LabelRules, Part, Recipe, VehicleFiles};
use crate::destination::{check_destination, write_whole};
use crate::device::{self, Device};
use crate::eval::Seen;
use crate::method::{self, Plan};
use crate::metrics::{Evaluation, percent};
use crate::workshop::Workshop;
use crate::{calibrate, scores};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Preset {
    /// The paper's recipe to the letter. The runtime cannot run it, so it is scored and not saved
    Paper,
}

/// What `fit` and `ablate` share.
#[derive(clap::Args)]
pub struct Training {
    /// A folder of recordings, or a TOML recipe
    data: PathBuf,
    #[command(flatten)]
    vehicle: VehicleFiles,
    #[command(flatten)]
    backbone: Backbone,
    /// Frames a second [default: the recipe's, or 5]
    #[arg(long)]
    fps: Option<f64>,
    /// The same data and seed give the same bytes
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Each teacher's steps, which the other stages' follow [default: by the amount of data]
    #[arg(long)]
    steps: Option<usize>,
    /// Cut these classes out, to test whether `eval` then finds them abnormal
    #[arg(long, value_delimiter = ',', value_name = "CLASSES")]
    unseen: Vec<String>,
    /// Where the networks are trained
    #[arg(long, default_value = "cpu")]
    pub device: Device,
}

impl Training {
    pub fn recipe(&self) -> Result<Recipe> {
        let mut recipe = Recipe::load(&self.data, &self.vehicle)?;
        recipe.set_backbone(&self.backbone);
        recipe.fps = self.fps.or(recipe.fps);
        recipe.training.steps = self.steps.or(recipe.training.steps);
        recipe.labels.unseen.extend_from_slice(&self.unseen);
        Ok(recipe)
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    training: Training,
    /// Where to write the bundle
    #[arg(
        long,
        required_unless_present = "preset",
        conflicts_with = "preset",
        value_name = "FILE"
    )]
    out: Option<PathBuf>,
    /// Choose event thresholds that give at most this many on validation data
    #[arg(long, value_name = "N")]
    false_alarms_per_hour: Option<f64>,
    /// Where checkpoints are kept [default: beside the bundle, in FILE.work]
    #[arg(long, value_name = "DIR")]
    work: Option<PathBuf>,
    #[arg(long)]
    preset: Option<Preset>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let started = Instant::now();
    arguments.training.device.choose()?;
    let recipe = arguments.training.recipe()?;
    let mut settings = recipe.training.clone();
    settings.false_alarms_per_hour =
        arguments.false_alarms_per_hour.or(settings.false_alarms_per_hour);
    if arguments.preset.is_some() {
        settings = settings.with_paper_recipe();
    }
    settings.validate()?;
    if let Some(out) = &arguments.out {
        // A file with a bundle's extension is replaced even if it is damaged.
        let is_named_so = out.extension().is_some_and(|extension| extension == "onset");
        check_destination(out, "a bundle", if is_named_so { b"" } else { b"manifest.json" })?;
        ensure!(
            !settings.paper_student && settings.history <= HISTORY,
            "the runtime cannot run this student; `ablate` scores such variants"
        );
    }
    let data = Dataset::for_training(&recipe)?;
    eprint!("{data}");

    let mut workshop = Workshop::new(arguments.training.seed);
    if let Some(folder) =
        arguments.work.or(arguments.out.as_ref().map(|out| out.with_added_extension("work")))
    {
        workshop = workshop.with_checkpoints(folder, digest(&data)?);
    }
    let mut plan = Plan::new(&data, &settings, &workshop)?;
    plan.shorten_by_trials()?;
    workshop.show_progress(plan.work(arguments.out.is_some()));
    let Some(out) = &arguments.out else { return score_variant(&plan) };

    let (bundle, validation) =
        build(&plan, &recipe.labels).with_context(|| recipe.origin.display().to_string())?;
    write_whole(out, &bundle.to_bytes())?;
    println!("Validation:\n{validation}");
    println!(
        "Wrote {} in {:.0} s. Validation mAP {}.",
        out.display(),
        started.elapsed().as_secs_f64(),
        percent(validation.map)
    );
    Ok(())
}

/// Names this build, its device and the data that training sees, so that no checkpoint outlives any.
pub fn digest(data: &Dataset) -> Result<String> {
    let mut hash = Sha256::new();
    hash.update(std::env::current_exe().and_then(fs::read).context("reading this program")?);
    hash.update(format!("{:?}", device::current().location()));
    hash.update(format!("{:?}", (&data.classes, &data.channels, data.framing, &data.features)));
    for stretch in data.part(Part::Train) {
        let labels = match &stretch.content {
            Content::Samples { labels, .. } => labels,
            Content::Arrays { streams, .. } => {
                // Their fingerprint reads only a few rows.
                streams.iter().try_for_each(|array| {
                    fs::metadata(&array.path)?
                        .modified()
                        .map(|time| hash.update(format!("{time:?}")))
                })?;
                &stretch.labels
            }
        };
        hash.update(stretch.fingerprint()?);
        hash.update(labels.iter().flat_map(|label| label.0.to_le_bytes()).collect::<Vec<_>>());
    }
    Ok(hex::encode(hash.finalize()))
}

/// Trains and calibrates. Returns the bundle and its validation scores.
fn build(plan: &Plan, labels: &LabelRules) -> Result<(Bundle, Evaluation)> {
    let (data, budget) = (plan.sampler.data, plan.settings.false_alarms_per_hour);
    let mut weights = method::distil(plan)?;
    weights.0.extend(method::sentinel::train(plan)?.0);
    plan.workshop.announce("calibration");
    let mut manifest = calibrate::manifest(data, &plan.shape)?;
    let findings = calibrate::calibrate(data, &mut manifest, &mut weights, budget)?;
    plan.workshop.finish();
    if !findings.is_within_budget {
        eprintln!(
            "warning: no thresholds keep to the budget of false alarms on validation data; these give the fewest"
        );
    }

    let validation = data.part(Part::Validation);
    let scores = scores::on_engine(data, &validation, &scores::engine(&manifest, &weights)?)?;
    let evaluation = Evaluation::new(data, &scores, &manifest.thresholds);
    let seen = data.part(Part::Train).into_iter().chain(validation).map(Seen::of);
    let rounded = |share: Option<f64>| share.map(|share| (share * 1e4).round() / 1e4);
    let events = &evaluation.events;
    manifest.training = json!({
        "seed": plan.workshop.seed,
        "validation": {
            "frames": evaluation.frames,
            "map": rounded(evaluation.map),
            "ece": rounded(Some(evaluation.ece)),
            "event_precision": rounded(events.precision),
            "event_recall": rounded(events.recall),
        },
        "precisions": findings.precisions,
        "labels": labels,
        "seen": seen.collect::<Vec<_>>(),
    });
    let mut bundle = Bundle::new(manifest, weights)?;
    if let Some(footage) = &data.footage {
        let videos: Vec<_> =
            data.part(Part::Train).iter().map(|stretch| &*stretch.recording).collect();
        bundle = footage.attach(bundle, &videos)?;
    }
    Ok((bundle, evaluation))
}

fn score_variant(plan: &Plan) -> Result<()> {
    let (weights, data) = (method::distil(plan)?, plan.sampler.data);
    plan.workshop.finish();
    for part in
        [Part::Validation, Part::Test].into_iter().filter(|&part| !data.part(part).is_empty())
    {
        let evaluation = Evaluation::new(
            data,
            &scores::in_trainer(plan, &data.part(part), &weights)?,
            &Thresholds::usual(data.classes.names.len()),
        );
        println!(
            "The {} part, scored in the trainer, with default thresholds:\n{evaluation}",
            part.name()
        );
    }
    Ok(())
}
