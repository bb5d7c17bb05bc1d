//! What a backbone is, apart from its weights, and how its publisher's files say so.

use std::path::Path;

use onset_io::{Error, Result, read_text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::preparation::{Crop, Preparation};

/// timm's other variants have the same tensors in places, but other layers.
const RESNETS: [&str; 7] =
    ["resnet18", "resnet26", "resnet34", "resnet50", "resnet101", "resnet152", "wide_resnet50_2"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Architecture {
    Resnet,
    Dinov2 { heads: usize, epsilon: f32 },
}

/// A backbone's architecture, and how pictures are prepared for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Design {
    pub(super) architecture: Architecture,
    pub(super) preparation: Preparation,
}

impl Design {
    /// Reads `config.json`, and for DINOv2 `preprocessor_config.json`.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let read = |name: &str| {
            let path = folder.join(name);
            let fail = |cause: String| Error::new(path.display(), cause);
            let text = read_text(&path).map_err(|error| fail(error.to_string()))?;
            serde_json::from_str::<Value>(&text).map_err(|error| fail(error.to_string()))
        };
        let config = read("config.json")?;
        let kind = config["architecture"].as_str().or(config["model_type"].as_str());
        let design = match kind.unwrap_or_default() {
            "dinov2" => Self::of_dinov2(&config, &read("preprocessor_config.json")?),
            kind if RESNETS.contains(&kind) => Self::of_timm(&config["pretrained_cfg"]),
            kind => {
                let known = RESNETS.join(", ");
                let cause = format!("it is a {kind:?}; a backbone is dinov2, or timm's {known}");
                return Err(Error::new(folder.display(), cause));
            }
        };
        let cause =
            "its configuration lacks a size, a mean or a deviation, or is of another variant";
        design.ok_or_else(|| Error::new(folder.display(), cause))
    }

    /// The same backbone on the whole picture, squeezed, in place of its centre.
    pub fn uncropped(mut self) -> Self {
        self.preparation.crop = Crop::Whole;
        self
    }

    fn of_timm(config: &Value) -> Option<Self> {
        let side = config["input_size"][1].as_u64()? as usize;
        let preparation = Preparation {
            side,
            crop: Crop::Timm((side as f64 / config["crop_pct"].as_f64().unwrap_or(0.875)) as usize),
            bicubic: config["interpolation"] != "bilinear",
            mean: Deserialize::deserialize(&config["mean"]).ok()?,
            deviation: Deserialize::deserialize(&config["std"]).ok()?,
        };
        Some(Self { architecture: Architecture::Resnet, preparation })
    }

    fn of_dinov2(config: &Value, processor: &Value) -> Option<Self> {
        /// Pillow's number for the filter.
        const BILINEAR: u64 = 2;
        let architecture = Architecture::Dinov2 {
            heads: config["num_attention_heads"].as_u64()? as usize,
            epsilon: config["layer_norm_eps"].as_f64()? as f32,
        };
        let preparation = Preparation {
            side: processor["crop_size"]["height"].as_u64()? as usize,
            crop: Crop::Transformers(processor["size"]["shortest_edge"].as_u64()? as usize),
            bicubic: processor["resample"] != BILINEAR,
            mean: Deserialize::deserialize(&processor["image_mean"]).ok()?,
            deviation: Deserialize::deserialize(&processor["image_std"]).ok()?,
        };
        (config["hidden_act"] == "gelu").then_some(Self { architecture, preparation })
    }
}
