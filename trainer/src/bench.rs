//! `onset-train bench`: training steps that another framework can repeat exactly.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use onset::{Bundle, Weights};
use serde_json::json;

use crate::network::{self, Dropout};
use crate::ops::{self, Chunks};
use crate::optimiser::Optimiser;
use crate::workshop::{SHARDS, Stage, State};

#[derive(clap::Args)]
pub struct Arguments {
    /// The bundle whose mask, body and head are trained further
    bundle: PathBuf,
    /// A safetensors file of standardised `frames` and their `targets`, by chunk and row
    batch: PathBuf,
    #[arg(long, default_value_t = 10)]
    steps: usize,
    /// Give the hidden matrices to AdamW too
    #[arg(long)]
    no_muon: bool,
}

/// Prints each step's seconds, and the cross-entropy before it.
pub fn run(arguments: Arguments) -> Result<()> {
    let bundle = Bundle::open(&arguments.bundle)?;
    let shape = &bundle.manifest().network;
    let path = arguments.batch.display();
    let batch = Weights::from_bytes(&fs::read(&arguments.batch).context(path.to_string())?)?;
    let sizes = ["frames", "targets"].map(|name| batch.0.get(name).map(|found| &found.shape[..]));
    let chunks = match sizes {
        [Some(&[count, length, features]), Some(targets)]
            if features == shape.features
                && targets == [count, length, shape.classes]
                && count * length > 0
                && count.is_multiple_of(SHARDS) =>
        {
            Chunks::causal(vec![length; count / SHARDS])
        }
        _ => bail!("{path}: this is not {SHARDS} equal shards of frames and targets for the model"),
    };
    let part = |name: &str, shard: usize| {
        let values = batch.values(name);
        &values[shard * values.len() / SHARDS..][..values.len() / SHARDS]
    };

    let mut weights = bundle.weights().clone();
    weights.0.retain(|name, _| ["mask.", "body.", "head."].iter().any(|at| name.starts_with(at)));
    let mut optimiser = Optimiser::default();
    if arguments.no_muon {
        optimiser.muon_rate = 0.0;
    }
    let steps = arguments.steps;
    let stage =
        Stage { name: "bench", recipe: "", steps, cost: 0, optimiser, is_trained: &|_| true };
    let (mut state, mut seconds, mut losses) = (State::new(weights), Vec::new(), Vec::new());
    for _ in 0..steps {
        let (started, mean) = (Instant::now(), Mutex::new(0.0));
        state.advance(&stage, |parameters, shard| {
            let frames = ops::matrix(part("frames", shard).into(), shape.features)?;
            let summary =
                network::summarise(&shape.body, parameters, &frames, &chunks, Dropout::NONE)?;
            let logits = parameters.linear("head", &summary)?;
            let loss = ops::cross_entropy(&logits, part("targets", shard))?;
            *mean.lock().unwrap() += loss.to_scalar::<f32>()? / SHARDS as f32;
            Ok(loss)
        })?;
        seconds.push(started.elapsed().as_secs_f64());
        losses.push(mean.into_inner()?);
    }
    println!("{}", json!({ "seconds": seconds, "losses": losses }));
    Ok(())
}
