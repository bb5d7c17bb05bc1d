//! Which streams a model takes from pictures, and how a bundle carries that.

use onset::{APPEARANCE, Bundle, MOTION, Time};
use onset_io::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::{Backbone, Design, Picture, Processor, motion};

/// The bundle's files.
const VISION: &str = "video.json";
const WEIGHTS: &str = "backbone.safetensors";
/// The error allowed in the golden features, relative to their length. It leaves room for a GPU.
const TOLERANCE: f32 = 0.02;

/// How pictures become features, apart from the backbone's weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vision {
    /// The backbone of the appearance stream, if there is that stream.
    pub backbone: Option<Design>,
    /// Whether there is a motion stream.
    pub motion: bool,
    /// How long the picture may stay exactly the same before the camera is frozen.
    #[serde(rename = "frozen_after_ns")]
    pub frozen_after: Time,
    /// The backbone's features of a test card, which it must reproduce before it is used.
    pub golden: Vec<f32>,
}

impl Vision {
    /// What a bundle says, without loading its backbone.
    pub fn of(bundle: &Bundle) -> Result<Self> {
        serde_json::from_slice(file(bundle, VISION)?).map_err(|error| Error::new(VISION, error))
    }

    /// Each stream's name and number of features.
    pub fn streams(&self) -> Vec<(String, usize)> {
        let all = [
            (APPEARANCE, self.golden.len()),
            (MOTION, if self.motion { motion::WIDTH } else { 0 }),
        ];
        all.into_iter()
            .filter(|stream| stream.1 > 0)
            .map(|(name, width)| (name.into(), width))
            .collect()
    }

    /// `bundle` with this, and with the backbone's `weights`.
    pub fn attach(&self, bundle: Bundle, weights: &[u8]) -> onset::Result<Bundle> {
        let bundle =
            bundle.with_file(VISION, serde_json::to_vec(self).expect("it has text keys"))?;
        if self.backbone.is_some() { bundle.with_file(WEIGHTS, weights.into()) } else { Ok(bundle) }
    }
}

fn file<'a>(bundle: &'a Bundle, name: &str) -> Result<&'a [u8]> {
    let bytes = bundle.files().get(name).map(Vec::as_slice);
    bytes.ok_or_else(|| Error::new("the bundle", format!("it lacks {name}")))
}

/// A [`Vision`] with its backbone loaded.
pub struct Eye {
    /// What it computes.
    pub vision: Vision,
    backbone: Option<Backbone>,
}

impl Eye {
    /// An eye for training, which never takes the camera for frozen.
    pub fn new(
        design: Option<Design>,
        weights: &[u8],
        motion: bool,
        processor: Processor,
    ) -> Result<Self> {
        let backbone = design.as_ref().map(|design| Backbone::new(design, weights, processor));
        let vision =
            Vision { backbone: design, motion, frozen_after: Time::MAX, golden: Vec::new() };
        let mut eye = Self { vision, backbone: backbone.transpose()? };
        let card = Picture::painted(320, 240, |x, y| [x as u8, y as u8, (x / 16 * (y / 16)) as u8]);
        eye.vision.golden = eye.appearance(&card)?;
        Ok(eye)
    }

    /// A bundle's eye, once its backbone has given the golden features on this processor.
    pub fn of(bundle: &Bundle, processor: Processor) -> Result<Self> {
        let vision = Vision::of(bundle)?;
        let weights = if vision.backbone.is_some() { file(bundle, WEIGHTS)? } else { &[] };
        let eye = Self::new(vision.backbone.clone(), weights, vision.motion, processor)?;
        if [vision.streams(), eye.vision.streams()]
            .iter()
            .any(|own| own != bundle.manifest().features.streams())
        {
            return Err(Error::new(VISION, "its streams are not the model's"));
        }
        let pairs = vision.golden.iter().zip(&eye.vision.golden);
        let (error, length) = pairs
            .fold((0.0, 0.0), |(error, length), (a, b)| (error + (a - b).powi(2), length + a * a));
        if error <= TOLERANCE.powi(2) * length {
            Ok(Self { vision, ..eye })
        } else {
            Err(Error::new("the backbone", "it gives other features here than it did in training"))
        }
    }

    /// An eye that loads no backbone, for sights that were computed before or elsewhere.
    pub fn closed(vision: Vision) -> Self {
        Self { vision, backbone: None }
    }

    /// The backbone's features, or none if there is no backbone.
    pub fn appearance(&self, picture: &Picture) -> Result<Vec<f32>> {
        self.backbone.as_ref().map_or(Ok(Vec::new()), |backbone| backbone.features(picture))
    }
}
