//! What a reader is asked for.

use onset::Channel;

/// A channel that is asked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wish {
    /// Its name in the profile, or else among the signals.
    pub name: String,
    /// The unit to convert it to.
    pub unit: Option<String>,
    /// Whether the recording may lack it.
    pub optional: bool,
}

impl Wish {
    /// Whatever has this name, if anything does.
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), unit: None, optional: true }
    }
}

/// What to read of a recording.
#[derive(Clone, Debug)]
pub enum Wishes {
    /// These, at these positions.
    These(Vec<Wish>),
    /// The profile's channels, or if it has none every numeric signal, but for these names.
    AllBut(Vec<String>),
}

impl From<&Channel> for Wish {
    fn from(Channel { name, unit, optional, .. }: &Channel) -> Self {
        Self { name: name.clone(), unit: unit.clone(), optional: *optional }
    }
}

impl Wishes {
    /// A model's channels.
    pub fn of(channels: &[Channel]) -> Self {
        Self::These(channels.iter().map(Wish::from).collect())
    }
}
