//! A small data set for tests.

use onset::features::Features;

use super::{Classes, Content, Dataset, Label, Part, Stretch};
use crate::random::{generator, normal};

/// 600 frames of three channels of noise. The classes take turns every 25 frames: the background, then
/// one in which the first channel rises, then one in which the second does.
pub fn noise() -> Dataset {
    let mut random = generator(0, "data", 0);
    let (frames, slots) = (600, 4);
    let labels: Vec<Label> =
        (0..frames * slots).map(|slot| Label((slot / 100 % 3) as u32)).collect();
    let values = labels
        .iter()
        .flat_map(|label| [1, 2, 3].map(|class| f32::from(label.0 == class) + normal(&mut random)))
        .collect();
    let stretch = Stretch {
        recording: "noise".into(),
        group: "noise".into(),
        origin: Default::default(),
        part: Some(Part::Train),
        times: (1..=frames as i64).collect(),
        labels: labels.iter().copied().skip(slots - 1).step_by(slots).collect(),
        healthy: vec![true; frames],
        content: Content::Samples { values, labels, streams: Vec::new() },
        dropouts: false,
    };
    Dataset {
        classes: Classes::new(["background", "a", "b"].map(String::from).into()),
        channels: ["x", "y", "z"].map(|name| onset::Channel::periodic(name, 20.0)).into(),
        framing: onset::framer::Framing { period: onset::SECOND / 5, lateness: 0, slots },
        features: Features::Statistics { scales: vec![1.0; 3], triples: vec![[0, 1, 2]] },
        reading: None,
        footage: None,
        faults: Default::default(),
        stretches: vec![stretch],
        notes: Vec::new(),
    }
}
