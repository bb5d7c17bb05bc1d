//! A whole recording through a detector, when nobody waits for any one frame.

use crate::detector::{Inference, Step};
use crate::student::LONGEST_BURST;
use crate::{Detector, EndReason, Input, Output, Time};

/// Gives what a [`Detector`] would, to the bit and in the same order, but holds frames back to judge
/// them together. A large model is then several times faster. Dropping it ends the recording, and
/// delivers the rest.
pub struct Offline<'a, S: FnMut(Output)> {
    detector: &'a mut Detector,
    waiting: Waiting<S>,
    is_fresh: bool,
    reason: EndReason,
}

struct Waiting<S> {
    steps: Vec<Step>,
    count: usize,
    sink: S,
}

impl<S: FnMut(Output)> Waiting<S> {
    fn add(&mut self, inference: &mut Inference, fill: impl FnOnce(&mut Step)) {
        fill(&mut self.steps[self.count]);
        self.count += 1;
        if self.count == self.steps.len() {
            self.deliver(inference);
        }
    }

    fn deliver(&mut self, inference: &mut Inference) {
        let steps = &mut self.steps[..std::mem::take(&mut self.count)];
        inference.decide(steps);
        steps.iter().for_each(|step| step.deliver(&mut self.sink));
    }
}

impl Detector {
    /// Takes the rest of a stored recording, whose outputs go to `sink`. This allocates.
    pub fn offline<S: FnMut(Output)>(&mut self, sink: S) -> Offline<'_, S> {
        let waiting = Waiting { steps: vec![self.step.clone(); LONGEST_BURST], count: 0, sink };
        Offline {
            is_fresh: self.step.cut.is_some(),
            detector: self,
            waiting,
            reason: EndReason::EndOfInput,
        }
    }
}

impl<S: FnMut(Output)> Offline<'_, S> {
    /// As [`Detector::push`].
    #[inline]
    pub fn push(&mut self, input: Input) {
        let Detector { framer, extractor, inference, .. } = self.detector;
        framer.push(input, &mut |framed| {
            self.waiting.add(inference, |step| step.fill(framed, extractor));
        });
    }

    /// As [`Detector::push_features`].
    pub fn push_features(&mut self, time: Time, features: &[f32]) {
        let is_fresh = std::mem::take(&mut self.is_fresh);
        let fill = |step: &mut Step| step.fill_with(time, features, is_fresh);
        self.waiting.add(&mut self.detector.inference, fill);
    }

    /// As [`Detector::end`].
    pub fn end(mut self, reason: EndReason) {
        self.reason = reason;
    }
}

impl<S: FnMut(Output)> Drop for Offline<'_, S> {
    fn drop(&mut self) {
        // The sink may be what panicked.
        if !std::thread::panicking() {
            self.waiting.deliver(&mut self.detector.inference);
            self.detector.end(self.reason, &mut self.waiting.sink);
        }
    }
}
