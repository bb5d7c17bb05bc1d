//! `onset-train ablate`

mod studies;
mod table;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use onset::{HISTORY, Thresholds};

use crate::batch::augment::rotate;
use crate::data::{Content, Dataset, Part, Stretch};
use crate::destination::write_whole;
use crate::fit::{Training, digest};
use crate::method::{self, Plan};
use crate::metrics::Evaluation;
use crate::workshop::Workshop;
use crate::{calibrate, scores};
use studies::{Study, Variant};
use table::{Outcome, Row};

/// Every row's steps, unless they are given.
const STEPS: usize = 400;
/// The turn of the shifted test set's mounting, in degrees about the diagonal.
const TURN: f32 = 30.0;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    training: Training,
    /// The folder for the table, the plots and the checkpoints
    #[arg(long, value_name = "DIR", default_value = "ablation")]
    out: PathBuf,
    /// Run only these [default: all]
    #[arg(long, value_delimiter = ',')]
    study: Vec<Study>,
    /// Seeds to average, from --seed on
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=100))]
    seeds: u64,
}

pub fn run(arguments: Arguments) -> Result<()> {
    arguments.training.device.choose()?;
    let recipe = arguments.training.recipe()?;
    let mut base = recipe.training.clone();
    let steps = *base.steps.get_or_insert(STEPS);
    base.validate()?;
    let data = Dataset::for_training(&recipe)?;
    eprint!("{data}");
    fs::create_dir_all(&arguments.out).with_context(|| arguments.out.display().to_string())?;
    let part = if data.part(Part::Test).is_empty() { Part::Validation } else { Part::Test };

    let (mut rows, mut known) = (Vec::new(), Vec::<(Variant, Outcome)>::new());
    for &study in
        if arguments.study.is_empty() { Study::value_variants() } else { &arguments.study }
    {
        let first = rows.len();
        for (name, variant) in study.variants(&base) {
            let outcome = match known.iter().find(|known| known.0 == variant) {
                Some((_, outcome)) => outcome.clone(),
                None => {
                    eprintln!("{}: {name}", study.name());
                    measure(&share_of(&data, variant.share), part, &variant, &arguments)?
                }
            };
            known.push((variant, outcome.clone()));
            rows.push(Row { study, variant: name, outcome });
        }
        write_whole(
            &arguments.out.join(format!("{}.svg", study.name())),
            table::svg(&rows[first..]).as_bytes(),
        )?;
    }
    let text = format!(
        "The {} part; {steps} teacher steps for every row; seeds: {}.\n\n{}",
        part.name(),
        arguments.seeds,
        table::markdown(&rows)
    );
    write_whole(&arguments.out.join("ablation.md"), text.as_bytes())?;
    write_whole(&arguments.out.join("ablation.json"), &serde_json::to_vec_pretty(&rows)?)?;
    print!("{text}");
    Ok(())
}

/// `data` with this share of its labelled training frames, in whole stretches as far as they go.
fn share_of(data: &Dataset, share: f64) -> Dataset {
    let (mut data, is_training) = (data.clone(), |stretch: &Stretch| {
        stretch.part == Some(Part::Train) && stretch.has_labels()
    });
    let mut left = (share
        * data
            .stretches
            .iter()
            .filter(|stretch| is_training(stretch))
            .map(Stretch::len)
            .sum::<usize>() as f64)
        .ceil() as usize;
    if share < 1.0 {
        // By name they might come one class after another.
        data.stretches.sort_by_cached_key(|stretch| stretch.fingerprint().ok());
    }
    for stretch in data.stretches.iter_mut().filter(|stretch| is_training(stretch)) {
        *stretch = stretch.slice(0..stretch.len().min(left));
        left -= stretch.len();
    }
    data.stretches.retain(|stretch| stretch.len() > 0);
    data
}

fn measure(
    data: &Dataset,
    part: Part,
    variant: &Variant,
    arguments: &Arguments,
) -> Result<Outcome> {
    let clean: Vec<Stretch> = data.part(part).into_iter().cloned().collect();
    let dropouts: Vec<_> =
        clean.iter().map(|stretch| Stretch { dropouts: true, ..stretch.clone() }).collect();
    let turned = turned(data, &clean);
    let scored_in_trainer = variant.settings.paper_student || variant.settings.history > HISTORY;
    let mut runs = Vec::new();
    for seed in (0..arguments.seeds).map(|offset| arguments.training.seed.wrapping_add(offset)) {
        let workshop =
            Workshop::new(seed).with_checkpoints(arguments.out.join("work"), digest(data)?);
        let plan = Plan::new(data, &variant.settings, &workshop)?;
        let mut weights = method::distil(&plan)?;
        let engine = (!scored_in_trainer).then(|| {
            calibrate::complete(&plan.shape, &mut weights);
            scores::engine(&calibrate::manifest(data, &plan.shape)?, &weights)
        });
        let engine = engine.transpose()?;
        let evaluate = |stretches: &[Stretch]| -> Result<[f64; 2]> {
            let stretches: Vec<_> = stretches.iter().collect();
            let scores = match &engine {
                Some(engine) => scores::on_engine(data, &stretches, engine)?,
                None => scores::in_trainer(&plan, &stretches, &weights)?,
            };
            let evaluation =
                Evaluation::new(data, &scores, &Thresholds::usual(data.classes.names.len()));
            Ok([evaluation.map.unwrap_or(0.0), evaluation.ece])
        };
        let [map, ece] = evaluate(&clean)?;
        runs.push([map, ece, evaluate(&turned)?[0], evaluate(&dropouts)?[0]]);
    }
    let [map, ece, map_turned, map_dropouts] =
        [0, 1, 2, 3].map(|at| runs.iter().map(|run| run[at]).sum::<f64>() / runs.len() as f64);
    let map_range =
        runs.iter().fold([1.0f64, 0.0], |[low, high], run| [low.min(run[0]), high.max(run[0])]);
    Ok(Outcome {
        map,
        map_range,
        map_turned: (!turned.is_empty()).then_some(map_turned),
        map_dropouts,
        ece,
        scored_in_trainer,
    })
}

/// The stretches as a turned sensor would have recorded them; none if there is nothing to turn.
fn turned(data: &Dataset, stretches: &[Stretch]) -> Vec<Stretch> {
    let Some((_, triples)) = data.features.statistics() else { return Vec::new() };
    let mut turned = if triples.is_empty() { Vec::new() } else { stretches.to_vec() };
    for stretch in &mut turned {
        if let Content::Samples { values, .. } = &mut stretch.content {
            rotate(values, data.channels.len(), triples, [TURN.to_radians() / 3f32.sqrt(); 3]);
        }
    }
    turned
}
