//! The paper's ablation studies, as changes to the default settings.

use crate::settings::{Information, Laplace, Schedule, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Study {
    /// The paper's recipe to the letter, and its losses alone
    Recipe,
    /// No mask, plain and Bayesian mutual information (its table 6)
    Mask,
    /// Joint, separate and two-stage training (table 3)
    Schedule,
    /// 8 to 128 frames (table 4)
    History,
    /// 10% to 100% of the training data (figure 4)
    Data,
    /// The same with no mask, which the paper credits for needing less data
    DataNoMask,
    /// λ₁ (figure 5)
    AttentionWeight,
    /// λ₂ (figure 5)
    DistillationWeight,
    /// Last-layer and all-layer Laplace (its appendix)
    Laplace,
}

/// One model to train.
#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    pub settings: Settings,
    /// The share of the training frames that it gets.
    pub share: f64,
}

impl Study {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).expect("no study is hidden").get_name().into()
    }

    /// Each row's name and model.
    pub fn variants(self, base: &Settings) -> Vec<(String, Variant)> {
        let with = |name: &dyn ToString, change: &dyn Fn(&mut Variant)| {
            let mut variant = Variant { settings: base.clone(), share: 1.0 };
            change(&mut variant);
            (name.to_string(), variant)
        };
        let shares = |information| {
            [10, 25, 50, 100].map(|n| {
                with(&format!("{n}%"), &|v| {
                    (v.share, v.settings.information) = (f64::from(n) / 100.0, information)
                })
            })
        };
        match self {
            Study::Recipe => vec![
                with(&"paper", &|v| v.settings = base.clone().with_paper_recipe()),
                with(&"paper's losses", &|v| {
                    (v.settings.paper_losses, v.settings.distillation_weight) = (true, 6.0)
                }),
                with(&"default", &|_| {}),
            ],
            Study::Mask => [
                ("no mask", Information::None),
                ("plain MI", Information::Plain),
                ("Bayesian MI", Information::Bayesian),
            ]
            .map(|(name, information)| with(&name, &|v| v.settings.information = information))
            .into(),
            Study::Schedule => [
                ("joint", Schedule::Joint),
                ("separate", Schedule::Separate),
                ("two-stage", Schedule::TwoStage),
            ]
            .map(|(name, schedule)| with(&name, &|v| v.settings.schedule = schedule))
            .into(),
            Study::History => [8, 16, 32, 64, 128]
                .map(|frames| with(&frames, &|v| v.settings.history = frames))
                .into(),
            Study::Data => shares(base.information).into(),
            Study::DataNoMask => shares(Information::None).into(),
            Study::AttentionWeight => [0.0, 0.4, 4.0, 40.0]
                .map(|weight| with(&weight, &|v| v.settings.attention_weight = weight))
                .into(),
            Study::DistillationWeight => [0.0, 1.0, 6.0, 20.0]
                .map(|weight| with(&weight, &|v| v.settings.distillation_weight = weight))
                .into(),
            Study::Laplace => {
                [("last layer", Laplace::LastLayer), ("all layers", Laplace::AllLayers)]
                    .map(|(name, laplace)| with(&name, &|v| v.settings.laplace = laplace))
                    .into()
            }
        }
    }
}
