//! Frames and events as C sees them.

use std::ffi::{c_char, c_void};
use std::io::Write;
use std::ptr::{null, null_mut};

use onset::{Change, Channel, Health, Output};

/// One frame's result. It and what it points to last until the callback returns.
#[repr(C)]
pub struct OnsetFrame {
    /// The frame's end.
    pub time: i64,
    /// The likeliest class's name.
    pub action: *const c_char,
    /// Its position in the model's classes.
    pub class_index: usize,
    /// Each class's probability.
    pub probabilities: *const f64,
    /// How many classes there are.
    pub class_count: usize,
    /// The entropy of the probabilities, in nats.
    pub total: f64,
    /// The part of it that more training data would not remove.
    pub aleatoric: f64,
    /// The rest, which grows with the distance from the training data.
    pub epistemic: f64,
    /// "ok", or the faults by name, as in "speed stale".
    pub health: *const c_char,
    /// Whether no channel has a fault.
    pub healthy: bool,
    /// Whether the input is unlike the training data.
    pub abnormal: bool,
}

/// What an event tells.
#[repr(C)]
pub enum OnsetChange {
    /// An action began.
    Start = 0,
    /// The open action is over.
    End = 1,
    /// The channels' health changed.
    Health = 2,
    /// A stretch of input unlike the training data began.
    Abnormal = 3,
    /// That stretch ended.
    Normal = 4,
}

/// Something that changed. It and what it points to last until the callback returns.
#[repr(C)]
pub struct OnsetEvent {
    /// The end of the frame in which it was decided.
    pub time: i64,
    /// What changed.
    pub change: OnsetChange,
    /// The action of a start or an end, and otherwise empty.
    pub action: *const c_char,
    /// Its position in the model's classes.
    pub class_index: usize,
    /// Its probability, at a start.
    pub confidence: f64,
    /// An end's reason, such as "finished", or the new health, and otherwise empty.
    pub detail: *const c_char,
}

/// Gets each frame, with the context that was given to `onset_listen`.
pub type OnsetFrameCallback =
    Option<unsafe extern "C" fn(context: *mut c_void, frame: *const OnsetFrame)>;
/// Gets each event, with the context that was given to `onset_listen`.
pub type OnsetEventCallback =
    Option<unsafe extern "C" fn(context: *mut c_void, event: *const OnsetEvent)>;

pub struct Listener {
    pub on_frame: OnsetFrameCallback,
    pub on_event: OnsetEventCallback,
    pub context: *mut c_void,
}

/// Passes outputs to the listener without allocating.
pub struct Messenger {
    pub listener: Listener,
    text: Vec<u8>,
}

impl Messenger {
    pub fn new(channels: &[Channel]) -> Self {
        // Room for a health that names every channel with its fault.
        let longest = 64 + channels.iter().map(|channel| channel.name.len() + 16).sum::<usize>();
        let listener = Listener { on_frame: None, on_event: None, context: null_mut() };
        Self { listener, text: Vec::with_capacity(longest) }
    }

    pub fn deliver(&mut self, output: Output, classes: &[*const c_char], channels: &[Channel]) {
        let Listener { on_frame, on_event, context } = self.listener;
        match (output, on_frame, on_event) {
            (Output::Frame(frame), Some(callback), _) => {
                let (evidence, class_index) = (&frame.evidence, frame.evidence.class());
                let frame = OnsetFrame {
                    time: frame.time,
                    action: classes[class_index],
                    class_index,
                    probabilities: evidence.probabilities().as_ptr(),
                    class_count: classes.len(),
                    total: evidence.total,
                    aleatoric: evidence.aleatoric,
                    epistemic: evidence.epistemic,
                    health: self.health(&frame.health, channels),
                    healthy: frame.health.is_ok(),
                    abnormal: frame.abnormal,
                };
                // SAFETY: `onset_listen`'s caller vouches for the callback, which `frame` outlives.
                unsafe { callback(context, &frame) }
            }
            (Output::Event(event), _, Some(callback)) => {
                let (change, class, confidence, detail) = match event.change {
                    Change::Start { class, confidence } => {
                        (OnsetChange::Start, Some(class), confidence, null())
                    }
                    Change::End { class, reason } => {
                        (OnsetChange::End, Some(class), 0.0, self.spell(reason.name()))
                    }
                    Change::Health(ref health) => {
                        (OnsetChange::Health, None, 0.0, self.health(health, channels))
                    }
                    Change::Abnormal(true) => (OnsetChange::Abnormal, None, 0.0, null()),
                    Change::Abnormal(false) => (OnsetChange::Normal, None, 0.0, null()),
                };
                let event = OnsetEvent {
                    time: event.time,
                    change,
                    action: class.map_or(c"".as_ptr(), |class| classes[class]),
                    class_index: class.unwrap_or(0),
                    confidence,
                    detail: if detail.is_null() { c"".as_ptr() } else { detail },
                };
                // SAFETY: `onset_listen`'s caller vouches for the callback, which `event` outlives.
                unsafe { callback(context, &event) }
            }
            _ => {}
        }
    }

    fn health(&mut self, health: &Health, channels: &[Channel]) -> *const c_char {
        if health.is_ok() { c"ok".as_ptr() } else { self.spell(health.describe(channels)) }
    }

    fn spell(&mut self, text: impl std::fmt::Display) -> *const c_char {
        self.text.clear();
        write!(self.text, "{text}\0").expect("a vector takes any bytes");
        self.text.as_ptr().cast()
    }
}
