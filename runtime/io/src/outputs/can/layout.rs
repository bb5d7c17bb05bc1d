//! The frame's signals. Both its bytes and its DBC follow from this table.

use onset::{BACKGROUND, Fault, Manifest};

use crate::outputs::Status;
use crate::{Error, Result};

/// An unsigned little-endian signal, which follows the one before it.
pub(super) struct Signal {
    pub name: &'static str,
    pub bits: u32,
    pub factor: f64,
    pub unit: &'static str,
    pub comment: &'static str,
}

const fn signal(name: &'static str, bits: u32, factor: f64, comment: &'static str) -> Signal {
    Signal { name, bits, factor, unit: "", comment }
}

pub(super) const SIGNALS: [Signal; 8] = [
    signal("Action", 16, 1.0, "The open action. Its number depends only on its name."),
    signal("Confidence", 8, 0.004, "Its probability. Zero unless Health is ok."),
    Signal { unit: "nat", ..signal("Uncertainty", 8, 0.02, "The entropy of the probabilities.") },
    Signal { unit: "nat", ..signal("Epistemic", 16, 0.0001, "The part due to unfamiliar input.") },
    signal("Health", 3, 1.0, "The first faulty channel's fault."),
    signal("Abnormal", 1, 1.0, "The input is unlike the training data."),
    signal("Counter", 4, 1.0, "Rises by one with each frame."),
    signal("Checksum", 8, 1.0, "CRC-8/SAE-J1850 of bytes 0 to 6."),
];

pub(super) const HEALTH: [&str; 8] =
    ["ok", "missing", "stale", "stuck", "non_finite", "out_of_range", "no_data", "stopped"];

/// Sent for an action whose number another class has too, in a model that came after the start.
pub(super) const AMBIGUOUS: u16 = u16::MAX;

/// A class's number comes from its name alone, so no retraining can give it another.
fn number(class: &str) -> u16 {
    let mut crc = flate2::Crc::new();
    crc.update(class.as_bytes());
    if class == BACKGROUND { 0 } else { 1 + (crc.sum() % u32::from(AMBIGUOUS - 1)) as u16 }
}

fn twin<'a>(class: &str, classes: &'a [String]) -> Option<&'a String> {
    classes.iter().find(|other| *other != class && number(other) == number(class))
}

/// Each class's number, unless two have the same.
pub(super) fn numbers(classes: &[String]) -> Result<Vec<u16>> {
    let checked = |class: &String| match twin(class, classes) {
        None => Ok(number(class)),
        Some(other) => Err(Error::new(
            format!("the classes {class:?} and {other:?}"),
            "they would have one number on CAN; rename the newer in the recipe",
        )),
    };
    classes.iter().map(checked).collect()
}

/// The signals before the counter.
pub(super) type Values = [f64; 6];

pub(super) const STOPPED: Values = [0.0, 0.0, 0.0, 0.0, 7.0, 0.0];

pub(super) fn values(manifest: &Manifest, status: &Status) -> Values {
    let Status { action, evidence, abnormal, health } = status;
    let action = action
        .as_deref()
        .map_or(0, |action| twin(action, &manifest.classes).map_or(number(action), |_| AMBIGUOUS));
    let health = match health.faults().first().map(|fault| fault.1) {
        None if health.is_ok() => 0.0,
        Some(Fault::Missing) => 1.0,
        Some(Fault::Stale) => 2.0,
        Some(Fault::Stuck | Fault::Frozen) => 3.0,
        Some(Fault::NonFinite) => 4.0,
        Some(Fault::OutOfRange | Fault::Black) => 5.0,
        None => 6.0,
    };
    let confidence = status.confidence(manifest);
    [action.into(), confidence, evidence.total, evidence.epistemic, health, f64::from(*abnormal)]
}

/// A value that is too large for its signal is sent as the largest.
pub(super) fn encode(values: Values, counter: u8) -> [u8; 8] {
    let values = values.into_iter().chain([f64::from(counter % 16)]);
    let (mut word, mut start) = (0, 0);
    for (Signal { bits, factor, .. }, value) in SIGNALS.iter().zip(values) {
        word |= ((value / factor).round() as u64).min((1 << bits) - 1) << start;
        start += bits;
    }
    let mut data = word.to_le_bytes();
    data[7] = checksum(&data[..7]);
    data
}

/// CRC-8/SAE-J1850: polynomial 0x1D, with all ones at the start and at the end.
fn checksum(bytes: &[u8]) -> u8 {
    let shift = |crc: u8, _| (crc << 1) ^ if crc & 0x80 == 0 { 0 } else { 0x1D };
    !bytes.iter().fold(0xFF, |crc, byte| (0..8).fold(crc ^ byte, shift))
}

#[cfg(test)]
mod tests {
    use onset::{Precision, Shape};

    use super::*;

    #[test]
    fn the_checksum_has_its_catalogued_check_value() {
        assert_eq!(checksum(b"123456789"), 0x4B);
    }

    /// Receivers are built against these numbers, so they may never change.
    #[test]
    fn a_number_is_that_of_the_name_wherever_the_class_stands() {
        let classes = ["left_turn", "background", "hard_braking"].map(String::from);
        assert_eq!(numbers(&classes).unwrap(), [31703, 0, 64125]);
    }

    #[test]
    fn two_classes_never_pass_for_each_other() {
        let mut manifest = Manifest::for_shape(Shape::sensor(), Precision::F32);
        manifest.classes = ["action_245", "action_438"].map(String::from).into();
        assert!(numbers(&manifest.classes).unwrap_err().to_string().contains("rename"));
        let status = Status { action: Some("action_245".into()), ..Status::new(&manifest) };
        assert_eq!(encode(values(&manifest, &status), 0)[..2], AMBIGUOUS.to_le_bytes());
    }
}
