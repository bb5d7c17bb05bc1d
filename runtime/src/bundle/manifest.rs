//! What a bundle says about its model.

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::features::Features;
use crate::framer::Framing;
use crate::{Channel, MAX_CHANNELS, Precision, Result, SECOND, Shape, Thresholds};

/// The class of frames with no action.
pub const BACKGROUND: &str = "background";

/// The most held samples of a channel in one frame.
pub const MAX_SLOTS: usize = 1000;

/// Everything about a model but its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The classes' names.
    pub classes: Vec<String>,
    /// The signals that the model reads.
    pub channels: Vec<Channel>,
    /// How time is divided into frames.
    pub framing: Framing,
    /// How a frame is described to the network.
    pub features: Features,
    /// The network's sizes.
    pub network: Shape,
    /// How its products are computed.
    pub precision: Precision,
    /// When events happen.
    pub thresholds: Thresholds,
    /// How the training files were read. `onset-io` gives this its meaning.
    pub reading: serde_json::Value,
    /// The seed, the validation scores and other facts of training, for people to read.
    pub training: serde_json::Value,
}

impl Manifest {
    /// A manifest for given features and numbered classes, with default thresholds.
    pub fn for_shape(network: Shape, precision: Precision) -> Self {
        let actions = (1..network.classes).map(|class| format!("action_{class}"));
        Self {
            classes: [BACKGROUND.to_owned()].into_iter().chain(actions).collect(),
            channels: Vec::new(),
            framing: Framing { period: SECOND / 5, lateness: 0, slots: 1 },
            features: Features::Given { streams: vec![("features".into(), network.features)] },
            thresholds: Thresholds::usual(network.classes),
            network,
            precision,
            reading: serde_json::Value::Null,
            training: serde_json::Value::Null,
        }
    }

    /// The position of the background class, if there is one.
    pub fn background(&self) -> Option<usize> {
        self.classes.iter().position(|class| class == BACKGROUND)
    }

    /// The number that samples of the named channel carry.
    pub fn channel(&self, name: &str) -> Option<u16> {
        self.channels.iter().position(|channel| channel.name == name).map(|at| at as u16)
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.network.validate()?;
        self.features.validate(&self.channels)?;
        require!(self.channels.len() <= MAX_CHANNELS, "more than {MAX_CHANNELS} channels");
        require!(
            [self.classes.len(), self.thresholds.start_frames.len()] == [self.network.classes; 2]
                && self.features.count(&self.channels) == self.network.features,
            "the classes, thresholds or features do not fit the network"
        );
        let Framing { period, lateness, slots } = self.framing;
        require!(
            (SECOND / 1000..=3600 * SECOND).contains(&period)
                && (0..period).contains(&lateness)
                && (1..=MAX_SLOTS).contains(&slots),
            "a frame must last 1 ms to 1 h, more than its lateness, and have 1 to {MAX_SLOTS} slots"
        );
        let units = self.channels.iter().flat_map(|channel| &channel.unit);
        for name in
            self.channels.iter().map(|channel| &channel.name).chain(units).chain(&self.classes)
        {
            // Names are printed as they are, so none may steer a terminal.
            require!(!name.contains(char::is_control), "the name {name:?} has a control character");
        }
        for channel in &self.channels {
            let ordered = channel.limits.is_none_or(|[low, high]| low <= high);
            require!(ordered, "channel {:?} has its limits in the wrong order", channel.name);
        }
        Ok(())
    }
}
