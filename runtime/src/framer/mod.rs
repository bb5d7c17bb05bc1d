//! Cuts a stream of samples into frames, with each channel held onto one rate.

mod held;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::{Channel, EndReason, HISTORY, Health, Input, MAX_TIME, SECOND, Time};
use held::Held;

/// Samples of the next frame that can wait while this one is open. One more closes it early.
const WAITING: usize = 4096;

/// How time is divided into frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Framing {
    /// A frame's length. Frames end on its multiples.
    #[serde(rename = "period_ns")]
    pub period: Time,
    /// How long after its end a frame waits for channels that are behind. Less than the period.
    #[serde(rename = "lateness_ns")]
    pub lateness: Time,
    /// Equal parts of a frame. Each holds every channel's last value before its end.
    pub slots: usize,
}

/// One period's held samples.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The frame's end. It holds the samples before this time.
    pub time: Time,
    /// The time of the newest sample so far.
    pub last_sample: Time,
    /// Whether the frames before it belong to another stretch of time.
    pub fresh: bool,
    /// For each slot, each channel's value. NaN throughout for a channel that is absent or stale.
    pub samples: Vec<f32>,
    /// What is wrong with the channels.
    pub health: Health,
}

/// What a [`Framer`] yields.
#[derive(Clone, Copy, Debug)]
pub enum Framed<'a> {
    /// A frame has closed.
    Frame(&'a Frame),
    /// The stream broke off, so no action can go on.
    Cut(EndReason),
}

/// The first stage of detection. See the [module](self).
#[derive(Clone, Debug)]
pub struct Framer {
    framing: Framing,
    channels: Vec<Held>,
    /// The frame being filled, if `open`.
    frame: Frame,
    open: bool,
    /// Samples past the open frame's end, kept out of it so that it never sees the future.
    waiting: Vec<(Time, usize, f32)>,
    /// Periodic channels that are sending, and how many of those are past the frame's end.
    sending: usize,
    ahead: usize,
    /// The last time whose slot was computed, and that slot: a row's samples share one time.
    slot: (Time, usize),
    late: u64,
}

impl Framer {
    /// A framer that waits for its first sample.
    pub fn new(framing: Framing, channels: &[Channel]) -> Self {
        let samples = vec![f32::NAN; framing.slots * channels.len()];
        Self {
            framing,
            channels: channels.iter().map(Held::new).collect(),
            frame: Frame {
                time: 0,
                last_sample: 0,
                fresh: true,
                samples,
                health: Health::default(),
            },
            open: false,
            waiting: Vec::with_capacity(WAITING),
            sending: 0,
            ahead: 0,
            slot: (Time::MIN, 0),
            late: 0,
        }
    }

    pub(crate) fn channels(&self) -> usize {
        self.channels.len()
    }

    pub(crate) fn set_timeouts(&mut self, channels: &[Channel]) {
        for (held, channel) in self.channels.iter_mut().zip(channels) {
            held.set_timeout(channel.timeout);
        }
    }

    /// The time from which a sample at `time` would count: the open frame's start, if it is late for its own.
    pub(crate) fn counts_from(&self, time: Time) -> Time {
        if self.open && !self.is_set_back(time) {
            time.max(self.frame.time - self.framing.period)
        } else {
            time
        }
    }

    fn is_set_back(&self, time: Time) -> bool {
        time < self.frame.time - 2 * self.framing.period - SECOND
    }

    /// The channels that are sent on change.
    pub(crate) fn on_change(&self) -> impl Iterator<Item = usize> {
        (0..self.channels.len()).filter(|&channel| self.channels[channel].is_on_change())
    }

    /// How many samples came after their frame had closed, or after a newer one of their channel.
    pub fn late_samples(&self) -> u64 {
        self.late
    }

    /// Takes one input, and passes on each frame that it closes. A sample of a channel that the
    /// model does not have is ignored.
    #[inline]
    pub fn push(&mut self, input: Input, sink: &mut impl FnMut(Framed)) {
        match input {
            Input::Sample { time, channel, value } => {
                let channel = usize::from(channel);
                if channel >= self.channels.len() || !(-MAX_TIME..=MAX_TIME).contains(&time) {
                    return;
                }
                let start = self.frame.time - self.framing.period;
                if self.open && (start..self.frame.time).contains(&time) {
                    self.store(time, channel, value);
                } else {
                    self.push_outside(time, channel, value, sink);
                }
            }
            Input::Tick(time) => self.advance(time.min(MAX_TIME), sink),
            Input::Gap => sink(Framed::Cut(EndReason::Gap)),
        }
    }

    /// Ends the recording. A last frame whose final slot was never reached is left out, because a
    /// longer recording would have given it other values.
    pub fn finish(&mut self, reason: EndReason, sink: &mut impl FnMut(Framed)) {
        self.flush(sink);
        self.channels.iter_mut().for_each(Held::forget);
        sink(Framed::Cut(reason));
    }

    /// Takes a sample that is not within an open frame.
    fn push_outside(
        &mut self,
        time: Time,
        channel: usize,
        value: f32,
        sink: &mut impl FnMut(Framed),
    ) {
        let period = self.framing.period;
        if self.open && self.is_set_back(time) {
            self.finish(EndReason::Gap, sink);
        }
        self.advance(time, sink);
        if !self.open {
            self.frame.time = (time.div_euclid(period) + 1) * period;
            (self.frame.last_sample, self.frame.fresh, self.open) = (time, true, true);
            self.slot.0 = Time::MIN;
        }
        if time < self.frame.time {
            return self.store(time, channel, value);
        }
        self.waiting.push((time, channel, value));
        self.ahead += usize::from(self.channels[channel].pass_end());
        // A channel's samples come in order, so once all are past the end none can still come.
        if (self.ahead == self.sending && self.ahead > 0) || self.waiting.len() == WAITING {
            self.close(sink);
        }
    }

    /// Closes the frames that are over at `time`, until a whole history has had no sample.
    fn advance(&mut self, time: Time, sink: &mut impl FnMut(Framed)) {
        while self.open && time >= self.frame.time + self.framing.lateness {
            self.close(sink);
            if self.frame.time - self.frame.last_sample > HISTORY as Time * self.framing.period {
                self.stop();
                sink(Framed::Cut(EndReason::Gap));
            }
        }
    }

    fn flush(&mut self, sink: &mut impl FnMut(Framed)) {
        if !self.waiting.is_empty() {
            self.close(sink);
        }
        if self.open && self.slot_of(self.frame.last_sample) == Some(self.framing.slots - 1) {
            self.close(sink);
        }
        self.stop();
    }

    fn stop(&mut self) {
        self.channels.iter_mut().for_each(Held::pause);
        (self.open, self.sending, self.ahead) = (false, 0, 0);
    }

    /// The open frame's slot for `time`, or `None` if that is before the frame.
    #[inline]
    fn slot_of(&mut self, time: Time) -> Option<usize> {
        if time != self.slot.0 {
            let offset = u64::try_from(time - (self.frame.time - self.framing.period)).ok()?;
            let slot = offset * self.framing.slots as u64 / self.framing.period as u64;
            self.slot = (time, slot as usize);
        }
        Some(self.slot.1)
    }

    #[inline]
    fn store(&mut self, time: Time, channel: usize, value: f32) {
        let slot = self.slot_of(time);
        let stride = self.channels.len();
        let held = &mut self.channels[channel];
        let in_order = held.is_in_order(time);
        self.late += u64::from(slot.is_none() || !in_order);
        if in_order {
            held.fill(slot.unwrap_or(0), &mut self.frame.samples[channel..], stride);
            self.sending += usize::from(held.take(time, value));
            self.frame.last_sample = self.frame.last_sample.max(time);
        }
    }

    fn close(&mut self, sink: &mut impl FnMut(Framed)) {
        let stride = self.channels.len();
        (self.frame.health, self.sending, self.ahead) = (Health::default(), 0, 0);
        for (channel, held) in self.channels.iter_mut().enumerate() {
            let column = &mut self.frame.samples[channel..];
            held.fill(self.framing.slots, column, stride);
            if let Some(fault) = held.close(self.frame.time, column, stride) {
                self.frame.health.report(channel, fault);
            }
            self.sending += usize::from(held.is_sending());
        }
        sink(Framed::Frame(&self.frame));
        self.frame.time += self.framing.period;
        (self.frame.fresh, self.slot.0) = (false, Time::MIN);
        for index in 0..self.waiting.len() {
            let (time, channel, value) = self.waiting[index];
            self.store(time, channel, value);
        }
        self.waiting.clear();
    }
}
