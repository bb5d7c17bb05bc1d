//! Tells a live pipe from a replay, by how long it is waited for.
//!
//! A pipe is live while, over the last few seconds, it was waited for at least half as long as its
//! rows' own times say. So a sensor's driver is live, and `cat` is a replay.

use onset::{SECOND, Time};

/// The bounds of the lead, which keep only the recent past in it.
const LEAD: [Time; 2] = [-SECOND / 4, 4 * SECOND];

pub(crate) struct Liveness {
    /// The rows' own time, less twice the time that was waited.
    lead: Time,
    /// The time waited since the last row, and how much of that is a gap.
    silence: Time,
    patience: Time,
}

impl Liveness {
    pub fn new(patience: Time) -> Self {
        Self { lead: 0, silence: 0, patience }
    }

    pub fn is_live(&self) -> bool {
        self.lead < self.silence.saturating_mul(2)
    }

    /// The time waited since the last row.
    pub fn silence(&self) -> Time {
        self.silence
    }

    /// Notes a wait. True if data has thereby become overdue.
    pub fn waited(&mut self, time: Time) -> bool {
        let is_overdue = |this: &Self| this.is_live() && this.silence >= this.patience;
        let was_overdue = is_overdue(self);
        self.silence = self.silence.saturating_add(time);
        is_overdue(self) && !was_overdue
    }

    /// Notes rows that span this much of their own time.
    pub fn received(&mut self, time: Time) {
        let waited = std::mem::take(&mut self.silence).saturating_mul(2);
        self.lead = (self.lead + time).saturating_sub(waited).clamp(LEAD[0], LEAD[1]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_recent_pace_counts() {
        let mut pipe = Liveness::new(SECOND);
        pipe.received(3600 * SECOND);
        assert!(!pipe.is_live());
        for _ in 0..250 {
            assert!(!pipe.waited(SECOND / 50));
            pipe.received(SECOND / 50);
        }
        assert!(pipe.is_live());
        assert_eq!([0; 3].map(|_| pipe.waited(SECOND / 2)), [false, true, false]);
        pipe.received(SECOND / 2);
        pipe.received(SECOND / 2);
        assert!(!pipe.is_live());
    }
}
