//! One channel's held value and health.

use crate::{Channel, Fault, Time, nanoseconds};

/// Values beyond this are out of range for any channel, since their squares would overflow.
const LARGEST: f32 = 1e15;

#[derive(Clone, Debug)]
pub(super) struct Held {
    timeout: Option<Time>,
    stuck_after: Option<Time>,
    limits: [f32; 2],
    optional: bool,
    /// The last good value, or NaN.
    value: f32,
    /// When the last sample came, and when the value last changed.
    last: Option<Time>,
    changed: Time,
    /// The fault of the last sample, and of any sample in this frame.
    last_fault: Option<Fault>,
    frame_fault: Option<Fault>,
    /// Slots of this frame that are final.
    filled: usize,
    sending: bool,
    past_end: bool,
}

impl Held {
    pub fn new(channel: &Channel) -> Self {
        let [low, high] = channel.limits.unwrap_or([-LARGEST, LARGEST]);
        Self {
            timeout: channel.timeout.map(nanoseconds),
            stuck_after: channel.stuck_after.map(nanoseconds),
            limits: [low.max(-LARGEST), high.min(LARGEST)],
            optional: channel.optional,
            value: f32::NAN,
            last: None,
            changed: 0,
            last_fault: None,
            frame_fault: None,
            filled: 0,
            sending: false,
            past_end: false,
        }
    }

    pub fn set_timeout(&mut self, seconds: Option<f64>) {
        self.timeout = seconds.map(nanoseconds);
    }

    /// Forgets all samples, for a new recording.
    pub fn forget(&mut self) {
        (self.value, self.last, self.last_fault, self.frame_fault) = (f32::NAN, None, None, None);
        (self.filled, self.sending, self.past_end) = (0, false, false);
    }

    /// Prepares for a long gap. A channel that is sent on change keeps its value across it.
    pub fn pause(&mut self) {
        if self.timeout.is_some() {
            self.forget();
        }
    }

    pub fn is_on_change(&self) -> bool {
        self.timeout.is_none()
    }

    /// Whether the channel is periodic and its samples are arriving.
    pub fn is_sending(&self) -> bool {
        self.sending
    }

    #[inline]
    pub fn is_in_order(&self, time: Time) -> bool {
        self.last.is_none_or(|last| time >= last)
    }

    /// Notes a sample past the frame's end. True the first time, for a channel that is sending.
    pub fn pass_end(&mut self) -> bool {
        self.sending && !std::mem::replace(&mut self.past_end, true)
    }

    /// Writes the held value to the slots before `slot`, which are `stride` apart in `column`.
    #[inline]
    pub fn fill(&mut self, slot: usize, column: &mut [f32], stride: usize) {
        while self.filled < slot {
            column[self.filled * stride] = self.value;
            self.filled += 1;
        }
    }

    /// Takes a sample. True if the channel has thereby begun sending.
    #[inline]
    pub fn take(&mut self, time: Time, value: f32) -> bool {
        self.last = Some(time);
        if value >= self.limits[0] && value <= self.limits[1] {
            if value != self.value {
                self.changed = time;
            }
            (self.value, self.last_fault) = (value, None);
        } else {
            let fault = if value.is_finite() { Fault::OutOfRange } else { Fault::NonFinite };
            (self.last_fault, self.frame_fault) = (Some(fault), Some(fault));
        }
        self.timeout.is_some() && !std::mem::replace(&mut self.sending, true)
    }

    /// Completes the filled `column` of the frame that ends at `end`, and judges the channel.
    pub fn close(&mut self, end: Time, column: &mut [f32], stride: usize) -> Option<Fault> {
        let bad_sample = self.frame_fault.take().or(self.last_fault);
        (self.filled, self.past_end) = (0, false);
        let Some(last) = self.last else {
            return (!self.optional).then_some(Fault::Missing);
        };
        if self.timeout.is_some_and(|timeout| end.saturating_sub(last) > timeout) {
            (self.value, self.last_fault, self.sending) = (f32::NAN, None, false);
            column.iter_mut().step_by(stride).for_each(|slot| *slot = f32::NAN);
            return (!self.optional).then_some(Fault::Stale);
        }
        if column[0].is_nan() {
            // The channel began within this frame: its first value stands in for the slots before.
            let first = column.iter().step_by(stride).copied().find(|slot| !slot.is_nan());
            let before = column.iter_mut().step_by(stride).take_while(|slot| slot.is_nan());
            before.for_each(|slot| *slot = first.unwrap_or(f32::NAN));
        }
        let stuck = self.stuck_after.is_some_and(|limit| last.saturating_sub(self.changed) > limit);
        bad_sample.or(stuck.then_some(Fault::Stuck))
    }
}
