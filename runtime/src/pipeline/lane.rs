//! One detector's way through the threads, and what travels along it.

use std::time::Duration;

use crate::detector::{Inference, Step};
use crate::features::Extractor;
use crate::framer::Framer;
use crate::{Detector, FrameResult, Input, Output};

/// A lane's frames between features and the caller: 51 seconds at 5 frames a second.
pub(super) const STEPS: usize = 256;

/// Names a detector in a pipeline. Once it has been removed, a later one may get the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane(pub(super) usize);

/// How a detector is joined to the source.
#[derive(Clone, Debug, Default)]
pub struct Wiring {
    /// The source's number for each of the model's channels, unless those are the model's own.
    pub channels: Option<Vec<u16>>,
    /// How many of each frame's samples are kept for [`Delivery::samples`].
    pub kept_samples: usize,
}

/// One frame, or one break in the stream, of one lane.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// Whose it is.
    pub lane: Lane,
    /// The samples since the lane's last delivery, by the model's channel numbers. One that came
    /// too late for its frame has the time from which it counted.
    pub samples: Vec<Input>,
    /// How many samples each of the model's channels had since then, kept or not.
    pub counts: Vec<u32>,
    /// From the source's read that closed the frame, until its result.
    pub latency: Duration,
    /// When that read was, in nanoseconds of the pipeline's life.
    pub(super) read_at: u64,
    pub(super) step: Step,
}

impl Delivery {
    /// The frame's result, unless this is a break.
    pub fn frame(&self) -> Option<&FrameResult> {
        self.step.cut.is_none().then_some(&self.step.result)
    }

    /// Passes the frame and then its events to `sink`.
    pub fn outputs(&self, mut sink: impl FnMut(Output)) {
        self.step.deliver(&mut sink);
    }
}

/// What the next delivery will say of the samples.
pub(super) struct Seen {
    pub samples: Vec<Input>,
    pub counts: Vec<u32>,
}

/// The feature thread's part of a detector.
pub(super) struct Front {
    pub framer: Framer,
    pub extractor: Extractor,
    /// The model's number for each of the source's channels, unless they are the same.
    pub routes: Option<Vec<u16>>,
    pub seen: Seen,
    /// Whether something was dropped since the last step that was sent.
    pub has_lost: bool,
    /// Whether a frame was dropped since the last one that was sent, which breaks the history.
    pub is_fresh: bool,
}

/// Carries a detector's parts to the threads and back, so that those never allocate or free.
pub(super) struct Cargo {
    pub lane: Lane,
    pub front: Option<Front>,
    pub back: Option<Inference>,
    #[expect(clippy::vec_box, reason = "moving one out of its box would free the box")]
    pub spare: Vec<Box<Delivery>>,
}

/// What goes from the caller through both threads, and back.
pub(super) enum Item {
    Step(Box<Delivery>),
    Add(Box<Cargo>),
    Remove(Box<Cargo>),
    /// Collects a removed lane's empty steps, once all have come back.
    Sweep(Box<Cargo>),
    Ping,
}

impl Cargo {
    /// The parts of `detector`, with its empty steps as the spare ones.
    pub fn new(lane: Lane, detector: Detector, Wiring { channels, kept_samples }: Wiring) -> Self {
        let Detector { framer, extractor, inference, step, .. } = detector;
        let routes = channels.map(|channels| {
            let mut routes =
                vec![u16::MAX; channels.iter().max().map_or(0, |&last| usize::from(last) + 1)];
            (0..).zip(channels).for_each(|(own, source)| routes[usize::from(source)] = own);
            routes
        });
        let samples = || Vec::with_capacity(kept_samples);
        let counts = vec![0; framer.channels()];
        let empty = |_| {
            Box::new(Delivery {
                lane,
                samples: samples(),
                counts: counts.clone(),
                latency: Duration::ZERO,
                read_at: 0,
                step: step.clone(),
            })
        };
        let front = Front {
            framer,
            extractor,
            routes,
            seen: Seen { samples: samples(), counts: counts.clone() },
            has_lost: false,
            is_fresh: false,
        };
        Self {
            lane,
            front: Some(front),
            back: Some(inference),
            spare: (0..STEPS).map(empty).collect(),
        }
    }
}
