//! Runs gradient descent, shows its progress, and keeps checkpoints so that a fit can resume.

use std::fs;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use onset::Weights;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::destination::write_whole;
use crate::ops;
use crate::optimiser::{Optimiser, moments};
use crate::parameters::Parameters;
use crate::random::{Random, generator};

/// Parts of a batch that run in parallel. Fixed, so that the number of cores changes no result.
pub const SHARDS: usize = 4;

const SAVE_EVERY: Duration = Duration::from_secs(15);

/// One run of gradient descent.
pub struct Stage<'a> {
    pub name: &'a str,
    /// Everything besides the data and the seed that its result depends on.
    pub recipe: &'a str,
    pub steps: usize,
    /// A step's work, in the units of the progress bar.
    pub cost: u64,
    pub optimiser: Optimiser,
    pub is_trained: &'a (dyn Fn(&str) -> bool + Sync),
}

pub struct Workshop {
    pub seed: u64,
    /// Where checkpoints go, and a digest of the program and data that they come from.
    checkpoints: Option<(PathBuf, String)>,
    progress: ProgressBar,
}

impl Workshop {
    /// A workshop that shows and keeps nothing.
    pub fn new(seed: u64) -> Self {
        Self { seed, checkpoints: None, progress: ProgressBar::hidden() }
    }

    pub fn with_checkpoints(self, folder: PathBuf, data: String) -> Self {
        Self { checkpoints: Some((folder, data)), ..self }
    }

    /// Shows a bar on a terminal, and elsewhere a line at each tenth of the work.
    pub fn show_progress(&self, work: u64) {
        self.progress.set_style(
            ProgressStyle::with_template("{msg:12} {wide_bar} {percent:>3}%  {eta} left")
                .expect("a valid template"),
        );
        self.progress.set_length(work);
        self.progress.set_draw_target(ProgressDrawTarget::stderr());
        self.progress.reset();
    }

    pub fn announce(&self, activity: &str) {
        self.progress.set_message(activity.to_owned());
    }

    pub fn finish(&self) {
        self.progress.finish_and_clear();
    }

    fn advance(&self, work: u64) {
        let Some(length) = self.progress.length() else { return };
        let before = self.progress.position();
        self.progress.inc(work);
        let tenths = 10 * (before + work) / length;
        if !std::io::stderr().is_terminal() && tenths > 10 * before / length && tenths < 10 {
            eprintln!(
                "{}0%  {}, {} left",
                tenths,
                self.progress.message(),
                HumanDuration(self.progress.eta())
            );
        }
    }

    /// Trains `weights` on the mean of `loss` over the shards of each step. A stage that an earlier
    /// fit began on the same data and recipe goes on from its checkpoint, to the same result.
    pub fn descend(
        &self,
        stage: &Stage,
        weights: Weights,
        loss: impl Fn(&Parameters, &mut Random) -> Result<Tensor> + Sync,
    ) -> Result<Weights> {
        self.announce(stage.name);
        let path = self.checkpoints.as_ref().map(|(folder, data)| {
            let digest = Sha256::digest(format!("{data} {} {}", self.seed, stage.recipe));
            folder.join(format!(
                "{}-{}.safetensors",
                stage.name.replace(' ', "-"),
                hex::encode(&digest[..8])
            ))
        });
        let saved = path.as_deref().and_then(|path| State::load(path, &weights));
        let mut state = saved.unwrap_or_else(|| State::new(weights));
        if state.step > 0 && self.progress.length().is_some() {
            let news = if state.step == stage.steps {
                "reused".into()
            } else {
                format!("resumed at step {}", state.step)
            };
            self.progress.suspend(|| eprintln!("{}: {news}", stage.name));
            self.progress.inc(state.step as u64 * stage.cost);
            self.progress.reset_eta();
        }

        let mut last_saved = Instant::now();
        while state.step < stage.steps {
            let first = state.step * SHARDS;
            state.advance(stage, |parameters, shard| {
                loss(parameters, &mut generator(self.seed, stage.name, first + shard))
            })?;
            self.advance(stage.cost);
            if let Some(path) = path
                .as_ref()
                .filter(|_| state.step == stage.steps || last_saved.elapsed() > SAVE_EVERY)
            {
                state.save(path)?;
                last_saved = Instant::now();
            }
        }
        Ok(state.weights)
    }
}

/// The gradient of each parameter, in order; `None` for those that the loss does not depend on.
pub fn gradients(parameters: &Parameters, loss: &Tensor) -> Result<Vec<Option<Vec<f32>>>> {
    ensure!(loss.to_scalar::<f32>()?.is_finite(), "training diverged; lower the optimiser's rates");
    Ok(ops::gradients(loss, parameters.0.values())?)
}

/// How far a stage has come.
pub struct State {
    step: usize,
    weights: Weights,
    moments: Weights,
}

impl State {
    pub fn new(weights: Weights) -> Self {
        Self { step: 0, moments: moments(&weights), weights }
    }

    /// Takes one step on the mean of `loss` over the shards.
    pub fn advance(
        &mut self,
        stage: &Stage,
        loss: impl Fn(&Parameters, usize) -> Result<Tensor> + Sync,
    ) -> Result<()> {
        let parameters = Parameters::tracked(&self.weights, stage.is_trained)?;
        let shard = |shard| gradients(&parameters, &loss(&parameters, shard)?);
        let shards = (0..SHARDS).into_par_iter().map(shard).collect::<Result<Vec<_>>>();
        let shards = shards.with_context(|| format!("{}, step {}", stage.name, self.step))?;
        let Self { step, weights, moments } = self;
        stage.optimiser.update(weights, moments, shards, *step, stage.steps)?;
        self.step += 1;
        Ok(())
    }

    fn save(&self, path: &Path) -> Result<()> {
        let mut all = self.weights.clone();
        all.0.extend(
            self.moments.0.iter().map(|(name, tensor)| (format!("moments.{name}"), tensor.clone())),
        );
        all.insert("step", &[1], vec![self.step as f32]);
        let folder = path.parent().expect("a checkpoint is in a folder");
        fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
        write_whole(path, &all.to_bytes())
    }

    /// `None` if there is no usable checkpoint, which only costs the time to train again.
    fn load(path: &Path, like: &Weights) -> Option<Self> {
        let mut all = Weights::from_bytes(&fs::read(path).ok()?).ok()?.0;
        let step = *all.get("step")?.values.first()? as usize;
        let mut state = Self { step, weights: Weights::default(), moments: Weights::default() };
        for (name, tensor) in &like.0 {
            state.weights.0.insert(
                name.clone(),
                all.remove(name).filter(|saved| saved.shape == tensor.shape)?,
            );
            state.moments.0.insert(name.clone(), all.remove(&format!("moments.{name}"))?);
        }
        Some(state)
    }
}
