//! The one clock of all live sources. It starts at the wall clock's time, and is never stepped.

use std::time::{Instant, SystemTime};

use onset::{SECOND, Time};

/// How far a sensor's own clock may be behind its lines' arrival before it counts as reset.
const RESET: Time = SECOND / 2;
/// The time in which a sensor's clock is let to fall behind by one unit: 0.5%, for cheap oscillators.
const DRIFT: Time = 200;

fn since_1970(time: SystemTime) -> Time {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as Time)
}

pub(crate) struct Clock {
    origin: (Instant, Time),
    /// When the round of reads before this one began, and when this one did.
    rounds: [Time; 2],
    /// How far the wall clock was ahead of this one at those times.
    leads: [Time; 2],
}

impl Clock {
    pub fn new() -> Self {
        let start = since_1970(SystemTime::now());
        Self { origin: (Instant::now(), start), rounds: [start; 2], leads: [0; 2] }
    }

    pub fn now(&self) -> Time {
        self.origin.1 + self.origin.0.elapsed().as_nanos() as Time
    }

    /// Begins a round of reads, and returns its time.
    pub fn begin_round(&mut self) -> Time {
        let (now, wall) = (self.now(), since_1970(SystemTime::now()));
        self.note_round(now, wall);
        now
    }

    fn note_round(&mut self, now: Time, wall: Time) {
        // Reading two clocks is not instant, and that jitter is no step.
        let lead = Some(wall - now).filter(|lead| lead.abs_diff(self.leads[1]) > 1_000_000);
        (self.rounds, self.leads) =
            ([self.rounds[1], now], [self.leads[1], lead.unwrap_or(self.leads[1])]);
    }

    /// The time of something that the kernel stamped by the wall clock.
    pub fn of_wall(&self, stamp: SystemTime) -> Time {
        self.of_wall_time(since_1970(stamp))
    }

    /// As [`Clock::of_wall`], in nanoseconds since 1970.
    pub fn of_wall_time(&self, stamp: Time) -> Time {
        // If the wall clock was stepped since the last round, the stamp may be from either side.
        let [before, after] = self.leads.map(|lead| stamp.saturating_sub(lead));
        let miss = |time: Time| time.abs_diff(time.clamp(self.rounds[0], self.rounds[1]));
        let time = if miss(before) < miss(after) { before } else { after };
        // One that fits neither is from after a step within this round, or from a long backlog.
        if time > self.rounds[1] + SECOND / 100 || time < self.rounds[0] - 60 * SECOND {
            self.rounds[1]
        } else {
            time
        }
    }
}

/// Places a sensor's own stamps on the live clock, so that lines which arrive in bursts keep their spacing.
#[derive(Default)]
pub(crate) struct Follower {
    /// The live clock's lead over the sensor's, and the last time that was given.
    state: Option<(Time, Time)>,
}

impl Follower {
    pub fn place(&mut self, stamp: Time, arrival: Time) -> Time {
        let seen = arrival.saturating_sub(stamp);
        let (lead, last) = self.state.unwrap_or((seen, arrival));
        // The line that came soonest shows the true lead.
        let drifted = lead.saturating_add((arrival - last).clamp(0, SECOND / 50) / DRIFT);
        let lead = if seen.saturating_sub(lead) > RESET { seen } else { drifted.min(seen) };
        let time = stamp.saturating_add(lead).max(last);
        self.state = Some((lead, time));
        time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Time = 1_000_000;

    #[test]
    fn a_step_of_the_wall_clock_changes_no_time() {
        for step in [3_600_000 * MS, -3_600_000 * MS, 400 * MS, -400 * MS] {
            let mut clock = Clock::new();
            let start = clock.origin.1;
            clock.note_round(start + 100 * MS, start + 100 * MS);
            clock.note_round(start + 120 * MS, start + 120 * MS + step);
            assert_eq!(clock.of_wall_time(start + 105 * MS), start + 105 * MS);
            assert_eq!(clock.of_wall_time(start + 115 * MS + step), start + 115 * MS);
        }
    }

    #[test]
    fn a_burst_keeps_its_spacing_and_a_reset_sensor_goes_on() {
        let mut follower = Follower::default();
        let lines = [(0, 1000), (10, 1030), (20, 1030), (30, 1030), (-5000, 1040), (-4990, 1050)];
        let times = lines.map(|(stamp, arrival)| follower.place(stamp * MS, arrival * MS) / MS);
        assert_eq!(times, [1000, 1010, 1020, 1030, 1040, 1050]);
    }
}
