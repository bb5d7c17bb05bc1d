//! A detector with its names as C text, which refuses calls from its own callbacks.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};

use onset::{Detector, Input, MAX_TIME, Manifest, Output, Time};

use crate::OnsetSample;
use crate::boundary::{Failure, OnsetStatus, c_text};
use crate::results::{Listener, Messenger};

/// One model running on one recording. Use it from one thread at a time.
pub struct OnsetDetector {
    manifest: Manifest,
    /// Borrowed for the length of a push.
    running: RefCell<(Detector, Messenger)>,
    /// Still set after a push, if a panic left it half done.
    is_unsound: Cell<bool>,
    classes: Vec<*const c_char>,
    channels: Vec<OnsetChannel>,
    /// What those two point to.
    _texts: Vec<CString>,
}

/// One signal that the model reads.
#[repr(C)]
pub struct OnsetChannel {
    /// Its name.
    pub name: *const c_char,
    /// The unit that its values must be in. Empty if the training data stated none.
    pub unit: *const c_char,
    /// Its samples a second in training.
    pub rate: f64,
    /// Whether the model also works without it.
    pub optional: bool,
}

/// What a model reads and tells.
#[repr(C)]
pub struct OnsetModel {
    /// The classes' names.
    pub classes: *const *const c_char,
    /// How many classes there are.
    pub class_count: usize,
    /// The channels.
    pub channels: *const OnsetChannel,
    /// How many channels there are. Zero for a model that reads features.
    pub channel_count: usize,
    /// The features in a frame.
    pub feature_count: usize,
    /// A frame's length.
    pub period: i64,
}

impl OnsetDetector {
    pub(crate) fn new(detector: Detector, manifest: Manifest) -> Box<Self> {
        let mut texts = Vec::new();
        let mut keep = |text: &str| {
            texts.push(c_text(text));
            texts[texts.len() - 1].as_ptr()
        };
        let classes = manifest.classes.iter().map(|class| keep(class)).collect();
        let describe = |channel: &onset::Channel| OnsetChannel {
            name: keep(&channel.name),
            unit: keep(channel.unit.as_deref().unwrap_or_default()),
            rate: channel.rate,
            optional: channel.optional,
        };
        let channels = manifest.channels.iter().map(describe).collect();
        let running = RefCell::new((detector, Messenger::new(&manifest.channels)));
        let is_unsound = Cell::new(false);
        Box::new(Self { manifest, running, is_unsound, classes, channels, _texts: texts })
    }

    pub(crate) fn model(&self) -> OnsetModel {
        OnsetModel {
            classes: self.classes.as_ptr(),
            class_count: self.classes.len(),
            channels: self.channels.as_ptr(),
            channel_count: self.channels.len(),
            feature_count: self.manifest.network.features,
            period: self.manifest.framing.period,
        }
    }

    pub(crate) fn channel_named(&self, name: &str) -> Result<u32, Failure> {
        self.manifest.channel(name).map(u32::from).ok_or_else(|| {
            let all: Vec<_> = self.manifest.channels.iter().map(|channel| &channel.name).collect();
            Failure::argument(format_args!("the model has no channel {name:?}; it reads {all:?}"))
        })
    }

    /// Refuses what the detector would silently ignore.
    #[inline]
    pub(crate) fn check(&self, sample: &OnsetSample) -> Result<(), Failure> {
        let (&OnsetSample { time, channel, .. }, count) = (sample, self.channels.len());
        if channel as usize >= count {
            return Err(refuse_channel(channel, count));
        }
        if !(-MAX_TIME..=MAX_TIME).contains(&time) {
            return Err(refuse_time(time));
        }
        Ok(())
    }

    pub(crate) fn check_features(&self, count: usize) -> Result<(), Failure> {
        match self.manifest.network.features {
            _ if !self.manifest.features.sensors(&self.manifest.channels).is_empty() => {
                Err(Failure::argument("this model reads samples of channels, not features"))
            }
            wanted if wanted == count => Ok(()),
            wanted => {
                Err(Failure::argument(format!("the model reads {wanted} features, not {count}")))
            }
        }
    }

    pub(crate) fn require_idle(&self) -> Result<(), Failure> {
        self.running.try_borrow_mut().map(drop).map_err(|_| refuse_callback())
    }

    pub(crate) fn listen(&self, listener: Listener) -> Result<(), Failure> {
        self.run(|_, messenger| messenger.listener = listener)
    }

    #[inline]
    pub(crate) fn push(&self, inputs: impl IntoIterator<Item = Input>) -> Result<(), Failure> {
        self.run(|detector, messenger| {
            for input in inputs {
                detector.push(input, self.sink(messenger));
            }
        })
    }

    pub(crate) fn push_features(&self, time: Time, features: &[f32]) -> Result<(), Failure> {
        self.run(|detector, messenger| detector.push_features(time, features, self.sink(messenger)))
    }

    pub(crate) fn finish(&self) -> Result<(), Failure> {
        self.run(|detector, messenger| detector.finish(self.sink(messenger)))
    }

    fn sink(&self, messenger: &mut Messenger) -> impl FnMut(Output) {
        |output| messenger.deliver(output, &self.classes, &self.manifest.channels)
    }

    #[inline]
    fn run(&self, work: impl FnOnce(&mut Detector, &mut Messenger)) -> Result<(), Failure> {
        let (detector, messenger) =
            &mut *self.running.try_borrow_mut().map_err(|_| refuse_callback())?;
        if self.is_unsound.replace(true) {
            return Err(Failure::new(OnsetStatus::Internal, "this detector has failed; close it"));
        }
        work(detector, messenger);
        self.is_unsound.set(false);
        Ok(())
    }
}

// These are apart so that a push does not prepare their arguments.
#[cold]
fn refuse_channel(channel: u32, count: usize) -> Failure {
    Failure::argument(format_args!("there is no channel {channel}; the model has {count}"))
}

#[cold]
fn refuse_time(time: Time) -> Failure {
    Failure::argument(format_args!("the time {time} ns is more than 285 years from zero"))
}

#[cold]
fn refuse_callback() -> Failure {
    Failure::argument("a callback cannot change or close its own detector")
}
