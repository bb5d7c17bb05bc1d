//! The choices of a fit. The defaults are one set for all data.

use anyhow::{Result, ensure};
use onset::student::{Density, TrunkShape};
use onset::{HISTORY, Shape};
use serde::{Deserialize, Serialize};

use crate::optimiser::Optimiser;

/// What the mask is fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Information {
    /// There is no mask.
    None,
    /// Mutual information under the teacher's point estimate.
    Plain,
    /// Mutual information under its posterior.
    Bayesian,
}

/// When the mask is trained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// Only together with the rest.
    Joint,
    /// First, and then never again.
    Separate,
    /// First alone, and then with the rest.
    TwoStage,
}

/// Which of the teacher's weights get a posterior.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Laplace {
    LastLayer,
    /// With diagonal curvature.
    AllLayers,
}

/// The `[training]` table of a recipe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Each teacher's steps, which the other stages' follow. By default it grows with the data.
    pub steps: Option<usize>,
    pub teachers: usize,
    /// The student's and the teachers' width. By default it grows with the features.
    pub width: Option<usize>,
    /// The frames that a result depends on.
    pub history: usize,
    /// Whether raw signals are varied and chunks are mixed.
    pub augment: bool,
    pub optimiser: Optimiser,
    pub laplace: Laplace,
    pub information: Information,
    pub schedule: Schedule,
    /// λ₁ and λ₂ of the paper's equation 9.
    pub attention_weight: f32,
    pub distillation_weight: f32,
    /// The paper's losses: σ(I) as the mask's target, and the Dirichlet's likelihood.
    pub paper_losses: bool,
    /// The paper's student: a dense mask over a full Transformer. The runtime cannot run it.
    pub paper_student: bool,
    /// The most false starts an hour that the event thresholds may give on validation data.
    pub false_alarms_per_hour: Option<f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            steps: None,
            teachers: 4,
            width: None,
            history: HISTORY,
            augment: true,
            optimiser: Optimiser::default(),
            laplace: Laplace::LastLayer,
            information: Information::Bayesian,
            schedule: Schedule::TwoStage,
            attention_weight: 0.4,
            distillation_weight: 1.0,
            paper_losses: false,
            paper_student: false,
            false_alarms_per_hour: None,
        }
    }
}

impl Settings {
    /// These settings with the paper's recipe, to the letter, in place of the defaults.
    pub fn with_paper_recipe(self) -> Self {
        let optimiser =
            Optimiser { adam_rate: 1e-4, muon_rate: 0.0, weight_decay: 5e-5, scheduled: false };
        Self {
            teachers: 1,
            augment: false,
            optimiser,
            distillation_weight: 6.0,
            paper_losses: true,
            paper_student: true,
            ..self
        }
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.steps.is_none_or(|steps| (1..=10_000_000).contains(&steps)),
            "steps must be 1 to 10 million"
        );
        ensure!((1..=64).contains(&self.teachers), "teachers must be 1 to 64");
        ensure!(
            self.width.is_none_or(|width| width.is_multiple_of(16) && (16..=2048).contains(&width)),
            "width must be a multiple of 16, up to 2048"
        );
        ensure!((4..=256).contains(&self.history), "history must be 4 to 256");
        ensure!(
            self.attention_weight >= 0.0 && self.distillation_weight >= 0.0,
            "the losses' weights cannot be negative"
        );
        ensure!(
            self.false_alarms_per_hour.is_none_or(|budget| budget >= 0.0),
            "false alarms per hour cannot be negative"
        );
        Ok(())
    }

    /// Each teacher's steps for this many training frames. Longer training overfits small data.
    pub fn teacher_steps(&self, frames: usize) -> usize {
        let usual = (10.0 * (frames as f64).sqrt()).clamp(300.0, 10_000.0) as usize;
        // The paper trains for 25 epochs of batches of 32 windows.
        self.steps.unwrap_or(if self.paper_student { 25 * frames.div_ceil(32) } else { usual })
    }

    pub fn shape(&self, features: usize, classes: usize, suspects: usize) -> Shape {
        let width = self.width.unwrap_or((features / 512 * 64).clamp(64, 256));
        let heads = if width.is_multiple_of(64) { 4 } else { width / 16 };
        // The convolutions take a quarter of the history, or a little more of a short one.
        let dilations = [1, 1, 2, 4][..(self.history.ilog2() as usize - 2).clamp(1, 4)].to_vec();
        let span = self.history - 2 * dilations.iter().sum::<usize>();
        let body = TrunkShape { width, dilations, blocks: 1, heads, span, hidden: 2 * width };
        let sentinel = TrunkShape { width: 48, heads: 3, hidden: 96, ..body.clone() };
        Shape {
            features,
            classes,
            mask_width: (width / 64).max(1) * 16,
            densities: Density::usual(features, classes, &body),
            body,
            suspects,
            sentinel,
        }
    }
}
