//! What the training data says of each channel: its usual size, and whether it ever rests.

use onset::features::Features;
use onset::seconds;

use super::{Content, Dataset, Part};

/// A channel can be stuck only if it changes in this share of its samples, as a sensor's noise does.
/// A speed or a pedal rests, whether or not it did in training.
const NOISY: f64 = 0.8;

/// Sets the features' scales and each channel's `stuck_after`.
pub fn fit(data: &mut Dataset) {
    if data.features.statistics().is_none() {
        return;
    }
    let (count, slot) =
        (data.channels.len(), seconds(data.framing.period) / data.framing.slots as f64);
    let mut variances = vec![0.0; count];
    for (at, variance) in variances.iter_mut().enumerate() {
        let (mut samples, mut mean, mut squares) = (0.0, 0.0, 0.0);
        let (mut changes, mut reversals, mut longest) = (0.0, 0.0, 0);
        for stretch in data.part(Part::Train) {
            let Content::Samples { values, .. } = &stretch.content else { continue };
            let (mut last, mut rose, mut run) = (f64::NAN, false, 0);
            for value in values[at..]
                .iter()
                .step_by(count)
                .map(|&value| f64::from(value))
                .filter(|value| !value.is_nan())
            {
                // Welford's update.
                samples += 1.0;
                let deviation = value - mean;
                mean += deviation / samples;
                squares += deviation * (value - mean);
                run = if value == last { run + 1 } else { 0 };
                if value != last {
                    changes += 1.0;
                    reversals += f64::from(std::mem::replace(&mut rose, value > last) != rose);
                }
                (last, longest) = (value, longest.max(run));
            }
        }
        *variance = squares / f64::max(samples, 1.0);
        let channel = &mut data.channels[at];
        let sent = samples * f64::min(channel.rate * slot, 1.0);
        // Noise also turns often. A smooth signal from a simulator or a filter changes but does not.
        let is_noisy =
            changes > NOISY * sent && reversals > 0.1 * changes && f64::from(longest) * slot < 2.0;
        let limit = (3.0 * f64::from(longest) * slot).max(20.0 / channel.rate).max(1.0);
        channel.stuck_after =
            (is_noisy && channel.timeout.is_some()).then_some((limit * 10.0).round() / 10.0);
    }
    let (Features::Statistics { scales, triples } | Features::Camera { scales, triples, .. }) =
        &mut data.features
    else {
        return;
    };
    for triple in triples {
        let shared = triple.iter().map(|&channel| variances[channel]).sum::<f64>() / 3.0;
        triple.iter().for_each(|&channel| variances[channel] = shared);
    }
    *scales = variances
        .iter()
        .map(|variance| Some(variance.sqrt() as f32).filter(|s| *s > 1e-20).unwrap_or(1.0))
        .collect();
}
