//! Samples in, results out, with no threads, clock or I/O.

use std::borrow::BorrowMut;
use std::path::Path;
use std::sync::Arc;

use crate::events::{Events, Tracker};
use crate::features::Extractor;
use crate::framer::{Framed, Framer, Framing};
use crate::student::{Engine, Student};
use crate::{
    Accelerator, Bundle, Channel, EndReason, Event, Evidence, Fallback, Health, Input, Kernel,
    Manifest, Result, Streams, Time, Weights,
};

/// Everything that is known about one frame.
#[derive(Clone, Debug, PartialEq)]
pub struct FrameResult {
    /// The frame's end.
    pub time: Time,
    /// Whether it is the first of a fresh history.
    pub fresh: bool,
    /// What the student saw, before standardising.
    pub features: Vec<f32>,
    /// What the student concluded.
    pub evidence: Evidence,
    /// Whether the input is unlike the training data.
    pub abnormal: bool,
    /// What is wrong with the channels.
    pub health: Health,
}

/// What a [`Detector`] yields. A frame comes before the events that it causes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output<'a> {
    /// A frame's result.
    Frame(&'a FrameResult),
    /// An action began or ended, or the trust in the input changed.
    Event(&'a Event),
}

/// One frame, or one break in the stream, on its way through the stages.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub cut: Option<EndReason>,
    pub result: FrameResult,
    events: Events,
}

impl Step {
    pub fn fill(&mut self, framed: Framed, extractor: &mut Extractor) {
        match framed {
            Framed::Frame(frame) => {
                extractor.describe(frame, &mut self.result.features, &mut self.result.health);
                (self.cut, self.result.time, self.result.fresh) = (None, frame.time, frame.fresh);
            }
            Framed::Cut(reason) => self.cut = Some(reason),
        }
    }

    pub fn fill_with(&mut self, time: Time, features: &[f32], is_fresh: bool) {
        let result = &mut self.result;
        (self.cut, result.time, result.fresh) = (None, time, is_fresh);
        result.features.copy_from_slice(features);
        let finite = features.iter().fold(true, |all, feature| all & feature.is_finite());
        result.health =
            if finite { Health::default() } else { Health::of_input("features non-finite") };
    }

    pub fn deliver(&self, sink: &mut impl FnMut(Output)) {
        if self.cut.is_none() {
            sink(Output::Frame(&self.result));
        }
        self.events.iter().for_each(|event| sink(Output::Event(event)));
    }
}

/// The last stage: features to evidence and events.
#[derive(Clone, Debug)]
pub(crate) struct Inference {
    engine: Engine,
    tracker: Tracker,
    abnormal_above: f64,
}

impl Inference {
    /// Decides consecutive steps, and takes as many of them through the network together as it can.
    pub fn decide(&mut self, mut steps: &mut [impl BorrowMut<Step>]) {
        while let Some(first) = steps.first_mut().map(BorrowMut::borrow_mut) {
            if let Some(reason) = first.cut {
                first.events = self.tracker.cut(reason);
                steps = &mut steps[1..];
                continue;
            }
            if first.result.fresh {
                self.engine.reset();
            }
            let unbroken = (steps.iter().map(|step| step.borrow()).enumerate())
                .take_while(|(at, step)| *at == 0 || (step.cut.is_none() && !step.result.fresh));
            let taken = self.engine.advance(unbroken.map(|(_, step)| &step.result.features[..]));
            for (frame, step) in steps[..taken].iter_mut().enumerate() {
                let Step { result, events, .. } = step.borrow_mut();
                let FrameResult { time, evidence, abnormal, health, .. } = result;
                self.engine.conclude(frame, evidence);
                *abnormal = evidence.epistemic > self.abnormal_above;
                *events = self.tracker.frame(*time, evidence.probabilities(), *abnormal, health);
            }
            steps = &mut steps[taken..];
        }
    }
}

/// Runs one model on one recording at a time. No method but the constructors allocates.
/// A clone always runs on the CPU.
#[derive(Clone, Debug)]
pub struct Detector {
    pub(crate) framing: Framing,
    pub(crate) framer: Framer,
    pub(crate) extractor: Extractor,
    pub(crate) inference: Inference,
    pub(crate) step: Step,
}

impl Detector {
    /// Loads a bundle's file, and returns its detector with the manifest that names its channels
    /// and classes.
    pub fn open(path: impl AsRef<Path>) -> Result<(Self, Manifest)> {
        let bundle = Bundle::open(&path)?;
        let detector = Self::new(&bundle).map_err(|error| error.in_file(path.as_ref()))?;
        Ok((detector, bundle.into_manifest()))
    }

    /// A detector on the fastest kernel, once the bundle's golden vectors have passed on it.
    pub fn new(bundle: &Bundle) -> Result<Self> {
        Self::with_kernel(bundle, Kernel::best())
    }

    /// As [`Detector::new`], on a chosen kernel.
    pub fn with_kernel(bundle: &Bundle, kernel: Kernel) -> Result<Self> {
        let mut detector = Self::unchecked(bundle.manifest(), bundle.weights(), kernel)?;
        bundle.golden().check(bundle.manifest(), &mut detector)?;
        Ok(detector)
    }

    /// As [`Detector::new`], with the network on an accelerator that holds this bundle's weights.
    ///
    /// If the accelerator ever fails, the CPU replays the history and takes over, and no frame is
    /// lost. That can already happen during the golden vectors, so ask [`Detector::fallback`].
    pub fn with_accelerator(bundle: &Bundle, accelerator: Box<dyn Accelerator>) -> Result<Self> {
        let mut detector = Self::unchecked(bundle.manifest(), bundle.weights(), Kernel::best())?;
        detector.inference.engine.offload(&bundle.manifest().network, accelerator);
        bundle.golden().check(bundle.manifest(), &mut detector)?;
        Ok(detector)
    }

    pub(crate) fn unchecked(
        manifest: &Manifest,
        weights: &Weights,
        kernel: Kernel,
    ) -> Result<Self> {
        let Manifest { channels, framing, network, thresholds, .. } = manifest;
        let result = FrameResult {
            time: 0,
            fresh: true,
            features: vec![0.0; network.features],
            evidence: Evidence::new(network.classes),
            abnormal: false,
            health: Health::default(),
        };
        Ok(Self {
            framing: *framing,
            framer: Framer::new(*framing, channels),
            extractor: Extractor::new(&manifest.features, channels, framing.slots, kernel),
            inference: Inference {
                engine: Engine::new(Student::new(network, weights, manifest.precision, kernel)?),
                tracker: Tracker::new(thresholds.clone(), manifest.background()),
                abnormal_above: thresholds.abnormal,
            },
            step: Step { cut: Some(EndReason::EndOfInput), result, events: Events::new() },
        })
    }

    /// The network on the CPU, with its history as it is now unless an accelerator holds that.
    pub fn student(&self) -> &Student {
        &self.inference.engine.student
    }

    /// Takes the model's channels with other timeouts, for a vehicle that sends them at another pace
    /// than in training. Call it between recordings.
    pub fn set_timeouts(&mut self, channels: &[Channel]) {
        self.framer.set_timeouts(channels);
    }

    /// Sets what supplies the streams of a camera's model. Without one, the camera is missing.
    /// Clones of the detector share it.
    pub fn set_camera(&mut self, camera: Option<Arc<dyn Streams>>) {
        self.extractor.camera = camera;
    }

    /// The name of the accelerator in use, or else of the CPU's kernel.
    pub fn runs_on(&self) -> &'static str {
        self.inference.engine.name()
    }

    /// A handle that tells of the accelerator's failure, even while a pipeline has the detector.
    pub fn fallback(&self) -> Fallback {
        self.inference.engine.fallback.clone()
    }

    /// One step of the network alone, wherever it runs, for timing it. The frame joins the history,
    /// so call this only between recordings.
    ///
    /// # Panics
    /// If `features` or `evidence` has the wrong length for the model.
    pub fn judge(&mut self, features: &[f32], evidence: &mut Evidence) {
        self.inference.engine.advance([features].into_iter());
        self.inference.engine.conclude(0, evidence);
    }

    /// Takes one input, and passes what it leads to to `sink`.
    #[inline]
    pub fn push(&mut self, input: Input, mut sink: impl FnMut(Output)) {
        let Self { framer, extractor, inference, step, .. } = self;
        framer.push(input, &mut |framed| {
            step.fill(framed, extractor);
            inference.decide(&mut [&mut *step]);
            step.deliver(&mut sink);
        });
    }

    /// Takes the frame that ends at `time` as features computed elsewhere, in place of samples.
    /// One that is not finite makes the frame unhealthy. Ticks close no such frame, so push an
    /// [`Input::Gap`] when the next is overdue.
    ///
    /// # Panics
    /// If the number of features is not the model's.
    pub fn push_features(&mut self, time: Time, features: &[f32], mut sink: impl FnMut(Output)) {
        let is_fresh = self.step.cut.is_some();
        self.step.fill_with(time, features, is_fresh);
        self.inference.decide(&mut [&mut self.step]);
        self.step.deliver(&mut sink);
    }

    /// Ends the recording and its open action. The next input starts a fresh history.
    pub fn finish(&mut self, sink: impl FnMut(Output)) {
        self.end(EndReason::EndOfInput, sink);
    }

    /// As [`Detector::finish`], with the reason that the open action is given.
    pub fn end(&mut self, reason: EndReason, mut sink: impl FnMut(Output)) {
        let Self { framer, extractor, inference, step, .. } = self;
        framer.finish(reason, &mut |framed| {
            step.fill(framed, extractor);
            inference.decide(&mut [&mut *step]);
            step.deliver(&mut sink);
        });
    }
}
