//! A vehicle profile: which of a vehicle's signals are a model's channels.

use std::collections::BTreeMap;
use std::path::PathBuf;

use onset::Channel;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::csv::key;
use crate::{Error, FileRule, Result};

/// The contents of a profile. `docs/vehicles.md` describes each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Profile {
    pub bus: BTreeMap<String, BusRule>,
    pub channel: BTreeMap<String, ChannelRule>,
    pub imu: Vec<Mounting>,
    pub files: Vec<FileRule>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BusRule {
    pub dbc: Vec<PathBuf>,
    pub interfaces: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ChannelRule {
    pub signal: Option<String>,
    pub map: BTreeMap<String, f64>,
    pub scale: Option<f64>,
    pub offset: f64,
    /// The unit after `map`, `scale` and `offset`.
    pub unit: Option<String>,
    pub initial: Option<f64>,
    pub timeout: Option<f64>,
    pub on_change: bool,
}

/// How a sensor is turned from the vehicle's axes, in degrees (ISO 8855).
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Mounting {
    pub axes: Vec<[String; 3]>,
    roll: f64,
    pitch: f64,
    yaw: f64,
}

/// Reads TOML, with an error that is one line and names the line.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> std::result::Result<T, String> {
    toml::from_str(text).map_err(|error| {
        let before = &text[..error.span().map_or(0, |span| span.start)];
        let line = before.matches('\n').count() + 1;
        format!("line {line}: {}", error.message().replace('\n', "; "))
    })
}

impl Profile {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let profile: Self = parse_toml(text).map_err(|cause| Error::new(name, cause))?;
        profile.check().map_err(|cause| Error::new(name, cause))?;
        Ok(profile)
    }

    fn check(&self) -> std::result::Result<(), String> {
        for (name, rule) in &self.channel {
            let numbers = [rule.scale, Some(rule.offset), rule.initial].into_iter().flatten();
            let fault = match () {
                () if !numbers.into_iter().all(f64::is_finite) => "its numbers must be finite",
                () if rule.timeout.is_some_and(|timeout| !(1e-3..=1e6).contains(&timeout)) => {
                    "its timeout must be 0.001 to 1000000 seconds"
                }
                () if rule.timeout.is_some() && rule.on_change => {
                    "a signal that is sent on change has no timeout"
                }
                () if self.channel.keys().filter(|other| key(other) == key(name)).count() > 1 => {
                    "it is there twice"
                }
                () => continue,
            };
            return Err(format!("channel {name:?}: {fault}"));
        }
        if !self.imu.iter().flat_map(Mounting::matrix).flatten().all(f64::is_finite) {
            return Err("an IMU's angles must be finite".into());
        }
        let mut axes: Vec<_> = self.axes().map(|axis| key(axis)).collect();
        axes.sort();
        match axes.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(format!("{:?} is among the IMUs' axes twice", pair[0])),
            None => Ok(()),
        }
    }

    /// The channels that a mounting turns.
    pub fn axes(&self) -> impl Iterator<Item = &String> {
        self.imu.iter().flat_map(|imu| imu.axes.iter().flatten())
    }

    pub fn rule_of(&self, channel: &str) -> Option<&ChannelRule> {
        self.channel.iter().find(|(name, _)| key(name) == key(channel)).map(|(_, rule)| rule)
    }

    /// `channel`, with the pace at which this vehicle sends it.
    pub fn paced(&self, channel: &Channel) -> Channel {
        let timeout = match self.rule_of(&channel.name) {
            Some(rule) if rule.on_change => None,
            rule => rule.and_then(|rule| rule.timeout).or(channel.timeout),
        };
        Channel { timeout, ..channel.clone() }
    }
}

impl Mounting {
    /// Rz(yaw)·Ry(pitch)·Rx(roll), which takes a vector from the sensor's axes to the vehicle's.
    pub fn matrix(&self) -> [[f64; 3]; 3] {
        let [(sr, cr), (sp, cp), (sy, cy)] =
            [self.roll, self.pitch, self.yaw].map(|angle| angle.to_radians().sin_cos());
        let matrix = [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ];
        // So that a right angle swaps axes exactly, and every machine's sine gives the same.
        matrix.map(|row| row.map(|entry| (entry * 1e12).round() / 1e12))
    }
}
